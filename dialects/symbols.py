"""The symbols of a module: finding their ShapeEnv, and moving the module to another."""

from collections.abc import Iterator, Mapping

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, FunctionType, MemRefType, ModuleOp, TensorType
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import Rewriter

from msir.dialects.dtypes import Spec, buffer_type, spec_of, stack_of, tensor_type
from msir.dialects.loop.syntax import Numbers
from msir.dialects.signature import functions
from msir.dialects.symbolic import Dim, ShapeEnv, env_of, extent
from msir.dialects.symbolic.syntax import DimsAttr, ExtentAttr, SymbolsAttr, extent_attribute

SYMBOLS = "ge.symbols"
"""The attribute of a function that declares the symbols. They serve its whole module."""


def symbols_of(module: ModuleOp) -> ShapeEnv | None:
    """None for a module that has no symbols, or has had all of them specialised."""
    env = declared_symbols(module)
    return env if env and env.facts.symbols else None


def declared_symbols(module: ModuleOp) -> ShapeEnv | None:
    """As `symbols_of`, but an empty ShapeEnv still tells how its symbols were specialised."""
    found = functions(module)
    for function in found:
        if isinstance(declared := function.attributes.get(SYMBOLS), SymbolsAttr):
            return declared.data
    types = (type for function in found for type in function.function_type.inputs)
    return env_of(n for type in types for n in extents_in(type))


def declare_symbols(module: ModuleOp, env: ShapeEnv) -> None:
    found = functions(module)
    for function in found:
        function.attributes.pop(SYMBOLS, None)
    if (env.facts.symbols or env.decisions) and found:
        main = next((f for f in found if f.sym_name.data == "main"), found[0])
        main.attributes[SYMBOLS] = SymbolsAttr(env)


def extents_in(attribute: Attribute) -> Iterator[int]:
    if isinstance(attribute, TensorType | MemRefType):
        try:
            shape, dtype = spec_of(attribute)
        except TypeError:
            # Upstream ops may have element types that GE lacks.
            if any(isinstance(part, DimsAttr) for part in attribute.parameters):
                raise
            return
        yield from (*shape, *(dtype.item.shape if dtype.item else ()))
    elif isinstance(attribute, ArrayAttr):
        yield from (n for item in attribute.data for n in extents_in(item))
    elif isinstance(attribute, ExtentAttr):
        yield from attribute.data.values
    elif isinstance(attribute, Numbers):
        yield from attribute.data


def symbols_in(root: Operation) -> set[str]:
    """The symbols in the types and the attributes of `root` and of the ops in it."""
    return {
        name
        for op in root.walk()
        for attribute in (*op.operand_types, *op.result_types, *op.attributes.values())
        for n in extents_in(attribute)
        if type(n) is Dim
        for name in n.polynomial.symbols()
    }


def rebind(module: ModuleOp, env: ShapeEnv, names: Mapping[str, str] | None = None) -> None:
    """Give every extent its present form, in the symbols of `env`, which may have other `names`."""
    converted: dict[int, tuple[Attribute, Attribute]] = {}

    def moved(n: int) -> int:
        return extent(n.polynomial.renamed(names or {}), env) if type(n) is Dim else n

    def respecified(spec: Spec) -> Spec:
        dtype = stack_of(respecified(spec.dtype.item)) if spec.dtype.item else spec.dtype
        return Spec(tuple(map(moved, spec.shape)), dtype)

    def convert(old: Attribute) -> Attribute:
        if id(old) not in converted:
            converted[id(old)] = old, rebuilt(old) if Dim in map(type, extents_in(old)) else old
        return converted[id(old)][1]

    def rebuilt(old: Attribute) -> Attribute:
        if isinstance(old, ExtentAttr):
            return extent_attribute(moved(old.data.values[0]))
        if isinstance(old, ArrayAttr):
            return ArrayAttr(map(convert, old.data))
        if isinstance(old, Numbers):
            return Numbers(tuple(map(moved, old.data)))
        make = tensor_type if isinstance(old, TensorType) else buffer_type
        return make(respecified(spec_of(old)))

    for op in module.walk():
        blocks = [block for region in op.regions for block in region.blocks]
        for value in (*op.results, *(argument for block in blocks for argument in block.args)):
            if (new := convert(value.type)) is not value.type:
                Rewriter.replace_value_with_new_type(value, new)
        op.attributes.update({name: convert(value) for name, value in op.attributes.items()})
        if isinstance(op, func.FuncOp):
            sides = op.function_type.inputs, op.function_type.outputs
            op.function_type = FunctionType.from_lists(*([*map(convert, side)] for side in sides))
    declare_symbols(module, env)


def settle(module: ModuleOp) -> None:
    """After staging, which may have unified symbols, let equal extents have equal types again."""
    env = declared_symbols(module)
    if env is not None and env.substitutions:
        rebind(module, env.fork())
