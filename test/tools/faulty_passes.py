"""Passes with one fault each."""

from dataclasses import dataclass

import numpy as np
from xdsl.passes import ModulePass

from msir import Tensor, ops, passes
from msir.passes import ge


@passes.register
@passes.rewrite(ge.Sub)
def swap_sub(x1, x2):
    return x2 + (-x1)


@passes.register
@passes.rewrite(ge.Sub)
def expand_sub(x1, x2):
    return x1 + (-x2)


@passes.register
@passes.rewrite(ge.Sub)
def cancel_sub(x1, x2):
    return Tensor(np.zeros(x1.shape), x1.dtype) if passes.same(x1, x2) else None


@passes.register
@passes.rewrite(ge.Tanh)
def crash_on_tanh(x):
    return {}["missing"]


@passes.register
@dataclass(frozen=True)
class DropPrints(ModulePass):
    """Remove some prints."""

    name = "drop-prints"

    most: int = 1

    def apply(self, ctx, op):
        for printing in [inner for inner in op.walk() if isinstance(inner, ge.Print)][: self.most]:
            printing.parent.erase_op(printing)


@passes.register
@dataclass(frozen=True)
class DropReturns(ModulePass):
    name = "drop-returns"

    def apply(self, ctx, op):
        for function in op.ops:
            function.body.block.erase_op(function.body.block.last_op)


@passes.register
@passes.rewrite(ge.Less)
def never_stop(x1, x2):
    return x1 == x1


@passes.register
@passes.rewrite(ge.Neg)
def drop_long_tails(x):
    """Right for the first four elements."""
    return (0 - x) * (ops.arange(x.shape[0]) < 4)
