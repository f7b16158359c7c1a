"""The views at the end of an FX graph, which stay with PyTorch."""

import operator
from typing import Any, NamedTuple

from torch import fx

from msir.lowering.importers.torch.aliases import REINTERPRETATIONS, VIEWS
from msir.lowering.importers.torch.fx import name_of

_ALL_VIEWS = VIEWS | REINTERPRETATIONS


class Epilogue(NamedTuple):
    """The views that end a graph. PyTorch takes them, so that they alias what they do in eager mode.

    `function` takes the values of the graph's inputs and then those of the nodes `computed`.
    """

    computed: list[Any]
    function: Any


def epilogue_of(module: Any) -> Epilogue:
    views, computed = set[Any](), set[Any]()
    pending = [*module.graph.output_node().all_input_nodes]
    while pending:
        node = pending.pop()
        if node.op == "placeholder" or node in views:
            continue
        maker = node.args[0] if node.target is operator.getitem else node
        if maker.op == "call_function" and name_of(maker.target) in _ALL_VIEWS:
            views.add(node)
            pending += node.all_input_nodes
        else:
            computed.add(node)
    nodes, graph = [*module.graph.nodes], fx.Graph()
    results = [node for node in nodes if node in computed]
    given = [*(node for node in nodes if node.op == "placeholder"), *results]
    copies = {node: graph.placeholder(f"given_{at}") for at, node in enumerate(given)}
    for node in nodes:
        if node in views or node.op == "output":
            copies[node] = graph.node_copy(node, copies.__getitem__)
    return Epilogue(results, fx.GraphModule({}, graph).forward)
