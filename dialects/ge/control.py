"""Operators that structure a graph. They exist in the builder only: IR has `scf` and `func`."""

from msir.dialects import dtypes as t
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, DynamicInput, DynamicOutput, Input, Subgraph


class If(Operator):
    """Runs one of two subgraphs. A scalar is true if non-zero, and any other tensor if non-empty."""

    inputs = (Input("cond", t.ALL), DynamicInput("input", t.ALL))
    outputs = (DynamicOutput("output", t.ALL),)
    subgraphs = (Subgraph("then_branch"), Subgraph("else_branch"))


class While(Operator):
    """Iterates `body` on `input` while `cond` is true, by the same test as If."""

    inputs = (DynamicInput("input", t.ALL),)
    outputs = (DynamicOutput("output", t.ALL),)
    attrs = (Attr("parallel_iterations", Kind.INT, 10),)
    subgraphs = (Subgraph("cond"), Subgraph("body"))


class Case(Operator):
    """Subgraph `branch_index` on `input`, or the last one if the index is out of range."""

    inputs = (Input("branch_index", {t.I32}), DynamicInput("input", t.ALL))
    outputs = (DynamicOutput("output", t.ALL),)
    subgraphs = (Subgraph("branches", "dynamic"),)


class PartitionedCall(Operator):
    """The results of subgraph `f` on `args`. Its attributes choose an executor, and have no effect."""

    inputs = (DynamicInput("args", t.ALL),)
    outputs = (DynamicOutput("output", t.ALL),)
    attrs = tuple(
        Attr(name, Kind.STRING, "") for name in ("config", "config_proto", "executor_type")
    )
    subgraphs = (Subgraph("f"),)


class IdentityN(Operator):
    """Each of `x` itself."""

    inputs = (DynamicInput("x", t.ALL),)
    outputs = (DynamicOutput("y", t.ALL),)
    is_builder_only = True


class NetOutput(Operator):
    """Its inputs are the outputs of a graph that names no others."""

    inputs = (DynamicInput("x", t.ALL),)
    is_builder_only = True


class Save(Operator):
    """After each run, the session's "Save" callback receives `tensors`."""

    inputs = (DynamicInput("tensors", t.ALL),)
    is_builder_only = True
