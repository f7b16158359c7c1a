"""Copies of a contraction's operands, in the layout and the type in which a register tile reads them."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from msir.dialects import loop
from msir.dialects.dtypes import DType, Spec, buffer_type, spec_of
from msir.dialects.loop import Linear, extent_of, likely_points
from msir.dialects.loop.effects import statement_of, users
from msir.dialects.symbolic import estimate
from msir.lowering.loop_passes.restructure import discard, insert_before
from msir.lowering.rewriting import replace


def pack(
    load: loop.Access,
    variables: Sequence[SSAValue],
    dtype: DType | None = None,
    padding: int = 0,
) -> loop.Parallel:
    """Copy what `load` reads, ahead of its kernel, into a buffer with an axis for each variable.

    The copy holds `dtype`, and its last axis ends in `padding` zeros. Returns the kernel that copies.
    """
    kernel, dtype = statement_of(load), dtype or loop.dtype_of(load.result)
    check_packable(load, variables)
    extents = [*map(extent_of, variables)]
    shape = (*extents[:-1], *(last + padding for last in extents[-1:]))
    panel = _allocate(kernel, Spec(shape, dtype))
    packing = insert_before(kernel, loop.Parallel.over(extents))
    index = [*map(Linear.of, packing.variables)]
    renamed = dict(zip(variables, index))
    subscripts = [subscript.substitute(renamed) for subscript in load.subscripts]
    read = loop.Load.at([load.buffer], subscripts, load.result.type)
    _fill(packing, [read], panel, index, load)
    if padding:
        zeros = insert_before(kernel, loop.Parallel.over([*extents[:-1], padding]))
        *outer, last = map(Linear.of, zeros.variables)
        _fill(zeros, [loop.Constant.holding(0, dtype)], panel, [*outer, last + extents[-1]], load)
    _redirect(load, panel, [*map(Linear.of, variables)])
    return packing


def check_packable(load: loop.Access, variables: Sequence[SSAValue]) -> None:
    kernel, storage = statement_of(load), loop.storage_of(load.buffer)
    if load.is_computed:
        raise ValueError("pack cannot copy what is loaded at a position that depends on data")
    own = set(variables)
    if len(own) < len(variables) or not {*load.offset.terms} <= own <= {*load.footprint().extents}:
        raise ValueError(
            "pack needs each variable of the load's subscripts once, and no variable "
            "of a loop that the load is not in"
        )
    order = loop.accesses(kernel)
    if any(isinstance(op, loop.For) for op in loop.loops(kernel)):
        order.append(order.pop(order.index(load)))
    earlier = order[: order.index(load)]
    if any(isinstance(op, loop.Store) and loop.storage_of(op.buffer) is storage for op in earlier):
        raise ValueError("pack cannot copy a buffer that the kernel stores to before it loads")
    if isinstance(storage.owner, loop.Alloc) and storage.owner.is_private:
        raise ValueError("pack cannot copy a private buffer")


def reads_windows(load: loop.Access) -> bool:
    """Whether `load` reads overlapping windows, which `pack` would copy many times over."""
    return likely_points(load.offset.terms) > estimate(spec_of(load.buffer.type).size)


def move_last_axis_first(load: loop.Access) -> None:
    """Make `load` read a transposed copy of its buffer."""
    kernel, spec = statement_of(load), spec_of(load.buffer.type)
    copy = _allocate(kernel, spec.reshaped((spec.shape[-1], *spec.shape[:-1])))
    copying = insert_before(kernel, loop.Parallel.over(spec.shape))
    index = [*map(Linear.of, copying.variables)]
    read = loop.Load.at([load.buffer], index, load.result.type)
    _fill(copying, [read], copy, [index[-1], *index[:-1]], load)
    _redirect(load, copy, [load.subscripts[-1], *load.subscripts[:-1]])


def by_stride(load: loop.Access) -> list[SSAValue]:
    """The variables of `load`, from the one with the longest stride."""
    offset = load.offset.estimated()
    return sorted(offset.terms, key=lambda variable: -abs(offset[variable]))


class Conversions:
    """Gives operands another type in memory, without a kernel of its own where that is possible."""

    def __init__(self) -> None:
        self._twins: dict[tuple[SSAValue, DType], SSAValue] = {}

    def convert(self, load: loop.Access, dtype: DType) -> None:
        """Make `load` read a buffer of `dtype`. See `_converted` for the values that this holds."""
        storage = loop.storage_of(load.buffer)
        if _is_filled_by_stores(storage):
            if (storage, dtype) not in self._twins:
                self._twins[storage, dtype] = _twin(storage, dtype)
            twin = _shaped_as(load, self._twins[storage, dtype])
        elif reads_windows(load):
            twin = _shaped_as(load, _converted_copy(load, dtype))
        else:
            pack(load, by_stride(load), dtype)
            return
        _redirect(load, twin, load.subscripts)

    def discard_originals(self) -> None:
        """Stop filling the buffers whose readers have all moved to a twin."""
        for storage in dict.fromkeys(storage for storage, _ in self._twins):
            stores = [*users(storage)]
            if all(isinstance(op, loop.Store) for op in stores):
                for store in stores:
                    replace(store, [])
                for use in [*storage.uses]:
                    discard(use.operation.results[0])
                discard(storage)


def _allocate(anchor: Operation, spec: Spec) -> SSAValue:
    return insert_before(anchor, loop.Alloc.of((), buffer_type(spec))).result


def _is_filled_by_stores(storage: SSAValue) -> bool:
    return isinstance(storage.owner, loop.Alloc) and all(
        isinstance(op, loop.Access) for op in users(storage)
    )


def _twin(storage: SSAValue, dtype: DType) -> SSAValue:
    """A buffer of `dtype` that gets a store beside each store to `storage`."""
    assert isinstance(storage.owner, Operation)
    twin = _allocate(storage.owner, spec_of(storage.type).cast(dtype))
    for store in [op for op in users(storage) if isinstance(op, loop.Store)]:
        steps = _converted(store.operands[1], dtype)
        second = loop.Store.at([_shaped_as(store, twin), steps[-1].results[0]], store.subscripts)
        for op in (*steps, second):
            insert_before(store, op)
    return twin


def _converted_copy(load: loop.Access, dtype: DType) -> SSAValue:
    kernel, spec = statement_of(load), spec_of(load.buffer.type)
    copy = _allocate(kernel, spec.cast(dtype))
    copying = insert_before(kernel, loop.Parallel.over(spec.shape))
    index = [*map(Linear.of, copying.variables)]
    _fill(copying, [loop.Load.at([load.buffer], index, load.result.type)], copy, index, load)
    return copy


def _shaped_as(access: loop.Access, buffer: SSAValue) -> SSAValue:
    spec, shape = spec_of(buffer.type), spec_of(access.buffer.type).shape
    if spec == spec.reshaped(shape):
        return buffer
    view = loop.View.of([buffer], buffer_type(spec.reshaped(shape)))
    return insert_before(statement_of(access), view).result


def _converted(value: SSAValue, dtype: DType) -> list[Operation]:
    """The ops that give `value` as `dtype`.

    A wider type holds the same number. A byte of the other signedness holds it shifted by 128, for
    which the caller corrects.
    """
    if loop.dtype_of(value) is dtype:
        return []
    cast = loop.Cast.of([value], dtype.mlir)
    if dtype.bits > loop.dtype_of(value).bits:
        return [cast]
    sign = loop.Constant.holding(-128 if dtype.kind == "signed" else 128, dtype)
    return [cast, sign, loop.ARITHMETIC["xor"].of([cast.result, sign.result], dtype.mlir)]


def _fill(
    kernel: loop.Parallel,
    ops: list[Operation],
    buffer: SSAValue,
    index: Sequence[Linear],
    origin: Operation,
) -> None:
    """Give `kernel` a body that stores the result of `ops` to `buffer`."""
    ops += _converted(ops[-1].results[0], spec_of(buffer.type).dtype)
    ops.append(loop.Store.at([buffer, ops[-1].results[0]], index))
    for op in ops:
        op.location = origin.location
    kernel.body.add_ops(ops)


def _redirect(load: loop.Access, buffer: SSAValue, subscripts: Sequence[Linear]) -> None:
    """If `buffer` has another type, `load` must have casts for its only uses."""
    dtype = spec_of(buffer.type).dtype
    if dtype is loop.dtype_of(load.result):
        load.operands[0], load.subscripts = buffer, subscripts
        return
    new = insert_before(load, loop.Load.at([buffer], subscripts, dtype.mlir))
    for cast in [use.operation for use in load.result.uses]:
        if cast.results[0].type == dtype.mlir:
            replace(cast, [new.result])
    replace(load, [new.result])
