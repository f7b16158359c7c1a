"""The host's `message` callback, which words a failed check without Python."""

from string import Formatter

from msir.dialects import dtypes as t
from msir.lowering.targets.llvm import arithmetic
from msir.lowering.targets.llvm.builder import Value, i64
from msir.lowering.targets.llvm.shipping.interface import Variant
from msir.lowering.targets.llvm.shipping.record import Function, Glue, i32, literal
from msir.runtime.execution.abi import Status
from msir.runtime.execution.manifest import Site
from msir.runtime.execution.memory import Layout

_MESSAGE = Value("%message", "ptr")


def define_messages(glue: Glue, variant: Variant) -> None:
    with Function(glue, f"internal i32 @message{variant.name}({_MESSAGE})") as b:
        b.do(f"%model = load ptr, {_MESSAGE}")
        reached = b.load(b.offset(_MESSAGE, "i64", i64(1)), "i64")
        buffers = b.load(b.offset(_MESSAGE, "ptr", i64(2)), "ptr")
        for number, site in enumerate(variant.program.manifest.sites):

            def say(site: Site = site) -> None:
                _say(b, site, buffers)

            b.branch(b.op("icmp eq", reached, number), say)
        b.do(f"ret {i32(Status.STOPPED)}")


def _say(b: Function, site: Site, buffers: Value) -> None:
    layouts, check = site
    form, values = f"{(check.error or '').partition('#')[0]}: ", list[Value]()
    for text, field, _, _ in Formatter().parse(check.template):
        form += literal(text)
        if field is not None:
            start = b.load(b.offset(buffers, "ptr", i64(int(field))), "ptr")
            conversion, *shown = _shown(b, layouts[int(field)], start)
            form, values = form + conversion, values + shown
    b.say(form, *values)


def _shown(b: Function, layout: Layout, start: Value) -> tuple[str, *tuple[Value, ...]]:
    """A conversion of `printf`, and its value. Only a single number is spelt out."""
    if any(type(extent) is not int or extent != 1 for extent in layout.shape):
        return (f"a tensor of {layout.dtype.name}",)
    dtype = t.from_numpy(layout.dtype)
    value = arithmetic.from_memory(b, b.load(start, arithmetic.memory_type(dtype)), dtype)
    if dtype.is_float:
        return "%.9g", arithmetic.cast(b, value, dtype, t.F64)
    return "%llu" if dtype is t.U64 else "%lld", arithmetic.cast(b, value, dtype, t.I64)
