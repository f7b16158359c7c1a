"""The pass `pyfront-lower-jumps`."""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from msir.dialects import pyfront as py
from msir.lowering.rewriting import replace

RETURNED, VALUE = "$returned", "$value"
ABANDONED = "$abandoned"
"""Set in a generator function once its consumer wants no more items. It acts as a return."""
_STATEMENTS = py.Return | py.Break | py.Continue | py.While | py.For | py.If | py.With | py.Try


class LowerJumps(ModulePass):
    """Replace `return`, `break` and `continue` by flags that guard the code after them.

    Expects any `pyfront`, and skips a function that already ends in `pyfront.yield`. Leaves
    structured control flow: each function ends by yielding its value, each loop lists the flags
    that stop it in `until`, and the `else` region of each loop is empty.

    Before:
        pyfront.if(%c) then { pyfront.return(%a) } else {}
        ...
    After:
        pyfront.if(%c) then {
          pyfront.store "$value" (%a)
          pyfront.forget
          pyfront.store "$returned" (%true)
        } else {}
        pyfront.unless "$returned" body { ... }
        %value = pyfront.load "$value"
        pyfront.yield(%value)
    """

    name = "pyfront-lower-jumps"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in [inner for inner in op.walk() if isinstance(inner, py.Function)]:
            if not isinstance(function.blocks[0].last_op, py.Yield):
                _Lowering(function).run()


def _set(op: Operation, flag: str, value: bool | None) -> list[Operation]:
    constant = py.Constant.of(op.location, label=repr(value))
    return [constant, py.Store.of(op.location, constant.result, label=flag)]


def _drain(block: Block, first: Operation | None) -> list[Operation]:
    """Detach the ops of `block` from `first` on."""
    ops = []
    while first is not None:
        op, first = first, first.next_op
        ops.append(block.detach_op(op))
    return ops


def _guarded(anchor: Operation, flags: Sequence[str], block: Block) -> list[Operation]:
    for flag in flags if block.first_op else ():
        block = Block([py.Unless.of(anchor.location, label=flag, blocks=[block])])
    return _drain(block, block.first_op)


def _is_endless(op: Operation) -> bool:
    first = op.regions[0].block.first_op if isinstance(op, py.While) else None
    return (
        isinstance(first, py.Constant) and bool(first.value) and len(op.regions[0].block.ops) == 3
    )


class _Lowering:
    def __init__(self, function: py.Function) -> None:
        self._function = function
        self._loops: list[int] = []
        self._names: list[str] = []
        self._count = 0
        self._cleanups = 0
        """How many `finally` clauses may still read variables after a return."""

    def run(self) -> None:
        function, body = self._function, self._function.blocks[0]
        if not any(
            isinstance(op, py.Return | py.Raise | py.Unsupported) and self._owns(op)
            for op in body.walk()
        ):
            function.attributes["returns"] = ArrayAttr([StringAttr("never")])
        if not isinstance(body.last_op, py.Return):
            nothing = py.Constant.of(function.location, label="None")
            body.add_ops([nothing, py.Return.of(function.location, nothing.result)])
        last = body.last_op
        assert last is not None
        if any(
            isinstance(op, py.Return) and op is not last and self._owns(op) for op in body.walk()
        ):
            self._lower(body)
            body.insert_ops_before(_set(function, RETURNED, False), body.first_op or last)
            value = py.Load.of(last.location, label=VALUE)
            body.add_ops([value, py.Yield.of(last.location, value.result)])
            self._names += [RETURNED, VALUE]
        else:
            body.insert_op_before(py.Yield.of(last.location, *last.operands), last)
            replace(last, [])
            self._lower(body)
        if names := [*function.option("locals"), *self._names]:
            function.attributes["locals"] = ArrayAttr(map(StringAttr, dict.fromkeys(names)))

    def _owns(self, op: Operation) -> bool:
        parent = op.parent_op()
        return (
            parent is self._function
            if isinstance(parent, py.Function | None)
            else self._owns(parent)
        )

    def _lower(self, block: Block) -> list[str]:
        """Lower the statements of `block`, and return the flags that they may set."""
        ending = block.last_op if isinstance(block.last_op, py.Yield) else None
        for op in list(block.ops):
            if not isinstance(op, _STATEMENTS):
                continue
            following = op.next_op
            flags, falls_through = self._statement(op)
            if falls_through and not flags:
                continue
            rest = Block(_drain(block, following))
            if not falls_through and ending is None:
                rest.drop_all_references()
                return flags
            later = self._lower(rest)
            tail = [rest.detach_op(ending)] if ending else []
            block.add_ops([*_guarded(op, flags, rest), *tail])
            return list(dict.fromkeys([*flags, *later]))
        return []

    def _statement(self, op: py.PyOp) -> tuple[list[str], bool]:
        """Lower `op` in place. Return the flags that it may set, and whether it falls through."""
        block = op.parent
        assert block is not None
        if isinstance(op, py.Return | py.Break | py.Continue):
            if isinstance(op, py.Return):
                flag = RETURNED
                block.insert_op_before(py.Store.of(op.location, *op.operands, label=VALUE), op)
                block.insert_ops_before([] if self._cleanups else [py.Forget.of(op.location)], op)
            elif self._loops:
                flag = f"${'broke' if isinstance(op, py.Break) else 'continued'}{self._loops[-1]}"
            else:
                raise ValueError(f"{op.name} is outside a loop")
            block.insert_ops_before(_set(op, flag, True), op)
            replace(op, [])
            return [flag], False
        if isinstance(op, py.While | py.For):
            return self._loop(op, block)
        if isinstance(op, py.Try):
            return self._try(op), True
        return list(dict.fromkeys(flag for inner in op.blocks for flag in self._lower(inner))), True

    def _loop(self, op: py.While | py.For, block: Block) -> tuple[list[str], bool]:
        *_, body, otherwise = op.blocks
        self._count += 1
        broke, continued = f"$broke{self._count}", f"$continued{self._count}"
        self._loops.append(self._count)
        flags = self._lower(body)
        self._loops.pop()
        if continued in flags:
            assert body.first_op is not None
            body.insert_ops_before(_set(op, continued, False), body.first_op)
        if broke in flags:
            block.insert_ops_before(_set(op, broke, False), op)
        self._names += [flag for flag in flags if flag != RETURNED]
        if until := [flag for flag in flags if flag != continued]:
            op.attributes["until"] = ArrayAttr(map(StringAttr, until))
        escaping = [*(flag for flag in flags if flag == RETURNED), *self._lower(otherwise)]
        block.insert_ops_after(
            _guarded(op, until, Block(_drain(otherwise, otherwise.first_op))), op
        )
        return list(dict.fromkeys(escaping)), broke in flags or not _is_endless(op)

    def _try(self, op: py.Try) -> list[str]:
        body, otherwise, cleanup, *handlers = op.blocks
        has_cleanup = cleanup.first_op is not None
        self._cleanups += has_cleanup
        skipping = self._lower(body)
        flags = [
            *skipping,
            *(flag for block in (otherwise, *handlers[1::2]) for flag in self._lower(block)),
        ]
        self._cleanups -= has_cleanup
        otherwise.add_ops(_guarded(op, skipping, Block(_drain(otherwise, otherwise.first_op))))
        if self._lower(cleanup):
            assert cleanup.first_op is not None
            cleanup.insert_op_before(
                py.Unsupported.of(op.location, label="a jump out of a finally clause"),
                cleanup.first_op,
            )
        return list(dict.fromkeys(flags))
