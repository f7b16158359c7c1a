"""The base class of networks."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from msir import ops
from msir.common._custom import call_with_bprop
from msir.common.api import CompiledFunction, JitConfig, jit
from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType
from msir.runtime.cell import CellBase
from msir.runtime.parameter import Parameter
from msir.runtime.settings import GRAPH_MODE, settings
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import call, current_graph

__all__ = ["Cell"]

_PRECISIONS = {"fp16": t.F16, "fp32": t.F32, "bf16": t.BF16}


@dataclass(frozen=True, eq=False)
class _Hook:
    function: Callable[..., Any]
    before: bool
    with_kwargs: bool = False

    def inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        return (args, kwargs) if self.with_kwargs else (args,)


class _HookHandle(NamedTuple):
    cell: "Cell"
    hook: _Hook

    def remove(self) -> None:
        self.cell._hooks = tuple(hook for hook in self.cell._hooks if hook is not self.hook)


class Cell(CellBase):
    """A subclass computes in `construct`, which is compiled in graph mode."""

    requires_grad = False
    phase = "train"
    _unversioned = frozenset({"_compiled"})
    _compiled: CompiledFunction | None = None
    _jit_config: JitConfig | None = None
    _precision: DType | None = None
    _hooks: tuple[_Hook, ...] = ()
    _flags: Mapping[str, Any] = {}

    def __init__(self, auto_prefix: bool = True, flags: Mapping[str, Any] | None = None) -> None:
        super().__init__(auto_prefix)
        if flags:
            self.add_flags(**flags)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        entry = self._entry()
        starts_a_graph = settings.mode == GRAPH_MODE and current_graph() is None
        if not starts_a_graph or isinstance(entry, CompiledFunction):
            return call(entry, *args, **kwargs)
        return self._compile(entry)(*args, **kwargs)

    @staticmethod
    def cast(x: Any, dtype: DType) -> Any:
        """Programs for MindSpore 1 use this without making it."""
        return ops.cast(x, dtype)

    def _entry(self) -> Callable[..., Any]:
        """All that a call of this Cell does, as one function."""
        is_plain = self._precision is None and not self._hooks and not hasattr(self, "bprop")
        return self.construct if is_plain else self._construct_with_extras

    def _compile(self, entry: Callable[..., Any]) -> CompiledFunction:
        if self._compiled is None or self._compiled._target != entry:
            self._compiled = jit(entry, jit_config=self._jit_config)
        assert self._compiled is not None
        return self._compiled

    def _construct_with_extras(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = self._cast(args), self._cast(kwargs)
        for hook in self._hooks:
            if not hook.before:
                continue
            changed = call(hook.function, self, *hook.inputs(args, kwargs))
            if changed is not None and hook.with_kwargs:
                if not (isinstance(changed, tuple) and len(changed) == 2):
                    raise TypeError("a pre-hook with_kwargs must return None or (args, kwargs)")
                args, kwargs = changed
            elif changed is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        if hasattr(self, "bprop"):
            output = call_with_bprop(self, self.construct, args, kwargs)
        else:
            output = call(self.construct, *args, **kwargs)
        for hook in self._hooks:
            if not hook.before:
                changed = call(hook.function, self, *hook.inputs(args, kwargs), output)
                output = output if changed is None else changed
        return output

    def _cast(self, value: Any) -> Any:
        """`value` with its float Tensors in the dtype that `to_float` chose."""
        if self._precision is None:
            return value
        if type(value) in (tuple, list):
            return type(value)(map(self._cast, value))
        if type(value) is dict:
            return {key: self._cast(item) for key, item in value.items()}
        if not isinstance(value, Tensor) or value.dtype is self._precision:
            return value
        return value.astype(self._precision) if value.dtype.is_float else value

    def compile_and_run(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call this Cell as graph mode would."""
        return self._compile(self._entry())(*args, **kwargs)

    def set_jit_config(self, jit_config: JitConfig) -> None:
        self._jit_config, self._compiled = jit_config, None

    def to_float(self, dst_type: DType) -> Self:
        """Have each Cell of this tree cast its float inputs, and each layer its weights too."""
        if dst_type not in _PRECISIONS.values():
            raise ValueError(f"to_float takes float16, bfloat16 or float32, got {dst_type}")
        return self.add_flags_recursive(
            **{flag: dtype is dst_type for flag, dtype in _PRECISIONS.items()}
        )

    def add_flags(self, **flags: Any) -> Self:
        """Set attributes. `fp16`, `bf16` and `fp32` act as `to_float` does, on this Cell alone."""
        self._flags = {**self._flags, **flags}
        for name, value in flags.items():
            setattr(self, name, value)
            if name in _PRECISIONS and (value or self._precision is _PRECISIONS[name]):
                self._precision = _PRECISIONS[name] if value else None
        return self

    def add_flags_recursive(self, **flags: Any) -> Self:
        for _, cell in self.cells_and_names():
            assert isinstance(cell, Cell)
            cell.add_flags(**flags)
        return self

    def get_flags(self) -> dict[str, Any]:
        return dict(self._flags)

    def set_grad(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad`. Any Cell can be differentiated, with or without it."""
        self.requires_grad = requires_grad
        return self

    def recompute(self, **options: Any) -> None:
        """A hint about a device's memory, which changes no value."""

    def set_comm_fusion(self, fusion_type: int, recurse: bool = True) -> Self:
        """A hint about traffic between devices, which changes no value."""
        return self

    def init_parameters_data(self, auto_parallel_mode: bool = False) -> dict[Parameter, Parameter]:
        """Parameters have their values from the start, so each stands for itself."""
        return {parameter: parameter for parameter in self.get_parameters()}

    def register_forward_pre_hook(
        self, hook_fn: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> _HookHandle:
        """Call `hook_fn(cell, inputs)` before `construct`. What it returns replaces the inputs.

        `with_kwargs` makes it `hook_fn(cell, args, kwargs)`, which may return both.
        """
        return self._add_hook(_Hook(hook_fn, before=True, with_kwargs=with_kwargs), prepend)

    def register_forward_hook(
        self, hook_fn: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> _HookHandle:
        """Call `hook_fn(cell, inputs, output)` afterwards. What it returns replaces the output.

        `with_kwargs` makes it `hook_fn(cell, args, kwargs, output)`.
        """
        return self._add_hook(_Hook(hook_fn, before=False, with_kwargs=with_kwargs), prepend)

    def _add_hook(self, hook: _Hook, prepend: bool) -> _HookHandle:
        self._hooks = (hook, *self._hooks) if prepend else (*self._hooks, hook)
        return _HookHandle(self, hook)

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
