"""The table from ONNX's operators to functions on Tensors.

An operator outside the standard domain has a name such as "com.microsoft.Gelu". Attributes come
in snake case.
"""

from msir.lowering.importers.core.rules import Table
from msir.lowering.importers.onnx.functions import expansion

# These attributes of the first opsets say what a runtime may overwrite or skip.
TABLE = Table(ignored=("consumed_inputs", "output_sequence"), fallback=expansion)
rule = TABLE.rule
