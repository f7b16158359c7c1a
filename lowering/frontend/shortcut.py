"""The whole path of a call on plain Tensors as one generated function, for small graphs."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, NoReturn

import numpy as np

from msir.dialects.dtypes import Spec
from msir.lowering.frontend.conversion import Interface
from msir.runtime import tape
from msir.runtime.backends import Executable
from msir.runtime.state import settings
from msir.runtime.tensor import Tensor, clock

Shortcut = Callable[[Any, tuple[Any, ...]], Any]
"""From the owner and the arguments of a call to its value; NotImplemented if it does not apply."""

_MOST_TENSORS = 12

_SOURCE = """
def shortcut(owner, args):
    if len(args) != {count} or owner is not expected_owner or is_recording():
        return NotImplemented
    [{names}] = args
    if not ({tests}):
        return NotImplemented
    try:
        arrays = execute([{arrays}])
    except Exception as error:
        fail(error)
    {ending}
"""
_PLAIN_ENDING = """result = new(Tensor)
    result._data, result._spec, result._born = arrays[0], specs[0], next(clock)
    return result"""
_GENERAL_ENDING = "return finish(list(map(holding, arrays, specs)), args)"


def _holding(array: Any, spec: Spec) -> Tensor:
    tensor = object.__new__(Tensor)
    tensor._data, tensor._spec, tensor._born = array, spec, next(clock)
    return tensor


def make_shortcut(
    interface: Interface,
    owner: Any,
    tensors: Sequence[Tensor],
    execute: Executable,
    specs: Sequence[Spec],
    finish: Callable[[Sequence[Tensor], Sequence[Any]], Any],
    fail: Callable[[Exception], NoReturn],
) -> Shortcut | None:
    if len(tensors) > _MOST_TENSORS:
        return None
    inputs = {f"x{position}": tensor._spec for position, tensor in enumerate(tensors)}
    weights = {f"w{position}": weight.tensor for position, weight in enumerate(interface.weights)}
    tests = [
        *(
            f"type({x}) is Tensor and {x}._spec == {x}_spec and type({x}._data) is ndarray"
            for x in inputs
        ),
        *(f"{x} is not {y}" for x, y in combinations(inputs, 2)),
        f"settings.strict == {settings.strict} and settings.backend == {settings.backend!r}",
        "is_valid()",
    ]
    source = _SOURCE.format(
        count=len(inputs),
        names=", ".join(inputs),
        tests=" and ".join(tests),
        arrays=", ".join(f"{name}._data" for name in (*inputs, *weights)),
        ending=_PLAIN_ENDING if interface.is_plain else _GENERAL_ENDING,
    )
    namespace: dict[str, Any] = {
        **{f"{x}_spec": spec for x, spec in inputs.items()},
        **weights,
        "expected_owner": owner,
        "is_valid": interface.guards.compile(),
        "is_recording": tape.is_recording,
        "execute": execute,
        "specs": specs,
        "finish": finish,
        "fail": fail,
        "holding": _holding,
        "new": object.__new__,
        "Tensor": Tensor,
        "ndarray": np.ndarray,
        "clock": clock,
        "settings": settings,
        "__name__": __name__,
    }
    exec(source, namespace)
    shortcut: Shortcut = namespace["shortcut"]
    return shortcut
