"""Primitives for types, state and ordering."""

from collections.abc import Callable
from typing import Any

from msir.common._gradient_hooks import hook_backward, register_hook
from msir.ops import function as ops
from msir.ops.composite import partial
from msir.ops.operations._plain import plain
from msir.ops.primitive import Primitive
from msir.runtime.binding import implementations
from msir.runtime.tensor.graph import call
from msir.runtime.tensor.trees import refilled

__all__ = [
    "Assign", "AssignAdd", "AssignSub", "Cast", "DType", "Depend", "HookBackward", "Identity", "InsertGradientOf",
    "Partial", "Print", "ScalarCast", "StopGradient",
]  # fmt: skip

Cast = plain("Cast", ops.cast, "input_x dtype")
DType = plain("DType", ops.dtype)
ScalarCast = plain("ScalarCast", ops.scalar_cast)
Identity = plain("Identity", ops.identity, "input_x")
Depend = plain("Depend", ops.depend)
Print = plain("Print", ops.print_)
StopGradient = plain("StopGradient", ops.stop_gradient)
Assign = plain("Assign", ops.assign)
AssignAdd = plain("AssignAdd", ops.assign_add)
AssignSub = plain("AssignSub", ops.assign_sub)
Partial = plain("Partial", partial)


implementations["register_hook"] = register_hook


class HookBackward(Primitive):
    """The identity. `hook_fn` gets the gradients as a tuple, and what it gives replaces them."""

    def __init__(self, hook_fn: Callable[..., Any], cell_id: str = "") -> None:
        self.hook_fn, self.cell_id = hook_fn, cell_id

    def __call__(self, *inputs: Any) -> Any:
        return hook_backward(inputs[0] if len(inputs) == 1 else inputs, self.hook_fn)


class InsertGradientOf(Primitive):
    """The identity, whose gradient is `f` of the result's."""

    def __init__(self, f: Callable[..., Any]) -> None:
        self.f = f

    def __call__(self, input_x: Any) -> Any:
        return hook_backward(input_x, lambda dys: call(self.f, refilled(input_x, dys)))
