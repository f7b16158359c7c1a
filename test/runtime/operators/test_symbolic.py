"""Every row of the table at three sizes, from one compilation with symbolic extents."""

from itertools import islice

import numpy as np
import pytest
from operators.sizes import GROWTH, axes_of, extents, grown, is_static, with_extents
from operators.table import CASES
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import Dim, ShapeEnv, ShapeMismatch, Symbol
from msir.dialects.symbols import declare_symbols, settle
from msir.lowering.driver import backends, passes
from msir.lowering.rewriting import value_of
from msir.runtime.tensor import dispatch, spec_of_tensor, wrap
from msir.runtime.tensor.graph import Graph, building, new_block

WITHOUT_SYMBOLS = {
    "BroadcastGradientArgs": "its inputs are constants, and their values give its extents",
    "Const": "it has no input",
    "NoOp": "it has no input",
    "Iota": "it has no input; each operator that numbers a symbolic axis runs it",
    "Range": "its bounds are constants; `arange` of an extent uses Iota instead",
}
GUARDED = {
    "StridedSlice": "the first row stops at 9, and an axis is either shorter than that or not",
    "StridedSliceV2": "as StridedSlice",
}
FIXED_ROWS = {
    **dict.fromkeys(
        ("Sigmoid", "Softplus", "Elu", "Gelu", "Swish", "SoftmaxV2", "LogSoftmaxV2"), 1
    ),
    **dict.fromkeys(("Reshape", "Unpack", "Split", "StridedSliceGrad"), 1),
    "Round": 3,
    "LayerNorm": 1,
}
"""How many rows test chosen numbers, or have only extents that an attribute fixes."""


class Row:
    """A row at its three sizes. Each extent that changes has a symbol of its own, as under `jit`."""

    def __init__(self, case, dtype, axes, checkers):
        self.dtype, self.checkers = dtype, checkers
        self.case, self.extents = case, [grown(case, axes, growth) for growth in GROWTH]
        self.sizes = [with_extents(case, new) for new in self.extents]
        self.constants = [place for place in self.extents[0] if is_static(case, place.name)]
        node = self.sizes[0].node(self.dtype)
        floats = [at for at, x in enumerate(node.operands) if x.dtype is t.F64]
        results = node.map(spec_of_tensor).infer()
        is_precise = all(y.dtype is t.F64 for y in results if y.dtype.is_float)
        is_precise &= any(y.dtype is t.F64 for y in results)
        self.varied = [at for at in floats if is_precise and at in (case.varied or floats)]
        self.varied *= case.varied != ()

    def arguments(self, size):
        """The operands, and then a vector as long as each static input that is an extent."""
        operands = [x._array() for x in self.sizes[size].node(self.dtype).operands]
        return [*operands, *(np.zeros(self.extents[size][place]) for place in self.constants)]

    def specs(self, env):
        def extent(*sizes):
            return (
                Dim(env.declare(Symbol(2, hint=sizes[0])), env) if len({*sizes}) > 1 else sizes[0]
            )

        def spec(arrays):
            return t.spec_of_array(arrays[0]).reshaped([*map(extent, *(x.shape for x in arrays))])

        return [*map(spec, zip(*map(self.arguments, range(len(GROWTH)))))]

    def staged(self, graph, arguments):
        """The results, and then the gradients of `loss` with respect to the `varied` operands."""
        count = len(arguments) - len(self.constants)
        symbols = {place: x.shape[0] for place, x in zip(self.constants, arguments[count:])}
        node = with_extents(self.sizes[0], symbols).node(self.dtype)
        node = node.with_operands(arguments[:count])
        if node.operator is ge.Data:
            node.attrs = {"index": value_of(arguments[0]).index}
        results = dispatch.evaluate(node)
        if not self.varied:
            return [*map(value_of, results)]
        y, xs = loss(results), [arguments[at] for at in self.varied]
        ports = [(value_of(y),), (value_of(wrap(np.array(1.0))),), tuple(map(value_of, xs))]
        slopes = graph.emit(ge.Node.of(ge.Gradient, ports, {}), [*map(spec_of_tensor, xs)])
        return [*map(value_of, results), *slopes]

    def check(self, size, found):
        case, count = self.sizes[size], len(found) - len(self.varied)
        self.checkers[size](found[:count])
        node, step = case.node(self.dtype), 1e-6
        for at, slope in zip(self.varied, found[count:]):
            direction = np.random.default_rng(at).uniform(0.5, 1.5, slope.shape)

            def moved(by, at=at, direction=direction):
                operands = [*node.operands]
                operands[at] = operands[at] + wrap(np.asarray(direction * by))
                return float(loss(dispatch.evaluate(node.with_operands(operands))))

            expected = (moved(step) - moved(-step)) / (2 * step)
            allowed = 1e-6 * (1 + abs(expected) + 1e-3 * abs(moved(0)))
            assert slope.shape == node.operands[at].shape
            assert abs((slope * direction).sum() - expected) <= allowed, f"gradient {at}"


def loss(results):
    return sum((y * (1 + y / 8)).sum() for y in results if y.dtype.is_float)


def module_of(rows):
    """One function for all `rows`, and how many results each has."""
    env = ShapeEnv()
    specs = [row.specs(env) for row in rows]
    graph = Graph(new_block([spec for group in specs for spec in group]))
    graph.symbols, arguments = env, map(wrap, graph.block.args)
    with building(graph):
        results = [row.staged(graph, [*islice(arguments, len(s))]) for row, s in zip(rows, specs)]
    values = [value for group in results for value in group]
    graph.insert(func.ReturnOp(*values))
    signature = graph.block.arg_types, [value.type for value in values]
    module = ModuleOp([func.FuncOp("main", signature, Region(graph.block))])
    declare_symbols(module, env)
    settle(module)
    return module, [*map(len, results)]


def check(rows, names):
    module, counts = module_of(rows)
    passes.run([passes.ToLoop()], module)
    for name in names:
        if name == "native":
            passes.run([passes.ToNative()], module)
        # This refuses a size that breaks a guard.
        execute = backends.load(module, name)
        for size in range(len(GROWTH)):
            results = iter(execute([x for row in rows for x in row.arguments(size)]))
            for row, count in zip(rows, counts):
                try:
                    row.check(size, [*islice(results, count)])
                except AssertionError as error:
                    error.add_note(f"{name}: {row.extents[size]}, {row.case.attrs}")
                    raise


def rows_of(name):
    """A Row for each row of the table that has other sizes. A scalar has no extent to change."""
    for case in CASES[name]:
        dtype = next((d for d in (t.F64, t.F32) if d in case.dtypes), case.dtypes[0])
        axes, checkers = axes_of(case, dtype)
        if axes:
            yield Row(case, dtype, axes, checkers)


@pytest.mark.parametrize("name", ["Add", "MatMul", "Cumprod", "ResizeBilinearV2", "BatchNorm"])
def test_first_row(name):
    check([next(rows_of(name))], ["numpy"])


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_every_row(name):
    rows, sized = [*rows_of(name)], sum(bool(extents(case)) for case in CASES[name])
    assert bool(rows) != (name in WITHOUT_SYMBOLS)
    if rows:
        assert sized - len(rows) == FIXED_ROWS.get(name, 0)
        if name in GUARDED:
            with pytest.raises(ShapeMismatch, match="needs s0 <= 8"):
                check([rows.pop(0)], ["numpy"])
        check(rows, ["numpy", "native"])
