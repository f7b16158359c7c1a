"""Our dialects and passes for xDSL's own tools, through the entry point `xdsl.universe`."""

from collections.abc import Callable
from typing import TypeVar

from xdsl.universe import Universe

from msir.dialects import ge, loop, pyfront
from msir.lowering.driver.passes import PASSES

Part = TypeVar("Part")


def _giving(part: Part) -> Callable[[], Part]:
    return lambda: part


UNIVERSE = Universe(
    all_dialects={
        "ge": ge.dialect,
        "loop": _giving(loop.LOOP),
        "pyfront": _giving(pyfront.PYFRONT),
    },
    all_passes={name: _giving(kind) for name, kind in PASSES.items()},
)
