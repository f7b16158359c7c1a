"""Shipped models in a C program, linked with the C library alone."""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest

MODELS = """
import numpy as np
import msir as ms

table = ms.Parameter(np.arange(10, dtype=np.float32).reshape(5, 2), name="table")
total = ms.Parameter(np.zeros(2, np.float32), name="total")
w = ms.Parameter(np.full((96, 80), 0.5, np.float32), name="w")

def lookup(ids):
    ms.ops.assign_add(total, table[ids].sum(0))
    return total + 0

def product(x):
    return x @ w
"""
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
COMMAND = ["./program", "lookup.safetensors", "product.safetensors", "cut.safetensors"]


def needs(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}")


@pytest.fixture
def build(ms_compile):
    """Gives a function that runs the program under a command."""

    def built(compiler, *options):
        needs(compiler[0])
        Path("models.py").write_text(MODELS)
        for name, type in [("lookup", "tensor<?xi32>"), ("product", "tensor<?x96xf32>")]:
            ms_compile("models.py", "--entry", name, "--arg", type, "-o", name, *options)
        Path("cut.safetensors").write_bytes(Path("lookup.safetensors").read_bytes()[:-1])
        source = Path(__file__).with_name("two_models.c")
        objects = ["-x", "none", "lookup.o", "product.o", "-lm", "-lpthread"]
        subprocess.run([*compiler, *STRICT, "-I.", source, *objects, "-o", "program"], check=True)
        return lambda *under: subprocess.run([*under, *COMMAND], capture_output=True, text=True)

    return built


def test_two_models_and_two_threads_survive_every_kind_of_error(build):
    done = build(["cc", "-std=c99"])()
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
def test_the_header_suits_cpp(build):
    assert build(["c++", "-x", "c++"], "--cpu", "native")().returncode == 0


@pytest.mark.slow
def test_nothing_leaks(build):
    needs("valgrind")
    leaks = ["--leak-check=full", "--errors-for-leak-kinds=all", "--show-leak-kinds=all"]
    done = build(["cc"])("valgrind", "-q", "--error-exitcode=9", "--fair-sched=yes", *leaks)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")
def test_a_processor_gets_its_variant_or_an_error(build):
    needs("qemu-x86_64")
    run = build(["cc"])
    assert run("qemu-x86_64", "-cpu", "Haswell").returncode == 0
    for cpu in ("core2duo", "Nehalem", "IvyBridge"):
        done = run("qemu-x86_64", "-cpu", cpu)
        assert done.returncode == 2 and "too old: the model needs x86-64-v3" in done.stdout


@pytest.mark.slow
def test_cross_compiling_for_aarch64(build):
    needs("qemu-aarch64")
    compiler, target = ["aarch64-linux-gnu-gcc", "-static"], ["--target", "aarch64-linux-gnu"]
    assert build(compiler, *target)("qemu-aarch64", "-cpu", "cortex-a53").returncode == 0
    run = build(compiler, *target, "--cpu", "neoverse-n1")
    assert run("qemu-aarch64", "-cpu", "max").returncode == 0
    assert "too old" in run("qemu-aarch64", "-cpu", "cortex-a53").stdout
