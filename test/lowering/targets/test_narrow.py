"""Products of narrow operands, with the schedule and the instructions of each processor.

An instruction that this machine may lack is replaced by portable LLVM of its documented meaning.
"""

import random
import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from harness import assert_close_in_norm, normal, tensors
from llvmlite import binding
from ml_dtypes import bfloat16

import msir as ms
from msir import nn, ops
from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.dialects.text import parse, to_text
from msir.dialects.verifier import verify
from msir.lowering.driver import passes
from msir.lowering.targets import llvm as native
from msir.lowering.targets.llvm.program import print_program
from msir.lowering.targets.target import target_of
from msir.runtime.execution.machine import Machine, host, initialize_llvm
from msir.runtime.execution.native import NativeModel

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
AVX2 = "+avx2,+fma,+f16c"
AVX512 = f"{AVX2},+avx512f,+avx512bw,+avx512vl"
MACHINES = {
    "sse2": Machine(X86, "x86-64", "+sse2"),
    "haswell": Machine(X86, "haswell", AVX2),
    "alder lake": Machine(X86, "alderlake", f"{AVX2},+avxvnni"),
    "skylake": Machine(X86, "skylake-avx512", AVX512),
    "cooper lake": Machine(X86, "cooperlake", f"{AVX512},+avx512vnni,+avx512bf16"),
    "sapphire rapids": Machine(
        X86, "sapphirerapids", f"{AVX512},+avx512vnni,+avxvnni,+avx512bf16,+avx512fp16"
    ),
    "zen 4": Machine(X86, "znver4", f"{AVX512},+avx512vnni,+avx512bf16,+sse4a"),
    "neon": Machine(ARM, "generic", "+neon"),
    "neoverse n1": Machine(ARM, "generic", "+neon,+dotprod"),
    "neoverse v1": Machine(ARM, "generic", "+neon,+dotprod,+i8mm,+bf16"),
}
QUICK = ("haswell", "zen 4")
EACH_MACHINE = [
    name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in MACHINES
]

# How each instruction extends its two operands, by Intel's and Arm's manuals.
EXTENSIONS = {
    "vpdpbusd": ("zext", "sext"),
    "vpdpwssd": ("sext", "sext"),
    "pmadd": ("sext", "sext"),
    "dpbf16ps": ("fpext", "fpext"),
    "usdot": ("zext", "sext"),
    "sdot": ("sext", "sext"),
    "udot": ("zext", "zext"),
    "bfdot": ("fpext", "fpext"),
}
DECLARATION = re.compile(r"declare <(\d+) x (\w+)> @llvm\.((?:x86|aarch64)\S+)\((.*)\)")


def portable_definition(match):
    """Each lane gets the sum of the products of its own adjacent elements, added to any total."""
    lanes, element, name, types = int(match[1]), match[2], match[3], match[4].split(", ")
    first, second = next(pair for key, pair in EXTENSIONS.items() if key in name)
    count, f = int(types[-1][1:].split()[0]), "f" if element == "float" else ""
    result, wide = f"<{lanes} x {element}>", f"<{count} x {element}>"
    parameters = ", ".join(map("{} %{}".format, types, ["sum0", "a", "b"][-len(types) :]))
    lines = [f"%sum0 = add {result} zeroinitializer, zeroinitializer"] * (len(types) == 2)
    lines += [
        f"%x = {first} {types[-2]} %a to {wide}",
        f"%y = {second} {types[-1]} %b to {wide}",
        f"%products = {f}mul {wide} %x, %y",
    ]
    for at in range(size := count // lanes):
        picks = ", ".join(f"i32 {lane * size + at}" for lane in range(lanes))
        lines += [
            f"%part{at} = shufflevector {wide} %products, {wide} poison, <{lanes} x i32> <{picks}>",
            f"%sum{at + 1} = {f}add {result} %sum{at}, %part{at}",
        ]
    body = "\n".join([*lines, f"ret {result} %sum{size}"])
    return f"define internal {result} @portable.{name}({parameters}) #0 {{\n{body}\n}}"


def scheduled(function, arrays, machine):
    lowered = ms.jit(function).lower(*tensors(*arrays)).loop
    module = passes.run([passes.ToNative.on(target_of(machine))], lowered)
    verify(module)
    return module


def emulated(module, machine):
    program = print_program(module, target_of(machine), machine)
    text = DECLARATION.sub(portable_definition, program.text)
    text = re.sub(r"@llvm\.(x86|aarch64)", r"@portable.\1", text)
    here = program._replace(text=text, manifest=program.manifest._replace(machine=host()))
    return NativeModel(here.compile())


def assembly(module, machine):
    initialize_llvm()
    generator = binding.Target.from_triple(machine.triple).create_target_machine(
        machine.cpu, machine.features, opt=2
    )
    text = print_program(module, target_of(machine), machine).text
    return generator.emit_assembly(binding.parse_assembly(text))


def extremes(dtype, *shape):
    """Mostly the ends of the range, at which an instruction that saturates would go wrong."""
    info, rng = np.iinfo(dtype), np.random.default_rng(shape)
    ends = rng.choice([info.min, info.max], shape)
    return np.where(rng.random(shape) < 0.7, ends, rng.integers(info.min, info.max, shape)).astype(
        dtype
    )


def integer_product(a, b):
    return a.astype(ms.int32) @ b.astype(ms.int32)


@pytest.mark.parametrize("name", EACH_MACHINE)
@pytest.mark.parametrize(
    ("left", "right", "rows", "depth", "columns"),
    [
        (np.uint8, np.int8, 7, 64, 33),
        (np.int8, np.int8, 6, 27, 16),
        (np.uint8, np.uint8, 4, 36, 21),
        (np.int8, np.uint8, 5, 18, 32),
        (np.int16, np.int16, 4, 30, 32),
    ],
)
def test_integer_products_are_exact(name, left, right, rows, depth, columns):
    a, b = extremes(left, rows, depth), extremes(right, depth, columns)
    module = scheduled(integer_product, [a, b], MACHINES[name])
    expected = (a.astype(np.int64) @ b.astype(np.int64)).astype(np.int32)
    np.testing.assert_array_equal(emulated(module, MACHINES[name])([a, b])[0], expected)
    # A schedule for another processor's instructions is still right without them.
    np.testing.assert_array_equal(native.load(parse(to_text(module)))([a, b])[0], expected)


@pytest.mark.parametrize("name", EACH_MACHINE)
@pytest.mark.parametrize(("dtype", "depth"), [(bfloat16, 40), (bfloat16, 33), (np.float16, 40)])
def test_products_of_halves_are_summed_in_float32(name, dtype, depth):
    a, b = normal(5, depth, dtype=dtype), normal(37, depth, dtype=dtype)
    module = scheduled(
        lambda a, b: a.astype(ms.float32) @ b.astype(ms.float32).T, [a, b], MACHINES[name]
    )
    expected = a.astype(np.float64) @ b.astype(np.float64).T
    assert_close_in_norm(emulated(module, MACHINES[name])([a, b]), [expected.astype(np.float32)])


@pytest.mark.parametrize(
    ("name", "left", "right", "instruction"),
    [
        ("sse2", np.uint8, np.int8, r"pmaddwd\s.*xmm"),
        ("haswell", np.uint8, np.int8, r"vpmaddwd\s.*ymm"),
        ("alder lake", np.uint8, np.int8, r"{vex}\s+vpdpbusd\s.*ymm"),
        ("skylake", np.int8, np.int8, r"vpmaddwd\s.*zmm"),
        ("cooper lake", np.int8, np.int8, r"vpdpbusd\s.*zmm"),
        ("cooper lake", np.int16, np.int16, r"vpdpwssd\s.*zmm"),
        ("cooper lake", bfloat16, bfloat16, r"vfmadd\w+\s.*zmm"),
        ("zen 4", bfloat16, bfloat16, r"vdpbf16ps\s.*zmm"),
        ("haswell", np.float16, np.float16, r"vcvtph2ps\s.*ymm"),
        ("neoverse n1", np.uint8, np.int8, r"\ssdot\s"),
        ("neoverse n1", np.uint8, np.uint8, r"\sudot\s"),
        ("neoverse v1", np.uint8, np.int8, r"\susdot\s"),
        ("neoverse v1", bfloat16, bfloat16, r"\sbfdot\s"),
    ],
)
def test_each_processor_gets_its_instruction(name, left, right, instruction):
    arrays = [np.ones((6, 64), left), np.ones((64, 32), right)]
    multiply = ops.matmul if left in (bfloat16, np.float16) else integer_product
    text = assembly(scheduled(lambda a, b: multiply(a, b), arrays, MACHINES[name]), MACHINES[name])
    assert re.search(instruction, text)
    assert "pmaddubsw" not in text


def test_an_operand_that_a_kernel_computes_is_stored_once_in_the_instructions_type():
    def twice(a, b):
        shifted = a + 1
        return integer_product(shifted, b), integer_product(shifted, b[::-1])

    a, b = extremes(np.uint8, 12, 32), extremes(np.int8, 32, 48)
    module = scheduled(twice, [a, b], MACHINES["haswell"])
    allocated = [spec_of(op.result.type) for op in module.walk() if isinstance(op, loop.Alloc)]
    assert [spec.dtype for spec in allocated if spec.size == a.size] == [ms.int16]
    expected = [(a + 1).astype(np.int32) @ x.astype(np.int32) for x in (b, b[::-1])]
    np.testing.assert_array_equal(emulated(module, MACHINES["haswell"])([a, b]), expected)


@pytest.mark.parametrize("name", EACH_MACHINE)
@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("kind", [ms.bfloat16, ms.float16, 8, 4], ids=str)
def test_no_buffer_holds_a_widened_weight(name, rows, kind):
    dtype = ms.float32 if kind in (8, 4) else kind
    net = nn.Dense(128, 256, dtype=dtype)
    net = ms.quantize(net, kind) if kind in (8, 4) else net
    x = np.ones((rows, 128), dtype.numpy)
    module = scheduled(lambda x: net(x), [x], MACHINES[name])
    sizes = [spec_of(op.result.type).nbytes for op in module.walk() if isinstance(op, loop.Alloc)]
    largest = max(parameter.nbytes for parameter in net.get_parameters())
    assert all(size <= largest or size == rows * 128 * 4 for size in sizes)


@pytest.mark.parametrize("name", ["sse2", "haswell"])
def test_every_half_is_widened_and_rounded_as_numpy_does(name):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        wide = halves.astype(np.float32)
        # These are the ties between neighbours, and values a little to either side.
        nearby = (wide.view(np.uint32)[:, None] + np.uint32([0xFFF, 0x1000, 0x1001])).view("f4")
        expected = [wide, nearby.astype(np.float16), nearby.astype(bfloat16).astype(np.float32)]
    module = scheduled(
        lambda x, y: (x.float(), y.half(), y.astype(ms.bfloat16).float()),
        [halves, nearby],
        MACHINES[name],
    )
    for found, wanted in zip(
        native.load(module, target_of(MACHINES[name]))([halves, nearby]), expected
    ):
        np.testing.assert_array_equal(found, wanted)


EQUATIONS = ["ik,kj->ij", "ik,jk->ij", "ki,kj->ji", "bik,bjk->bij", "bik,kj->bij", "ikl,jlk->ij"]
PAIRS = [*product([np.uint8, np.int8], repeat=2), (bfloat16, bfloat16), (np.float16, np.int8)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_any_narrow_product_of_any_layout_and_with_free_axes(seed):
    draw = random.Random(seed)
    machine, equation = draw.choice([*MACHINES.values()]), draw.choice(EQUATIONS)
    dtypes, terms = draw.choice(PAIRS), equation.partition("->")[0].split(",")
    extents = {"b": 3, "l": 3} | {c: draw.choice([1, 2, 7, 16, 36, 45, 70]) for c in "ijk"}
    is_weight, is_computed = draw.random() < 0.5, draw.random() < 0.5
    free = draw.choice(["", *(c for c in "ijk" if not is_weight or c not in terms[1])])
    wide = ms.int32 if np.dtype(dtypes[0]).kind in "iu" else ms.float32

    def arrays():
        shapes = ([extents[c] for c in term] for term in terms)
        return [
            extremes(d, *s) if np.dtype(d).kind in "iu" else normal(*s, dtype=d)
            for d, s in zip(dtypes, shapes)
        ]

    a, b = arrays()
    weight = ms.Parameter(b, "weight")

    def contract(a, b):
        left = ops.maximum(a, 1) if is_computed else a
        return ops.einsum(equation, left.astype(wide), (weight if is_weight else b).astype(wide))

    declared = (
        [
            ms.Tensor(shape=[None if c == free else extents[c] for c in term], dtype=x.dtype)
            if free in term
            else x
            for term, x in zip(terms, tensors(a, b))
        ]
        if free
        else None
    )
    compiled = ms.jit(contract, input_signature=declared)
    module = passes.run(
        [passes.ToNative.on(target_of(machine))], compiled.lower(*tensors(a, b)).loop
    )
    verify(module)
    assert print_program(module, target_of(machine), machine).compile().code.startswith(b"\x7fELF")
    run = emulated(module, machine)
    for size in (extents[free], 3, 53) if free else (0,):
        extents[free] = size
        a, b = arrays()
        left = a.astype(np.float64).clip(1 if is_computed else None, np.inf)
        expected = np.einsum(equation, left, b.astype(np.float64)).astype(wide.numpy)
        assert_close_in_norm(run([a, b, b] if is_weight else [a, b]), [expected])


def test_a_large_result_is_written_through_blocks_of_panels():
    a, b = extremes(np.uint8, 50, 64), extremes(np.int8, 64, 200)
    target = replace(target_of(MACHINES["haswell"]), l2_bytes=16 << 10)
    lowered = ms.jit(integer_product).lower(*tensors(a, b)).loop
    module = passes.run([passes.ToNative.on(target)], lowered)
    assert (3, 50, 4, 16) in [kernel.extents for kernel in loop.kernels(module)]
    np.testing.assert_array_equal(native.load(module, target)([a, b])[0], a.astype(np.int32) @ b)
