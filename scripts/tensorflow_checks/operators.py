"""A case for each operator, in one graph with fixed extents and in another with free first axes."""

import array_cases
import network_cases
import tensorflow as tf
from operator_cases import CASES
from recording import save, v1

FAMILIES = (
    array_cases.elementwise,
    array_cases.shapes,
    array_cases.indexing,
    network_cases.reductions,
    network_cases.layers,
    network_cases.images,
    network_cases.older_spellings,
)


def _save(path, has_free_axes):
    cases = {}
    with tf.Graph().as_default() as graph:
        for name, (function, inputs) in CASES.items():
            with tf.name_scope(name):
                shapes = [
                    (None, *x.shape[1:]) if has_free_axes and x.ndim else x.shape for x in inputs
                ]
                given = [v1.placeholder(x.dtype, shape, "x") for x, shape in zip(inputs, shapes)]
                outputs = [y.name for y in tf.nest.flatten(function(*given))]
            cases[name] = [{x.name: value for x, value in zip(given, inputs)}], outputs
    # An attribute that has its default is left out of one graph, so that the rules' defaults count.
    graph_def = graph.as_graph_def()
    if has_free_axes:
        for node in graph_def.node:
            for attribute in graph.get_operation_by_name(node.name).op_def.attr:
                if node.attr[attribute.name] == attribute.default_value:
                    del node.attr[attribute.name]
    save(path, graph_def, cases)


def record(folder):
    for family in FAMILIES:
        family()
    _save(folder / "operators.pb", has_free_axes=False)
    _save(folder / "operators_free.pb", has_free_axes=True)
