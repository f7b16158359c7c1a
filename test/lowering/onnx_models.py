"""Small models, from ONNX's text syntax."""

import ml_dtypes
import numpy as np
from onnx import helper, numpy_helper, parser
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from scipy import special


def model(text, opset=18, **weights):
    made = parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : {opset}, "custom" : 1]>\n{text}'
    )
    made.graph.initializer.extend(
        numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    return made


class ConvTranspose(OpRun):
    """ONNX's evaluator fails on groups, so it is given one group at a time."""

    op_domain = ""

    def _run(self, x, w, b=None, group=1, **attributes):
        node = helper.make_node("ConvTranspose", ["x", "w"], ["y"])
        node.attribute.extend(each for each in self.onnx_node.attribute if each.name != "group")
        groups = zip(np.split(x, group, 1), np.split(w, group))
        y = np.concatenate(
            [ReferenceEvaluator(node).run(None, {"x": x, "w": w})[0] for x, w in groups], 1
        )
        return (y if b is None else y + b.reshape(-1, *[1] * (y.ndim - 2)),)


class LogSoftmax(OpRun):
    """Before onnx 1.24, the evaluator takes the logarithm of a softmax that may have underflowed."""

    op_domain = ""

    def _run(self, x, axis=-1):
        return (special.log_softmax(x, axis).astype(x.dtype),)


def reference(made, *inputs):
    """What ONNX's own evaluator gives."""
    names = [value.name for value in made.graph.input]
    results = ReferenceEvaluator(made, new_ops=[ConvTranspose, LogSoftmax]).run(
        None, dict(zip(names, map(np.asarray, inputs), strict=True))
    )
    # onnx 1.18 gives bfloat16 as a record of its bits.
    return [y.view(ml_dtypes.bfloat16) if y.dtype.names == ("bfloat16",) else y for y in results]
