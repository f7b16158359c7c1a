"""For each operator, inputs and what NumPy or a plain loop makes of them."""

from operators.table import arithmetic, arrays, networks  # noqa: F401
from operators.table.case import CASES as CASES
