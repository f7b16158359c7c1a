"""The base classes of networks and of operator objects."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

from msir.runtime.parameter import UNNAMED, Parameter, ParameterTuple
from msir.runtime.state import Versioned


class Primitive(Versioned):
    """An operator as an object: its attributes go to `__init__`, and its inputs to the call."""

    @property
    def name(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        return f"Prim[{self.name}]"


class CellBase(Versioned):
    """A tree of Cells and Parameters. `msir.nn.Cell` adds calling."""

    training = False
    auto_prefix = True

    def __init__(self, auto_prefix: bool = True) -> None:
        self.auto_prefix = auto_prefix

    def __setattr__(self, name: str, value: Any) -> None:
        present = vars(self).get(name)
        if (
            isinstance(present, Parameter)
            and value is not None
            and not isinstance(value, Parameter)
        ):
            present.set_data(value)
            return
        if isinstance(value, Parameter) and value.name == UNNAMED:
            value.name = name
        elif isinstance(value, CellBase) and self.auto_prefix:
            value.update_parameters_name(f"{name}.")
        super().__setattr__(name, value)

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define construct")

    @property
    def cls_name(self) -> str:
        return type(self).__name__

    def name_cells(self) -> dict[str, CellBase]:
        """The direct children, each once."""
        children = {
            id(value): (name, value)
            for name, value in reversed(vars(self).items())
            if isinstance(value, CellBase)
        }
        order = list(vars(self))
        return dict(sorted(children.values(), key=lambda child: order.index(child[0])))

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
        for name, child in self.name_cells().items():
            yield from child.cells_and_names(seen, f"{name_prefix}.{name}" if name_prefix else name)

    def _own_parameters(self) -> Iterator[tuple[str, Parameter, bool]]:
        """Each with its attribute's name, and whether it keeps its own name instead."""
        for name, value in vars(self).items():
            if isinstance(value, Parameter):
                yield name, value, False
            elif isinstance(value, ParameterTuple):
                yield from ((member.name, member, True) for member in value)

    def _parameters(self, expand: bool) -> Iterator[tuple[str, Parameter, bool]]:
        seen: set[int] = set()
        for path, cell in self.cells_and_names() if expand else [("", self)]:
            for name, parameter, keeps_name in cell._own_parameters():
                if id(parameter) not in seen:
                    seen.add(id(parameter))
                    yield f"{path}.{name}" if path else name, parameter, keeps_name

    def parameters_and_names(
        self, name_prefix: str = "", expand: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        for path, parameter, _ in self._parameters(expand):
            yield f"{name_prefix}.{path}" if name_prefix else path, parameter

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter, _ in self._parameters(expand))

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [parameter for parameter in self.get_parameters(recurse) if parameter.requires_grad]

    def parameters_dict(self, recurse: bool = True) -> dict[str, Parameter]:
        return {parameter.name: parameter for parameter in self.get_parameters(recurse)}

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        for path, parameter, keeps_name in self._parameters(recurse):
            if not keeps_name:
                parameter.name = prefix + path

    def set_train(self, mode: bool = True) -> Self:
        for _, cell in self.cells_and_names():
            cell.training = mode
        return self
