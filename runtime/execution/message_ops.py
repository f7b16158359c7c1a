"""The host callback that a `loop.print`, a `loop.assert` or a `loop.collective` stands for."""

from xdsl.dialects.builtin import IntegerAttr

from msir.dialects import loop
from msir.dialects.locations import positions
from msir.runtime.execution.callbacks import HostCallback


def callback_of(op: loop.Message | loop.Collective) -> HostCallback:
    if isinstance(op, loop.Collective):
        return HostCallback("", collective=op.request, sources=op.source_count)
    if isinstance(probe := op.attributes.get("probe"), IntegerAttr):
        return HostCallback("", probe=probe.value.data)
    if isinstance(op, loop.Print):
        return HostCallback(op.string("format"), options=op.options)
    return HostCallback(op.string("format"), op.string("error"), positions(op.location))
