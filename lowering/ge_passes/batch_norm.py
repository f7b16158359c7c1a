"""`ge-fold-batch-norm`"""

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from msir.dialects import ge
from msir.dialects.dtypes import F32
from msir.dialects.ge.convolution import Convolution
from msir.dialects.ge.inference import format_of
from msir.lowering.ge_passes.known import KnownValues
from msir.lowering.ge_passes.peephole import made_by, spec, staged
from msir.lowering.rewriting import before, is_concrete, operators


class FoldBatchNorm(ModulePass):
    """Fold an inference BatchNorm into the filter and the bias of the Conv2D that feeds it.

    Expects `ge`. The BatchNorm's statistics must be unused, and it must be the only user of the
    Conv2D, or of a BiasAdd between them. All weights must be constant and float32, since half
    precision would round the new filter too coarsely. Leaves one Conv2D, and the old one dead.
    Results change in their last bits, as when a sum is reordered.

    Before:

        func.func @main(%x: tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32> {
          %w = ge.Const() {value = dense<3.0> : tensor<1x1x1x1xf32>} : tensor<1x1x1x1xf32>
          %c = ge.Const() {value = dense<4.0> : tensor<1xf32>} : tensor<1xf32>
          %conv = ge.Conv2D(x = %x, filter = %w)
              {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0]} : tensor<1x1x1x1xf32>
          %y:6 = ge.BatchNorm(x = %conv, scale = %c, offset = %c, mean = %c, variance = %c)
              {epsilon = 0.0, is_training = false} : tensor<1x1x1x1xf32>, tensor<1xf32>,
              tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>
          func.return %y#0 : tensor<1x1x1x1xf32>
        }

    After, with dead code removed:

        func.func @main(%x: tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32> {
          %w = ge.Const() {value = dense<6.0> : tensor<1x1x1x1xf32>} : tensor<1x1x1x1xf32>
          %b = ge.Const() {value = dense<-4.0> : tensor<1xf32>} : tensor<1xf32>
          %y = ge.Conv2D(x = %x, filter = %w, bias = %b)
              {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0]} : tensor<1x1x1x1xf32>
          func.return %y : tensor<1x1x1x1xf32>
        }
    """

    name = "ge-fold-batch-norm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        known = KnownValues()
        for norm in operators(op):
            if norm.name != "ge.BatchNorm" or not is_concrete(norm):
                continue
            y, *statistics = norm.results
            if all(value.first_use is None for value in statistics):
                with before(norm):
                    folded = _folded(norm.node(), known)
                if folded is not None:
                    y.replace_all_uses_with(folded)
                    Rewriter.erase_op(norm)


def _folded(norm: ge.Node, known: KnownValues) -> SSAValue | None:
    x, layout = norm.inputs["x"], format_of(norm, "x")
    biases = []
    if (added := made_by(x, "BiasAdd")) and x.has_one_use() and format_of(added, "x") == layout:
        x = added.inputs["x"]
        biases.append(added.inputs["bias"])
    conv = made_by(x, "Conv2D")
    if norm.attrs["is_training"] or conv is None or not x.has_one_use() or spec(x).dtype is not F32:
        return None
    image, filter = conv.inputs["x"], conv.inputs["filter"]
    geometry = Convolution.of(conv, spec(image).shape, spec(filter).shape)
    if conv.inputs["bias"] is not None:
        biases.append(conv.inputs["bias"])
    per_channel = [norm.inputs[port] for port in ("scale", "offset", "mean", "variance")]
    values = [filter, *per_channel, *biases]
    if geometry.layout != layout or None in values:
        return None
    arrays = [array.astype(np.float64) for value in values if (array := known[value]) is not None]
    if len(arrays) < len(values):
        return None
    weights, scale, offset, mean, variance, *shifts = arrays
    per_filter = [-1 if letter == "N" else 1 for letter in geometry.filter_layout]
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + np.float32(norm.attrs["epsilon"]))
        scaled = (weights * factor.reshape(per_filter)).astype(np.float32)
        bias = ((sum(shifts) - mean) * factor + offset).astype(np.float32)
    # A non-finite weight would give NaN where the unfolded operators give infinity.
    if not (np.isfinite(scaled).all() and np.isfinite(bias).all()):
        return None
    return staged(ge.Conv2D, image, scaled, bias, formats=conv.formats, **conv.attrs)
