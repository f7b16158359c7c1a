"""Giving an operator a kernel of its own, and a schedule for it."""

import inspect
from collections.abc import Callable
from contextvars import Context
from functools import cache, partial
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region

from msir.dialects import ge
from msir.dialects.dtypes import Array
from msir.dialects.ge.node import nearest
from msir.lowering.compiling import compiling
from msir.lowering.driver import backends, passes
from msir.lowering.to_loop import own_kernels
from msir.lowering.to_loop.conversion import ConvertGeToLoop
from msir.runtime.binding import load_rules
from msir.runtime.execution.model import Executable
from msir.runtime.tensor import rules
from msir.runtime.tensor.graph import Graph, new_block
from msir.runtime.tensor.rules import Rule


def kernel(operator: type[ge.Operator]) -> Callable[[Rule], Rule]:
    """Decorate a function from an operator's inputs and attributes to a function of indices.

    That function gives one element of the result, by NumPy's ufuncs and `reduce`.
    """
    _check_operator("kernel", operator)
    load_rules()
    name = operator.__name__
    if operator not in own_kernels.kernels and (
        operator.__module__.startswith("msir.dialects.") or operator in rules.composite
    ):
        raise ValueError(f"{name} has a definition already, so it cannot have a kernel")
    if [port.kind for port in operator.outputs] != ["required"]:
        raise ValueError(f"a kernel computes one result, so {name} must have exactly one output")

    def register(rule: Rule) -> Rule:
        _check_parameters(operator, rule, "result")
        own_kernels.kernels(operator)(rule)
        rules.kernel(operator)(rules.Specialising(_eager_kernel))
        return rule

    return register


def schedule(operator: type[ge.Operator]) -> Callable[[Rule], Rule]:
    """Decorate a function that transforms the `nest` of an operator's kernel.

    It may also name attributes, and inputs, which come as buffers.
    """
    _check_operator("schedule", operator)
    if operator not in own_kernels.kernels:
        raise ValueError(f"{operator.__name__} needs a kernel of its own before a schedule")

    def register(rule: Rule) -> Rule:
        _check_parameters(operator, rule, "nest")
        own_kernels.schedules(operator)(rule)
        return rule

    return register


def _check_operator(call: str, operator: Any) -> None:
    if not (isinstance(operator, type) and issubclass(operator, ge.Operator)):
        raise TypeError(f"{call} takes the class of an operator, got {operator!r}")


def _check_parameters(operator: type[ge.Operator], rule: Callable[..., Any], extra: str) -> None:
    known = [*(x.name for x in operator.inputs), *(x.name for x in operator.attrs), extra, "node"]
    for name in inspect.signature(rule).parameters:
        if name.removesuffix("_") not in known:
            message = f"{operator.name} has no input or attribute '{name}'{nearest(name, known)}"
            raise TypeError(f"{message}; the function may take {', '.join(known)}")


def _eager_kernel(_node: ge.Node) -> Callable[..., Array]:
    """The kernel on the `numpy` back end. Dispatch moves a call that is hot to native code."""
    # The compilation must see none of the caller's tapes and modes.
    load = cache(lambda: Context().run(partial(_compiled, _node)))
    return lambda *arrays: load()(arrays)[0]


def _compiled(typed: ge.Node) -> Executable:
    with compiling():
        graph = Graph(new_block(typed.operands))
        (y,) = graph.emit(typed.with_operands(graph.block.args), typed.infer())
        graph.insert(func.ReturnOp(y))
        main = func.FuncOp("main", (graph.block.arg_types, [y.type]), Region(graph.block))
        return backends.load(passes.run([ConvertGeToLoop()], ModuleOp([main])), "numpy")
