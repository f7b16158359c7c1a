"""Short ways to build the graphs of these tests."""

import numpy as np

from msir import ge


def data(shape, dtype=ge.DT_FLOAT, index=0, name=None, format=ge.FORMAT_ND):
    desc = ge.TensorDesc(ge.Shape(shape), format, dtype)
    return (
        ge.op.Data(name).set_attr_index(index).update_input_desc_x(desc).update_output_desc_y(desc)
    )


def const(value, dtype=np.float32, format=ge.FORMAT_ND):
    return ge.op.Const().set_attr_value(ge.Tensor.from_numpy(np.asarray(value, dtype), format))


def node(kind, name=None, **given):
    """Nodes are wired to the inputs of their names, lists of them to dynamic ones."""
    made = getattr(ge.op, kind)(name)
    for key, value in given.items():
        if isinstance(value, ge.Operator):
            getattr(made, f"set_input_{key}")(value)
        elif isinstance(value, list) and value and isinstance(value[0], ge.Operator):
            getattr(made, f"create_dynamic_input_{key}")(len(value), False)
            for at, source in enumerate(value):
                getattr(made, f"set_dynamic_input_{key}")(at, source)
        else:
            made.set_attr(key, value)
    return made


def graph(inputs, outputs):
    return ge.Graph("g").set_inputs(inputs).set_outputs(outputs)


def runner(inputs, outputs, **options):
    session = ge.Session()
    session.add_graph(0, graph(inputs, outputs), **options)
    return lambda *arrays: session.run_graph(0, list(arrays))
