"""The signature of a module's entry function, which is read the same way in `ge` and in `loop`.

Weights are arguments marked `{ge.weight = "name"}`; they follow the inputs. A result marked the
same way is that weight's next value, and one marked `{ge.updates = n}` is that of input `n`. In
`loop`, results are trailing arguments marked `{loop.result}`. There `{ge.aliases = n}` lets a caller
pass the buffer of argument `n` for the result too.
"""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, BlockArgument, Operation

from msir.dialects.dtypes import Spec, spec_of
from msir.dialects.locations import locate

WEIGHT = "ge.weight"
RESULT = "loop.result"
UPDATES = "ge.updates"
ALIASES = "ge.aliases"


class Slot(NamedTuple):
    spec: Spec
    weight: str | None = None
    updates: int | None = None


class Signature(NamedTuple):
    arguments: list[Slot]
    results: list[Slot]


def functions(module: ModuleOp) -> list[func.FuncOp]:
    return [op for op in module.ops if isinstance(op, func.FuncOp)]


def entry_function(module: ModuleOp) -> func.FuncOp:
    """`@main`, or else the only function."""
    found = functions(module)
    if len(found) > 1:
        found = [function for function in found if function.sym_name.data == "main"]
    if not found:
        raise locate(ValueError("the module needs a function @main"), module.location)
    return found[0]


def unused_name(module: ModuleOp, stem: str) -> str:
    taken = {function.sym_name.data for function in functions(module)}
    return next(name for n in count(len(taken)) if (name := f"{stem}.{n}") not in taken)


def callee_of(call: func.CallOp) -> func.FuncOp | None:
    module, name = call.get_toplevel_object(), call.callee.string_value()
    found = functions(module) if isinstance(module, ModuleOp) else ()
    return next((function for function in found if function.sym_name.data == name), None)


def calls_in(root: Operation) -> list[func.CallOp]:
    """Those among the statements of `root`. A loop nest has none, and is not searched."""
    if isinstance(root, func.CallOp):
        return [root]
    is_nest = root.name == "loop.parallel"
    inner = (op for region in root.regions for block in region.blocks for op in block.ops)
    return [] if is_nest else [call for op in inner for call in calls_in(op)]


def callers(module: ModuleOp) -> dict[func.FuncOp, list[func.CallOp]]:
    """The calls of each function that has any."""
    found: dict[func.FuncOp, list[func.CallOp]] = {}
    for call in calls_in(module):
        if (callee := callee_of(call)) is not None:
            found.setdefault(callee, []).append(call)
    return found


def is_leaf(function: func.FuncOp) -> bool:
    return not calls_in(function)


def may_recurse(root: Operation) -> bool:
    """Whether `root` calls a function that has calls of its own."""
    callees = {callee_of(call) for call in calls_in(root)}
    return not all(callee is not None and is_leaf(callee) for callee in callees)


def result_positions(function: func.FuncOp) -> list[int]:
    """Where the results of a function on buffers are among its arguments. It writes no others."""
    return [at for at, mark in enumerate(function.arg_attrs or ()) if RESULT in mark.data]


def signature_of(function: func.FuncOp) -> Signature:
    signature = Signature([], [])
    type = function.function_type
    for kinds, marks, slots in (
        (type.inputs.data, function.arg_attrs, signature.arguments),
        (type.outputs.data, function.res_attrs, signature.results),
    ):
        for position, kind in enumerate(kinds):
            mark: Mapping[str, Attribute] = marks.data[position].data if marks else {}
            slot = Slot(spec_of(kind), _weight(mark), _position(mark, UPDATES))
            (signature.results if RESULT in mark else slots).append(slot)
    return signature


def _position(mark: Mapping[str, Attribute], name: str) -> int | None:
    position = mark.get(name)
    return position.value.data if type(position) is IntegerAttr else None


def weight_name(argument: BlockArgument) -> str | None:
    """Its name, if `argument` is a weight of a function."""
    function = argument.block.parent_op()
    if not isinstance(function, func.FuncOp) or not function.arg_attrs:
        return None
    return _weight(function.arg_attrs.data[argument.index].data)


def updated_weights(function: func.FuncOp) -> set[str | None]:
    """The names of the weights whose next values are among the results."""
    buffers = [mark for mark in function.arg_attrs or () if RESULT in mark.data]
    return {_weight(mark.data) for mark in (*buffers, *(function.res_attrs or ()))}


def _weight(mark: Mapping[str, Attribute]) -> str | None:
    name = mark.get(WEIGHT)
    return name.data if type(name) is StringAttr else None


def aliases_of(function: func.FuncOp) -> dict[int, int]:
    """For each result that may lie in an argument's buffer, their positions among their kinds."""
    results = [mark.data for mark in function.arg_attrs or () if RESULT in mark.data]
    found = {at: _position(mark, ALIASES) for at, mark in enumerate(results)}
    return {result: argument for result, argument in found.items() if argument is not None}


def set_aliases(function: func.FuncOp, aliases: Mapping[int, int]) -> None:
    """`aliases` has the positions of results and of arguments among all the function's buffers."""
    if aliases or aliases_of(function):
        entries = [{**mark.data} for mark in function.arg_attrs or ()]
        for at, entry in enumerate(entries):
            entry.pop(ALIASES, None)
            entry |= {ALIASES: IntegerAttr(aliases[at], 64)} if at in aliases else {}
        function.arg_attrs = ArrayAttr(map(DictionaryAttr, entries))


def marks(
    slots: Sequence[Slot], result_slots: Sequence[Slot] = ()
) -> ArrayAttr[DictionaryAttr] | None:
    """The argument or result attributes that `signature_of` reads back."""
    entries: list[dict[str, Attribute]] = [
        {} if slot.weight is None else {WEIGHT: StringAttr(slot.weight)}
        for slot in (*slots, *result_slots)
    ]
    for entry, slot in zip(entries, (*slots, *result_slots)):
        if slot.updates is not None:
            entry[UPDATES] = IntegerAttr(slot.updates, 64)
    for entry in entries[len(slots) :]:
        entry[RESULT] = UnitAttr()
    return ArrayAttr(map(DictionaryAttr, entries)) if any(entries) else None
