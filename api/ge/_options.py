"""GE's options. One is obeyed, those that steer its devices have no effect, and the rest are refused."""

import re
from collections.abc import Mapping

from msir.dialects.dtypes import Shape
from msir.dialects.ge.node import nearest
from msir.lowering.importers.ge.errors import GraphError

Options = Mapping[str, str]

INPUT_SHAPE = ("ge.inputShape", "input_shape")
WITHOUT_EFFECT = frozenset(
    [
        "ge.socVersion",
        "ge.exec.deviceId",
        "ge.exec.sessionId",
        "ge.exec.jobId",
        "ge.session_device_id",
        "ge.aicoreNum",
        "ge.engineType",
        "ge.graphRunMode",
        "ge.trainFlag",
        "ge.jit_compile",
        "ge.exec.precision_mode",
        "ge.exec.precision_mode_v2",
        "ge.opSelectImplmode",
        "ge.optypelistForImplmode",
        "ge.graphMemoryMaxSize",
        "ge.variableMemoryMaxSize",
        "ge.exec.disableReuseMemory",
        "ge.exec.staticMemoryPolicy",
        "ge.exec.atomicCleanPolicy",
        "ge.exec.variable_acc",
        "ge.bufferOptimize",
        "ge.streamNum",
        "ge.streamMaxParallelNum",
        "ge.enableSingleStream",
        "ge.enableSmallChannel",
        "ge.fusionSwitchFile",
        "ge.autoTuneMode",
        "ge.op_compiler_cache_mode",
        "ge.op_compiler_cache_dir",
        "ge.opDebugLevel",
        "ge.logLevel",
        "log",
    ]
)

_ONE_SHAPE = re.compile(r"(.+):((?:\s*-?\d+\s*,)*\s*-?\d+)?")


def check_options(options: Options | None, obeyed: tuple[str, ...] = ()) -> Options:
    if not isinstance(options, Mapping | None):
        raise GraphError(f"options are a dict of strings, got {options!r}")
    for name in options or ():
        if name in INPUT_SHAPE and name not in obeyed:
            raise GraphError(f"the option '{name}' belongs to one graph; give it to add_graph")
        if name not in obeyed and name not in WITHOUT_EFFECT:
            advice = nearest(str(name), [*obeyed, *sorted(WITHOUT_EFFECT)], cutoff=0.85)
            raise GraphError(f"the option {name!r} is not supported{advice}")
    return options or {}


def input_shapes(options: Options | None) -> dict[str, Shape]:
    """Check the options of a graph, and give the shapes that they set, by the name of the Data."""
    options, shapes = check_options(options, INPUT_SHAPE), {}
    for name in options.keys() & INPUT_SHAPE:
        for entry in filter(None, map(str.strip, str(options[name]).split(";"))):
            if (found := _ONE_SHAPE.fullmatch(entry)) is None:
                raise GraphError(f"'{name}' is written \"a:1,3,8,8;b:1,4\", got {options[name]!r}")
            shapes[found[1].strip()] = tuple(map(int, found[2].split(","))) if found[2] else ()
    return shapes
