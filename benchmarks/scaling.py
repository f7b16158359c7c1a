"""msir against the machine and against itself: FMA peak, depth, and the arena."""

import ctypes
import os
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from unittest import mock

import numpy as np
from workloads import Draws, prepare

import msir as ms
from msir import nn
from msir.dialects.dtypes import spec_of
from msir.dialects.loop.liveness import lifetimes
from msir.dialects.signature import entry_function
from msir.lowering.driver import passes
from msir.lowering.targets import target
from msir.runtime.execution import loader
from msir.runtime.execution.host import thread_count
from msir.runtime.execution.machine import host, object_code
from msir.tools import alias


def fma_chains():
    """A function that keeps all threads on FMAs that touch no memory, and its count of FLOP."""
    lanes, chains, iterations = target.host_target().lanes(32), 12, 20_000_000
    vector, fma = f"<{lanes} x float>", f"@llvm.fmuladd.v{lanes}f32"
    lines = [
        f"declare {vector} {fma}({vector}, {vector}, {vector})",
        "define void @peak(ptr %p) {",
        "entry:",
    ]
    lines += [f"%s{n} = load volatile {vector}, ptr %p, align 1" for n in range(chains + 1)]
    lines += ["br label %loop", "loop:", "%i = phi i64 [0, %entry], [%j, %loop]"]
    lines += [f"%a{n} = phi {vector} [%s{n}, %entry], [%b{n}, %loop]" for n in range(chains)]
    lines += [
        f"%b{n} = call {vector} {fma}({vector} %s{chains}, {vector} %s{chains}, {vector} %a{n})"
        for n in range(chains)
    ]
    lines += [
        "%j = add i64 %i, 1",
        f"%more = icmp slt i64 %j, {iterations}",
        "br i1 %more, label %loop, label %done",
        "done:",
    ]
    lines += [
        *(f"store volatile {vector} %b{n}, ptr %p, align 1" for n in range(chains)),
        "ret void",
        "}",
    ]
    code = object_code("\n".join(lines), host())
    library = loader.link(code, ["peak"])
    peak, threads = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library["peak"]), thread_count()
    memory = np.full((threads, 64), 1e-30, np.float32)
    pool = ThreadPoolExecutor(threads)

    def run(_keeps_the_code=library):
        list(pool.map(peak, (row.ctypes.data for row in memory)))

    return run, 2 * lanes * chains * iterations * threads


def rate(run, flop):
    start = time.perf_counter()
    run()
    return flop / (time.perf_counter() - start)


def shares_of_peak():
    """The peak and the work take turns, since a virtual machine's speed changes by the second."""
    draws, peak = Draws(), fma_chains()
    a, x = ms.Tensor(draws.array(2048, 2048)), ms.Tensor(draws.array(8, 128, 56, 56))
    product, conv = ms.jit(lambda a: a @ a), ms.jit(nn.Conv2d(128, 128, 3))
    for name, run, flop in [
        ("matmul, 2048^3", lambda: product(a), 2 * 2048**3),
        ("3x3 convolution, 8x128x56x56", lambda: conv(x), 2 * x.size * 128 * 9),
    ]:
        run()
        turns = [(rate(*peak), rate(run, flop)) for _ in range(25)]
        share = median(work / most for most, work in turns)
        print(
            f"{name}: {share:.0%} of a peak of {median(most for most, _ in turns) / 1e9:.0f} GFLOP/s"
        )


def compile_cost(layers, traced):
    """The compile time in seconds, or with `traced` the peak of Python's memory use."""
    net = ms.jit(
        nn.SequentialCell(
            [
                cell
                for _ in range(layers)
                for cell in (nn.Dense(64, 64), nn.LayerNorm((64,)), nn.GELU())
            ]
        )
    )
    os.environ["MSIR_CACHE_DIR"] = os.devnull
    if traced:
        tracemalloc.start()
    start = time.perf_counter()
    net(ms.ops.ones((8, 64)))
    cost = tracemalloc.get_traced_memory()[1] if traced else time.perf_counter() - start
    tracemalloc.stop()
    return cost


def lowered(function, *arrays):
    return ms.jit(function).lower(*map(ms.Tensor, arrays))


def arena_overhead(workload):
    """The ratio of the arena's size to the peak of live bytes."""
    alias.install()
    import with_mindspore

    with mock.patch.object(with_mindspore, "runner", lowered):
        module = passes.run([passes.ToNative()], prepare(with_mindspore, workload).loop)
    spans = lifetimes(entry_function(module))
    spans = {alloc: span for alloc, span in spans.items() if alloc.offset is not None}
    sizes = {alloc: spec_of(alloc.result.type).nbytes for alloc in spans}
    live = max(
        sum(sizes[a] for a, (first, last) in spans.items() if first <= now <= last)
        for now, _ in spans.values()
    )
    return max(alloc.offset + size for alloc, size in sizes.items()) / live


if __name__ == "__main__":
    shares_of_peak()
    for what, traced, turns in [("time", False, 7), ("memory", True, 1)]:
        ratio = median(compile_cost(200, traced) / compile_cost(20, traced) for _ in range(turns))
        print(f"compile {what}, 200 layers over 20: {ratio:.1f}")
    for name in ("resnet18", "lenet_step"):
        print(f"arena of {name} over its peak of live bytes: {arena_overhead(name):.2f}")
