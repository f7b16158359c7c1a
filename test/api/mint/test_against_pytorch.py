"""Each case of `data/*.txt`, eager and compiled, against PyTorch's recorded values and gradients."""

import runpy

import pytest
from mint import cases
from ops.table import INPUTS, plain
from ops.test_calls import agrees

import msir as ms
from msir import mint

DIFFERENTIABLE = ("functions", "functional", "methods")
MODES = ["eager", pytest.param("compiled", marks=pytest.mark.slow)]
HEADER = """
import msir as ms
from msir import mint
from msir.mint import nn
from msir.mint.nn import functional as F
inf = float("inf")
"""


def prepared(function, mode):
    return ms.jit(function) if mode == "compiled" else function


def functions_of(expressions, folder):
    """A function of the inputs that each expression names, in a file so that it can be compiled."""
    source = HEADER + "".join(
        f"def case_{at}({', '.join(cases.inputs_of(case))}):\n    return {case}\n"
        for at, case in enumerate(expressions)
    )
    (folder / "cases.py").write_text(source)
    scope = runpy.run_path(str(folder / "cases.py"))
    return {case: scope[f"case_{at}"] for at, case in enumerate(expressions)}


def arguments(case):
    return [ms.Tensor(INPUTS[name]) for name in cases.inputs_of(case)]


def outcome(function, *args):
    try:
        return plain(function(*args))
    except Exception as error:
        return repr(error)


def differences(actual, expected):
    # The inputs are of size 1, so terms of that size may cancel.
    return {
        case: (y, expected[case]) for case, y in actual.items() if not agrees(y, expected[case], 1)
    }


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("family", [*DIFFERENTIABLE, "data_dependent"])
def test_values(family, mode, tmp_path):
    functions = functions_of(cases.lines(family), tmp_path)
    actual = {case: outcome(prepared(f, mode), *arguments(case)) for case, f in functions.items()}
    assert differences(actual, {case: y for case, (y, _) in cases.recorded(family).items()}) == {}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("family", DIFFERENTIABLE)
def test_gradients(family, mode, tmp_path):
    def gradients(function, case):
        shapes = [y.shape for y in cases.floats_of(function(*arguments(case)))]
        args = arguments(case)
        positions = tuple(at for at, x in enumerate(args) if cases.is_float(x))
        grad = ms.grad(lambda *xs: cases.loss_of(function(*xs), ms.Tensor, shapes), positions)
        found = prepared(grad, mode)(*args)
        return found if isinstance(found, tuple) else [found]

    expected = {case: grads for case, (_, grads) in cases.recorded(family).items() if grads}
    functions = functions_of(expected, tmp_path)
    actual = {case: outcome(gradients, f, case) for case, f in functions.items()}
    assert differences(actual, expected) == {}


def test_a_view_as_another_dtype_is_eager_only():
    def bits(x):
        return x.view(ms.int32)

    assert bits(ms.Tensor([1.0, -2.0])).tolist() == [0x3F800000, -0x40000000]
    with pytest.raises(TypeError, match="only known when the graph runs"):
        ms.jit(bits)(ms.Tensor([1.0]))


@pytest.mark.parametrize("mode", MODES)
def test_layers_in_training_and_then_in_evaluation(mode):
    def run(case):
        scope = {"nn": mint.nn, "F": mint.nn.functional} | {
            name: ms.Tensor(x) for name, x in INPUTS.items()
        }
        constructor, _, listed = case.partition(" | ")
        layer, inputs = eval(constructor, scope), eval(f"[{listed}]", scope)
        weights = {weight.name: weight for weight in layer.trainable_params()}
        for name, value in cases.weights_of(weights).items():
            weights[name].set_data(value)

        def forward(*xs):
            y = layer(*xs)
            return cases.loss_of(y, ms.Tensor), y

        has_input = cases.is_float(inputs[0])
        step = ms.value_and_grad(
            forward, 0 if has_input else None, [*weights.values()] or None, has_aux=True
        )
        layer.set_train()
        (_, trained), grads = prepared(step, mode)(*inputs)
        if has_input:
            grads = [grads[0], *grads[1]] if weights else [grads]
        layer.set_train(False)
        return trained, grads, prepared(forward, mode)(*inputs)[1]

    actual = {case: outcome(run, case) for case in cases.lines("layers")}
    assert differences(actual, cases.recorded("layers")) == {}
