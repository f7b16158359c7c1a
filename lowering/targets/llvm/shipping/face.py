"""The five functions that a shipped model exports, and the opening of one variant."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

from msir.lowering.targets.llvm.builder import Value, i64
from msir.lowering.targets.llvm.shipping.interface import Interface, Variant
from msir.lowering.targets.llvm.shipping.messages import define_messages
from msir.lowering.targets.llvm.shipping.record import (
    MODEL,
    NULL,
    Block,
    Field,
    Function,
    Glue,
    i32,
)
from msir.lowering.targets.llvm.shipping.running import INPUTS, OUTPUTS, define_run
from msir.lowering.targets.processors import FLAG_WORDS, Architecture
from msir.runtime.execution import abi
from msir.runtime.execution.host import MOST_THREADS
from msir.runtime.execution.machine import Machine, object_code
from msir.runtime.execution.memory import aligned
from msir.runtime.execution.shipped import Failure

_REFUSAL = Value("@refusal", "ptr")
"""Why the latest `NAME_open` that failed did so."""
_NO_MEMORY = "there is not enough memory to open the model"
_HOST_FUNCTIONS = {
    "msir_parallel_for": "declare void @msir_parallel_for(ptr, ptr, ptr, i64)",
    "msir_allocate": "declare ptr @msir_allocate(ptr, ptr, i64)",
}


def shipped_object(
    interface: Interface, variants: Sequence[Variant], architecture: Architecture
) -> bytes:
    """One object file with all `variants`, which are in order from the best, and their runtime."""
    glue = Glue(interface, variants)
    glue.declarations |= _HOST_FUNCTIONS
    glue.definitions += [
        f"{_REFUSAL.text} = internal global {glue.string(b'')}",
        "define internal i32 @go_on(ptr %host) nounwind {\n  ret i32 0\n}",
    ]
    for variant in variants:
        for define in (define_messages, define_run, _define_start):
            define(glue, variant)
    for export in (_define_open, _define_run, _define_reset, _define_error, _define_close):
        export(glue)
    support = {"shipped.ll", "pool.ll", "allocate.ll", f"{architecture.name}.ll"}
    support.update(file for variant in variants for file in variant.program.support)
    machine = Machine(architecture.triple, architecture.baseline, "")
    return object_code(glue.text(), machine, sorted(support), [v.program.text for v in variants])


def _in_file(b: Function, offset: int) -> Value:
    return b.offset(b.load(b.field(Field.FILE), "ptr"), "i8", i64(offset))


def _define_start(glue: Glue, variant: Variant) -> None:
    """Packs are made one at a time, so that each weight leaves memory once its copy is made."""
    manifest, stored = variant.program.manifest, glue.interface.stored.values()
    by_position = {each.position: each for each in stored}
    with Function(glue, f"internal i32 @start{variant.name}({MODEL})") as b:
        b.store(Value(f"@run{variant.name}", "ptr"), b.field(Field.RUN))
        b.store(Value(f"@message{variant.name}", "ptr"), b.field(Field.MESSAGE))
        if manifest.uses_threads:
            threads = b.load(b.field(Field.THREADS), "i64")
            size = b.call("msir_pool_bytes", [threads], "i64")
            pool = b.reserved(b.field(Field.BLOCKS, Block.POOL), size, Failure.OUT_OF_MEMORY)
            b.store(pool, b.field(Field.POOL))
            b.call("msir_start", [pool, threads])
        # Until the packs are made, the table of buffers holds the weights as `prepare` takes them.
        for number, position in enumerate(manifest.weights):
            b.store(_in_file(b, by_position[position].offset), b.field(Field.BUFFERS, number))
        *starts, total = accumulate((aligned(pack.nbytes) for pack in manifest.packs), initial=0)
        packs = b.reserved(b.field(Field.BLOCKS, Block.PACKS), i64(total), Failure.OUT_OF_MEMORY)
        for number, (pack, start) in enumerate(zip(manifest.packs, starts)):
            b.store(b.offset(packs, "i8", i64(start)), entry := b.field(Field.PACKS, number))
            call = MODEL, b.field(Field.BUFFERS), b.field(Field.PACKS)
            status = b.call(abi.PREPARE + variant.name, call, "i32")
            b.unless(b.op("icmp eq", status, 0), partial(b.do, f"ret {status}"))
            b.store(NULL, entry)
            for each in map(by_position.__getitem__, pack.arguments):
                b.call("msir_release", [_in_file(b, each.offset), i64(each.spec.nbytes)])
        for number, start in enumerate(starts):
            b.store(b.offset(packs, "i8", i64(start)), b.field(Field.PACKS, number))
        for each in stored:
            b.store(_in_file(b, each.offset), b.field(Field.BUFFERS, each.position))
        b.do(f"ret {b.own(f'@{glue.interface.prefix}_reset', 'i32', MODEL)}")


def _define_open(glue: Glue) -> None:
    interface, path, asked = glue.interface, Value("%path", "ptr"), Value("%threads", "i32")
    with Function(glue, f"ptr @{interface.prefix}_open({path}, {asked})") as b:

        def refuse(reason: str) -> None:
            b.do(f"call void @{interface.prefix}_close({MODEL})")
            b.do(f"store atomic {glue.string(reason.encode())}, {_REFUSAL} monotonic, align 8")
            b.do("ret ptr null")

        def insist(holds: Value, reason: str) -> None:
            b.unless(holds, partial(refuse, reason))

        size = b.convert("ptrtoint", b.let("getelementptr %Model, ptr null, i32 1", "ptr"), "i64")
        b.do(f"{MODEL.text} = getelementptr i8, {b.call('calloc', [i64(1), size], 'ptr')}, i64 0")
        insist(b.is_set(MODEL), _NO_MEMORY)
        start = _chosen_start(b)
        oldest = glue.variants[-1].processor.machine.cpu
        insist(b.is_set(start), f"this processor is too old: the model needs {oldest} or later")
        insist(b.op("icmp ule", asked, MOST_THREADS), f"threads must be from 0 to {MOST_THREADS}")
        insist(b.is_set(path), "the path of the weights file is null")
        is_mapped = b.call("msir_map", [path, b.field(Field.FILE)], "i1")
        insist(is_mapped, "the weights file does not exist, or cannot be read")
        length, mark = b.load(b.field(Field.FILE, 1), "i64"), interface.fingerprint
        insist(
            b.op("icmp uge", length, interface.fingerprint_offset + len(mark)),
            "the weights file is cut short, or is no weights file",
        )
        marks = _in_file(b, interface.fingerprint_offset), glue.string(mark), i64(len(mark))
        is_ours = b.op("icmp eq", b.call("memcmp", marks, "i32"), 0)
        insist(is_ours, "the weights file belongs to another model")
        insist(b.op("icmp uge", length, interface.file_bytes), "the weights file is cut short")
        insist(b.op("icmp eq", length, interface.file_bytes), "the weights file is too long")
        available = b.intrinsic("umax", b.call("msir_cpu_count", [], "i64"), 1)
        threads = b.select(b.op("icmp eq", asked, 0), available, b.convert("zext", asked, "i64"))
        functions = (Value(f"@{name}", "ptr") for name in _HOST_FUNCTIONS)
        for field, value in zip(Field, (threads, *functions)):
            b.store(value, b.field(field))
        b.store(Value("@go_on", "ptr"), b.field(Field.POLL))
        insist(b.op("icmp eq", b.own(start.text, "i32", MODEL), 0), _NO_MEMORY)
        b.do(f"ret {MODEL}")


def _chosen_start(b: Function) -> Value:
    """The function that starts the best variant that this processor runs, or null."""
    flags, chosen = b.stack_slot(Value("", f"[{FLAG_WORDS} x i32]")), NULL
    b.call("msir_processor_flags", [flags])
    words = [b.load(b.offset(flags, "i32", i64(at)), "i32") for at in range(FLAG_WORDS)]
    for variant in reversed(b.glue.variants):
        masks = variant.processor.masks.items()
        runs = b.all([b.op("icmp eq", b.op("and", words[at], mask), mask) for at, mask in masks])
        chosen = b.select(runs, Value(f"@start{variant.name}", "ptr"), chosen)
    return chosen


def _require_model(b: Function) -> None:
    b.unless(b.is_set(MODEL), partial(b.do, f"ret {i32(Failure.WRONG_INPUT)}"))
    b.say("")


def _define_run(glue: Glue) -> None:
    interface = glue.interface
    with Function(glue, f"i32 @{interface.prefix}_run({MODEL}, {INPUTS}, {OUTPUTS})") as b:
        _require_model(b)
        for tensors, ports in ((INPUTS, interface.inputs), (OUTPUTS, interface.outputs)):
            if ports:
                b.require(b.is_set(tensors), Failure.WRONG_INPUT, f"{tensors.text[1:]} is null")
        run = b.load(b.field(Field.RUN), "ptr")
        b.do(f"ret {b.own(run.text, 'i32', MODEL, INPUTS, OUTPUTS)}")


def _define_reset(glue: Glue) -> None:
    with Function(glue, f"i32 @{glue.interface.prefix}_reset({MODEL})") as b:
        _require_model(b)
        for number, (_, offset, spec, successor) in enumerate(glue.interface.state.values()):
            assert successor is not None
            size, source = i64(spec.nbytes), _in_file(b, offset)
            memory = b.reserved(b.result_block(successor), size, Failure.OUT_OF_MEMORY)
            b.call("memcpy", [memory, source, size], "ptr")
            b.call("msir_release", [source, size])
            shape = [*map(i64, spec.shape)]
            b.describe(b.field(Field.STATE), number, memory, spec.dtype.code, shape)
        b.do("ret i32 0")


def _define_error(glue: Glue) -> None:
    with Function(glue, f"ptr @{glue.interface.prefix}_error({MODEL})") as b:
        refusal = b.let(f"load atomic ptr, {_REFUSAL} monotonic, align 8", "ptr")
        b.do(f"ret {b.select(b.is_set(MODEL), b.field(Field.ERROR), refusal)}")


def _define_close(glue: Glue) -> None:
    with Function(glue, f"void @{glue.interface.prefix}_close({MODEL})") as b:
        b.unless(b.is_set(MODEL), partial(b.do, "ret void"))
        pool, file = b.load(b.field(Field.POOL), "ptr"), b.field(Field.FILE)
        b.branch(b.is_set(pool), partial(b.call, "msir_stop", [pool]))
        b.branch(b.is_set(b.load(file, "ptr")), partial(b.call, "msir_unmap", [file]))
        for number in range(glue.block_count):
            b.call("free", [b.load(b.field(Field.BLOCKS, number), "ptr")])
        b.call("free", [MODEL])
        b.do("ret void")
