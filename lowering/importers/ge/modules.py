"""A graph as a module that stands alone, outside a session."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp, NameLoc

from msir.dialects import ge as dialect
from msir.dialects import signature
from msir.dialects.dtypes import Array, Shape, Spec, spec_of_array, tensor_type
from msir.dialects.ge.unknowns import compatible
from msir.dialects.symbolic import ShapeEnv
from msir.lowering import rewriting
from msir.lowering.ge_passes.declare_symbols import declare_arguments
from msir.lowering.importers.ge.emission import Emitted, declared_inputs, emit, free_axes
from msir.lowering.importers.ge.errors import GraphError
from msir.lowering.importers.ge.records import Desc, GraphDef, NodeDef, Plan, Slot
from msir.lowering.python.arguments import declare_axis

_LARGEST_INLINE = 256
"""A Const of more elements is a weight, which stays out of the IR's text."""


def module_of(plan: Plan, insert_casts: bool = False) -> Emitted:
    emitted, declared = emit(plan, insert_casts=insert_casts), declared_inputs(plan)
    if any(desc.ranges for desc in declared):
        # Only a symbol can carry a range.
        env, specs = ShapeEnv(), []
        for desc in declared:
            axes = zip(free_axes(desc, desc.spec.ndim), desc.limits)
            shape = [declare_axis(axis, env, -1) if axis else n for axis, (n, _) in axes]
            specs.append(desc.spec.reshaped(shape))
        declare_arguments(emitted.module, specs, env)
    return emitted


def with_input_shapes(graph: GraphDef, shapes: Mapping[str, Shape]) -> GraphDef:
    """`graph`, in which the Data of these names have these shapes, which their descs must allow."""
    inputs = [node.name for node in graph.nodes if node.operator is dialect.Data]
    for unknown in shapes.keys() - inputs:
        raise GraphError(f"graph '{graph.name}' has no Data '{unknown}'; it has {inputs}")

    def fixed(node: NodeDef) -> NodeDef:
        if node.name not in shapes or (desc := node.output_descs.get(Slot("y"))) is None:
            return node
        spec = desc.spec.reshaped(shapes[node.name])
        if not compatible(spec, desc.spec) or not desc.admits(spec.shape):
            raise node.error(f"takes the shape {desc.shape_text}, got {list(spec.shape)}")
        if desc.spec.ndim == spec.ndim:
            spec = spec.reshaped(list(map(max, spec.shape, desc.spec.shape)))
        desc = Desc(spec, desc.layout, desc.ranges if min(spec.shape, default=0) < 0 else ())
        return replace(node, input_descs={Slot("x"): desc}, output_descs={Slot("y"): desc})

    return graph._replace(nodes=list(map(fixed, graph.nodes)))


def with_weights(emitted: Emitted) -> tuple[ModuleOp, dict[str, Array]]:
    """Turn large Consts into weights. Variables are weights already, and bring their `value`."""
    weights: dict[str, Array] = {}
    for variable in emitted.variables:
        if (value := variable.step.attrs["value"]) is not None:
            weights[variable.name] = value
        elif not variable.is_read:
            weights[variable.name] = np.zeros(variable.spec.shape, variable.spec.dtype.numpy)
    main = signature.entry_function(emitted.module)
    slots = signature.signature_of(main).arguments
    taken = {slot.weight for slot in slots}
    for op in rewriting.operators(main):
        if isinstance(op, dialect.Const) and _is_weight(rewriting.result_specs(op)[0]):
            name = op.location.desc.data if isinstance(op.location, NameLoc) else "weight"
            while name in taken:
                name += f"_{len(taken)}"
            taken.add(name)
            weights[name] = op.node().attrs["value"]
            slots.append(signature.Slot(spec := spec_of_array(weights[name]), name))
            rewriting.replace(op, [main.body.block.insert_arg(tensor_type(spec), len(main.args))])
    main.update_function_type()
    main.arg_attrs = signature.marks(slots)
    return emitted.module, weights


def _is_weight(spec: Spec) -> bool:
    return spec.size > _LARGEST_INLINE
