"""`ge-infer-shapes`, and specialising a module to the shapes of one call."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    FunctionType,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    TensorType,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import UNKNOWN_EXTENT, Spec, spec_of, tensor_type
from msir.dialects.ge.unknowns import is_known
from msir.dialects.locations import located
from msir.dialects.signature import entry_function, functions, signature_of
from msir.dialects.symbolic import (
    Unproved,
    bind,
    depends_on_data,
    guarding,
    identical,
    is_static,
    require_equal,
    require_shape,
    same_shape,
    symbol,
)
from msir.dialects.symbols import extents_in, rebind, settle, symbols_of
from msir.lowering.ge_passes import run_time_shapes
from msir.lowering.ge_passes.decompose import expand
from msir.lowering.ge_passes.expansions import staging_key
from msir.lowering.ge_passes.foreign import has_rules, node_of
from msir.lowering.ge_passes.known import KnownValues
from msir.lowering.rewriting import (
    before,
    replace,
    rewrite,
    tensor_of,
    terminator,
    value_of,
)
from msir.runtime.functions import ragged
from msir.runtime.tensor import Tensor, dispatch, extents, rules, wrap

_DEEPEST_CALLS = 64


class InferShapes(ModulePass):
    """Infer the unknown extents in each function whose arguments have no bare `?`.

    Expects `ge`. An input that decides a shape becomes a Const if it depends on constants and
    shapes alone. A callee with unknown extents is cloned for each set of argument types. With
    symbols, it records the guards that each operator needs, and binds the extents that come from
    data. Leaves no bare `?` in these functions, except after an undefined operator.

    Before:

        func.func @main(%x: tensor<4xf32>, %like: tensor<1x4xf32>) -> tensor<?x?xf32> {
          %shape = ge.Shape(x = %like) : tensor<2xi32>
          %y = ge.Reshape(x = %x, shape = %shape) : tensor<?x?xf32>
          func.return %y : tensor<?x?xf32>
        }

    After, with dead code removed:

        func.func @main(%x: tensor<4xf32>, %like: tensor<1x4xf32>) -> tensor<1x4xf32> {
          %shape = ge.Const() {value = dense<[1, 4]> : tensor<2xi32>} : tensor<2xi32>
          %y = ge.Reshape(x = %x, shape = %shape) : tensor<1x4xf32>
          func.return %y : tensor<1x4xf32>
        }
    """

    name = "ge-infer-shapes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        specializer = _Specializer(op)
        for function in functions(op):
            is_ready = not any(map(_has_unknowns, function.function_type.inputs))
            if (
                is_ready
                and (_has_operators(function) or _is_generic(function))
                and (symbols_of(op) or _needs_inference(function))
            ):
                specializer.function(function, function.function_type.inputs.data)
        specializer.drop_replaced()
        settle(op)


def specialize(module: ModuleOp, specs: Sequence[Spec]) -> None:
    """Give the entry function's arguments these Specs, in place, and infer every `?` from them.

    The Specs of the weights may be left out.
    """
    entry = entry_function(module)
    slots = signature_of(entry).arguments
    inputs = [slot for slot in slots if slot.weight is None]
    with located(entry.location):
        if not all(isinstance(type, TensorType) for type in entry.function_type.inputs):
            raise ValueError("only a function on tensors can be given other argument types")
        if len(specs) == len(inputs):
            given = iter(specs)
            specs = [next(given) if slot.weight is None else slot.spec for slot in slots]
        if len(specs) != len(slots):
            raise ValueError(f"the function takes {len(inputs)} inputs, got {len(specs)}")
        if env := symbols_of(module):
            if not all(map(is_known, specs)):
                raise ValueError("this function has symbols, so its arguments take no '?'")
            pairs = [(slot.spec, spec) for slot, spec in zip(slots, specs) if is_known(slot.spec)]
            values = bind(env, *zip(*((old.shape, new.shape) for old, new in pairs)))
            rebind(module, env := env.fork(values))
            for name, value in values.items():
                env.unify(env.resolved(symbol(name) - value))
            settle(module)
        specializer = _Specializer(module)
        specializer.function(entry, [tensor_type(spec) for spec in specs])
        specializer.drop_replaced()
        settle(module)


def _has_operators(function: func.FuncOp) -> bool:
    return any(isinstance(op, ge.Operator) or has_rules(op) for op in function.walk())


def _has_unknowns(type: Attribute) -> bool:
    return isinstance(type, TensorType) and not is_known(spec_of(type))


def _computed_statics(op: ge.Operator) -> list[int]:
    """The positions of operands that must be a Const, and are not yet."""
    if not any(port.static for port in op.inputs):
        return []
    wired = [(port, value) for port, values in op.ports() for value in values]
    return [
        at
        for at, (port, x) in enumerate(wired)
        if port.static and not isinstance(x.owner, ge.Const | ge.Dims)
    ]


def _has_run_time_shape(op: ge.Operator) -> bool:
    """Whether each static input is a constant, or else one that may come from data, and one does."""
    kinds = {(port.name, type(x.owner)) for port, xs in op.ports() if port.static for x in xs}
    # An operator that reads its static inputs as arrays would specialise symbols in them.
    constants = (ge.Const,) if op.keeps_static_arrays else (ge.Const, ge.Dims)
    ports = [name for name, kind in kinds if kind not in constants]
    return bool(ports) and all(run_time_shapes.may_come_from_data(type(op), name) for name in ports)


def _stage_with_run_time_shape(op: ge.Operator) -> None:
    rule = run_time_shapes.RULES[type(op)]
    node = op.unresolved_node().map(tensor_of)
    for port, values in op.ports():
        if port.name in rule.ports:
            node.inputs[port.name] = tensor_of(values[0])
        elif port.static:
            node.inputs[port.name] = op.typed_node().inputs[port.name]
    with before(op):
        staged = rule.stage(node)
        values = [*map(value_of, [staged] if isinstance(staged, Tensor) else staged)]
    _retype(op.results, [value.type for value in values], f"{type(op).__name__} gives")
    replace(op, values)


def _is_generic(function: func.FuncOp) -> bool:
    signature = function.function_type
    return any(map(_has_unknowns, (*signature.inputs, *signature.outputs)))


def _needs_inference(function: func.FuncOp) -> bool:
    return any(
        any(_has_unknowns(result.type) for result in op.results)
        or (isinstance(op, ge.Operator) and _computed_statics(op))
        for op in function.walk()
    )


def _can_be(declared: Spec, inferred: Spec) -> bool:
    """A number may be declared for an extent from data. What uses it then checks it."""
    if declared.dtype is not inferred.dtype or declared.ndim != inferred.ndim:
        return False
    with guarding(lambda: UNKNOWN_LOC):
        return all(
            identical(m, UNKNOWN_EXTENT)
            or identical(n, UNKNOWN_EXTENT)
            or depends_on_data(n)
            or require_equal(m, n)
            for m, n in zip(declared.shape, inferred.shape)
        )


def _retype(values: Sequence[SSAValue], types: Sequence[Attribute], what: str) -> None:
    if len(values) != len(types):
        raise TypeError(f"{what} {len(types)} values, but {len(values)} are declared")
    for value, type in zip(list(values), types):
        if value.type is type or value.type == type:
            continue
        if not _can_be(spec_of(value.type), spec_of(type)):
            raise TypeError(f"{what} {type}, but {value.type} is declared")
        Rewriter.replace_value_with_new_type(value, type)


def _are_equal(op: Operation, a: Sequence[Attribute], b: Sequence[Attribute]) -> bool:
    """Whether two lists of types are the same, once `op` has unified their symbols."""
    with guarding(lambda: op.location), suppress(Unproved):
        for x, y in zip(a, b):
            if isinstance(x, TensorType) and isinstance(y, TensorType):
                require_shape(spec_of(x).shape, spec_of(y).shape)
    return len(a) == len(b) and all(
        x == y
        or (spec_of(x).dtype is spec_of(y).dtype and same_shape(spec_of(x).shape, spec_of(y).shape))
        for x, y in zip(a, b)
    )


def _differ_by_data(a: Sequence[Attribute], b: Sequence[Attribute]) -> bool:
    differing = (type for pair in zip(a, b) if pair[0] != pair[1] for type in pair)
    return any(depends_on_data(n) for type in differing for n in extents_in(type))


def _join_ragged(op: scf.IfOp) -> None:
    """Replace `op` by a branch whose results cross the join padded to their bounds."""
    ends = [terminator(region.block) for region in op.regions]
    with before(op) as graph:
        joins = [
            ragged.Joined(spec_of(a)).including(graph, spec_of(b))
            for a, b in zip(*(end.operand_types for end in ends))
        ]
        for end in ends:
            with before(end):
                end.operands = [*map(value_of, ragged.pack(joins, [*map(wrap, end.operands)]))]
        then, otherwise = [op.detach_region(region) for region in op.regions]
        branch = graph.insert(scf.IfOp(op.cond, ends[0].operand_types, then, otherwise))
        values = [*map(value_of, ragged.unpack(joins, [*map(wrap, branch.results)]))]
    _retype(op.results, [value.type for value in values], "the branches give")
    replace(op, values)


def _operands(op: ge.Operator) -> list[SSAValue]:
    return [x for port, values in op.ports() if not port.static for x in values]


def _restaged(specs: Sequence[Spec], node: ge.Node) -> Sequence[Tensor] | None:
    is_wanted = node.operator in rules.data_dependent or extents.is_shape_arithmetic(node, specs)
    return dispatch.evaluate(node) if is_wanted else None


def _called(callers: Sequence[func.FuncOp]) -> set[str]:
    ops = (op for caller in callers for op in caller.walk())
    return {op.callee.string_value() for op in ops if isinstance(op, func.CallOp)}


def _listed(types: Sequence[Attribute]) -> str:
    return f"({', '.join(map(str, types))})"


@dataclass
class _Specializer:
    module: ModuleOp
    inferred: dict[Hashable, tuple[Sequence[Spec], object]] = field(
        default_factory=dict, init=False
    )
    """Each entry also holds the objects whose ids are in its key."""
    known: KnownValues = field(default_factory=KnownValues)
    copies: dict[tuple[str, tuple[Attribute, ...]], func.FuncOp] = field(default_factory=dict)
    unfinished: list[func.FuncOp] = field(default_factory=list)

    def __post_init__(self) -> None:
        # The entry function changes in place, and may be called with other shapes.
        generic = list(filter(_is_generic, functions(self.module)))
        called = _called(functions(self.module)) if generic else set()
        self.generic = {f.sym_name.data: f.clone() for f in generic if f.sym_name.data in called}

    def function(self, function: func.FuncOp, types: Sequence[Attribute]) -> None:
        body = function.body.block
        self.unfinished.append(function)
        _retype(body.args, types, f"@{function.sym_name.data} is given")
        self._block(body)
        self.unfinished.pop()
        function.function_type = FunctionType.from_lists(
            body.arg_types, terminator(body).operand_types
        )

    def drop_replaced(self) -> None:
        """Erase the generic functions if every call now goes to a specialised clone."""
        replaced = {name for name, _ in self.copies} - {"main"}
        others = [f for f in functions(self.module) if f.sym_name.data not in replaced]
        if replaced and not replaced & _called(others):
            for function in functions(self.module):
                if function.sym_name.data in replaced:
                    self.module.body.block.erase_op(function)

    def _block(self, block: Block) -> None:
        for op in list(block.ops):
            with located(op.location):
                self._op(op)

    def _op(self, op: Operation) -> None:
        match op:
            case ge.Operator():
                self._operator(op)
            case func.CallOp() if op.callee.string_value() in self.generic:
                self._call(op)
            case scf.IfOp():
                self._if(op)
            case scf.WhileOp():
                self._while(op)
            case _ if has_rules(op) and any(map(_has_unknowns, op.result_types)):
                if not any(map(_has_unknowns, op.operand_types)):
                    specs = node_of(op).map(lambda x: spec_of(x.type)).infer()
                    _retype(op.results, list(map(tensor_type, specs)), f"{op.name} gives")

    def _if(self, op: scf.IfOp) -> None:
        for region in op.regions:
            for block in region.blocks:
                self._block(block)
        if op.results:
            then, otherwise = (terminator(region.block).operand_types for region in op.regions)
            if _differ_by_data(then, otherwise):
                return _join_ragged(op)
            if not _are_equal(op, then, otherwise):
                raise TypeError(f"the branches give {_listed(then)} and {_listed(otherwise)}")
            _retype(op.results, then, "the branches give")

    def _while(self, op: scf.WhileOp) -> None:
        test, body = op.before_region.block, op.after_region.block
        _retype(test.args, op.operand_types, "the loop starts with")
        self._block(test)
        forwarded = terminator(test).operand_types[1:]
        _retype(body.args, forwarded, "the loop's test forwards")
        self._block(body)
        if not _are_equal(op, following := terminator(body).operand_types, op.operand_types):
            start = _listed(op.operand_types)
            raise TypeError(f"an iteration of this loop turns {start} into {_listed(following)}")
        _retype(op.results, forwarded, "the loop gives")

    def _operator(self, op: ge.Operator) -> None:
        for at in _computed_statics(op):
            if (array := self.known[op.operands[at]]) is not None:
                with before(op) as graph:
                    op.operands[at] = graph.literal(array)
        if not op.has_meaning() or any(map(_has_unknowns, op.operand_types)):
            return
        if _has_run_time_shape(op):
            return _stage_with_run_time_shape(op)
        try:
            specs = self._inferred(op)
        except Unproved:
            rewrite(op, dispatch.evaluate)
            return
        _retype(op.results, list(map(tensor_type, specs)), f"{type(op).__name__} gives")
        if type(op) in rules.data_dependent or any(
            isinstance(x.owner, ge.Dims) for x in _operands(op)
        ):
            # Staging it again binds its extents, or folds its arithmetic on extents.
            rewrite(op, partial(_restaged, specs))
        elif isinstance(op, ge.Shape | ge.Size) and not is_static(
            spec_of(op.operands[0].type).shape
        ):
            expand(op)

    def _inferred(self, op: ge.Operator) -> Sequence[Spec]:
        """The layers of a stack repeat their operators, whose guards need recording only once."""
        key, parts = staging_key(op)
        if key not in self.inferred:
            with guarding(lambda: op.location):
                self.inferred[key] = op.node().map(lambda x: spec_of(x.type)).infer(), parts
        return self.inferred[key][0]

    def _call(self, call: func.CallOp) -> None:
        name, types = key = call.callee.string_value(), tuple(call.operand_types)
        if key not in self.copies:
            if len(self.unfinished) > _DEEPEST_CALLS:
                raise refusal(TypeError(f"@{name} calls itself with ever new shapes"))
            copy = self.copies[key] = self.generic[name].clone()
            taken = {function.sym_name.data for function in functions(self.module)}
            fresh = next(new for n in range(len(taken) + 1) if (new := f"{name}.{n}") not in taken)
            copy.sym_name, copy.sym_visibility = StringAttr(fresh), StringAttr("private")
            self.module.body.block.add_op(copy)
            self.function(copy, types)
        copy = self.copies[key]
        results = copy.function_type.outputs.data
        if copy in self.unfinished and any(map(_has_unknowns, results)):
            message = f"@{name} is recursive, so the extents of its results must be declared"
            raise refusal(TypeError(message))
        call.callee = SymbolRefAttr(copy.sym_name)
        _retype(call.results, results, f"@{name} gives")
