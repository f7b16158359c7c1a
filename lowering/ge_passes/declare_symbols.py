"""`ge-declare-symbols`"""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp, TensorType
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from msir.dialects.dtypes import UNKNOWN_EXTENT, Spec, spec_of, tensor_type
from msir.dialects.ge.unknowns import is_known
from msir.dialects.signature import entry_function, functions
from msir.dialects.symbolic import Dim, ShapeEnv, Symbol, identical
from msir.dialects.symbols import declare_symbols, declared_symbols
from msir.lowering.ge_passes.specialize import InferShapes


class DeclareSymbols(ModulePass):
    """Give each bare `?` among the entry function's arguments a symbol, and infer the rest.

    Expects `ge`. Symbols that an operator needs to be equal become one. Leaves no bare `?`, except
    where `ge-infer-shapes` would.

    Before:
        func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
          %sum = ge.Add(x1 = %x, x2 = %y) : tensor<?xf32>
          func.return %sum : tensor<?xf32>
        }

    After:
        func.func @main(%x: tensor<?xf32, #ge.dims<[s0]>>, %y: tensor<?xf32, #ge.dims<[s0]>>)
            -> tensor<?xf32, #ge.dims<[s0]>> attributes {ge.symbols = #ge.symbols<[s0]>} {
          %sum = ge.Add(x1 = %x, x2 = %y) : tensor<?xf32, #ge.dims<[s0]>>
          func.return %sum : tensor<?xf32, #ge.dims<[s0]>>
        }
    """

    name = "ge-declare-symbols"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not has_unknown_arguments(op):
            return
        entry, env = entry_function(op), declared_symbols(op) or ShapeEnv()

        def symbolic(spec: Spec) -> Spec:
            shape = [
                Dim(env.declare(Symbol()), env) if identical(n, UNKNOWN_EXTENT) else n
                for n in spec.shape
            ]
            return spec.reshaped(shape)

        declare_arguments(op, [symbolic(spec_of(argument.type)) for argument in entry.args], env)


def declare_arguments(module: ModuleOp, specs: Sequence[Spec], env: ShapeEnv) -> None:
    """Give the first arguments of the entry function these Specs, in symbols of `env`, and infer."""
    entry = entry_function(module)
    for argument, spec in zip(entry.args, specs):
        Rewriter.replace_value_with_new_type(argument, tensor_type(spec))
    outputs = entry.function_type.outputs.data
    entry.function_type = FunctionType.from_lists(entry.body.block.arg_types, outputs)
    declare_symbols(module, env)
    InferShapes().apply(Context(), module)


def has_unknown_arguments(module: ModuleOp) -> bool:
    found = functions(module)
    entries = [f for f in found if len(found) == 1 or f.sym_name.data == "main"]
    types = [type for entry in entries for type in entry.function_type.inputs]
    return all(isinstance(type, TensorType) for type in types) and not all(
        is_known(spec_of(type)) for type in types
    )
