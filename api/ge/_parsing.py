"""GE's parsers, which fill a Graph from another framework's model."""

import os

from msir.dialects import dtypes as t
from msir.dialects.diagnostics import annotated
from msir.dialects.dtypes import Shape, Spec
from msir.ge import ir_option, op
from msir.ge._desc import DataType
from msir.ge._graph import Graph
from msir.ge._options import INPUT_SHAPE, Options, check_options, input_shapes
from msir.lowering.importers.core.network import InputDeclaration, Network
from msir.lowering.importers.ge.errors import GraphError

_OBEYED = (*INPUT_SHAPE, ir_option.INPUT_FP16_NODES)


def aclgrph_parse_tensorflow(
    model_file: str | os.PathLike[str], graph: Graph, options: Options | None = None
) -> Graph:
    """Make `graph` the frozen graph in a `.pb` or `.pbtxt` file, and return it."""
    from msir.lowering.importers.tensorflow.reading import read

    options = check_options(options, (*_OBEYED, ir_option.OUT_NODES))
    outputs = _names(options, ir_option.OUT_NODES) or None
    return _fill(graph, read(model_file, outputs=outputs), options)


def aclgrph_parse_onnx(
    model_file: str | os.PathLike[str], graph: Graph, options: Options | None = None
) -> Graph:
    """Make `graph` the model in an `.onnx` file, and return it."""
    from msir.lowering.importers.onnx.reading import read

    options = check_options(options, _OBEYED)
    return _fill(graph, read(model_file), options)


def _names(options: Options, key: str) -> list[str]:
    return [*filter(None, map(str.strip, str(options.get(key, "")).split(";")))]


def _spec(declared: InputDeclaration, shape: Shape | None) -> Spec:
    if shape is None and declared.extents is None:
        raise GraphError(f"the input '{declared.name}' has no rank; give the option 'input_shape'")
    return declared.spec() if shape is None else Spec(shape, declared.dtype)


def _fill(graph: Graph, network: Network, options: Options) -> Graph:
    from msir.lowering.exporters.air.graphs import graph_of
    from msir.lowering.importers.core.staging import to_module

    if not isinstance(graph, Graph):
        raise GraphError(f"a parser needs a Graph to fill, got {type(graph).__name__}")
    inputs = {declared.name: declared for declared in network.inputs}
    shapes = input_shapes({key: options[key] for key in INPUT_SHAPE if key in options})
    halves = _names(options, ir_option.INPUT_FP16_NODES)
    for name in (*shapes, *halves):
        if name not in inputs:
            raise GraphError(f"the model has no input '{name}'; it has {[*inputs]}")
        if name in halves and not inputs[name].dtype.is_float:
            raise GraphError(f"the input '{name}' is {inputs[name]}, so it cannot take float16")
    specs = [_spec(declared, shapes.get(name)) for name, declared in inputs.items()]
    with annotated():
        graph._become(graph_of(*to_module(network, specs), graph.get_name(), [*inputs]))
    for name, spec in zip(inputs, specs):
        if name in halves and spec.dtype is not t.F16:
            _take_float16(graph, name, spec)
    return graph


def _take_float16(graph: Graph, name: str, spec: Spec) -> None:
    data, nodes = graph.find_op_by_name(name), graph.get_all_nodes()
    cast = op.Cast(f"{name}/to_{spec.dtype}").set_input_x(data).set_attr_dst_type(spec.dtype.code)
    old, new = data._output(0), cast._output(0)
    for node in nodes:
        for slot in [slot for slot, source in node._sources.items() if source == old]:
            node._connect(slot, cast, 0)
    graph._outputs = [new if source == old else source for source in graph._outputs or ()]
    desc = data.get_output_desc_y()
    desc.set_data_type(DataType["DT_FLOAT16"])
    data.update_input_desc_x(desc)
    data.update_output_desc_y(desc)
