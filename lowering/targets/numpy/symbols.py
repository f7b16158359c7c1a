"""Symbolic extents in a printed module, where each symbol is a Python variable.

`run` takes their values as the list `dims`, and sets those that come from data. It returns the
position of one that leaves its range, and otherwise None.
"""

from collections.abc import Iterator, Mapping

from xdsl.dialects.builtin import ModuleOp

from msir.dialects.dtypes import Spec
from msir.dialects.symbolic import Origin, ShapeEnv, upper_bound
from msir.dialects.symbolic.binding import binding_axes
from msir.dialects.symbolic.environment import comparison_text
from msir.dialects.symbols import rebind, symbols_of
from msir.lowering.targets.numpy.terms import dtype_text, indented, tuple_text
from msir.runtime.execution.symbolic import capacity_of


def with_python_names(module: ModuleOp) -> ModuleOp:
    """`module`, or a copy whose symbols have names that nothing else in the printed code has."""
    if (env := symbols_of(module)) is None:
        return module
    suffix = "_" * (1 + max(name.count("_") for name in env.facts.symbols))
    names = {name: f"extent{suffix}{at}" for at, name in enumerate(env.facts.symbols)}
    module = module.clone()
    rebind(module, env.renamed(names), names)
    return module


def main_lines(
    env: ShapeEnv, arguments: Mapping[str, Spec], results: Mapping[str, Spec], call: str
) -> Iterator[str]:
    """The body of `main`, which binds the symbols and checks the guards before it makes `call`."""
    symbols, names = [*env.facts.symbols], [*arguments]
    yield f"{' = '.join(symbols)} = 0"
    for symbol, factor, offset, position, axis in binding_axes(
        [x.shape for x in arguments.values()]
    ):
        yield f"{symbol} = (np.shape({names[position]})[{axis}] - {offset}) // {factor}"
    for name, (shape, dtype) in arguments.items():
        yield f"{name} = checked({name}, {shape}, {dtype_text(dtype)})"
    for guard in (comparison_text(*guard) for guard in env.guards()):
        yield from (f"if not {guard}:", f'    raise ValueError("this graph needs {guard}")')
    capacities = {
        symbols.index(name): symbols.index(limit) for name, limit in capacity_of(env).items()
    }
    attempt = [
        f"{', '.join(symbols)}, = dims",
        *(
            f"{name} = np.empty({tuple(map(upper_bound, shape))}, {dtype_text(dtype)})"
            for name, (shape, dtype) in results.items()
        ),
        f"if (outside := {call}) is None:",
        "    break",
        f"capacity = {capacities}.get(outside)",
        "if capacity is None or dims[outside] <= dims[capacity]:",
        '    raise ValueError("an extent from data is outside its range")',
        "dims[capacity] = 2 * dims[outside]",
    ]
    yield f"dims = [{', '.join(symbols)}]"
    if not env.named(Origin.DATA):
        yield from (*attempt[1 : len(results) + 1], call, f"return {tuple_text(results)}")
        return
    yield from ("while True:", *indented(attempt), attempt[0])
    cut = (
        f"{name}.reshape(-1)[:{spec.size}].reshape({spec.shape})" for name, spec in results.items()
    )
    yield f"return {tuple_text(cut)}"
