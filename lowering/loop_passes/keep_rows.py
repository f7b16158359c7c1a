"""`loop-keep-rows`"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from msir.dialects import loop
from msir.dialects.loop import Linear
from msir.dialects.loop.effects import effects_of
from msir.dialects.loop.formulas import formulas
from msir.dialects.loop.measures import TRANSCENDENTAL
from msir.lowering.loop_passes.restructure import inner_loops, insert_before, is_scheduled, prune
from msir.lowering.rewriting import replace


class KeepRows(ModulePass):
    """Compute an expensive value once, if both a row's reduction and the row's result need it.

    Expects unscheduled kernels, such as softmax. Leaves the value in the result's row, from which
    both users load it:

        %sum = loop.reduce add (%j) in [5] : f32 { ... loop.exp ... }
        loop.parallel (%j) in [5] { ... loop.exp ... loop.store %share, %y[%i, %j] }

    becomes

        loop.parallel (%j) in [5] { ... loop.exp ... loop.store %e, %y[%i, %j] }
        %sum = loop.reduce add (%j) in [5] : f32 { ... loop.load %y[%i, %j] ... }
        loop.parallel (%j) in [5] { ... loop.load %y[%i, %j] ... loop.store %share, %y[%i, %j] }
    """

    name = "loop-keep-rows"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in loop.kernels(op):
            *reductions, row = inner_loops(kernel) or [kernel]
            if reductions and isinstance(row, loop.Parallel) and not is_scheduled(kernel):
                _keep(kernel, reductions, row)


def _expensive_values(op: loop.Loop, numbers: dict[Operation, int]) -> dict[int, Operation]:
    return {
        numbers[inner]: inner
        for inner in op.body.ops
        if isinstance(inner, loop.Arithmetic) and inner.function in TRANSCENDENTAL
    }


def _keep(kernel: loop.Parallel, reductions: list[loop.Loop], row: loop.Parallel) -> None:
    stores = [op for op in kernel.walk() if isinstance(op, loop.Store)]
    if (
        len(stores) != 1
        or stores[0].parent is not row.body
        or loop.storage_of(stores[0].buffer) in effects_of(kernel).reads
    ):
        return
    (store,), numbers = stores, formulas([*reductions, row], changing=())
    wanted = _expensive_values(row, numbers)
    if inner_loops(row) or not all(store.offset[variable] for variable in row.variables):
        return
    for reduction in reductions:
        for key, first in reversed(_expensive_values(reduction, numbers).items()):
            if (
                key in wanted
                and first.results[0].type == store.operands[1].type
                and not inner_loops(reduction)
            ):
                _fill(reduction, first, row, store)
                _reload(reduction, first, row, store)
                _reload(row, wanted[key], row, store)
                return


def _subscripts(store: loop.Store, row: loop.Loop, op: loop.Loop) -> list[Linear]:
    renamed = {old: Linear.of(new) for old, new in zip(row.variables, op.variables)}
    return [subscript.substitute(renamed) for subscript in store.subscripts]


def _fill(reduction: loop.Loop, value: Operation, row: loop.Loop, store: loop.Store) -> None:
    fill = insert_before(reduction, loop.Parallel.over(reduction.extents))
    mapping: dict[SSAValue, SSAValue] = dict(zip(reduction.variables, fill.variables))
    fill.body.add_ops([op.clone(mapping) for op in list(reduction.body.ops)[:-1]])
    keeping = loop.Store.at(
        [store.buffer, mapping[value.results[0]]], _subscripts(store, row, fill)
    )
    keeping.location = value.location
    fill.body.add_op(keeping)
    prune(fill)


def _reload(op: loop.Loop, value: Operation, row: loop.Loop, store: loop.Store) -> None:
    load = loop.Load.at([store.buffer], _subscripts(store, row, op), value.results[0].type)
    replace(value, insert_before(value, load).results)
    prune(op)
