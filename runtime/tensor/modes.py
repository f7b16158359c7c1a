"""The modes that change what an operator does: `_no_grad`, and automatic mixed precision.

Eager code keeps them in a context variable. A graph under construction keeps its own, so that the
evaluator can roll them back.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import NamedTuple

from msir.dialects.dtypes import F32, DType


class Autocast(NamedTuple):
    """The `lowered` operators compute in `dtype`, and the `widened` ones in float32."""

    dtype: DType
    lowered: frozenset[type] = frozenset()
    widened: frozenset[type] = frozenset()
    gives_float32: bool = False
    """Whether the results of the `lowered` operators are cast to float32."""
    common: DType = F32
    """The dtype of operands that must agree and do not."""
    casts_stored: bool = False
    """Whether arithmetic casts the Tensors that are older than the scope to `dtype`."""


class Modes(NamedTuple):
    gradients: bool = True
    autocast: Autocast | None = None
    outer: Modes | None = None
    """The modes to go back to."""
    started: int | None = None
    """When the outermost scope with `casts_stored` began, by the clock of births."""


DEFAULT = Modes()

eager_modes: ContextVar[Modes] = ContextVar("modes", default=DEFAULT)
