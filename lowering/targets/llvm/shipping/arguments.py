"""Checking the arguments of `NAME_run`, and binding the symbols from their shapes."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from msir.dialects.dtypes import Spec, from_numpy
from msir.dialects.symbolic import Origin, polynomial_of, upper_bound
from msir.dialects.symbolic.binding import binding_axes
from msir.dialects.symbolic.environment import comparison_text
from msir.dialects.symbolic.polynomials import Atom, Polynomial
from msir.lowering.targets.llvm.builder import Value, constant
from msir.lowering.targets.llvm.extents import ExtentPrinter
from msir.lowering.targets.llvm.shipping.interface import Variant
from msir.lowering.targets.llvm.shipping.record import (
    Field,
    Function,
    Member,
    literal,
    symbol_names,
)
from msir.runtime.execution.shipped import Failure

_MOST_BYTES = 2.0**48
"""No machine has more. Sizes up to this leave the code's own arithmetic far from overflow."""


class Argument(NamedTuple):
    """An input or a piece of state, as an entry of an array of `msir_tensor`."""

    label: str
    spec: Spec
    position: int
    tensors: Value
    number: int


def read_dims(b: Function, variant: Variant) -> ExtentPrinter:
    """From here on, `b` prints extents from the present values of the symbols."""
    table = b.field(Field.DIMS)
    b.extent = printer = ExtentPrinter(b, lambda: table, symbol_names(variant))
    return printer


def bind(b: Function, variant: Variant, arguments: Sequence[Argument]) -> None:
    """Check the arguments, and fill the model's table of buffers and its symbols from them."""
    shapes = [_checked_shape(b, argument) for argument in arguments]
    names, bound = symbol_names(variant), set[str]()
    for name, factor, offset, at, axis in binding_axes([x.spec.shape for x in arguments]):
        if name not in bound:
            value = b.op("sub", shapes[at][axis], offset)
            # A quotient by -1 could trap.
            value = b.op("mul" if abs(factor) == 1 else "sdiv", value, factor)
            b.store(value, b.field(Field.DIMS, names.index(name)))
            bound.add(name)
    if unbound := {*symbol_names(variant, Origin.ARGUMENT)} - bound:
        raise ValueError(f"the shapes of the inputs do not give the extent {min(unbound)}")
    printer = read_dims(b, variant)
    for argument, shape in zip(arguments, shapes):
        for axis, (wanted, given) in enumerate(zip(argument.spec.shape, shape)):
            extent = b.number(wanted)
            form = f"axis {axis} of {argument.label} must be %lld, got %lld"
            b.require(b.op("icmp eq", given, extent), Failure.WRONG_INPUT, form, extent, given)
    for p, relation in _guards(variant):
        holds = b.op("icmp sge" if relation == ">=" else "icmp ne", printer.polynomial(p), 0)
        values = [b.load(b.field(Field.DIMS, names.index(name)), "i64") for name in p.symbols()]
        found = ", ".join(f"{name} = %lld" for name in p.symbols())
        form = f"this model needs {literal(comparison_text(p, relation))}, got {found}"
        b.require(holds, Failure.WRONG_INPUT, form, *values)
    for argument, shape in zip(arguments, shapes):
        data = b.load(b.member(argument.tensors, argument.number, Member.DATA), "ptr")
        is_empty = [b.op("icmp eq", extent, 0) for extent in shape]
        has_data = reduce(lambda x, y: b.op("or", x, y), is_empty, b.is_set(data))
        b.require(has_data, Failure.WRONG_INPUT, f"the data of {argument.label} is null")
        b.store(data, b.field(Field.BUFFERS, argument.position))


def _guards(variant: Variant) -> list[tuple[Polynomial, str]]:
    env = variant.program.manifest.symbols
    return env.guards() if env else []


def _checked_shape(b: Function, argument: Argument) -> list[Value]:
    label, spec, _, tensors, number = argument
    code, rank = (b.load(b.member(tensors, number, m), "i32") for m in (Member.DTYPE, Member.RANK))
    form = f"{label} must have dtype {spec.dtype.code} ({spec.dtype.numpy.name}), got %d"
    b.require(b.op("icmp eq", code, spec.dtype.code), Failure.WRONG_INPUT, form, code)
    form = f"{label} must have rank {spec.ndim}, got %d"
    b.require(b.op("icmp eq", rank, spec.ndim), Failure.WRONG_INPUT, form, rank)
    places = (b.member(tensors, number, Member.SHAPE, axis) for axis in range(spec.ndim))
    shape = [b.load(place, "i64") for place in places]
    for axis, extent in enumerate(shape):
        form = f"axis {axis} of {label} is negative: %lld"
        b.require(b.op("icmp sge", extent, 0), Failure.WRONG_INPUT, form, extent)
    return shape


def check_sizes(b: Function, variant: Variant) -> None:
    """Refuse symbols for which some buffer has a negative size, or one that could overflow."""
    manifest, printer = variant.program.manifest, read_dims(b, variant)
    layouts = [*manifest.arguments, *manifest.results]
    bounds = [Spec(tuple(map(upper_bound, x.shape)), from_numpy(x.dtype)) for x in layouts]
    extents = [extent for spec in bounds for extent in spec.shape]
    sizes = _symbolic([*manifest.buffer_sizes, *(spec.nbytes for spec in bounds), *extents])
    magnitude = _Magnitudes(b, symbol_names(variant))
    fits = [b.op("fcmp ole", magnitude(p), _MOST_BYTES) for p in sizes]
    b.require(b.all(fits), Failure.OUT_OF_MEMORY, "these shapes need more memory than there is")
    signs = [b.op("icmp sge", printer.polynomial(p), 0) for p in sizes]
    form = "these shapes give a tensor of the model a negative extent"
    b.require(b.all(signs), Failure.WRONG_INPUT, form)


def _symbolic(extents: Iterable[int]) -> list[Polynomial]:
    return [p for p in dict.fromkeys(map(polynomial_of, extents)) if not p.is_constant]


class _Magnitudes:
    """Prints extents in float64, where they cannot wrap round."""

    def __init__(self, b: Function, names: Sequence[str]) -> None:
        self._b, self._names, self._known = b, names, dict[Atom, Value]()

    def __call__(self, p: Polynomial) -> Value:
        b, total = self._b, constant(0, "double")
        for atoms, coefficient in p.terms:
            term = constant(coefficient, "double")
            for atom in atoms:
                if atom not in self._known:
                    self._known[atom] = self._atom(atom)
                term = b.op("fmul", term, self._known[atom])
            total = b.op("fadd", total, term)
        return total

    def _atom(self, atom: Atom) -> Value:
        b = self._b
        if not atom.operands:
            value = b.load(b.field(Field.DIMS, self._names.index(atom.name)), "i64")
            return b.convert("sitofp", value, "double")
        x, y = map(self, atom.operands)
        if atom.name == "floordiv":
            return b.select(b.op("fcmp oeq", y, 0), 0, b.intrinsic("floor", b.op("fdiv", x, y)))
        return b.select(b.op("fcmp olt" if atom.name == "min" else "fcmp ogt", x, y), x, y)
