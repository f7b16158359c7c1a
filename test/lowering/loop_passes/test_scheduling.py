import itertools
import random

import numpy as np
import pytest

from msir import passes
from msir.passes import loop


def function(arguments, *lines):
    return passes.parse("\n".join([f"func.func @main({arguments}) {{", *lines, "func.return }"]))


def run(module, backend, *arrays):
    module = passes.run(
        passes.parse(passes.to_text(module)), *["to-native"] * (backend == "native")
    )
    return passes.load(module, backend)(arrays)


def product():
    return function(
        "%a: memref<7x5xf32>, %b: memref<5x11xf32>, %y: memref<7x11xf32> {loop.result}",
        "loop.parallel (%i, %j) in [7, 11] { %s = loop.reduce add (%k) in [5] : f32 {",
        "%p = loop.load %a[%i, %k] : f32  %q = loop.load %b[%k, %j] : f32",
        "%t = loop.mul %p, %q : f32  loop.yield %t }  loop.store %s, %y[%i, %j] }",
    )


def random_step(rng, module):
    nest = rng.choice(loop.loops(module))
    rank = len(nest.extents)
    match rng.choice(["split", "split", "reorder", "unroll", "vectorize", "parallel", "pack"]):
        case "split":
            passes.split(nest, rng.randrange(rank), rng.randint(1, 6))
        case "reorder":
            passes.reorder(nest, rng.sample(nest.variables, rank))
        case "unroll":
            passes.unroll(nest, [rng.choice([1, 1, 2]) for _ in range(rank)])
        case "vectorize":
            passes.vectorize(nest, rng.choice([3, 4, 16]))
        case "parallel":
            passes.parallel(nest, rng.randint(1, rank))
        case "pack":
            passes.pack(nest, rng.choice(loop.accesses(nest)).buffer)


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 60))]
)
def test_a_random_schedule_is_refused_whole_or_keeps_the_product(seed):
    rng, module = random.Random(seed), product()
    for _ in range(10):
        before = passes.to_text(module)
        try:
            random_step(rng, module)
        except ValueError:
            assert passes.to_text(module) == before
    a, b = np.arange(35, dtype="f").reshape(7, 5), np.arange(55, dtype="f").reshape(5, 11) - 9
    for backend in "interp", "numpy", "native":
        np.testing.assert_array_equal(run(module, backend, a, b)[0], a @ b)


def test_later_passes_keep_a_manual_order():
    module = function(
        "%x: memref<900x800xf32>, %y: memref<900x800xf32> {loop.result}",
        "loop.parallel (%i, %j) in [900, 800] { %v = loop.load %x[%i, %j] : f32",
        "%e = loop.exp %v : f32  loop.store %e, %y[%i, %j] }",
    )
    passes.reorder(loop.kernels(module)[0], [1, 0])
    stored = passes.parse(passes.to_text(module))
    assert "in [800, 900] manual {" in passes.to_text(passes.run(stored, "to-native"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda nest, inner: passes.split(nest, 2, 4), "axis 2 of a loop with 2"),
        (lambda nest, inner: passes.split(nest, 0, 0), "positive size"),
        (lambda nest, inner: passes.split(nest, inner.variables[0], 2), "of another loop"),
        (lambda nest, inner: passes.reorder(nest, [0, 0]), "once"),
        (lambda nest, inner: passes.reorder(passes.vectorize(nest, 4), [1, 0]), "variable last"),
        (lambda nest, inner: passes.unroll(inner, [2]), "reduction cannot be unrolled"),
        (lambda nest, inner: passes.unroll(nest, [2]), "count for each"),
        (lambda nest, inner: [passes.vectorize(op, 4) for op in (inner, nest)], "cannot nest"),
        (lambda nest, inner: passes.parallel(inner), "outermost"),
        (lambda nest, inner: [passes.split(nest, 0, 2) for _ in "ab"], "earlier call replaced"),
        (lambda nest, inner: passes.pack(nest, nest.body.last_op.buffer), "does not load"),
        (
            lambda nest, inner: passes.pack(nest, inner.body.first_op.buffer, nest.variables),
            "each variable of the load",
        ),
    ],
)
def test_an_illegal_call_is_refused(call, message):
    module = product()
    with pytest.raises(ValueError, match=message):
        call(*loop.loops(module))
    passes.verify(module)


def running_sum():
    return function(
        "%x: memref<3x5xf32>, %y: memref<16xf32> {loop.result}",
        'loop.parallel () in [] { %zero = loop.constant "0" : f32  loop.store %zero, %y[0]',
        "loop.for (%i, %j) in [3, 5] { %v = loop.load %x[%i, %j] : f32",
        "%t = loop.load %y[5 * %i + %j] : f32  %s = loop.add %t, %v : f32",
        "loop.store %s, %y[5 * %i + %j + 1] } }",
    )


def test_a_sequential_loop_keeps_its_order():
    module, x = running_sum(), np.arange(15, dtype="f").reshape(3, 5)
    kernel, steps = loop.loops(module)
    with pytest.raises(ValueError, match="depend on each other"):
        passes.reorder(steps, [1, 0])
    with pytest.raises(ValueError, match="depend on each other"):
        passes.split(steps, 1, 2)
    with pytest.raises(ValueError, match="one point at a time"):
        passes.vectorize(steps, 4)
    with pytest.raises(ValueError, match="stores to before it loads"):
        passes.pack(kernel, steps.body.last_op.buffer)
    passes.split(steps, 0, 2)
    np.testing.assert_array_equal(run(module, "interp", x)[0][1:], x.cumsum())


def two_stages(subscripts, between=""):
    return function(
        "%x: memref<4x4xf32>, %y: memref<4x4xf32> {loop.result}",
        "%t = loop.alloc : memref<4x4xf32>",
        "loop.parallel (%i, %j) in [4, 4] { %v = loop.load %x[%i, %j] : f32",
        "%n = loop.neg %v : f32  loop.store %n, %t[%i, %j] }",
        between,
        f"loop.parallel (%i, %j) in [4, 4] {{ %v = loop.load %t[{subscripts}] : f32",
        "loop.store %v, %y[%i, %j] }",
    )


def test_fusion_goes_as_deep_as_the_dependences_allow(backend):
    x = np.arange(16, dtype="f").reshape(4, 4)
    module = two_stages("%i, %j")
    passes.fuse(*loop.kernels(module))
    assert "loop.alloc" not in passes.to_text(module)
    np.testing.assert_array_equal(run(module, backend, x)[0], -x)
    module = two_stages("%i, 3 - %j")
    with pytest.raises(ValueError, match="depend on another point"):
        passes.fuse(*loop.kernels(module))
    assert passes.fuse(*loop.kernels(module), depth=1).extents == (4,)
    np.testing.assert_array_equal(run(module, backend, x)[0], -x[:, ::-1])


def test_fusion_of_symbolic_loops_needs_a_proof():
    row = "memref<?xf32, #ge.dims<[s]>>"

    def stages(subscript):
        return passes.parse(f"""
            func.func @main(%x: {row}, %y: {row} {{loop.result}})
                attributes {{ge.symbols = #ge.symbols<[s]>}} {{
              %t = loop.alloc : {row}
              loop.parallel (%i) in [s] {{ %v = loop.load %x[%i] : f32  loop.store %v, %t[%i] }}
              loop.parallel (%i) in [s] {{
                %v = loop.load %t[{subscript}] : f32  loop.store %v, %y[%i] }}
              func.return }}""")

    with pytest.raises(ValueError, match="depend on another point"):
        passes.fuse(*loop.kernels(stages("(s - 1) - %i")))
    module, x = stages("%i"), np.arange(11, dtype="f")
    passes.split(passes.fuse(*loop.kernels(module)), 0, 4)
    np.testing.assert_array_equal(run(module, "interp", x)[0], x)


def test_fusion_keeps_the_order_of_statements():
    with pytest.raises(ValueError, match="depend on another point"):
        passes.fuse(*loop.kernels(two_stages("%j, %i")), depth=1)
    with pytest.raises(ValueError, match="past a loop.copy"):
        passes.fuse(*loop.kernels(two_stages("%i, %j", "loop.copy %t, %y")))
    with pytest.raises(ValueError, match="earlier one first"):
        passes.fuse(*loop.kernels(two_stages("%i, %j"))[::-1])


def test_the_verifier_finds_the_races_that_enumeration_finds():
    rng, outcomes = random.Random(0), []
    for _ in range(150):
        extents = [rng.randint(1, 4) for _ in range(4)]
        stored = [rng.choice([0, 1, 2, 3, 5, 12, -4, 30]) for _ in range(4)]
        loaded = [rng.choice([c] * 7 + [rng.randint(-6, 6)]) for c in stored]
        shift = rng.choice([0, 0, 1, 7, 60])
        writers, touchers = {}, {}
        for point in itertools.product(*map(range, extents)):
            element, other = np.dot(stored, point), np.dot(loaded, point) + shift
            writers.setdefault((point[0], element), set()).add(point[1:3])
            for place in element, other:
                touchers.setdefault((point[0], place), set()).add(point[1:3])
        has_race = any(len(touchers[place]) > 1 for place in writers)
        at, source = (" + ".join(map("{} * %{}".format, row, "oijk")) for row in (stored, loaded))
        try:
            function(
                "%y: memref<999xf32> {loop.result}",
                f"loop.parallel () in [] {{ loop.for (%o) in {extents[:1]} {{",
                f"loop.parallel (%i, %j) in {extents[1:3]} {{ loop.for (%k) in {extents[3:]} {{",
                f"%v = loop.load %y[{source} + {shift + 99}] : f32",
                f"loop.store %v, %y[{at} + 99] }} }} }} }}",
            )
            outcomes.append((has_race, False))
        except passes.InvalidIR as error:
            outcomes.append((has_race, "must be independent" in str(error)))
    assert set(outcomes) == {(True, True), (False, False)}
