"""Generated code as a C program sees it: on this machine, and on aarch64 under qemu-user."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import assert_close, assert_close_in_norm, normal, tensors
from ml_dtypes import bfloat16

import msir as ms
from msir import ops
from msir.lowering.driver import passes
from msir.lowering.targets.llvm.program import print_program
from msir.lowering.targets.target import target_of
from msir.runtime.execution.abi import Status
from msir.runtime.execution.machine import Machine, host, object_code, runtime_source

SYSTEMS = {
    "host": (host(), ["cc"], []),
    "aarch64": (
        Machine("aarch64-unknown-linux-gnu", "generic", "+neon"),
        ["aarch64-linux-gnu-gcc", "-static"],
        ["qemu-aarch64"],
    ),
    **{
        name: (
            Machine("aarch64-unknown-linux-gnu", "generic", features),
            ["aarch64-linux-gnu-gcc", "-static"],
            ["qemu-aarch64", "-cpu", "max"],
        )
        for name, features in [("sdot", "+neon,+dotprod"), ("bfdot", "+neon,+dotprod,+i8mm,+bf16")]
    },
}


@pytest.fixture(params=["host", pytest.param("aarch64", marks=pytest.mark.slow)])
def run_from_c(request, tmp_path):
    """Links with the C library alone, so a symbol of CPython would be an error."""
    machine, compiler, emulator = SYSTEMS[request.param]
    for tool in (compiler[0], *emulator[:1]):
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}")

    def run(function, inputs, weights=(), status=Status.OK):
        target = target_of(machine)
        lowered = ms.jit(function).lower(*tensors(*inputs)).loop
        module = passes.run([passes.ToNative.on(target)], lowered)
        code, manifest = print_program(module, target, machine).compile()
        (tmp_path / "model.o").write_bytes(code)
        (tmp_path / "model.h").write_text(header(manifest))
        for name in ("pool", "allocate"):
            (tmp_path / f"{name}.o").write_bytes(object_code(runtime_source(f"{name}.ll"), machine))
        sources = [Path(__file__).with_name("host.c"), "model.o", "pool.o", "allocate.o"]
        command = [*compiler, "-I.", *sources, "-lm", "-lpthread", "-o", "model"]
        subprocess.run(command, cwd=tmp_path, check=True)
        given = b"".join(array.tobytes() for array in (*inputs, *weights))
        done = subprocess.run([*emulator, tmp_path / "model"], input=given, stdout=subprocess.PIPE)
        assert done.returncode == status
        starts = np.cumsum([0, *(layout.nbytes for layout in manifest.results)])
        return [
            np.ndarray(shape, dtype, done.stdout, start)
            for (shape, dtype), start in zip(manifest.results, starts)
        ]

    return run


def header(manifest):
    counts = {
        name: getattr(manifest, name) for name in ("arguments", "results", "weights", "packs")
    }
    tables = {
        "buffer_bytes": [layout.nbytes for layout in (*manifest.arguments, *manifest.results)],
        "weight_positions": manifest.weights,
        "pack_bytes": [pack.nbytes for pack in manifest.packs],
    }
    lines = [f"#define {name.upper()} {len(items)}" for name, items in counts.items()]
    for name, numbers in tables.items():
        lines.append(f"static const size_t {name}[] = {{{', '.join(map(str, [*numbers, 0]))}}};")
    return "\n".join(lines)


def test_a_layer_with_packed_weights_on_three_threads(run_from_c):
    x, w = normal(150, 131), normal(203, 131) / 8
    weight = ms.Parameter(ms.Tensor(w))
    found = run_from_c(lambda x: ops.tanh(x @ weight.T), [x], [w])
    assert_close_in_norm(found, [np.tanh(x.astype(np.float64) @ w.T).astype(np.float32)])


@pytest.mark.slow
@pytest.mark.parametrize("run_from_c", ["aarch64", "sdot", "bfdot"], indirect=True)
def test_narrow_products_with_arms_instructions(run_from_c):
    rng = np.random.default_rng(0)
    operands = [
        rng.integers(0, 256, (13, 70), np.uint8),
        rng.integers(-128, 128, (13, 70), np.int8),
    ]
    halves = [normal(13, 45, dtype=dtype) for dtype in (bfloat16, np.float16)]

    def products(u, s, *halves):
        u, s = u.astype(ms.int32), s.astype(ms.int32)
        return (
            u @ s.T,
            s @ s[::-1].T,
            u @ u[::-1].T,
            *(x.float() @ x[::-1].float().T for x in halves),
        )

    u, s = (x.astype(np.int32) for x in operands)
    wide = [x.astype(np.float64) for x in halves]
    expected = [
        u @ s.T,
        s @ s[::-1].T,
        u @ u[::-1].T,
        *((x @ x[::-1].T).astype(np.float32) for x in wide),
    ]
    assert_close_in_norm(run_from_c(products, [*operands, *halves]), expected)


def test_attention_in_blocks(run_from_c):
    q, k, v = normal(2, 379, 5), normal(2, 353, 5), normal(2, 353, 7)
    found = run_from_c(lambda q, k, v: ops.softmax(q @ k.swapaxes(1, 2)) @ v, [q, k, v])
    scores = np.exp(q.astype(np.float64) @ k.swapaxes(1, 2))
    expected = scores / scores.sum(-1, keepdims=True) @ v
    assert_close_in_norm(found, [expected.astype(np.float32)])


def test_functions_of_each_element(run_from_c):
    x = np.abs(normal(1003)) + 0.1
    found = run_from_c(lambda x: (ops.exp(x), ops.log1p(x), ops.sqrt(x), ops.tanh(x)), [x])
    assert_close(found, [np.exp(x), np.log1p(x), np.sqrt(x), np.tanh(x)])


def test_sorting_recursion_and_the_stack_of_a_loops_gradient(run_from_c):
    def factorial(n):
        return n * factorial(n - 1) if n > 1 else n

    def squared_until_large(x):
        while x < 100:
            x = x * x
        return x

    def program(keys, n, x):
        return ops.sort(keys)[0], factorial(n), ms.grad(squared_until_large)(x)

    keys = normal(50)
    found = run_from_c(program, [keys, np.array(10), np.float32(2)])
    assert_close(found, [np.sort(keys), np.array(3628800), np.float32(8 * 2**7)])


def test_a_failed_check_and_runaway_recursion_are_statuses(run_from_c):
    def deeper(x):
        return deeper(x + 1) + 1 if x > 0 else x

    run_from_c(lambda x, at: x[at], [normal(3), np.array(5)], status=Status.STOPPED)
    run_from_c(deeper, [np.array(1)], status=Status.TOO_DEEP)
