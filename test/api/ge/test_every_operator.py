"""The first rows of the operators' table, through the builder with unknown extents."""

from contextlib import nullcontext

import numpy as np
import pytest
from ge_building import const, data, graph, runner
from operators.table import CASES

from msir import ge
from msir.dialects import ge as dialect
from msir.dialects.dtypes import I64, spec_of_array
from msir.dialects.ge import ranks
from msir.dialects.ge.unknowns import compatible, without_symbols
from msir.dialects.signature import entry_function, signature_of
from msir.dialects.verifier import verify
from msir.lowering.ge_passes.specialize import specialize
from msir.lowering.importers.ge.errors import NotInferred
from msir.runtime.tensor import rules, spec_of_tensor


def built(node, declared, outputs):
    """The graph of one node, whose inputs have the shapes that `declared` makes of the real ones."""
    made, inputs = getattr(ge.op, node.operator.__name__)(), []

    def source(port, value):
        if port.static:
            own = getattr(value, "dtype", None)
            return const(value, own or (np.int64 if I64 in port.dtypes else np.int32))
        inputs.append(data(declared(value.shape), value.dtype, index=len(inputs)))
        return inputs[-1]

    for port in node.operator.inputs:
        if port.kind == "dynamic":
            getattr(made, f"create_dynamic_input_{port.name}")(len(node.inputs[port.name]), False)
            for at, value in enumerate(node.inputs[port.name]):
                getattr(made, f"set_dynamic_input_{port.name}")(at, source(port, value))
        elif (value := node.inputs[port.name]) is not None:
            getattr(made, f"set_input_{port.name}")(source(port, value))
            if port.name in node.formats:
                desc = ge.TensorDesc(
                    (), ge.Format[f"FORMAT_{node.formats[port.name]}"], value.dtype
                )
                getattr(made, f"update_input_desc_{port.name}")(desc)
    for port, spec in zip(node.operator.outputs, outputs):
        if port.kind == "dynamic":
            getattr(made, f"create_dynamic_output_{port.name}")(len(outputs))
        elif port.name in node.formats:
            desc = ge.TensorDesc((), ge.Format[f"FORMAT_{node.formats[port.name]}"], spec.dtype)
            getattr(made, f"update_output_desc_{port.name}")(desc)
    for name, value in node.attrs.items():
        if value is not None:
            made.set_attr(name, value)
    return inputs or [made], made


def unknown_batch(shape):
    return [-1, *shape[1:]] if shape else []


def unknown_extents(shape):
    return [-1] * len(shape)


def wires_a_source(node):
    """Whether an edge leads into an operator whose value comes from outside the graph."""
    return node.operator in (dialect.Data, dialect.Variable) and bool(node.operands)


UNRANKED = {"Squeeze", "GatherNd"}


@pytest.mark.parametrize(("declared", "rows"), [(unknown_batch, 3), (unknown_extents, 1)])
@pytest.mark.slow
def test_specialising_gives_the_types_of_the_table(declared, rows):
    """Exactly the operators UNRANKED are refused as IR, and a Session still runs those."""
    refused = set()
    for name, cases in CASES.items():
        for row, case in enumerate(cases[:rows]):
            dtype = next((each for each in case.dtypes if each.name == "Float32"), case.dtypes[0])
            node = case.node(dtype)
            if wires_a_source(node):
                continue
            expected = [spec_of_array(np.asarray(y)) for y in case.expected(dtype)]
            inputs, made = built(node, declared, expected)
            try:
                module = graph(inputs, [made]).to_module()
            except NotInferred:
                refused.add(name)
                case.checker(dtype)(runner(inputs, [made])(*(x.asnumpy() for x in node.operands)))
                continue
            verify(module)
            specialize(module, [spec_of_tensor(x) for x in node.operands])
            found = [y.spec for y in signature_of(entry_function(module)).results]
            if node.operator in rules.data_dependent:
                assert all(map(compatible, map(without_symbols, found), expected)), (name, row)
            else:
                assert found == expected, (name, row)
    assert refused == UNRANKED


def test_dtypes_are_inferred_without_ranks():
    for name, cases in CASES.items():
        for case in cases if dialect.OPERATORS[name].portable else ():
            for dtype in case.dtypes:
                node = case.node(dtype).map(spec_of_tensor)
                # A node without inputs has no unknown rank, so it never needs this inference.
                if any(value is not None for value in node.inputs.values()):
                    expected = [spec.dtype for spec in node.infer()]
                    assert list(ranks.result_dtypes(node)) == expected, (name, dtype)


@pytest.mark.parametrize("name", CASES)
def test_no_right_graph_is_refused_for_its_unknown_ranks(name):
    case = CASES[name][0]
    node = case.node(case.dtypes[0])
    inputs, made = built(node, lambda _: ge.UNKNOWN_RANK, node.map(spec_of_tensor).infer())
    refusal = pytest.raises(ge.GraphError, match="must stay unwired")
    with refusal if wires_a_source(node) else nullcontext():
        ge.Session().add_graph(0, graph(inputs, [made]))
