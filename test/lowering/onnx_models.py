"""Small models, from ONNX's text syntax."""

import numpy as np
from onnx import numpy_helper, parser
from onnx.reference import ReferenceEvaluator


def model(text, opset=18, **weights):
    made = parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : {opset}, "custom" : 1]>\n{text}'
    )
    made.graph.initializer.extend(
        numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    return made


def reference(made, *inputs):
    """What ONNX's own evaluator gives."""
    names = [value.name for value in made.graph.input]
    return ReferenceEvaluator(made).run(
        None, dict(zip(names, map(np.asarray, inputs), strict=True))
    )
