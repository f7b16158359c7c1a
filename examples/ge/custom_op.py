"""Load an operator from a header, give it a meaning, and then build, run and differentiate it."""

from pathlib import Path
from typing import Any

import numpy as np

import msir as ms
from msir import ge, ops

ge.load_ops(Path(__file__).with_name("custom_ops.h"))


@ge.define("GatedResidual")
def gated_residual(x: Any, gate: Any, weight: float) -> Any:
    return x + weight * x * ops.sigmoid(gate)


desc = ge.TensorDesc(ge.Shape([-1]), ge.FORMAT_ND, ge.DT_FLOAT)
data = ge.op.Data("data").update_input_desc_x(desc).update_output_desc_y(desc)
node = ge.op.GatedResidual("gated").set_input_x(data).set_input_gate(data).set_attr_weight(2.0)
session = ge.Session()
session.add_graph(0, ge.Graph("custom").set_inputs([data]).set_outputs([node]))

values = np.array([-1, 0, 1], np.float32)
print("value:", *session.run_graph(0, [values]))


@ms.jit
def slope(x: Any) -> Any:
    return ms.grad(lambda v: gated_residual(v, v, weight=2.0).sum())(x)


print("gradient:", slope(ms.Tensor(values)))
