"""A Cell's state as a whole: its buffers, its state dict, and its dtype."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import DType
from msir.runtime.cell import CellBase, Members, joined
from msir.runtime.hooks import Hook, HookHandle, attach
from msir.runtime.shards import fitted_to
from msir.runtime.tensor import Tensor, replace_value
from msir.runtime.tensor.graph import call, current_graph

_EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not (self.missing_keys or self.unexpected_keys):
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"


class Encoding(Protocol):
    """A weight that other Parameters stand for, as integers and scales do for a quantised matrix."""

    def convert(self, layer: CellBase, dtype: DType) -> Sequence[Tensor]:
        """Have the weight read as `dtype`, and give the Parameters that must keep their own."""


class CellState(CellBase):
    """A buffer is an ordinary Tensor attribute whose name is registered."""

    _msir_encodings: ClassVar[tuple[Encoding, ...]] = ()
    _msir_before_saving: tuple[Hook, ...] = ()
    _msir_after_saving: tuple[Hook, ...] = ()
    _msir_before_loading: tuple[Hook, ...] = ()
    _msir_after_loading: tuple[Hook, ...] = ()

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a Tensor that `to` converts and, if it is `persistent`, `state_dict` includes."""
        if not isinstance(name, str):
            raise TypeError(f"a buffer's name must be a str, got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a name cannot be empty or hold a dot, got {name!r}")
        if not isinstance(tensor, Tensor | None):
            raise TypeError(f"a buffer is a Tensor or None, got {type(tensor).__name__}")
        if name not in self._msir_is_persistent and (
            name in vars(self) or hasattr(type(self), name)
        ):
            raise KeyError(f"{self.cls_name} already has an attribute called '{name}'")
        if self._msir_is_persistent.get(name) is not bool(persistent):
            self._msir_is_persistent = {**self._msir_is_persistent, name: bool(persistent)}
        call(setattr, self, name, tensor)

    @property
    def _buffers(self) -> dict[str, Any]:
        # Reading through `call` has the evaluator guard each attribute.
        found = {name: call(getattr, self, name) for name in self._msir_is_persistent}
        return Members.of(self, found, self._msir_put_buffer)

    @_buffers.setter
    def _buffers(self, buffers: Mapping[str, Tensor | None]) -> None:
        for name in self._msir_is_persistent:
            delattr(self, name)
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)

    def _msir_put_buffer(self, name: str, tensor: Tensor | None) -> None:
        self.register_buffer(name, tensor, self._msir_is_persistent.get(name, True))

    @property
    def _non_persistent_buffers_set(self) -> frozenset[str]:
        return frozenset(name for name, kept in self._msir_is_persistent.items() if not kept)

    def _msir_tree(self, prefix: str, recurse: bool) -> list[tuple[str, Any]]:
        return list(self.cells_and_names(None, prefix)) if recurse else [(prefix, self)]

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        seen: set[int] = set()
        for path, cell in self._msir_tree(prefix, recurse):
            for name, tensor in cell._buffers.items():
                if tensor is not None and not (remove_duplicate and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield joined(path, name), tensor

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (tensor for _, tensor in self.named_buffers(recurse=recurse))

    def get_buffer(self, target: str) -> Tensor:
        path, _, name = target.rpartition(".")
        cell = self.get_sub_cell(path)
        if name not in cell._msir_is_persistent:
            raise AttributeError(f"{cell.cls_name} has no buffer called '{name}'")
        found: Tensor = call(getattr, cell, name)
        return found

    def to(
        self, *args: Any, device: Any = None, dtype: DType | None = None, non_blocking: bool = False
    ) -> Self:
        """Convert the float Parameters and buffers of the tree. A device is always this CPU."""
        for given in args:
            if isinstance(given, Tensor | DType):
                dtype = given if isinstance(given, DType) else given.dtype
            elif not isinstance(given, str | bool | None):
                raise TypeError(f"Cell.to takes a device, a dtype or a Tensor, got {given!r}")
        if dtype is None:
            return self
        if not dtype.is_inexact:
            raise TypeError(f"Cell.to takes a float or complex dtype, got {dtype}")
        encoded = {
            id(part)
            for _, cell in self._msir_tree("", True)
            for encoding in cell._msir_encodings
            for part in encoding.convert(cell, dtype)
        }
        for parameter in self.get_parameters():
            if parameter.dtype.is_inexact and id(parameter) not in encoded:
                parameter.set_dtype(dtype)
        converted = {
            tensor: tensor.astype(dtype)
            for tensor in self.buffers()
            if tensor.dtype.is_inexact and tensor.dtype is not dtype
        }
        for _, cell in self._msir_tree("", True):
            for name, tensor in cell._buffers.items():
                if tensor in converted:
                    call(setattr, cell, name, converted[tensor])
        return self

    def to_empty(self, *, device: Any = None, recurse: bool = True) -> Self:
        """The elements may be anything afterwards, so they stay as they are."""
        return self

    def get_extra_state(self) -> Any:
        raise RuntimeError(f"{self.cls_name} does not define get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        raise RuntimeError(f"{self.cls_name} does not define set_extra_state")

    def _msir_own_state(self) -> dict[str, Tensor]:
        buffers = self._buffers.items()
        kept = {name: x for name, x in buffers if x is not None and self._msir_is_persistent[name]}
        return {**dict(self._msir_own_parameters()), **kept}

    def _msir_children(self) -> list[tuple[str, CellState]]:
        return [(name, cell) for name, cell in self._cells.items() if isinstance(cell, CellState)]

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The Parameters and persistent buffers themselves, by every path that leads to each."""
        state: dict[str, Any] = OrderedDict() if destination is None else destination
        for hook in self._msir_before_saving:
            call(hook.function, self, prefix, keep_vars)
        call(self._save_to_state_dict, state, prefix, keep_vars)
        for name, child in self._msir_children():
            call(
                child.state_dict, destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars
            )
        for hook in self._msir_after_saving:
            if call(hook.function, self, state, prefix, {}) is not None:
                raise RuntimeError("a state_dict hook changes the dict in place, and gives None")
        return state

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in self._msir_own_state().items():
            destination[prefix + name] = tensor
        if type(self).get_extra_state is not CellState.get_extra_state:
            destination[prefix + _EXTRA_STATE] = call(self.get_extra_state)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Copy in the values, keeping this Cell's dtypes. With `strict`, the keys must be the same."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict takes a dict, got {type(state_dict).__name__}")
        if current_graph() is not None:
            raise refusal(
                TypeError("load_state_dict cannot be compiled"), "use ops.assign for each Parameter"
            )
        keys, errors = IncompatibleKeys([], []), list[str]()
        self._msir_load_tree(OrderedDict(state_dict), "", keys, errors)
        if strict:
            kinds = zip(("Missing", "Unexpected"), keys)
            errors[:0] = [f"{kind} key(s): {', '.join(names)}" for kind, names in kinds if names]
        if errors:
            raise RuntimeError("\n\t".join([f"cannot load the state of {self.cls_name}:", *errors]))
        return keys

    def _msir_load_tree(
        self, state: dict[str, Any], prefix: str, keys: IncompatibleKeys, errors: list[str]
    ) -> None:
        self._load_from_state_dict(state, prefix, {}, True, *keys, errors)
        parts: dict[str, dict[str, Any]] = {}
        for key, value in state.items():
            parts.setdefault(key.removeprefix(prefix).partition(".")[0], {})[key] = value
        for name, child in self._msir_children():
            child._msir_load_tree(parts.get(name, {}), f"{prefix}{name}.", keys, errors)
        for hook in self._msir_after_loading:
            hook.function(self, keys)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this Cell's own entries. Programs override it to read older layouts."""
        reports = missing_keys, unexpected_keys, error_msgs
        for hook in self._msir_before_loading:
            hook.function(self, state_dict, prefix, local_metadata, strict, *reports)
        own: dict[str, Tensor | None] = dict(self._msir_own_state())
        if type(self).set_extra_state is not CellState.set_extra_state:
            own[_EXTRA_STATE] = None
        for name, target in own.items():
            value = state_dict.get(key := prefix + name)
            if isinstance(value, Tensor) and target is not None:
                value = fitted_to(target, value)
            if key not in state_dict:
                missing_keys += [key] if strict else []
            elif target is None:
                self.set_extra_state(value)
            elif not isinstance(value, Tensor):
                error_msgs.append(f"'{key}' must be a Tensor, got {type(value).__name__}")
            elif value.shape != target.shape and (value.shape, target.shape) != ((1,), ()):
                error_msgs.append(
                    f"size mismatch for '{key}': {value.shape} is given, and {target.shape} is needed"
                )
            else:
                replace_value(target, value.astype(target.dtype).reshape(target.shape))
        children = self._cells
        for key in state_dict if strict else ():
            name = key.removeprefix(prefix)
            child, dot, _ = name.partition(".")
            if key.startswith(prefix) and name not in own and not (dot and child in children):
                unexpected_keys.append(key)

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(cell, prefix, keep_vars)` as `state_dict` starts."""
        return attach(self, "_msir_before_saving", Hook(hook))

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(cell, state_dict, prefix, local_metadata)`, which may change the dict."""
        return attach(self, "_msir_after_saving", Hook(hook))

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(cell, ...)` with the arguments of `_load_from_state_dict`, before loading."""
        return attach(self, "_msir_before_loading", Hook(hook))

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(cell, incompatible_keys)`, which may change those lists."""
        return attach(self, "_msir_after_loading", Hook(hook))
