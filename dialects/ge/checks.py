"""The checks beyond type inference that the IR verifier and the graph builder share."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from xdsl.ir import Operation, SSAValue

from msir.dialects.dtypes import I64, UNKNOWN_EXTENT, Spec, spec_of
from msir.dialects.ge import ranks, unknowns
from msir.dialects.ge.formats import check_format
from msir.dialects.ge.node import AnyNode, nearest
from msir.dialects.ge.prototype import Port, Prototype
from msir.dialects.ge.shapes import extent_array
from msir.dialects.ge.unknowns import NotInferable, compatible, is_known, is_ranked, unknown_statics
from msir.dialects.symbolic import Undecided


def check_formats(node: AnyNode) -> None:
    operator, formats = node.operator, node.formats
    for port, format in formats.items():
        known = [each.name for each in (*operator.inputs, *operator.outputs)]
        if port not in known:
            message = f"has no port '{port}' to give a format to{nearest(port, known)}"
            raise ValueError(f"{operator.__name__} {message}")
        try:
            check_format(port, format)
        except ValueError as error:
            raise ValueError(f"{operator.__name__} {error}") from None
    if "y" in formats and "filter" in node.inputs and "x" in node.inputs:
        layout = formats.get("x", node.attrs.get("data_format"))
        if {layout, formats["y"]} in ({"NCHW", "NHWC"}, {"NCDHW", "NDHWC"}):
            message = f"gives 'y' in the format of 'x', {layout}, but 'y' has {formats['y']}"
            raise ValueError(f"{operator.__name__} {message}")


def check_sources(
    operator: type[Prototype], ports: Sequence[tuple[Port, Sequence[SSAValue]]]
) -> None:
    name = operator.__name__
    for port, values in ports:
        for value in values:
            if port.static and (dtype := spec_of(value.type).dtype) not in port.dtypes:
                listed = sorted(port.dtypes, key=lambda dtype: dtype.code)
                raise TypeError(
                    f"{name} does not take {dtype} for '{port.name}'; it takes "
                    f"{', '.join(map(str, listed))}; insert a Cast with dst_type = {listed[0].code}"
                )
            source = value.owner if port.name in operator.in_place else None
            if isinstance(source, Operation) and source.name == "ge.Const":
                raise ValueError(
                    f"{name} updates '{port.name}' in place, so a Const must not feed it; "
                    "use a Variable"
                )


def check_results(node: AnyNode, declared: Sequence[Spec]) -> None:
    """Check a node of Specs, and that it gives what is declared."""
    if not node.operator.has_meaning():
        return _check_against_prototype(node, declared)
    inferred = None
    if not unknown_statics(node) and all(map(is_known, node.operands)):
        # Text may leave out a guard, which `ge-infer-shapes` then adds.
        with suppress(Undecided):
            inferred = node.infer()
    if inferred is None:
        node = _without_symbols(node)
        try:
            inferred = tuple(map(_without_extents, ranks.infer(node)))
        except (NotInferable, Undecided):
            return
    if len(inferred) == len(declared) and all(map(compatible, inferred, declared)):
        return
    wanted, got = unknowns.listed(inferred), unknowns.listed(declared)
    raise TypeError(f"{node.operator.__name__} gives {wanted}, but is declared to give {got}")


def _without_symbols(node: AnyNode) -> AnyNode:
    node = node.map(unknowns.without_symbols)
    for port in node.operator.inputs:
        value = node.inputs[port.name]
        is_given = port.static and not isinstance(value, Spec | np.ndarray | None)
        if is_given and (array := extent_array(value)).dtype == object:
            node.inputs[port.name] = Spec(array.shape, I64)
    return node


def _without_extents(spec: Spec) -> Spec:
    """Extents are compared once the graph is specialised."""
    return spec.reshaped([UNKNOWN_EXTENT] * spec.ndim) if is_ranked(spec) else spec


def output_ports(operator: type[Prototype], count: int) -> list[Port | None]:
    """The port of each of `count` results, or None where several dynamic ports leave it open."""
    dynamic = sum(port.kind == "dynamic" for port in operator.outputs)
    spare = count - (len(operator.outputs) - dynamic)
    if spare < 0 or (spare and not dynamic):
        names = ", ".join(port.name for port in operator.outputs)
        raise TypeError(f"gives ({names}), but has {count} results")
    if dynamic > 1:
        return [None] * count
    return [p for p in operator.outputs for _ in range(spare if p.kind == "dynamic" else 1)]


def check_output_dtypes(node: AnyNode, results: Sequence[Spec]) -> None:
    """The message continues a sentence that begins with the operator's name."""
    bound = {port.symbol: (port.name, spec.dtype) for port, spec in node.wired() if port.symbol}
    for port, spec in zip(output_ports(node.operator, len(results)), results):
        if port is None:
            continue
        if spec.dtype not in port.dtypes:
            listed = ", ".join(sorted(dtype.name for dtype in port.dtypes))
            raise TypeError(f"does not give {spec.dtype} for '{port.name}'; it gives {listed}")
        if port.symbol in bound and (source := bound[port.symbol])[1] is not spec.dtype:
            raise TypeError(
                f"gives '{port.name}' in the dtype of '{source[0]}', {source[1]}, not {spec.dtype}"
            )


def _check_against_prototype(node: AnyNode, declared: Sequence[Spec]) -> None:
    try:
        node.check_dtypes()
        check_output_dtypes(node, declared)
    except TypeError as error:
        raise TypeError(f"{node.operator.__name__} {error}") from None
