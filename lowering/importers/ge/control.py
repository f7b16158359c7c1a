"""Lowering If, While and Case to `scf`, and inlining PartitionedCall."""

from collections.abc import Callable, Sequence, Set
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from msir.dialects import ge as dialect
from msir.dialects.dtypes import BOOL, I32, I64, Spec, spec_of
from msir.dialects.ge.unknowns import compatible, is_known, joined, listed
from msir.lowering.importers.ge.records import Slot, Step
from msir.lowering.importers.ge.staging import Stage
from msir.runtime.tensor.graph import new_block

Values = Sequence[SSAValue]
RunSubgraph = Callable[[Slot, Values], Values]


def emit(
    step: Step, operands: Values, stage: Stage, run: RunSubgraph, invariants: Set[int]
) -> Values:
    # CANN's headers declare variants of these three under prefixed names.
    match step.kind.removeprefix("_").removeprefix("Stateless"):
        case "If":
            then, otherwise = (partial(run, slot, operands[1:]) for slot in step.subgraphs)
            return _branch(step, stage, _truth(stage, operands[0]), then, otherwise)
        case "Case":
            arms = [partial(run, slot, operands[1:]) for slot in step.subgraphs]
            return _case(step, stage, operands[0], arms)
        case "While":
            return _loop(step, stage, operands, run, invariants)
        case "PartitionedCall":
            return run(Slot("f"), operands)
    raise step.error("has subgraphs, which only If, While, Case and PartitionedCall can run")


def _specs(values: Values) -> list[Spec]:
    return [spec_of(value.type) for value in values]


def _listed(values: Values) -> str:
    return listed(_specs(values))


def _match(a: Values, b: Values) -> bool:
    return len(a) == len(b) and all(map(compatible, _specs(a), _specs(b)))


def _truth(stage: Stage, condition: SSAValue) -> SSAValue:
    """A scalar is true if it is not zero, and any other tensor if it is not empty."""
    spec = spec_of(condition.type)
    if spec.shape and is_known(spec):
        return stage.literal(np.asarray(spec.size > 0))
    if spec.shape:
        (condition,) = stage.add(dialect.OPERATORS["Size"], {"x": [condition]}, {"dtype": I64.code})
    elif spec.dtype is BOOL:
        return condition
    return stage.add(dialect.Cast, {"x": [condition]}, {"dst_type": BOOL.code})[0]


def _branch(step: Step, stage: Stage, condition: SSAValue, *arms: Callable[[], Values]) -> Values:
    blocks, results = [], []
    for arm in arms:
        with stage.inside(new_block()) as block:
            results.append(arm())
        blocks.append(block)
    if not _match(*results):
        raise step.error(
            f"needs the same types from its branches, got {' and '.join(map(_listed, results))}"
        )
    specs = list(map(joined, zip(*map(_specs, results))))
    for at, block in enumerate(blocks):
        with stage.inside(block):
            results[at] = list(map(stage.retyped, results[at], specs))
    return stage.if_(condition, *zip(blocks, results))


def _case(
    step: Step, stage: Stage, index: SSAValue, arms: Sequence[Callable[[], Values]]
) -> Values:
    if not compatible(spec_of(index.type), Spec((), I32)):
        raise step.error(f"needs a tensor<i32> for 'branch_index', got {_listed([index])}")
    if not arms:
        raise step.error("needs at least one branch; call create_dynamic_subgraph_branches")

    def compared(operator: type[dialect.Operator], bound: int) -> SSAValue:
        literal = stage.literal(np.asarray(bound, np.int32))
        return stage.add(operator, {"x1": [index], "x2": [literal]}, {})[0]

    def among(low: int, high: int) -> Values:
        """Select a branch by binary search, so that the nesting depth is logarithmic."""
        if high - low == 1:
            return arms[low]()
        middle = (low + high) // 2
        lower, upper = partial(among, low, middle), partial(among, middle, high)
        return _branch(step, stage, compared(dialect.Less, middle), lower, upper)

    last = len(arms) - 1
    if not last:
        return arms[0]()
    bounds = {"x1": [compared(dialect.GreaterEqual, 0)], "x2": [compared(dialect.Less, last)]}
    (is_earlier,) = stage.add(dialect.LogicalAnd, bounds, {})
    return _branch(step, stage, is_earlier, partial(among, 0, last), arms[last])


def _loop(
    step: Step, stage: Stage, initial: Values, run: RunSubgraph, invariants: Set[int]
) -> Values:
    """Invariants are captured and not carried, so weights are not copied and constants stay so."""

    def carried(state: Values) -> list[SSAValue]:
        return [value for at, value in enumerate(state) if at not in invariants]

    def whole(values: Values) -> list[SSAValue]:
        supply = iter(values)
        return [x if at in invariants else next(supply) for at, x in enumerate(initial)]

    def test(state: Values) -> SSAValue:
        if len(conditions := run(Slot("cond"), state)) != 1:
            raise step.error(f"needs one result from 'cond', got {len(conditions)}")
        return _truth(stage, conditions[0])

    first = test(initial)
    with stage.inside(new_block(_specs(carried(initial)))) as body:
        state = run(Slot("body"), whole(body.args))
        if not _match(initial, state):
            raise step.error(
                f"needs 'body' to keep the types {_listed(initial)}, got {_listed(state)}"
            )
        state = list(map(stage.retyped, state, _specs(initial)))
        again = test(state)
    return whole(stage.while_([first, *carried(initial)], body, [again, *carried(state)]))
