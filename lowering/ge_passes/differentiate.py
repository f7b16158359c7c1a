"""`ge-differentiate`: reverse-mode differentiation, through control flow and calls.

The backward pass of a branch, a loop iteration or a call first rematerialises its forward values,
without their side effects. So a loop saves only its loop-carried values or, of a large one that it
indexes, the parts that it reads.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr, TensorType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import ge
from msir.dialects.diagnostics import refusal
from msir.dialects.dtypes import Spec, spec_of
from msir.dialects.flags import condition_of
from msir.dialects.locations import locate, located
from msir.dialects.names import suggest_name
from msir.dialects.signature import functions
from msir.dialects.symbols import settle
from msir.lowering.ge_passes.batch import batch
from msir.lowering.ge_passes.decompose import expand, is_composite
from msir.lowering.ge_passes.foreign import has_rules, node_of
from msir.lowering.ge_passes.parts import parts_read
from msir.lowering.ge_passes.recompute import Segment
from msir.lowering.rewriting import (
    before,
    block_of,
    inputs_of,
    operators,
    replace,
    tensor_of,
    terminator,
    value_of,
)
from msir.runtime.tensor import (
    Tensor,
    backprop,
    contents,
    rules,
    spec_of_tensor,
    storage_of,
    tape,
    wrap,
)
from msir.runtime.tensor.backprop import or_zeros
from msir.runtime.tensor.dispatch import apply, apply_all
from msir.runtime.tensor.graph import Graph, building, new_block
from msir.runtime.tensor.tape import Gradients

Values = Sequence[SSAValue]
Copies = dict[SSAValue, SSAValue]


class Differentiate(ModulePass):
    """Replace each `ge.Gradient` by reverse-mode code that computes it.

    Expects `ge` without a bare `?`. Leaves no `ge.Gradient` and no `ge.Watch`. A differentiated
    composite without a gradient rule is expanded, and a differentiated callee gets private copies.
    What stands between `ge.RecomputeBegin` and `ge.RecomputeEnd` is cloned into the backward pass.
    A map that ends before a `ge.Gradient` is batched first, as by `ge-batch`.

    Before:

        func.func @main(%x: tensor<2xf32>, %dy: tensor<2xf32>) -> tensor<2xf32> {
          %w = ge.Watch(x = %x) : tensor<2xf32>
          %y = ge.Sin(x = %w) : tensor<2xf32>
          %dx = ge.Gradient(y = [%y], dy = [%dy], x = [%w]) : tensor<2xf32>
          func.return %dx : tensor<2xf32>
        }

    After:

        func.func @main(%x: tensor<2xf32>, %dy: tensor<2xf32>) -> tensor<2xf32> {
          %y = ge.Sin(x = %x) : tensor<2xf32>
          %cos = ge.Cos(x = %x) : tensor<2xf32>
          %dx = ge.Mul(x1 = %dy, x2 = %cos) : tensor<2xf32>
          func.return %dx : tensor<2xf32>
        }
    """

    name = "ge-differentiate"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        derived: dict[Any, func.FuncOp] = {}
        # Callees follow their callers, and must be differentiated before they are cloned.
        ops = [inner for function in reversed(functions(op)) for inner in function.walk()]
        maps: list[ge.MapEnd] = []
        for request in ops:
            if isinstance(request, ge.MapEnd):
                maps.append(request)
            elif isinstance(request, ge.Gradient):
                # The gradient may pass through any map that has ended.
                while maps:
                    batch(maps.pop(0))
                with before(request) as graph:
                    _Differentiator(op, graph, derived).expand_request(request)
        for marker in operators(op):
            if isinstance(marker, ge.Watch | ge.RecomputeBegin | ge.RecomputeEnd):
                replace(marker, marker.operands)
        settle(op)


def _spec(value: SSAValue) -> Spec:
    return spec_of(value.type)


def _specs(values: Iterable[SSAValue]) -> list[Spec]:
    return [_spec(value) for value in values]


def _nesting(op: Operation) -> list[Operation]:
    """The ops that enclose `op` in its function, from the outermost, and then `op`."""
    parent = op.parent_op()
    return [op] if parent is None or isinstance(parent, func.FuncOp) else [*_nesting(parent), op]


def _is_custom_rule(op: Operation) -> bool:
    """Whether `op` is a branch that only a backward pass takes, so its side effects must be kept."""
    condition = condition_of(op.cond) if isinstance(op, scf.IfOp) else None
    return condition is not None and isinstance(condition.owner, ge.BackwardPass)


def _name_gradients(values: Values, gradients: Iterable[Tensor | None]) -> None:
    for value, gradient in zip(values, gradients):
        if value.name_hint and gradient is not None:
            suggest_name(storage_of(gradient).staged, f"{value.name_hint}.grad")


def _reached(op: Operation, sources: Values, active: set[SSAValue]) -> list[SSAValue]:
    """The results of `op` that become active through these of its inputs."""
    if not sources or isinstance(op, ge.BackwardPass):
        return []
    dtypes = [_spec(value).dtype for value in sources]
    tensors = [y for y in op.results if isinstance(y.type, TensorType) and y not in active]
    return [y for y in tensors if tape.carries_gradient(_spec(y).dtype, dtypes)]


def _needs_expansion(op: Operation) -> bool:
    if isinstance(op, ge.Operator):
        has_rule = isinstance(op, ge.CustomGradient) or type(op) in rules.gradient
        return not has_rule and is_composite(op.node())
    return has_rules(op) and node_of(op).operator not in rules.gradient


@dataclass
class _Differentiator:
    module: ModuleOp
    graph: Graph
    derived: dict[Any, func.FuncOp]

    def expand_request(self, request: ge.Gradient) -> None:
        inputs = request.node().inputs
        ys, xs = list(inputs["y"]), inputs["x"]
        active = set(xs)
        steps: list[backprop.Step] = []
        # A pullback may be called inside a branch or a loop, while its forward pass ran outside.
        for end in _nesting(request):
            assert end.parent is not None
            if steps or end is request or any(block_of(x) is end.parent for x in xs):
                steps += self._steps(end.parent, end, ys, active)
        # Decomposing may have replaced operands of the request, but never one of `x`.
        seeds = map(tensor_of, request.node().inputs["dy"])
        totals = backprop.backpropagate(steps, zip(ys, seeds), active)
        dxs = [value_of(or_zeros(totals.get(x), _spec(x))) for x in xs]
        replace(request, dxs)
        _name_gradients(xs, map(wrap, dxs))

    def gradients(self, ys: Values, dys: Gradients, xs: Values) -> Gradients:
        """Differentiate through the ops of the block that is being built."""
        ys, active = list(ys), set(xs)
        steps = self._steps(self.graph.block, None, ys, active)
        totals = backprop.backpropagate(steps, zip(ys, dys), active)
        return [totals.get(x) for x in xs]

    def _steps(
        self, block: Block, end: Operation | None, ys: list[SSAValue], active: set[SSAValue]
    ) -> list[backprop.Step]:
        """A backpropagation step for each op before `end` that depends on an active value.

        `active` and `ys` are updated in place.
        """
        steps: list[backprop.Step] = []
        op, segment = block.first_op, None
        while op is not None and op is not end:
            segment = self._segment_after(op, segment)
            following = op.next_op
            inputs = inputs_of(op) if op.regions else op.operands
            sources = [value for value in dict.fromkeys(inputs) if value in active]
            reached = _reached(op, sources, active)
            if reached and _needs_expansion(op):
                previous = op.prev_op
                # A temporary op uses `ys`, so that replacing all uses updates them too.
                holder = scf.YieldOp(*ys)
                expand(op)
                ys[:], holder.operands = list(holder.operands), []
                following = previous.next_op if previous else block.first_op
            elif reached:
                active.update(reached)
                steps.append(self._step(op, sources, reached, segment))
            op = following
        return steps

    def _segment_after(self, op: Operation, segment: Segment | None) -> Segment | None:
        if segment is None:
            return Segment(op, self.graph) if isinstance(op, ge.RecomputeBegin) else None
        segment.depth += isinstance(op, ge.RecomputeBegin) - isinstance(op, ge.RecomputeEnd)
        return segment if segment.depth else None

    def _step(
        self, op: Operation, sources: Values, reached: Values, segment: Segment | None
    ) -> backprop.Step:
        pullback: tape.Pullback
        match op:
            case ge.CustomGradient():
                sources = op.node().inputs["x"]
                pullback = partial(self._pullback_custom, op)
            case ge.Operator() if segment is not None:
                sources = op.node().operands
                pullback = partial(segment.pull, op)
            case _ if isinstance(op, ge.Operator) or has_rules(op):
                node = node_of(op)
                sources = node.operands
                pullback = backprop.operator_pullback(
                    node.map(tensor_of), list(map(wrap, op.results))
                )
            case scf.IfOp():
                pullback = partial(self._pullback_if, op, sources)
            case scf.WhileOp():
                pullback = partial(self._pullback_while, op, sources)
            case func.CallOp():
                wanted = [at for at, value in enumerate(op.operands) if value in sources]
                sources = [op.operands[at] for at in wanted]
                pullback = partial(self._pullback_call, op, wanted)
            case _:
                error = NotImplementedError(f"{op.name} has no gradient")
                advice = "give it one with @passes.gradient, or a definition with @passes.composite"
                raise locate(refusal(error, advice), op.location)

        def located_pullback(dys: Gradients) -> Gradients:
            _name_gradients(op.results, dys)
            with self.graph.at(op.location), located(op.location):
                return pullback(dys)

        results = [y if y in reached else None for y in op.results]
        return backprop.Step(sources, results, located_pullback)

    def _pullback_custom(self, op: ge.CustomGradient, dys: Gradients) -> Gradients:
        """Clone the user's gradient rule for these cotangents, including its side effects."""
        inputs = op.node().inputs
        start = inputs["running"].owner
        if not isinstance(start, ge.BackwardPass) or start.parent is not op.parent:
            raise refusal(
                ValueError("CustomGradient needs 'running' from a BackwardPass in its block")
            )
        seeds = [value_of(or_zeros(dy, _spec(y))) for dy, y in zip(dys, op.results)]
        mapping: dict[SSAValue, SSAValue] = dict(
            zip(start.results, [value_of(Tensor(True)), *op.results, *seeds], strict=True)
        )
        inner = start.next_op
        while inner is not None and inner is not op:
            if any(value in mapping for value in inputs_of(inner)):
                self.graph.insert(inner.clone(mapping), inner.location)
            inner = inner.next_op
        return [wrap(mapping.get(dx, dx)) for dx in inputs["dx"]]

    def _recompute(
        self, block: Block, arguments: Iterable[SSAValue] = (), mapping: Copies | None = None
    ) -> list[SSAValue]:
        """Clone the ops of `block` without their side effects, and return its terminator's
        operands. `mapping` receives the copy of each value.
        """
        mapping = {} if mapping is None else mapping
        mapping.update(zip(block.args, arguments))
        for op in list(block.ops)[:-1]:
            if op.results or isinstance(op, ge.RecomputeBegin | ge.RecomputeEnd | ge.BindExtent):
                self._strip_effects(self.graph.insert(op.clone(mapping), op.location))
        return [mapping.get(value, value) for value in terminator(block).operands]

    def _strip_effects(self, root: Operation) -> None:
        for op in list(root.walk()):
            if any(map(_is_custom_rule, _nesting(op))):
                continue
            if isinstance(op, ge.Print | ge.Assert | ge.HcomBarrier):
                replace(op, [])
            elif isinstance(op, ge.HcomSend | ge.HcomReceive):
                message = "the gradient of a branch, a loop or a compiled call would send again"
                error = refusal(NotImplementedError(message), "send and receive outside it")
                raise locate(error, op.location)
            elif isinstance(op, func.CallOp):
                op.callee = SymbolRefAttr(self._without_effects(self._callee(op)).sym_name)

    def _callee(self, call: func.CallOp) -> func.FuncOp:
        name = call.callee.string_value()
        return next(f for f in functions(self.module) if f.sym_name.data == name)

    def _building(self, block: Block, like: func.FuncOp) -> "_Differentiator":
        return _Differentiator(self.module, Graph(block, location=like.location), self.derived)

    def _declare(
        self, key: Any, name: str, inputs: Sequence[Spec], outputs: Sequence[Spec]
    ) -> func.FuncOp:
        block, types = new_block(inputs), new_block(outputs).arg_types
        function = func.FuncOp(
            f"{name}_{len(self.derived)}", (block.arg_types, types), Region(block), "private"
        )
        function.location = self.graph.location
        self.module.body.block.add_op(function)
        self.derived[key] = function
        return function

    def _without_effects(self, function: func.FuncOp) -> func.FuncOp:
        if function in self.derived.values():
            return function
        if function not in self.derived:
            source = function.body.block
            name, results = f"{function.sym_name.data}_without_effects", terminator(source).operands
            block = self._declare(function, name, _specs(source.args), _specs(results)).body.block
            inner = self._building(block, function)
            inner.graph.insert(func.ReturnOp(*inner._recompute(source, block.args)))
        return self.derived[function]

    def _pullback_call(self, op: func.CallOp, wanted: Sequence[int], dys: Gradients) -> Gradients:
        callee = self._without_effects(self._callee(op))
        seeded = [position for position, dy in enumerate(dys) if dy is not None]
        key = callee, tuple(wanted), tuple(seeded)
        operands = [*op.operands, *(value_of(dy) for dy in dys if dy is not None)]
        results = [op.operands[position] for position in wanted]
        if key not in self.derived:
            name = f"{callee.sym_name.data}_gradient"
            block = self._declare(key, name, _specs(operands), _specs(results)).body.block
            inner = self._building(block, callee)
            with building(inner.graph):
                ys = inner._recompute(callee.body.block, block.args)
                xs = [block.args[position] for position in wanted]
                seeds = [wrap(dy) for dy in block.args[len(op.operands) :]]
                dxs = inner.gradients([ys[position] for position in seeded], seeds, xs)
                returned = [value_of(or_zeros(dx, _spec(x))) for dx, x in zip(dxs, xs)]
                inner.graph.insert(func.ReturnOp(*returned))
        types = [value.type for value in results]
        call = func.CallOp(self.derived[key].sym_name.data, operands, types)
        return [wrap(dx) for dx in self.graph.insert(call).results]

    def _condition(self, flag: SSAValue) -> SSAValue:
        if (condition := condition_of(flag)) is None:
            raise refusal(
                NotImplementedError("a condition must be the tensor.extract of a tensor<i1>")
            )
        return condition

    def _pullback_if(self, op: scf.IfOp, sources: Values, dys: Gradients) -> Gradients:
        found = []
        for region in op.regions:
            with self.graph.inside(new_block()) as block:
                found.append((block, self.gradients(self._recompute(region.block), dys, sources)))
        some = [at for at in range(len(sources)) if any(dxs[at] is not None for _, dxs in found)]
        arms = []
        for block, dxs in found:
            with self.graph.inside(block):
                yielded = [contents(or_zeros(dxs[at], _spec(sources[at]))) for at in some]
                arms.append((block, yielded))
        results = dict(zip(some, map(wrap, self.graph.if_(self._condition(op.cond), *arms))))
        return [results.get(position) for position in range(len(sources))]

    def _test(self, op: scf.WhileOp, state: Values) -> list[SSAValue]:
        flag, *carried = self._recompute(op.before_region.block, state)
        return [self._condition(flag), *carried]

    def _iteration(self, op: scf.WhileOp, carried: Values, copies: Copies) -> list[SSAValue]:
        return self._test(op, self._recompute(op.after_region.block, carried, copies))

    def _history(self, op: scf.WhileOp, parts: Values) -> Values:
        """Rerun the loop, and return its iteration count and a stack for each loop-carried value
        and each of the body's `parts`. `ge-dce` removes the stacks that nothing needs.
        """
        condition, *carried = self._test(op, op.operands)
        specs = _specs(carried)
        records = [Tensor(0)]
        records += [
            apply(ge.StackNew, shape=s.shape, dtype=s.dtype) for s in _specs([*carried, *parts])
        ]
        with self.graph.inside(
            new_block([*specs, *(spec_of_tensor(record) for record in records)])
        ) as body:
            values = body.args[: len(specs)]
            count, *stacks = map(wrap, body.args[len(specs) :])
            pushed = [apply(ge.StackPush, stack, wrap(top)) for stack, top in zip(stacks, values)]
            copies: Copies = {}
            state = self._iteration(op, values, copies)
            for stack, part in zip(stacks[len(values) :], parts):
                pushed.append(apply(ge.StackPush, stack, wrap(copies[part])))
            following = [*state, *map(contents, (count + 1, *pushed))]
        results = self.graph.while_([condition, *carried, *map(contents, records)], body, following)
        return results[len(specs) :]

    def _pullback_while(self, op: scf.WhileOp, sources: Values, dys: Gradients) -> Gradients:
        """Build a loop that pops the history, one iteration at a time.

        It also carries the cotangents of the `seeded` loop-carried values, and an accumulator for
        each value that `op` has `captured` from outside. `seeded` grows to a fixed point.
        """
        parts = parts_read(op.after_region.block)
        history = self._history(op, parts)
        kinds = [_spec(source).dtype for source in sources]
        dtypes = [_spec(y).dtype for y in op.results]
        varying = [at for at, dtype in enumerate(dtypes) if tape.carries_gradient(dtype, kinds)]
        nested = {x for region in op.regions for inner in region.walk() for x in inner.operands}
        captured = [source for source in sources if source in nested]
        # A cotangent that is known to be zero stays symbolic, since 0 * inf would give NaN.
        seeded = [at for at in varying if dys[at] is not None]
        while True:
            totals = [*(op.results[at] for at in seeded), *captured]
            with self.graph.inside(new_block(_specs([*history, *totals]))) as body:
                count, *stacks = map(wrap, body.args[: len(history)])
                running = [wrap(total) for total in body.args[len(history) :]]
                popped = [apply_all(ge.StackPop, stack) for stack in stacks]
                tops, copies = [value_of(top) for _, top, _ in popped], Copies()
                carried, saved = tops[: len(dtypes)], tops[len(dtypes) :]
                ys = self._iteration(op, carried, copies)[1:]
                xs = [*(carried[at] for at in varying), *captured]
                found = self.gradients([ys[at] for at in seeded], running, xs)
                # The gradient has passed through the parts, whose values now come from their stacks.
                for part, value in zip(parts, saved):
                    copies[part].replace_all_uses_with(value)
                earlier = dict(zip(varying, found))
                more = [at for at in varying if earlier[at] is not None and at not in seeded]
                if not more:
                    following = [count > 1, count - 1, *(rest for rest, _, _ in popped)]
                    following += [or_zeros(earlier[at], _spec(carried[at])) for at in seeded]
                    for total, term in zip(running[len(seeded) :], found[len(varying) :]):
                        following.append(total if term is None else backprop.add(total, term))
                    break
            body.drop_all_references()
            seeded += more
        given = [*(dys[at] for at in seeded), *[None] * len(captured)]
        seeds = [or_zeros(dy, _spec(y)) for dy, y in zip(given, totals)]
        initial = [contents(wrap(history[0]) > 0), *history, *map(contents, seeds)]
        results = self.graph.while_(initial, body, [contents(value) for value in following])
        at_entry = [wrap(dx) for dx in results[len(history) :]]
        return self._pullback_entry(op, sources, seeded, captured, at_entry)

    def _pullback_entry(
        self,
        op: scf.WhileOp,
        sources: Values,
        seeded: Sequence[int],
        captured: Values,
        dys: Gradients,
    ) -> Gradients:
        """Backpropagate through the loop test that precedes the first iteration."""
        with self.graph.inside(new_block()) as block:
            first = self._test(op, op.operands)[1:]
            found = self.gradients([*(first[at] for at in seeded), *captured], dys, sources)
        for inner in list(block.ops):
            inner.detach()
            self.graph.insert(inner, inner.location)
        return found
