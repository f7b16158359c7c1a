"""Patterns that are written as functions on Tensors.

What such a function stages depends on the shapes and dtypes of its arguments, so matching has two
steps. Its *skeleton*, traced once on examples, proposes values for its parameters. The function is
then staged on those very values, and matches if its result is equivalent to the one in the IR.
Only the second step decides, so the first can be as loose as is useful.
"""

from msir.lowering.ge_passes.patterns.pattern import Pattern, as_tensors
from msir.lowering.ge_passes.patterns.terms import Misses

__all__ = ["Misses", "Pattern", "as_tensors"]
