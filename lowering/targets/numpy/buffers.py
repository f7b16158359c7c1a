"""The names of a function's buffers, and the statements that can run ahead of their use."""

from collections.abc import Iterator
from itertools import count

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Operation, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import Array, spec_of, spec_of_array
from msir.dialects.loop.effects import effects_of, statement_of, users
from msir.dialects.loop.liveness import lifetimes, offsets_of, stacked
from msir.dialects.signature import signature_of
from msir.dialects.symbolic import Origin, depends_on_data, is_static
from msir.dialects.symbols import symbols_of
from msir.lowering.targets.numpy.terms import dtype_text
from msir.lowering.targets.preparation import preparation_of
from msir.lowering.targets.target import Target
from msir.runtime.execution.memory import ALIGNMENT, is_pooled

_LONGEST_LISTED = 16


class Buffers:
    """`weights` stay the same from call to call. `constants` has the lines of the whole module."""

    def __init__(
        self,
        function: func.FuncOp,
        weights: set[SSAValue],
        constants: list[str],
        target: Target,
        makes_results: bool = False,
    ) -> None:
        self.target = target
        self.weights, self._constants, self._numbers = weights, constants, count()
        env = symbols_of(module) if isinstance(module := function.parent_op(), ModuleOp) else None
        self.symbols = [*env.facts.symbols] if env else []
        self.from_data = {*env.named(Origin.DATA)} if env else set()
        self.names = dict[SSAValue, str](zip(function.args, _argument_names(function)))
        allocs = [op for op in function.walk() if isinstance(op, loop.Alloc)]
        self.variables: set[SSAValue] = {op.result for op in allocs if _fits_variable(op.result)}
        """Buffers of one element that are Python variables, since scalars compute much faster."""
        self.once = preparation_of(function, weights)
        """The `loop.once` that runs when the weights are given."""
        self._invariant = weights | (effects_of(self.once).writes if self.once else set())
        self.declarations: list[str] = []
        """What is defined when the weights are given."""
        self.opening = [f"{', '.join(self.symbols)}, = dims"] if self.symbols else []
        """What is defined at the start of each call."""
        self.prepared: dict[str, str] = {}
        """Expressions of the weights alone, with their names."""
        self.invariants: dict[str, str] | None = None
        """Inside a loop, the views that are taken ahead of it, with their names."""
        results = function.args[len(signature_of(function).arguments) :]
        self.may_be_made = {
            y for y in results if makes_results and not env and _is_small_and_stored_once(y)
        }
        self.made: set[SSAValue] = set()
        """The results that are not passed in, since their one statement makes them."""
        self._declare(function)

    def fresh_name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def is_invariant(self, buffer: SSAValue) -> bool:
        storage = loop.storage_of(buffer)
        return storage in self._invariant or isinstance(storage.owner, loop.Data)

    def prepare(self, text: str) -> str:
        if text not in self.prepared:
            self.prepared[text] = self.fresh_name("p")
        return self.prepared[text]

    def fixed_view(self, text: str) -> str:
        if self.invariants is None or text.isidentifier():
            return text
        if text not in self.invariants:
            self.invariants[text] = self.fresh_name("v")
        return self.invariants[text]

    def _is_cut(self, buffer: SSAValue) -> bool:
        return any(map(depends_on_data, spec_of(buffer.type).shape))

    def _shaping(self, buffer: SSAValue) -> str:
        spec, memory = spec_of(buffer.type), self.names[loop.storage_of(buffer)]
        if self._is_cut(buffer):
            return f"{self.names[buffer]} = {memory}_memory[:{spec.size}].reshape({spec.shape})"
        return f"{self.names[buffer]} = {memory}.reshape({spec.shape})"

    def shaping(self, statement: Operation) -> list[str]:
        """The lines that give its buffers with extents from data their present shapes."""
        if not self.from_data or isinstance(statement, loop.View | scf.IfOp | scf.WhileOp):
            return []
        used = dict.fromkeys(x for op in statement.walk() for x in op.operands)
        return [
            self._shaping(x) for x in used if isinstance(x.type, MemRefType) and self._is_cut(x)
        ]

    def _declare_symbolic(self, spans: dict[loop.Alloc, tuple[int, int]]) -> None:
        """Buffers of symbolic sizes have an arena of their own, which each call lays out."""
        cut = [name for value, name in self.names.items() if self._is_cut(value)]
        self.opening += [f"{name}_memory = {name}.reshape(-1)" for name in cut]
        if not spans:
            return
        below = stacked(spans, offsets_of(spans, ALIGNMENT))
        self.declarations += ["spare = []", f"below = {[*below.values()]}"]
        self.opening.append(f"parts = stack_up({[op.planned_bytes for op in below]}, below, spare)")
        for position, op in enumerate(below):
            name, (shape, dtype) = self.fresh_name("b"), spec_of(op.result.type)
            self.names[op.result], memory = name, f"parts[{position}].view({dtype_text(dtype)})"
            is_cut = self._is_cut(op.result)
            self.opening.append(
                f"{name}_memory = {memory}" if is_cut else f"{name} = {memory}.reshape({shape})"
            )

    def _declare(self, function: func.FuncOp) -> None:
        spans = {op: s for op, s in lifetimes(function).items() if op.result not in self.variables}
        self._declare_symbolic({op: s for op, s in spans.items() if _is_symbolic(op.result)})
        offsets = offsets_of(
            {op: s for op, s in spans.items() if not _is_symbolic(op.result)}, ALIGNMENT
        )
        if offsets:
            size = max(at + spec_of(op.result.type).nbytes for op, at in offsets.items())
            self.declarations.append(f"arena = aligned_bytes({size})")
        for op in function.walk():
            if not isinstance(op, loop.Alloc | loop.View | loop.Data):
                continue
            shape, dtype = spec_of(op.result.type)
            if isinstance(op, loop.Data):
                name = self.names[op.result] = f"CONSTANT_{len(self._constants)}"
                self._constants.append(f"{name} = {_array_text(op.value)}")
                continue
            if op.result in self.names:
                continue
            name = self.names[op.result] = self.fresh_name("b")
            is_invariant = self.is_invariant(op.result)
            if _is_symbolic(op.result):
                self.opening += [] if self._is_cut(op.result) else [self._shaping(op.result)]
            elif isinstance(op, loop.View):
                is_ours = is_invariant or isinstance(loop.storage_of(op.result).owner, loop.Alloc)
                lines = self.declarations if is_ours else self.opening
                lines.append(f"{name} = {self.names[op.operands[0]]}.reshape({shape})")
            elif op in offsets:
                array = f"np.ndarray({shape}, {dtype_text(dtype)}, arena, {offsets[op]})"
                self.declarations.append(f"{name} = {array}")
            elif not _is_written_first(op):
                lines = self.declarations if is_invariant else self.opening
                lines.append(f"{name} = {dtype_text(dtype)}(0)")


def _is_symbolic(buffer: SSAValue) -> bool:
    return not is_static(spec_of(buffer.type).shape)


def _argument_names(function: func.FuncOp) -> Iterator[str]:
    arguments, results = signature_of(function)
    yield from (f"{'x' if slot.weight is None else 'w'}{n}" for n, slot in enumerate(arguments))
    yield from (f"y{n}" for n in range(len(results)))


def _is_small_and_stored_once(result: SSAValue) -> bool:
    """Whether its only user is a store that always runs, so that it can have any layout."""
    store = result.get_user_of_unique_use()
    kernel = store.parent_op() if store else None
    always_runs = kernel is not None and isinstance(kernel.parent_op(), func.FuncOp)
    return always_runs and not is_pooled(spec_of(result.type).nbytes)


def _fits_variable(buffer: SSAValue) -> bool:
    spec = spec_of(buffer.type)

    def takes_scalar(user: Operation) -> bool:
        if isinstance(user, loop.Access):
            return len(user.operands) == user.leading
        return isinstance(user, loop.Copy | loop.Message) and not spec.shape

    return spec.size == 1 and all(takes_scalar(use.operation) for use in buffer.uses)


def _is_written_first(alloc: loop.Alloc) -> bool:
    """Whether the first statement to use the buffer surely runs, and only writes it."""
    statements = {statement_of(user) for user in users(alloc.result)}
    op = alloc.next_op
    while op is not None and not any(map(op.is_ancestor, statements)):
        op = op.next_op
    if not isinstance(op, loop.Parallel | loop.Copy):
        return op is None
    runs = not any(isinstance(inner, loop.Loop) and 0 in inner.extents for inner in op.walk())
    return runs and alloc.result not in effects_of(op).reads


def _array_text(array: Array) -> str:
    shape, dtype = spec_of_array(array)
    has_literals = not dtype.is_inexact or (dtype.is_float and (abs(array) < float("inf")).all())
    if array.size <= _LONGEST_LISTED and has_literals:
        return f"np.array({array.tolist()!r}, {dtype_text(dtype)}).reshape({shape})"
    data = f'bytes.fromhex("{array.tobytes().hex()}")'
    return f"np.frombuffer({data}, {dtype_text(dtype)}).reshape({shape})"
