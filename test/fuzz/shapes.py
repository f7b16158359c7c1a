"""Random `ge` graphs with symbolic extents: compiled at one size, and run at several others.

The expected values are eager mode's. Where it finds an index out of range, compiled code must not crash.
"""

import random
import traceback
from contextlib import suppress
from itertools import islice
from math import prod

import numpy as np

from fuzz import Fault, origin
from fuzz.graphs import differs, routes
from fuzz.recipes import Recipe, ancestors, stage
from fuzz.rounding import Unsuitable, Value, computed
from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import Dim, Origin, Symbol, evaluate
from msir.dialects.symbolic.binding import binder
from msir.dialects.text import parse, to_text
from msir.dialects.verifier import verify
from msir.lowering.driver import backends, passes
from msir.lowering.driver.variants import Boundary
from msir.runtime.functions.creation import iota
from msir.runtime.functions.shape import concat, pad, pad_from_edges
from msir.runtime.tensor.dispatch import apply

SIZES = (0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17, 24, 25, 31, 32, 33, 63, 64, 65, 97)  # fmt: skip
"""Most lie round the widths of vectors and the heights of tiles."""
OTHER_SIZES = 4


class SymbolicRecipe(Recipe):
    """Its steps read the extents from their operands, so they hold at other sizes too."""

    def __init__(self, random):
        self.selections = []
        super().__init__(random)
        self.outputs += self.selections
        self.values += self.selections

    def given(self, array):
        value = super().given(array)
        # A constant of a larger shape would specialise the symbols that it meets.
        value.is_constant &= array.size == 1 or self.random.random() < 0.1
        return value

    def use(self, operator, *inputs, **attrs):
        # A filter is a weight, whose extents are static.
        if operator is ge.Conv2D and not inputs[1].function:
            inputs[1].is_constant = True
        super().use(operator, *inputs, **attrs)

    def step_cast(self, x):
        # At another size, a float may leave the range of an integer dtype.
        if x.dtype.is_float:
            return self.use(ge.Cast, x, dst_type=self.random.choice((t.F32, t.F64, t.F16)).code)
        super().step_cast(x)

    def step_reshape(self, x):
        axis, factor = self.axis(x) % len(x.shape), self.random.choice((0, 0, 2, 3))

        def reshaped(a):
            before, (extent, *after) = a.shape[:axis], a.shape[axis:]
            if factor:
                return a.reshape((*before, extent // factor, factor, *after))
            return a.reshape((*before, extent * after[0], *after[1:]) if after else (a.size,))

        self.add(["Reshape"], reshaped, x)

    def step_broadcast(self, x):
        other = self.pick()
        axis = self.axis(other)
        self.add(["BroadcastTo"], lambda a, b: a.broadcast_to((b.shape[axis], *a.shape)), x, other)

    def step_fraction(self, x):
        axis, parts, step = self.axis(x) % len(x.shape), self.random.randint(2, 4), self.flip() + 1
        is_head = self.flip()

        def sliced(a):
            cut = a.shape[axis] // parts
            return a[(*[slice(None)] * axis, slice(*((0, cut) if is_head else (cut, None)), step))]

        self.add(["StridedSlice"], sliced, x)

    def step_pad(self, x):
        pads = [(self.random.randint(0, 2), self.random.randint(-1, 2)) for _ in x.shape]
        mode = self.random.choice((None, None, "edge", "wrap", "reflect"))
        self.add(["SliceUpdate"], lambda a: pad_from_edges(a, pads, mode) if mode else pad(a, pads), x)  # fmt: skip

    def step_roll(self, x):
        self.add(["ConcatV2"], lambda a: concat([a[a.shape[0] // 2 :], a[: a.shape[0] // 2]]), x)

    def step_positions(self, x):
        self.add(["Add"], lambda a: a + (iota(a.shape[-1]) % 5 + a.shape[0]).astype(a.dtype), x)

    def step_gram(self, x):
        if len(x.shape) < 2:
            raise Unsuitable
        left = self.flip()
        self.add(
            ["BatchMatMul"],
            lambda a, b: apply(ge.BatchMatMul, a, b, adj_x1=left, adj_x2=not left),
            x,
            self.like(x.shape, x.dtype),
        )

    def step_mask(self, x):
        """Work on the rows that a mask selects. Some results keep an extent from data."""

        def written(a, b, mask):
            result = a.copy()
            result[mask] = apply(ge.Maximum, a[mask], b[mask][::-1])
            return result

        def rows(a):
            return a.reshape(a.shape[0], prod(a.shape[1:]))

        name, function = self.random.choice(
            [
                ("ReduceSum", lambda a, b, mask: apply(ge.ReduceSum, a[mask], 0)),
                ("MatMul", lambda a, b, mask: apply(ge.MatMul, rows(a)[mask].T, rows(b)[mask])),
                ("Cumsum", lambda a, b, mask: apply(ge.Cumsum, a[mask], 0)),
                ("ConcatV2", lambda a, b, mask: concat([a[mask], b[~mask]])),
                ("SoftmaxV2", lambda a, b, mask: apply(ge.SoftmaxV2, a[mask], axes=[0])),
                ("Maximum", written),
            ]
        )
        self.add([name], function, x, self.like(x.shape, x.dtype), self.like(x.shape[:1], t.BOOL))
        if name in ("Cumsum", "ConcatV2", "SoftmaxV2"):
            # Loops and branches need operands of one type, so no later step may take this.
            self.selections.append(self.values.pop())


def staged(outputs, draw):
    """The axes of up to three extents are symbolic. Symbols may be 0 or 1, as declared ones may."""
    present = sorted({n for x in ancestors(outputs) if not x.function for n in x.shape if n > 1})
    least, chosen = draw.choice((2, 2, 1, 0)), draw.sample(present, min(len(present), 3))

    def symbolic(spec, env):
        return spec.reshaped(
            [Dim(env.declare(Symbol(least, hint=n)), env) if n in chosen else n for n in spec.shape]
        )

    return stage(outputs, symbolic)[0]


def recomputed(outputs, shapes, numbers):
    """The inputs and the Values of `outputs` for these shapes, or else the IndexError."""
    made, inputs, shapes = {}, [], iter(shapes)
    for value in ancestors(outputs):
        if value.is_constant:
            made[value] = value
        elif not value.function:
            rows = np.atleast_2d(value.array)
            shuffled = numbers.permutation(rows.reshape(-1, rows.shape[-1])) if rows.size else rows
            inputs.append(np.resize(shuffled, next(shapes)))
            made[value] = Value(inputs[-1], [inputs[-1]] * 3)
    for value in ancestors(outputs):
        if value.function:
            operands = [made[operand] for operand in value.operands]
            try:
                made[value] = computed(numbers, value.names, value.function, operands)
            except IndexError as error:
                return inputs, error
    return inputs, [made[output] for output in outputs]


def samples(outputs, boundary, draw):
    """Inputs that meet the guards, with what eager mode gives for them. The hints come first."""
    numbers, facts = np.random.default_rng(draw.getrandbits(32)), boundary.env.facts
    for attempt in range(60):
        kept = attempt / 60 if attempt else 1
        values = {
            name: facts[name] if draw.random() < kept else draw.choice(SIZES)
            for name in boundary.env.named(Origin.ARGUMENT)
        }
        if boundary.env.violation(values) is None:
            shapes = [tuple(evaluate(n, values) for n in shape) for shape in boundary.patterns]
            # Two extents from data may differ, which is a ValueError.
            with suppress(Unsuitable, ValueError), np.errstate(all="ignore"):
                if max(map(np.prod, shapes), default=0) < 5000:
                    yield recomputed(outputs, shapes, numbers)


def mismatch(execute, inputs, expected):
    """What is wrong with one run, if anything."""
    try:
        results = execute([array.copy() for array in inputs])
    except IndexError:
        if isinstance(expected, IndexError):
            return None
        raise
    if isinstance(expected, IndexError):
        # An optimisation may drop the operator, or the part of it, that would have failed.
        return None
    for at, (found, wanted) in enumerate(zip(results, expected, strict=True)):
        with np.errstate(all="ignore"):
            wrong = differs(found, wanted.array, wanted.uncertainty)
        if wrong.any() or found.shape != wanted.shape:
            return f"result {at} is {found.shape} {found.ravel()[:8]}, expected {wanted.shape} {wanted.array.ravel()[:8]}, wrong at {np.flatnonzero(wrong)[:8]}"
    return None


def fault_of(outputs, seed):
    draw = random.Random(seed)
    try:
        module = staged(outputs, draw)
    except Exception as error:
        return Fault(f"staging: {origin(error)}", traceback.format_exc(-6))
    runs = [*islice(samples(outputs, Boundary.of(module), draw), 1 + OTHER_SIZES)]
    for steps, backend in [*routes(draw)][2 + seed % 2 :][:1]:
        route = f"-p '{','.join(str(step.spec()) for step in steps)}' --backend {backend}\n"
        shapes = None
        try:
            lowered = passes.run(steps, parse(to_text(module)), after=lambda _, m: verify(m))
            execute = backends.load(parse(to_text(lowered)), backend)
            for inputs, expected in runs:
                shapes = [array.shape for array in inputs]
                # Lowering may add guards, and `jit` would then lower the module again.
                is_admitted = binder(*Boundary.of(lowered))(shapes) is not None
                if is_admitted and (problem := mismatch(execute, inputs, expected)):
                    kind = f"{backend} differs from eager mode at {outputs[-1].names}"
                    return Fault(kind, f"{route}{to_text(module)}{shapes}: {problem}")
        except Exception as error:
            sample = f"{route}{to_text(module)}{shapes}\n{traceback.format_exc(-4)}"
            return Fault(origin(error), sample)
    return None


def check(seed):
    recipe = SymbolicRecipe(random.Random(seed))
    if fault := fault_of(recipe.outputs, seed):
        alone = (fault_of([value], seed) for value in recipe.values if value.function)
        raise next(filter(None, alone), fault)
