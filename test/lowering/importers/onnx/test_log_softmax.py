"""A log-softmax that is spelt out in several nodes is as accurate as the operator."""

import numpy as np
import pytest
from harness import assert_close, normal
from onnx_models import model, reference

import msir as ms

TYPES = {np.float16: "float16", np.float32: "float", np.float64: "double"}
PEAK = "peak = ReduceMax(x, axes)"
SUM = "sum = ReduceSum(powers, axes) log = Log(sum)"


def spelt_out(x, axes, peak=PEAK, sum=SUM, opset=18, outputs=("y",)):
    declared = ", ".join(f"{TYPES[x.dtype.type]}[] {name}" for name in outputs)
    text = f"""g ({TYPES[x.dtype.type]}{list(x.shape)} x) => ({declared}) {{
        {peak} shifted = Sub(x, peak) powers = Exp(shifted) {sum} y = Sub(shifted, log)
    }}"""
    return model(text, opset, axes=np.array(axes), first=np.array([0]))


def peaked(dtype, axes):
    """Along `axes`, one logit is so far ahead that the others vanish from a sum with its 1."""
    x = normal(4, 4, 3, dtype=np.float64) / 4
    x[tuple(1 if axis in axes else slice(None) for axis in range(3))] -= np.log(
        np.finfo(dtype).eps / 8
    )
    return x.astype(dtype)


def exact(x, axes):
    shifted = x.astype(np.float64) - x.max(axes, keepdims=True)
    return shifted - np.log1p(np.exp(shifted).sum(axes, keepdims=True, where=shifted != 0))


def assert_digits_kept(y, x, axes):
    rtol = {np.float16: 1e-3, np.float32: 2e-6, np.float64: 1e-14}[x.dtype.type]
    np.testing.assert_allclose(y.asnumpy(), exact(x, axes), rtol=rtol, atol=0)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("axes", [(1,), (0, 2)])
def test_small_log_probabilities_keep_their_digits(dtype, axes):
    x = peaked(dtype, axes)
    assert_digits_kept(ms.onnx.load(spelt_out(x, axes))(x), x, axes)


@pytest.mark.parametrize(
    "spelling",
    [
        {
            "peak": "peak = ReduceMax<axes = [-2]>(x)",
            "sum": "sum = ReduceSum<axes = [1]>(powers) log = Log(sum)",
            "opset": 11,
        },
        {
            "peak": "top = ReduceMax<keepdims = 0>(x, axes) peak = Unsqueeze(top, axes)",
            "sum": "sum = ReduceSum<keepdims = 0>(powers, axes) l = Log(sum) log = Unsqueeze(l, axes)",
        },
        {"peak": "top = ReduceMax(x, axes) shape = Shape(x) peak = Expand(top, shape)"},
        {"sum": "log = ReduceLogSum(powers, axes)"},
    ],
    ids=["opset 11", "without keepdims", "expanded peak", "ReduceLogSum"],
)
def test_other_spellings(spelling):
    x = peaked(np.float32, (1,))
    assert_digits_kept(ms.onnx.load(spelt_out(x, (1,), **spelling))(x), x, (1,))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_step_keeps_its_value_with_ties_infinities_and_nan():
    inf = np.inf
    x = np.float32([[1, 2, 3], [4, 4, 0], [0, -inf, 1], [inf, 0, 1], [-inf] * 3, [np.nan, 0, 1]])
    shifted = x - x.max(1, keepdims=True)
    total = np.exp(shifted).sum(1, keepdims=True)
    net = ms.onnx.load(spelt_out(x, (1,), outputs=("shifted", "powers", "sum", "log", "y")))
    assert_close(net(x), [shifted, np.exp(shifted), total, np.log(total), shifted - np.log(total)])


def test_the_gradient_of_the_logarithm_alone_reaches_the_maximum():
    x = normal(2, 5)
    net = ms.onnx.load(spelt_out(x, (1,), outputs=("log",)))
    softmax = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    is_peak = x == x.max(1, keepdims=True)
    assert_close(ms.grad(lambda x: net(x).sum())(ms.Tensor(x)), softmax - is_peak)


@pytest.mark.parametrize(
    "peak",
    [
        "peak = ReduceMax(x, first)",
        "peak = ReduceMax<keepdims = 0>(x, axes)",
        "other = Neg(x) peak = ReduceMax(other, axes)",
    ],
    ids=["another axis", "broadcast across", "another tensor"],
)
def test_a_sum_that_need_not_hold_a_one_is_left_alone(peak):
    """Some of these sums are far below 1, where `log1p(sum - 1)` would give -inf."""
    x = np.float32([[-30, -31], [1, 2]])
    made = spelt_out(x, (1,), peak)
    assert_close(ms.onnx.load(made)(x), reference(made, x)[0])


def test_python_gets_the_same_accuracy_when_it_is_compiled(backend):
    def log_softmax(x):
        shifted = x - x.max(1, keepdims=True)
        return shifted - shifted.exp().sum(1, keepdims=True).log()

    x = peaked(np.float32, (1,))
    assert_digits_kept(ms.jit(log_softmax)(ms.Tensor(x)), x, (1,))
