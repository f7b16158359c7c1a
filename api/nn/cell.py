"""The base class of networks."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, cast

from msir import ops
from msir.common._custom import call_with_bprop
from msir.common._gradient_hooks import call_with_backward_hooks
from msir.common._names import refuse_options
from msir.common._recompute import call_recomputed
from msir.common.api import CompiledFunction, JitConfig, jit
from msir.dialects import dtypes as t
from msir.dialects.diagnostics import is_refusal
from msir.dialects.dtypes import DType
from msir.lowering.driver.declarations import Declarations, Declaring, Inputs, declared_for
from msir.runtime import compat
from msir.runtime.cell_state import CellState
from msir.runtime.hooks import Hook, HookHandle, attach
from msir.runtime.parameter import Parameter
from msir.runtime.settings import GRAPH_MODE, settings
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import call, current_graph
from msir.runtime.tensor.mode_scopes import call_with_autocast
from msir.runtime.tensor.modes import Autocast

__all__ = ["Cell"]

_RECOMPUTE_OPTIONS = frozenset({
    "early_stop", "mp_comm_recompute", "output_recompute", "parallel_optimizer_comm_recompute",
    "recompute_slice_activation", "use_reentrant",
})  # fmt: skip
_PRECISIONS = {"fp16": t.F16, "fp32": t.F32, "bf16": t.BF16}


@dataclass(frozen=True, eq=False)
class _Hook(Hook):
    before: bool
    with_kwargs: bool = False
    always_call: bool = False

    def inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        return (args, kwargs) if self.with_kwargs else (args,)


# Stored pickles know it by this name.
_HookHandle = HookHandle


class Cell(CellState, Declaring):
    """A subclass computes in `construct`, which is compiled in graph mode."""

    requires_grad = False
    phase = "train"
    pipeline_stage: int | None = None
    _msir_unversioned = frozenset({"_msir_compiled"})
    _msir_compiled: CompiledFunction | None = None
    _msir_jit_config: JitConfig | None = None
    _msir_precision: DType | None = None
    _msir_hooks: tuple[_Hook, ...] = ()
    _msir_backward_hooks: tuple[Hook, ...] = ()
    _msir_backward_pre_hooks: tuple[Hook, ...] = ()
    _msir_is_recomputed = False
    _msir_autocast: Autocast | None = None
    _msir_output_precision: DType | None = None
    _msir_flags: tuple[tuple[str, Any], ...] = ()
    """Pairs and no dict, whose items each compiled call would have to check."""
    _msir_declared: Declarations = ()
    _msir_entry_methods = ("construct", "_msir_construct_with_extras")

    def __init__(self, auto_prefix: bool = True, flags: Mapping[str, Any] | None = None) -> None:
        super().__init__(auto_prefix)
        if flags:
            self.add_flags(**flags)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        entry = self._msir_entry()
        starts_a_graph = settings.mode == GRAPH_MODE and current_graph() is None
        if not starts_a_graph or isinstance(entry, CompiledFunction):
            return call(entry, *args, **kwargs)
        return self._msir_compile(entry)(*args, **kwargs)

    @staticmethod
    def cast(x: Any, dtype: DType) -> Any:
        """Programs for MindSpore 1 use this without making it."""
        return ops.cast(x, dtype)

    def _msir_entry(self) -> Callable[..., Any]:
        """All that a call of this Cell does, as one function."""
        has_extras = (
            self._msir_precision
            or self._msir_hooks
            or self._msir_backward_hooks
            or self._msir_backward_pre_hooks
            or self._msir_is_recomputed
            or self._msir_autocast
            or hasattr(self, "bprop")
        )
        return self._msir_construct_with_extras if has_extras else self.construct

    def _msir_compile(self, entry: Callable[..., Any]) -> CompiledFunction:
        if self._msir_compiled is None or self._msir_compiled._target != entry:
            self._msir_compiled = jit(entry, jit_config=self._msir_jit_config)
        assert self._msir_compiled is not None
        return self._msir_compiled

    def _msir_construct_with_extras(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = self._msir_cast(args), self._msir_cast(kwargs)
        for hook in self._msir_hooks:
            if not hook.before:
                continue
            changed = call(hook.function, self, *hook.inputs(args, kwargs))
            if changed is not None and hook.with_kwargs:
                if not (isinstance(changed, tuple) and len(changed) == 2):
                    raise TypeError("a pre-hook with_kwargs must return None or (args, kwargs)")
                args, kwargs = changed
            elif changed is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        try:
            if self._msir_backward_hooks or self._msir_backward_pre_hooks:
                output = call_with_backward_hooks(self, self._msir_forward, args, kwargs)
            else:
                output = self._msir_forward(*args, **kwargs)
        except Exception as error:
            for hook in () if is_refusal(error) else self._msir_hooks:
                if hook.always_call:
                    call(hook.function, self, *hook.inputs(args, kwargs), None)
            raise
        for hook in self._msir_hooks:
            if not hook.before:
                changed = call(hook.function, self, *hook.inputs(args, kwargs), output)
                output = output if changed is None else changed
        return output

    def _msir_forward(self, /, *args: Any, **kwargs: Any) -> Any:
        forward = self._msir_construct_with_bprop if hasattr(self, "bprop") else self.construct
        # `to_float` takes precedence over the casts that an outer Cell asks for.
        dtype, casts_stored = self._msir_precision, compat.is_enabled(compat.Feature.OPERAND_CASTS)
        own = dtype and Autocast(dtype, common=dtype, casts_stored=casts_stored)
        if autocast := self._msir_autocast or own:
            forward = partial(call_with_autocast, autocast, forward)
        output = (call_recomputed if self._msir_is_recomputed else call)(forward, *args, **kwargs)
        precision = self._msir_output_precision
        return output if precision is None else ops.mixed_precision_cast(precision, output)

    def _msir_construct_with_bprop(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_with_bprop(self, self.construct, args, kwargs)

    def _msir_cast(self, value: Any) -> Any:
        """`value` with its float Tensors in the dtype that `to_float` chose."""
        if self._msir_precision is None:
            return value
        if type(value) in (tuple, list):
            return type(value)(map(self._msir_cast, value))
        if type(value) is dict:
            return {key: self._msir_cast(item) for key, item in value.items()}
        if not isinstance(value, Tensor) or value.dtype is self._msir_precision:
            return value
        return value.astype(self._msir_precision) if value.dtype.is_float else value

    def cast_inputs(self, inputs: Any, dst_type: DType) -> tuple[Any, ...]:
        return tuple(ops.mixed_precision_cast(dst_type, item) for item in inputs)

    def set_inputs(self, /, *inputs: Any, **kwargs: Any) -> None:
        """Declare the arguments of `construct`: all of them in order, or some of them by name.

        The dynamic axes of a placeholder are symbolic from the first compiled call on, and a
        compiled call that does not fit is an error. Eager calls are not checked.
        """
        if inputs and kwargs:
            raise ValueError("set_inputs takes its inputs either in order or by name, not both")
        signature = inspect.signature(self.construct)
        if unknown := kwargs.keys() - signature.parameters.keys():
            raise ValueError(f"set_inputs names {sorted(unknown)}, but construct takes {signature}")
        try:
            (signature.bind if inputs else signature.bind_partial)(*inputs)
        except TypeError as error:
            raise TypeError(f"set_inputs does not fit construct{signature}: {error}") from None
        declared: Inputs = dict(enumerate(inputs)) if inputs else kwargs
        self._msir_declared = declared_for(self.construct, declared)

    def get_inputs(self) -> Any:
        """What `set_inputs` was given: a tuple, or None."""
        return tuple(declared.value for declared in self._msir_declared) or None

    def _msir_declarations(self) -> Declarations:
        return self._msir_declared or self._msir_inner_declarations()

    def _msir_inner_declarations(self) -> Declarations:
        """A wrapper gives those of the Cells to which it hands its arguments."""
        return ()

    def compile(self, /, *args: Any, **kwargs: Any) -> None:
        """Compile for these arguments as graph mode would, without running."""
        entry = self._msir_entry()
        is_direct = isinstance(entry, CompiledFunction)
        cast(CompiledFunction, entry if is_direct else self._msir_compile(entry))._prepare(
            *args, **kwargs
        )

    def compile_and_run(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call this Cell as graph mode would."""
        return self._msir_compile(self._msir_entry())(*args, **kwargs)

    def set_jit_config(self, jit_config: JitConfig) -> None:
        self._msir_jit_config, self._msir_compiled = jit_config, None

    def to_float(self, dst_type: DType) -> Self:
        """Have each Cell of this tree cast its float inputs, and each layer its weights too."""
        if dst_type not in _PRECISIONS.values():
            raise ValueError(f"to_float takes float16, bfloat16 or float32, got {dst_type}")
        return self.add_flags_recursive(
            **{flag: dtype is dst_type for flag, dtype in _PRECISIONS.items()}
        )

    def add_flags(self, **flags: Any) -> Self:
        """Set attributes. `fp16`, `bf16` and `fp32` act as `to_float` does, on this Cell alone."""
        self._msir_flags = tuple((dict(self._msir_flags) | flags).items())
        for name, value in flags.items():
            setattr(self, name, value)
            if name in _PRECISIONS and (value or self._msir_precision is _PRECISIONS[name]):
                self._msir_precision = _PRECISIONS[name] if value else None
        return self

    def add_flags_recursive(self, **flags: Any) -> Self:
        for _, cell in self.cells_and_names():
            assert isinstance(cell, Cell)
            cell.add_flags(**flags)
        return self

    def get_flags(self) -> dict[str, Any]:
        return dict(self._msir_flags)

    def set_grad(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad`. Any Cell can be differentiated, with or without it."""
        self.requires_grad = requires_grad
        return self

    def recompute(self, mode: bool = True, *, context_fn: Any = None, **options: Any) -> None:
        """Have the backward pass compute this Cell's activations again, instead of keeping them.

        `options` choose among MindSpore's own ways to do that, and change no result.
        """
        refuse_options("recompute", context_fn=context_fn)
        if unknown := options.keys() - _RECOMPUTE_OPTIONS:
            raise ValueError(f"recompute has no option {', '.join(map(repr, sorted(unknown)))}")
        self._msir_is_recomputed = bool(mode)
        if type(self).construct is Cell.construct:
            # A list or a dict of Cells is never called itself.
            for child in self.cells():
                cast(Cell, child).recompute(mode)

    def shard(self, in_strategy: Any, out_strategy: Any = None, parameter_plan: Any = None) -> None:
        """A hint about splitting work between devices, which changes no value."""

    def set_data_parallel(self) -> None:
        """A hint about splitting work between devices, which changes no value."""

    def set_broadcast_flag(self, mode: bool = True) -> Self:
        """A hint about traffic between devices, which changes no value."""
        return self

    def offload(self, backward_prefetch: int | str = "Auto") -> None:
        """Asks to keep activations in the host's memory, which is where they are."""

    def set_comm_fusion(self, fusion_type: int, recurse: bool = True) -> Self:
        """A hint about traffic between devices, which changes no value."""
        return self

    def init_parameters_data(self, auto_parallel_mode: bool = False) -> dict[Parameter, Parameter]:
        """A Parameter has its value whenever it is read, so each stands for itself."""
        return {parameter: parameter for parameter in self.get_parameters()}

    def register_forward_pre_hook(
        self, hook_fn: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Call `hook_fn(cell, inputs)` before `construct`. What it returns replaces the inputs.

        `with_kwargs` makes it `hook_fn(cell, args, kwargs)`, which may return both.
        """
        return attach(self, "_msir_hooks", _Hook(hook_fn, True, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook_fn: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> HookHandle:
        """Call `hook_fn(cell, inputs, output)` afterwards. What it returns replaces the output.

        `with_kwargs` makes it `hook_fn(cell, args, kwargs, output)`. With `always_call` it is also
        called, with None, if `construct` raises.
        """
        return attach(self, "_msir_hooks", _Hook(hook_fn, False, with_kwargs, always_call), prepend)

    def register_backward_pre_hook(self, hook_fn: Callable[..., Any]) -> HookHandle:
        """Call `hook_fn(cell, grad_output)` before the backward pass. A result replaces that tuple."""
        return attach(self, "_msir_backward_pre_hooks", Hook(hook_fn))

    def register_backward_hook(self, hook_fn: Callable[..., Any]) -> HookHandle:
        """Call `hook_fn(cell, grad_input, grad_output)` after it. A result replaces `grad_input`."""
        return attach(self, "_msir_backward_hooks", Hook(hook_fn))

    def extend_repr(self) -> str:
        """What `repr` shows between the brackets."""
        return ""

    def __repr__(self) -> str:
        details = self.extend_repr()
        children = [f"({name}): {child!r}" for name, child in self._cells.items()]
        if not children:
            return f"{self.cls_name}({details})"
        body = "\n".join([details, *children] if details else children)
        return f"{self.cls_name}(\n{textwrap.indent(body, '  ')}\n)"
