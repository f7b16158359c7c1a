"""The first rows of the operators' table, through the builder with unknown extents."""

import numpy as np
import pytest
from ge_building import const, data, graph
from operators.table import CASES

from msir import ge
from msir.dialects.dtypes import I64, spec_of_array
from msir.dialects.signature import entry_function, signature_of
from msir.dialects.verifier import verify
from msir.ge._errors import NotInferred
from msir.lowering.ge_passes.specialize import specialize

NOT_LIKE_THE_OTHERS = {"Data", "Variable", "NonZero"}
RANK_DEPENDS_ON_EXTENTS = {"Squeeze", "GatherNd"}


def built(node, unknown, outputs):
    """The graph of one node, whose inputs have their first `unknown` extents unknown."""
    made, inputs = getattr(ge.op, node.operator.__name__)(), []

    def source(port, value):
        if port.static:
            own = getattr(value, "dtype", None)
            return const(value, own or (np.int64 if I64 in port.dtypes else np.int32))
        shape = [-1 if axis < unknown else n for axis, n in enumerate(value.shape)]
        inputs.append(data(shape, value.dtype, index=len(inputs)))
        return inputs[-1]

    for port in node.operator.inputs:
        if port.kind == "dynamic":
            getattr(made, f"create_dynamic_input_{port.name}")(len(node.inputs[port.name]), False)
            for at, value in enumerate(node.inputs[port.name]):
                getattr(made, f"set_dynamic_input_{port.name}")(at, source(port, value))
        elif (value := node.inputs[port.name]) is not None:
            getattr(made, f"set_input_{port.name}")(source(port, value))
            if port.name in node.formats:
                shape, dtype = ((), ge.DT_INT32) if port.static else ((), value.dtype)
                desc = ge.TensorDesc(shape, ge.Format[f"FORMAT_{node.formats[port.name]}"], dtype)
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
    return graph(inputs or [made], [made])


@pytest.mark.parametrize(("unknown", "rows"), [(1, 3), (9, 1)], ids=["batch", "all"])
def test_specialising_gives_the_types_of_the_table(unknown, rows):
    faults, undecided = [], set()
    for name in sorted(CASES.keys() - NOT_LIKE_THE_OTHERS):
        for row, case in enumerate(CASES[name][:rows]):
            dtype = next((each for each in case.dtypes if each.name == "Float32"), case.dtypes[0])
            node = case.node(dtype)
            expected = [spec_of_array(np.asarray(y)) for y in case.expected(dtype)]
            try:
                module = built(node, unknown, expected).to_module()
                verify(module)
                specialize(module, [x._spec for x in node.operands])
                assert [y.spec for y in signature_of(entry_function(module)).results] == expected
            except NotInferred:
                undecided.add(name)
            except (ValueError, TypeError, AssertionError) as error:
                faults.append(f"{name}, row {row}: {error}")
    assert not faults, "\n".join(faults)
    assert all("Conv2D" in name or "Grad" in name for name in undecided - RANK_DEPENDS_ON_EXTENTS)
