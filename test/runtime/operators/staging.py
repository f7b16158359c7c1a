"""Compiling nodes without the Python front end."""

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region

from msir.dialects import ge
from msir.lowering.driver import backends, passes
from msir.runtime.tensor import spec_of_tensor
from msir.runtime.tensor.graph import Graph, building, new_block


def module_of(nodes):
    """One function of the operands of all `nodes`, which gives all their results."""
    graph = Graph(
        new_block([spec_of_tensor(operand) for node in nodes for operand in node.operands])
    )
    arguments, results = iter(graph.block.args), []
    with building(graph):
        for node in nodes:
            specs = node.map(spec_of_tensor).infer()
            staged = node.map(lambda _: next(arguments))
            if node.operator is ge.Data:
                staged.attrs = {"index": staged.inputs["x"].index}
            results += graph.emit(staged, specs)
    graph.insert(func.ReturnOp(*results))
    signature = graph.block.arg_types, [result.type for result in results]
    return ModuleOp([func.FuncOp("main", signature, Region(graph.block))])


def run(nodes, names):
    """The results on each of the back ends `names`, which share the lowering. `native` comes last."""
    module = module_of(nodes)
    module.verify()
    passes.run([passes.ToLoop()], module)
    arrays = [operand._array() for node in nodes for operand in node.operands]
    for name in names:
        if name == "native":
            passes.run([passes.ToNative()], module)
        yield name, backends.load(module, name)(arrays)
