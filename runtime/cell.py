"""The base classes of networks and of operator objects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from msir.runtime.parameter import UNNAMED, Parameter, ParameterTuple
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.graph import current_graph

_FORMERLY_UNPREFIXED = frozenset({
    "_after_loading", "_after_saving", "_autocast", "_backward_hooks", "_backward_pre_hooks",
    "_before_loading", "_before_saving", "_declared", "_flags", "_hooks", "_is_persistent",
    "_is_recomputed", "_jit_config", "_member_names", "_output_precision", "_precision", "_version",
})  # fmt: skip
"""Attributes that older pickles hold without `_msir` in front."""


class Primitive(Versioned):
    """An operator as an object: its attributes go to `__init__`, and its inputs to the call."""

    @property
    def name(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        return f"Prim[{self.name}]"


def joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


class Members(dict[str, Any]):
    """Some attributes of a Cell. Programs write to these dicts, which must reach the Cell."""

    @staticmethod
    def of(
        cell: CellBase, items: dict[str, Any], put: Callable[[str, Any], None]
    ) -> dict[str, Any]:
        if current_graph() is not None:
            return items
        members = Members(items)
        members._cell, members._put = cell, put
        return members

    _cell: CellBase
    _put: Callable[[str, Any], None]

    def __setitem__(self, name: str, value: Any) -> None:
        self._put(name, value)
        super().__setitem__(name, value)

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        delattr(self._cell, name)

    def pop(self, name: str, *default: Any) -> Any:
        if name in self:
            delattr(self._cell, name)
        return super().pop(name, *default)

    def update(self, *others: Any, **named: Any) -> None:
        for name, value in dict(*others, **named).items():
            self[name] = value

    def clear(self) -> None:
        for name in list(self):
            del self[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class CellBase(Versioned):
    """A tree of Cells and Parameters. `msir.nn.Cell` adds calling.

    A program's subclass may use any name that MindSpore's Cell leaves free, such as `_forward`.
    So the private names that are ours alone start with `_msir_`.
    """

    training: bool = False
    _auto_prefix = True

    _msir_member_names: Mapping[str, tuple[str, ...]] = {}
    """For each ParameterTuple attribute, what its members were called when it was set."""

    _msir_is_persistent: Mapping[str, bool] = {}
    """For each buffer, whether it belongs in the state dict."""

    def __init__(self, auto_prefix: bool = True) -> None:
        self._auto_prefix = auto_prefix
        # With the attribute there from the start, switching back meets the first guards again.
        vars(self).setdefault("training", self.training)

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        is_older = "_version" in state and "_msir_version" not in state
        renamed = _FORMERLY_UNPREFIXED if is_older else frozenset[str]()
        for name, value in state.items():
            vars(self)[f"_msir{name}" if name in renamed else name] = value

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "training":
            super().__setattr__(name, bool(value))
            return
        present = vars(self).get(name)
        if isinstance(present, Parameter) and not isinstance(value, Parameter | None):
            present.set_data(value)
            return
        if name in self._msir_is_persistent and not isinstance(value, Tensor | None):
            raise TypeError(
                f"the buffer '{name}' holds a Tensor or None, not a {type(value).__name__}"
            )
        if isinstance(value, Parameter) and value.name == UNNAMED:
            value.name = name
        elif isinstance(value, ParameterTuple):
            self._msir_name_members(name, value)
        elif isinstance(value, CellBase) and self._auto_prefix:
            value.update_parameters_name(f"{name}.")
        if present is None and isinstance(value, Parameter | ParameterTuple | CellBase):
            # Parameters are ordered by assignment, and an earlier None must not fix the position.
            self._msir_before_change(name)
            vars(self).pop(name, None)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        if name in self._msir_is_persistent:
            self._msir_is_persistent = {
                key: kept for key, kept in self._msir_is_persistent.items() if key != name
            }

    def _msir_name_members(self, attribute: str, members: ParameterTuple) -> None:
        taken = sum(
            name.startswith(f"{UNNAMED}$")
            for names in self._msir_member_names.values()
            for name in names
        )
        unnamed = (member for member in members if member.name == UNNAMED)
        for number, member in enumerate(unnamed, taken + 1):
            member.name = f"{UNNAMED}${number}"
        self._msir_member_names = {
            **self._msir_member_names,
            attribute: tuple(member.name for member in members),
        }

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define construct")

    @property
    def cls_name(self) -> str:
        return type(self).__name__

    @property
    def _cells(self) -> dict[str, CellBase]:
        """The direct children under each of their names. Many programs read this in MindSpore."""
        found = {name: value for name, value in vars(self).items() if isinstance(value, CellBase)}
        return Members.of(self, found, self.insert_child_to_cell)

    @property
    def _params(self) -> dict[str, Parameter]:
        return Members.of(self, dict(self._msir_own_parameters()), self._msir_put_parameter)

    def _msir_put_parameter(self, name: str, parameter: Parameter | None) -> None:
        self.insert_param_to_cell(name, parameter)

    def name_cells(self) -> dict[str, CellBase]:
        """The direct children, each once."""
        first: dict[int, tuple[str, CellBase]] = {}
        for name, child in self._cells.items():
            first.setdefault(id(child), (name, child))
        return dict(first.values())

    def cells(self) -> list[CellBase]:
        return list(self.name_cells().values())

    def cells_and_names(
        self, cells: set[CellBase] | None = None, name_prefix: str = ""
    ) -> Iterator[tuple[str, CellBase]]:
        """This Cell and all below it, except `cells`, each with its path."""
        seen = set() if cells is None else cells
        if self in seen:
            return
        seen.add(self)
        yield name_prefix, self
        for name, child in self._cells.items():
            yield from child.cells_and_names(seen, joined(name_prefix, name))

    def get_sub_cell(self, target: str) -> CellBase:
        cell = self
        for name in target.split(".") if target else ():
            if name not in cell._cells:
                raise AttributeError(f"{cell.cls_name} has no Cell called '{name}'")
            cell = cell._cells[name]
        return cell

    def apply(self, fn: Callable[[CellBase], Any]) -> Self:
        """Call `fn` on every Cell of the tree, children first."""
        for child in self.cells():
            child.apply(fn)
        fn(self)
        return self

    def insert_child_to_cell(self, child_name: str, child_cell: CellBase | None) -> None:
        """Add a child, leaving its Parameters' names as they are."""
        self._msir_check_new_name(child_name, CellBase)
        if not isinstance(child_cell, CellBase | None):
            raise TypeError(f"a child must be a Cell, got {type(child_cell).__name__}")
        Versioned.__setattr__(self, child_name, child_cell)

    def insert_param_to_cell(
        self, param_name: str, param: Parameter | None, check_name_contain_dot: bool = True
    ) -> None:
        self._msir_check_new_name(param_name, Parameter, allow_dots=not check_name_contain_dot)
        if not isinstance(param, Parameter | None):
            raise TypeError(f"expected a Parameter, got {type(param).__name__}")
        setattr(self, param_name, param)

    def _msir_check_new_name(self, name: str, kind: type, allow_dots: bool = False) -> None:
        if not name or ("." in name and not allow_dots):
            raise KeyError(f"a name cannot be empty or hold a dot, got {name!r}")
        if not isinstance(getattr(self, name, None), kind | None):
            raise KeyError(f"{self.cls_name} already has another kind of attribute called '{name}'")

    def _msir_own_parameters(self) -> Iterator[tuple[str, Parameter]]:
        for name, value in list(vars(self).items()):
            if isinstance(value, Parameter):
                yield name, value
            elif isinstance(value, ParameterTuple):
                yield from zip(self._msir_member_names[name], value)

    def parameters_and_names(
        self, name_prefix: str = "", expand: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each Parameter once, with its path. A Cell's own come before its children's."""
        seen: set[int] = set()
        cells = self.cells_and_names(None, name_prefix) if expand else [(name_prefix, self)]
        for path, cell in cells:
            for name, parameter in cell._msir_own_parameters():
                if id(parameter) not in seen:
                    seen.add(id(parameter))
                    yield joined(path, name), parameter

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [parameter for parameter in self.get_parameters(recurse) if parameter.requires_grad]

    def untrainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [
            parameter for parameter in self.get_parameters(recurse) if not parameter.requires_grad
        ]

    def parameters_dict(self, recurse: bool = True) -> dict[str, Parameter]:
        self.check_names_and_refresh_name()
        return {parameter.name: parameter for parameter in self.get_parameters(recurse)}

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        for path, parameter in self.parameters_and_names(expand=recurse):
            parameter.name = prefix + path

    def check_names_and_refresh_name(self) -> None:
        """If two Parameters share a name, call each by its path instead."""
        names = [parameter.name for parameter in self.get_parameters()]
        if len(set(names)) < len(names):
            self.update_parameters_name()

    def check_names(self) -> None:
        names = Counter(parameter.name for parameter in self.get_parameters())
        if repeated := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"two Parameters of {self.cls_name} are called '{repeated[0]}'")

    def set_train(self, mode: bool = True) -> Self:
        for _, cell in self.cells_and_names():
            cell.training = mode
        return self
