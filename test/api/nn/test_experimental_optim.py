import numpy as np
import pytest
from nn.recorded import script

import msir as ms
from msir.experimental import optim


@pytest.mark.parametrize("case", ["SequentialLR", "ReduceLROnPlateau", "MultiplicativeLR"])
def test_a_compiled_scheduler_gives_the_rates_of_mindspore_and_compiles_once(case):
    loaded, steps = script("experimental"), []

    def compiled(step):
        steps.append(ms.jit(step, backend="numpy"))
        return steps[0]

    (rates,) = loaded.cases[case](compiled)
    np.testing.assert_allclose(rates, loaded.records[f"{case}/0"], rtol=2e-5)
    assert steps[0].explain() == "1: the first call"


def test_compiled_steps_follow_changes_of_the_groups():
    first, second = ms.Parameter([0.0], "first"), ms.Parameter([0.0], "second")
    optimizer = optim.SGD([first], lr=1.0)
    step = ms.jit(lambda *gradients: optimizer(gradients), backend="numpy")
    one = ms.Tensor([1.0])
    step(one)
    optimizer.param_groups[0]["lr"].set_data(2.0)
    step(one)
    assert (first.item(), step.explain()) == (-3, "1: the first call")
    optimizer.param_groups[0].update(lr=4.0, maximize=True)
    optimizer.add_param_group({"params": [second], "lr": 0.5})
    step(one, one)
    assert (first.item(), second.item()) == (1, -0.5)


def test_amsgrad_steps_as_in_pytorch():
    weight = ms.Parameter([1.0, -1.0])
    optimizer = optim.Adam([weight], 0.1, (0.8, 0.5), amsgrad=True)
    for gradient in ([4.0, 1.0], [0.5, -2.0], [0.25, 0.5]):
        optimizer((ms.Tensor(gradient),))
    np.testing.assert_allclose(weight, [0.7935532, -1.0497534], rtol=1e-6)
