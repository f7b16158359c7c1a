"""`ge-stabilize-log-softmax`"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from msir.dialects import ge
from msir.dialects.dtypes import Shape
from msir.dialects.ge.shapes import normal_axes
from msir.lowering.ge_passes.patterns import Pattern
from msir.lowering.ge_passes.peephole import made_by, spec
from msir.lowering.rewriting import before, is_concrete, operators, replace, value_of
from msir.runtime.functions.promotion import widened
from msir.runtime.operators.axes import total
from msir.runtime.tensor import Tensor, wrap
from msir.runtime.tensor.dispatch import apply

_ORDER_PRESERVING = (
    "ExpandDims",
    "Identity",
    "Reshape",
    "Squeeze",
    "StopGradient",
    "BreakTies",
    "Unsqueeze",
)


class StabilizeLogSoftmax(ModulePass):
    """Compute the `log(sum(exp(x - max(x))))` of a spelt-out log-softmax with `log1p`.

    The sum holds the maximum's own term of 1, beside which small terms are rounded away, so the
    largest log-probability comes out as 0. Expects static shapes, and the maximum and the sum over
    the same axes. Replaces the Log alone, and computes in float32 at least. That costs a second
    reduction, so a Log that is not subtracted from `x - max(x)` is left alone.

    Eager mode computes the steps as written, so the two differ by the rounding error of the written
    sum. That is small in absolute terms, but is all of a result near 0. A float16 sum that
    overflows in eager mode stays finite here. `to-ge` differentiates before it runs this pass.

    Before:

        func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
          %axes = ge.Const() {value = dense<0> : tensor<1xi64>} : tensor<1xi64>
          %max = ge.ReduceMax(x = %x, axes = %axes) {keep_dims = true} : tensor<1xf32>
          %shifted = ge.Sub(x1 = %x, x2 = %max) : tensor<4xf32>
          %exp = ge.Exp(x = %shifted) : tensor<4xf32>
          %sum = ge.ReduceSum(x = %exp, axes = %axes) {keep_dims = true} : tensor<1xf32>
          %log = ge.Log(x = %sum) : tensor<1xf32>
          %y = ge.Sub(x1 = %shifted, x2 = %log) : tensor<4xf32>
          func.return %y : tensor<4xf32>
        }

    After, with dead code removed:

        func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
          %axes = ge.Const() {value = dense<0> : tensor<1xi64>} : tensor<1xi64>
          %max = ge.ReduceMax(x = %x, axes = %axes) {keep_dims = true} : tensor<1xf32>
          %shifted = ge.Sub(x1 = %x, x2 = %max) : tensor<4xf32>
          %again = ge.Sub(x1 = %x, x2 = %max) : tensor<4xf32>
          %exp = ge.Exp(x = %again) : tensor<4xf32>
          %zero = ge.Const() {value = dense<0.0> : tensor<f32>} : tensor<f32>
          %is_max = ge.Equal(x1 = %again, x2 = %zero) : tensor<4xi1>
          %ones = ge.Cast(x = %is_max) {dst_type = 0} : tensor<4xf32>
          %others = ge.Sub(x1 = %exp, x2 = %ones) : tensor<4xf32>
          %along = ge.Const() {value = dense<0> : tensor<1xi32>} : tensor<1xi32>
          %rest = ge.ReduceSum(x = %others, axes = %along) {keep_dims = true} : tensor<1xf32>
          %ties = ge.ReduceSum(x = %ones, axes = %along) {keep_dims = true} : tensor<1xf32>
          %one = ge.Const() {value = dense<1.0> : tensor<f32>} : tensor<f32>
          %extra = ge.Sub(x1 = %ties, x2 = %one) : tensor<1xf32>
          %small = ge.Add(x1 = %rest, x2 = %extra) : tensor<1xf32>
          %log = ge.Log1p(x = %small) : tensor<1xf32>
          %y = ge.Sub(x1 = %shifted, x2 = %log) : tensor<4xf32>
          func.return %y : tensor<4xf32>
        }
    """

    name = "ge-stabilize-log-softmax"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for sub in operators(op):
            if isinstance(sub, ge.Sub) and is_concrete(sub):
                _stabilize(*sub.operands)


def log_normaliser(shifted: Tensor, axes: Shape) -> Tensor:
    """`log(sum(exp(shifted)))`, where the maximum along `axes` is 0."""
    powers, ones = apply(ge.Exp, shifted), (shifted == 0).astype(shifted.dtype)
    return apply(ge.Log1p, total(powers - ones, axes) + (total(ones, axes) - 1))


@Pattern
def _sum_of_powers(x: Tensor, maximum: Tensor, axes: Shape = (0,), keep: bool = True) -> Tensor:
    return apply(ge.ReduceSum, (x - maximum).exp(), axes, keep_dims=keep)


def _stabilize(minuend: SSAValue, subtrahend: SSAValue) -> None:
    logarithm = _source(subtrahend)
    log, difference = made_by(logarithm, "Log"), made_by(minuend, "Sub")
    if not (log and difference and _is_natural(log) and spec(minuend).dtype.is_float):
        return
    # The program may spell the difference twice, so it is compared by its operands.
    logits, maximum = difference.operands
    sums = _sum_of_powers.matches(_source(log.inputs["x"]))
    found = next((m for m in sums if m["x"] is logits and m["maximum"] is maximum), None)
    if found is None:
        return
    axes = tuple(sorted(normal_axes(found["axes"], spec(logits).ndim)))
    if _is_maximum(maximum, logits, axes):
        op, result = logarithm.owner, spec(logarithm)
        assert isinstance(op, ge.Log)
        with before(op):
            shifted = widened(wrap(logits)) - widened(wrap(maximum))
            stable = log_normaliser(shifted, axes).astype(result.dtype).reshape(result.shape)
            replace(op, [value_of(stable)])


def _is_natural(node: ge.Node) -> bool:
    """Whether a Log has the base e, and neither scales nor shifts its operand."""
    return (node.attrs["base"], node.attrs["scale"], node.attrs["shift"]) == (-1, 1, 0)


def _source(value: SSAValue) -> SSAValue:
    """The earliest value with the same elements in the same order."""
    while node := made_by(value, *_ORDER_PRESERVING):
        value = node.inputs["x"]
    return value


def _axes(reduction: ge.Node) -> Shape:
    return tuple(sorted(normal_axes(reduction.inputs["axes"], spec(reduction.inputs["x"]).ndim)))


def _is_maximum(value: SSAValue, x: SSAValue, axes: Shape) -> bool:
    """Whether `value` is the maximum of `x` along `axes`, and broadcasts back along them."""
    shape = spec(x).shape
    if broadcast := made_by(value, "BroadcastTo"):
        return spec(value).shape == shape and _is_maximum(broadcast.inputs["x"], x, axes)
    maximum = made_by(_source(value), "ReduceMax")
    if maximum is None or _axes(maximum) != axes:
        return False
    reduced = maximum.inputs["x"]
    kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    return (
        _source(reduced) is _source(x)
        and spec(reduced).shape == shape
        and (1,) * (len(shape) - spec(value).ndim) + spec(value).shape == kept
    )
