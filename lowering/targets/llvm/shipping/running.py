"""The function that runs one variant: from `msir_tensor`s to the C ABI of generated code, and back."""

from functools import partial

from msir.dialects.dtypes import Spec, from_numpy
from msir.dialects.symbolic import Origin, upper_bound
from msir.lowering.targets.llvm.builder import Value
from msir.lowering.targets.llvm.shipping.arguments import Argument, bind, check_sizes, read_dims
from msir.lowering.targets.llvm.shipping.interface import Variant
from msir.lowering.targets.llvm.shipping.record import (
    MODEL,
    Block,
    Field,
    Function,
    Glue,
    i32,
    literal,
    symbol_names,
)
from msir.runtime.execution import abi
from msir.runtime.execution.abi import Status
from msir.runtime.execution.memory import Layout
from msir.runtime.execution.shipped import Failure
from msir.runtime.execution.symbolic import FIRST_CAPACITY, capacity_of

INPUTS, OUTPUTS = Value("%inputs", "ptr"), Value("%outputs", "ptr")


def define_run(glue: Glue, variant: Variant) -> None:
    """A run fills the spare block of each result, so that one that fails changes nothing.

    An output can therefore be an input of the next run.
    """
    manifest, names = variant.program.manifest, symbol_names(variant)
    with Function(glue, f"internal i32 @run{variant.name}({MODEL}, {INPUTS}, {OUTPUTS})") as b:
        bind(b, variant, _arguments(b, variant))
        capacities = [*map(names.index, symbol_names(variant, Origin.CAPACITY))]
        for at in capacities:
            last = b.load(b.field(Field.CAPACITIES, at), "i64")
            b.store(b.intrinsic("smax", last, FIRST_CAPACITY), b.field(Field.DIMS, at))
        b.do("br label %attempt")
        b.start("attempt")
        check_sizes(b, variant)
        dims, in_place = b.field(Field.DIMS), _written_in_place(b, variant)
        size = b.call(abi.WORKSPACE_BYTES + variant.name, [dims], "i64")
        workspace = b.reserved(b.field(Field.BLOCKS, Block.WORKSPACE), size, Failure.OUT_OF_MEMORY)
        for at, layout in enumerate(manifest.results):
            size = b.number(Layout(tuple(map(upper_bound, layout.shape)), layout.dtype).nbytes)
            block = b.result_block(at, is_next=at not in in_place)
            memory = b.reserved(block, size, Failure.OUT_OF_MEMORY)
            b.store(memory, b.field(Field.BUFFERS, len(manifest.arguments) + at))
        call = MODEL, b.field(Field.PACKS), workspace, b.field(Field.BUFFERS), dims
        status = b.call(abi.RUN + variant.name, call, "i32")
        b.unless(b.op("icmp eq", status, Status.OK), partial(_recover, b, variant, status))
        for at in capacities:
            b.store(b.load(b.field(Field.DIMS, at), "i64"), b.field(Field.CAPACITIES, at))
        _publish(b, variant, in_place)
        b.do("ret i32 0")


def _spec(layout: Layout) -> Spec:
    return Spec(layout.shape, from_numpy(layout.dtype))


def _arguments(b: Function, variant: Variant) -> list[Argument]:
    layouts, state = variant.program.manifest.arguments, b.field(Field.STATE)
    inputs = [
        Argument(literal(f"the input '{name}'"), _spec(layouts[at]), at, INPUTS, number)
        for number, (name, _, at) in enumerate(b.interface.inputs)
    ]
    return inputs + [
        Argument(literal(f"the state '{name}'"), _spec(layouts[at]), at, state, number)
        for number, (name, (at, *_)) in enumerate(b.interface.state.items())
    ]


def _written_in_place(b: Function, variant: Variant) -> set[int]:
    """The results that may lie in the memory of their state. The code checks before it writes."""
    aliases = {tuple(pair) for pair in variant.program.manifest.aliases}
    pairs = {(each.successor, each.position) for each in b.interface.state.values()}
    return {result for result, _ in aliases & pairs}


def _recover(b: Function, variant: Variant, status: Value) -> None:
    """Try again if an extent has only outgrown its capacity, and otherwise say what failed."""
    form = "the model ran out of memory"
    b.require(b.op("icmp ne", status, Status.OUT_OF_MEMORY), Failure.OUT_OF_MEMORY, form)
    form = f"the model's calls are nested too deep; at most {abi.DEEPEST_CALL} fit"
    b.require(b.op("icmp ne", status, Status.TOO_DEEP), Failure.FAILED_CHECK, form)
    # The callback that stopped the code has left its message.
    stop = partial(b.do, f"ret {i32(Failure.FAILED_CHECK)}")
    b.unless(b.op("icmp eq", status, Status.OUT_OF_RANGE), stop)
    env, names = variant.program.manifest.symbols, symbol_names(variant)
    outside = b.load(b.field(Field.DIMS, len(names)), "i64")
    value = b.load(b.offset(b.field(Field.DIMS), "i64", outside), "i64")
    for name, limit in (capacity_of(env) if env else {}).items():
        capacity = b.field(Field.DIMS, names.index(limit))
        is_other = b.op("icmp ne", outside, names.index(name))
        fits = b.op("icmp sle", value, b.load(capacity, "i64"))

        def grow(capacity: Value = capacity) -> None:
            b.store(b.intrinsic("sadd.sat", value, value), capacity)
            b.do("br label %attempt")

        b.unless(b.op("or", is_other, fits), grow)
    b.say("an extent that the model computed is %lld, which is outside its range", value)
    stop()


def _publish(b: Function, variant: Variant, in_place: set[int]) -> None:
    results = variant.program.manifest.results
    read_dims(b, variant)
    places = [(port.position, OUTPUTS, n) for n, port in enumerate(b.interface.outputs)]
    for number, each in enumerate(b.interface.state.values()):
        assert each.successor is not None
        places.append((each.successor, b.field(Field.STATE), number))
    for at, tensors, number in places:
        latest, spare = b.result_block(at), b.result_block(at, is_next=True)
        if at not in in_place:
            old, new = b.load(latest, "%Block"), b.load(spare, "%Block")
            b.store(new, latest)
            b.store(old, spare)
        spec = _spec(results[at])
        shape = [*map(b.number, spec.shape)]
        b.describe(tensors, number, b.load(latest, "ptr"), spec.dtype.code, shape)
