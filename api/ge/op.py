"""A class for each operator, built in or loaded: `ge.op.Conv2D("name")`."""

from functools import cache as _cache
from typing import Any as _Any

from msir.dialects import ge as _dialect
from msir.dialects.ge.node import nearest as _nearest
from msir.ge import _operator
from msir.ge._errors import UnknownName as _UnknownName
from msir.lowering.importers.ge.prototypes import every_operator as _every_operator


@_cache
def _class_of(prototype: type[_dialect.Operator]) -> type[_operator.Operator]:
    members = {"_prototype": prototype, "__doc__": prototype.__doc__, "__module__": __name__}
    return type(prototype.__name__, (_operator.Operator,), members)


def __getattr__(name: str) -> _Any:
    known = _every_operator()
    if name == "__all__":
        return sorted(known)
    if name not in known:
        advice = _nearest(name, known) or "; ge.load_ops reads more from a header"
        raise _UnknownName(f"there is no operator {name}{advice}")
    return _class_of(known[name])


def __dir__() -> list[str]:
    return sorted(_every_operator())
