"""The first rows of the operators' table, through the builder with unknown extents."""

import numpy as np
import pytest
from ge_building import const, data, graph
from operators.table import CASES

from msir import ge
from msir.dialects import ge as dialect
from msir.dialects.dtypes import I64, spec_of_array
from msir.dialects.ge import ranks
from msir.dialects.signature import entry_function, signature_of
from msir.dialects.verifier import verify
from msir.lowering.ge_passes.specialize import specialize
from msir.lowering.importers.ge.errors import NotInferred
from msir.runtime.tensor import spec_of_tensor

NOT_LIKE_THE_OTHERS = {"Data", "Variable", "NonZero"}
RANK_DEPENDS_ON_EXTENTS = {"Squeeze", "GatherNd"}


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


@pytest.mark.parametrize(("declared", "rows"), [(unknown_batch, 3), (unknown_extents, 1)])
@pytest.mark.slow
def test_specialising_gives_the_types_of_the_table(declared, rows):
    faults, undecided = [], set()
    for name in sorted(CASES.keys() - NOT_LIKE_THE_OTHERS):
        for row, case in enumerate(CASES[name][:rows]):
            dtype = next((each for each in case.dtypes if each.name == "Float32"), case.dtypes[0])
            node = case.node(dtype)
            expected = [spec_of_array(np.asarray(y)) for y in case.expected(dtype)]
            try:
                inputs, made = built(node, declared, expected)
                module = graph(inputs, [made]).to_module()
                verify(module)
                specialize(module, [spec_of_tensor(x) for x in node.operands])
                assert [y.spec for y in signature_of(entry_function(module)).results] == expected
            except NotInferred:
                undecided.add(name)
            except (ValueError, TypeError, AssertionError) as error:
                faults.append(f"{name}, row {row}: {error}")
    assert not faults, "\n".join(faults)
    assert all("Conv2D" in name or "Grad" in name for name in undecided - RANK_DEPENDS_ON_EXTENTS)


def test_dtypes_are_inferred_without_ranks():
    for name in sorted(CASES.keys() - {"Const", "Variable"}):
        for case in CASES[name] if dialect.OPERATORS[name].portable else ():
            for dtype in case.dtypes:
                node = case.node(dtype).map(spec_of_tensor)
                expected = [spec.dtype for spec in node.infer()]
                assert list(ranks.result_dtypes(node)) == expected, (name, dtype)


def test_no_right_graph_is_refused_for_its_unknown_ranks():
    for name in sorted(CASES.keys() - NOT_LIKE_THE_OTHERS):
        case = CASES[name][0]
        node = case.node(case.dtypes[0])
        outputs = node.map(spec_of_tensor).infer()
        inputs, made = built(node, lambda _: ge.UNKNOWN_RANK, outputs)
        ge.Session().add_graph(0, graph(inputs, [made]))
