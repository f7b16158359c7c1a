"""Our dialects and passes for xDSL's own tools, through the entry point `xdsl.universe`."""

from collections.abc import Callable
from typing import TypeVar

from xdsl.transforms import get_all_passes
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
    # xDSL refuses a second pass of one name, and its tools have their own.
    all_passes={name: _giving(PASSES[name]) for name in PASSES.keys() - get_all_passes().keys()},
)
