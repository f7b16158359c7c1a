"""Private buffers, prefetches and the rest of a full schedule, on every back end."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import assert_close, normal, tensors

import msir as ms
from msir import ops
from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.text import parse, to_text
from msir.dialects.verifier import verify
from msir.lowering.driver import backends, passes
from msir.lowering.targets.target import Target

SMALL_CACHES = Target(128, 16, l1_bytes=1024, l2_bytes=8192)


def scheduled(function, arrays, target):
    module = ms.jit(function).lower(*tensors(*arrays)).loop
    return passes.run([passes.ToNative.on(target)], module)


def test_a_schedule_survives_its_text_and_a_second_scheduling(backend):
    def function(mask, q, k, v):
        return ops.softmax(ops.where(mask, q @ k.swapaxes(1, 2) / 16, -1e9)) @ v

    mask, q, k = np.tri(48, 40, dtype=bool), normal(2, 48, 17), normal(2, 40, 17)
    v = np.abs(normal(2, 40, 3))
    arrays = [mask, q, k, v]
    text = to_text(scheduled(function, arrays, SMALL_CACHES))
    assert "skip_masked" in text and "loop.prefetch" in text
    module = passes.run([passes.ToNative.on(SMALL_CACHES)], parse(text))
    verify(module)
    assert any(map(loop.private_buffers, loop.kernels(module)))
    weights = np.exp(np.where(mask, np.float64(q) @ k.swapaxes(1, 2) / 16, -1e9))
    expected = weights @ v / weights.sum(-1, keepdims=True)
    assert_close(backends.load(module, backend)(arrays), [np.float32(expected)])


def test_no_buffer_holds_a_whole_attention_matrix():
    arrays = [np.zeros((4, 1024, 8), np.float32)]
    module = scheduled(lambda q: ops.softmax(q @ q.swapaxes(1, 2)) @ q, arrays, Target(256, 16))
    sizes = [spec_of(op.result.type).nbytes for op in module.walk() if isinstance(op, loop.Alloc)]
    assert sum(sizes) < 1024 * 1024 * 4


def mirroring(source, result, length, schedule):
    return f"""
      loop.parallel (%block) in [64] {schedule} {{
        %own = loop.alloc : memref<{length}xf32>
        loop.prefetch %own[100000 * %block] level 1
        loop.parallel (%i) in [{length}] {{
          %value = loop.load {source}[%block, %i] : f32
          loop.store %value, %own[%i]
        }}
        loop.parallel (%j) in [{length}] {{
          %mirrored = loop.load %own[{length - 1} - %j] : f32
          loop.store %mirrored, {result}[%block, %j]
        }}
      }}"""


@pytest.mark.parametrize("form", ["threads", "streams", "once"])
def test_concurrent_work_shares_no_scratch_memory(form, backend):
    short, long = (3, 21) if backend == "interp" else (300, 2100)
    schedule = "" if form == "streams" else "threads 1"
    second = mirroring("%b", "%z", long, schedule)
    body = {
        "threads": mirroring("%a", "%y", short, schedule) + second,
        "streams": f"loop.streams {{ {mirroring('%a', '%y', short, schedule)} }}, {{ {second} }}",
        "once": f"""%t = loop.alloc : memref<64x{short}xf32>
            loop.once {{ {mirroring("%a", "%t", short, schedule)} }}
            loop.copy %t, %y {second}""",
    }[form]
    a, b = f"memref<64x{short}xf32>", f"memref<64x{long}xf32>"
    module = parse(f"""
        func.func @main(%b: {b}, %a: {a} {{ge.weight = "a"}}, %y: {a} {{loop.result}}, %z: {b} {{loop.result}}) {{
          {body}
          func.return
        }}""")
    run = backends.load(module, backend)

    def check(seed):
        b, a = normal(64, long, seed=seed), normal(64, short, seed=seed)
        for _ in range(1 if backend == "interp" else 20):
            y, z = run([b, a])
            np.testing.assert_array_equal(y, a[:, ::-1])
            np.testing.assert_array_equal(z, b[:, ::-1])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, range(3)))
