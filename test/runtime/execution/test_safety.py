"""Limits, threads, signals and the code cache: nothing takes the process down."""

import gc
import os
import textwrap
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import assert_close, normal, shell

import msir as ms
from msir import ops
from msir.dialects.text import parse
from msir.lowering.driver import backends
from msir.lowering.python import loops, state
from msir.runtime.execution.native import NativeModel


def run_script(source, folder, prefix=""):
    (folder / "script.py").write_text(
        "import mindspore as ms, numpy as np, os\n" + textwrap.dedent(source)
    )
    return shell(f"{prefix} ms-run script.py", folder).stdout


def test_runaway_recursion_is_an_error(backend):
    def deeper(x):
        return deeper(x + 1) + 1 if x > 0 else x

    with pytest.raises(RecursionError):
        ms.jit(deeper)(ms.Tensor(1))


@pytest.mark.parametrize("count", [80, 300])
def test_runaway_recursion_in_large_frames_does_not_overflow_the_stack(count):
    buffers, types = ", ".join(["%x"] * count), ", ".join(["memref<i1>"] * count)
    arguments = ", ".join(f"%x{n or ''}: memref<i1>" for n in range(count))
    call = f"func.call @deeper({buffers}) : ({types}) -> ()\nfunc.return"
    text = f"func.func @main(%x: memref<i1>) {{\n{call}\n}}\n"
    text += f"func.func private @deeper({arguments}) {{\n{call}\n}}"
    with pytest.raises(RecursionError):
        backends.load(parse(text), "native")([np.array(True)])


def test_a_formula_that_uses_each_value_twice_compiles():
    def shares(x):
        for _ in [0] * 50:
            x = x * x
        return ops.softmax(x)

    assert ms.jit(shares)(ms.Tensor([[1.0, -1.0]] * 2)).tolist() == [[0.5, 0.5]] * 2


def test_hand_written_ir_stays_inside_its_buffers(backend):
    module = parse("""
        func.func @main(%rows: memref<2xi64>, %handle: memref<i64>, %y: memref<2x1xi64> {loop.result}, %found: memref<i1> {loop.result}) {
          %rest = loop.alloc : memref<i64>
          loop.pop %handle, %rest, %y, %found
          %updates = loop.view %rows : memref<2x1xi64>
          loop.scatter %updates, %rows, %y {combine = "add"}
          func.return
        }""")
    y, found = backends.load(module, backend)([np.array([2**62, -5]), np.array(2**40)])
    assert (y.tolist(), bool(found)) == ([[-5], [2**62]], False)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_huge_tensor_is_refused(compiled):
    def huge(x):
        return ops.ones((10**7, 10**7)) + x

    with pytest.raises(MemoryError, match="GiB of memory"):
        (ms.jit(huge) if compiled else huge)(ms.Tensor(1.0))


def counts_for_ever(x):
    seen = []
    while True:
        seen.append(1)


def nests_loops(x):
    total = 0
    for a in range(30):
        for b in range(30):
            for c in range(30):
                total += a * b * c
    return total


def unrolls_operators(x):
    for _ in [0] * 10_000:
        x = ops.sin(x)
    return x


def nests_conditions(x, depth=((),) * 500):
    return nests_conditions(x, depth[1:]) if depth and x > 0 else x


def doubles(x):
    items = [0]
    for _ in range(30):
        items = items + items
    return len(items)


@pytest.mark.parametrize(
    ("function", "limit", "message"),
    [
        (counts_for_ever, (loops, "MAX_UNROLLED_ITERATIONS"), "unrolled more than 1000 times"),
        (nests_loops, (state, "MAX_STEPS"), "1000 steps"),
        (unrolls_operators, (state, "MAX_OPERATORS"), "1000 operators"),
        (nests_conditions, None, "nested more than"),
        pytest.param(doubles, None, "cannot be made at compile time", marks=pytest.mark.slow),
    ],
)
def test_compiling_has_limits(function, limit, message, monkeypatch):
    if limit:
        monkeypatch.setattr(*limit, 1000)
    with pytest.raises(Exception, match=message):
        ms.jit(function)(ms.Tensor(1.0))


@pytest.mark.slow
def test_a_chain_of_20000_operators_compiles():
    def chain(x):
        for _ in [0] * 10_000:
            x = x * 3 + 1
        return x

    assert int(ms.jit(chain)(ms.Tensor(2))) % 2**64 == chain(2) % 2**64


def test_threads_compile_and_call_at_once():
    shared, barrier = ms.jit(lambda a, b: a @ b), threading.Barrier(4)

    def work(size):
        a, b = normal(size, 200), normal(200, 200)
        barrier.wait()
        for _ in range(20):
            assert_close(shared(ms.Tensor(a), ms.Tensor(b)), a @ b, scale=abs(a) @ abs(b))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [150, 150, 151, 152]))


def test_ctrl_c_stops_a_loop_and_fork_works_after_use(tmp_path):
    source = """
        import signal, threading, time
        @ms.jit
        def endless(x):
            while x > 0:
                x = x * 1
            return x
        endless(ms.Tensor(0))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            endless(ms.Tensor(1))
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        square, x = ms.jit(lambda x: (x @ x).sum()), ms.ops.ones((256, 256))
        square(x)
        if os.fork() == 0:
            print(float(square(x)), ms.jit(lambda x: x.sum())(x), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_script(source, tmp_path, "MSIR_NUM_THREADS=3").split() == [
        "interrupted",
        "16777216.0",
        "65536.0",
    ]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
@pytest.mark.parametrize(("setting", "workers"), [("", 0), ("3", 2)])
def test_the_pool_starts_when_needed_on_the_allowed_cpus_and_sleeps(tmp_path, setting, workers):
    source = """
        import time
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        before = set(os.listdir("/proc/self/task"))
        def states():
            started = set(os.listdir("/proc/self/task")) - before
            return [open(f"/proc/self/task/{task}/stat").read().rpartition(")")[2][1] for task in started]
        square = ms.jit(lambda x: x @ x)
        square(ms.ops.ones((4, 4)))
        print(len(states()))
        square(ms.ops.ones((256, 256)))
        while "R" in states():
            time.sleep(0.01)
        print(*states())
    """
    printed = run_script(source, tmp_path, f"MSIR_NUM_THREADS={setting}")
    assert printed.split() == ["0", *"S" * workers]


def test_results_are_not_overwritten_while_a_part_of_them_lives():
    double = ms.jit(lambda x: x * 2)
    rows = [double(ops.ones((200, 200)) * k)[3] for k in range(5)]
    assert [float(row[0]) for row in rows] == [0, 2, 4, 6, 8]


@pytest.mark.slow
def test_memory_stays_flat_and_code_is_freed(monkeypatch):
    start, loaded = NativeModel.__init__, []
    monkeypatch.setattr(
        NativeModel,
        "__init__",
        lambda self, image: loaded.append(weakref.ref(self)) or start(self, image),
    )
    compiled, x = ms.jit(lambda x: x + 1), ops.ones(8)
    compiled(x)
    tracemalloc.start()
    for _ in range(100_000):
        x = compiled(x)
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert float(x[0]) == 100_001 and grown < 50_000
    del compiled
    gc.collect()
    assert [reference() for reference in loaded] == [None]


def test_a_cap_on_memory_gives_errors_and_the_process_goes_on(tmp_path):
    source = """
        for function in (lambda x: ms.ops.ones((40000, 40000)) + x, lambda x: sum(range(10**12))):
            try:
                ms.jit(function)(ms.Tensor(1.0))
            except MemoryError:
                print("refused")
        print(ms.jit(lambda x: x + 1)(ms.Tensor(1)))
    """
    capped = "ulimit -v 4194304; MSIR_NUM_THREADS=2 OPENBLAS_NUM_THREADS=2"
    assert run_script(source, tmp_path, capped).split() == ["refused", "refused", "2"]
