import pytest
from nn.recorded import check, script

import msir as ms
from msir.runtime.settings import settings


@pytest.mark.parametrize("case", script("layers").cases)
def test_a_layer_gives_the_names_values_and_gradients_of_mindspore(case):
    check("layers", case)


@pytest.mark.parametrize("case", script("optimizers").cases)
def test_an_optimizer_or_schedule_steps_as_in_mindspore(case):
    check("optimizers", case)


@pytest.mark.parametrize("case", script("experimental").cases)
def test_an_experimental_optimizer_or_scheduler_steps_as_in_mindspore(case):
    check("experimental", case)


@pytest.mark.parametrize("case", script("metrics").cases)
def test_a_metric_gives_the_figures_of_mindspore(case):
    check("metrics", case)


@pytest.mark.parametrize("case", script("zoo").cases)
@pytest.mark.slow
def test_a_model_compiled_for_native_gives_the_values_and_gradients_of_mindspore(case):
    ms.set_context(mode=ms.GRAPH_MODE)
    check("zoo", case, 1e-4)


@pytest.mark.parametrize("case", script("interface").cases)
def test_the_interface_is_that_of_mindspore(case):
    check("interface", case)


@pytest.mark.parametrize("backend_name", ["numpy", "native"])
@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("layers", "lstm lengths"),
        ("layers", "attention extras"),
        ("layers", "batchnorm2d training"),
        ("optimizers", "mixed rates"),
        ("optimizers", "own optimizer"),
        ("optimizers", "adam amsgrad"),
    ],
)
def test_loops_masks_and_state_hold_when_compiled(name, case, backend_name):
    ms.set_context(mode=ms.GRAPH_MODE)
    settings.backend = backend_name
    check(name, case)
