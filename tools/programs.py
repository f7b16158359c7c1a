"""Python and IR text as model files, so that `ms-compile` treats all its inputs alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, FunctionType, ModuleOp

from msir.dialects.diagnostics import unknown_name
from msir.dialects.dtypes import UNKNOWN_EXTENT, Array, Spec
from msir.dialects.signature import entry_function, signature_of
from msir.dialects.symbolic import identical, symbol
from msir.dialects.symbolic.binding import binding_axes
from msir.dialects.symbols import rebind, settle, symbols_of
from msir.dialects.text import parse
from msir.lowering.driver import passes
from msir.lowering.driver.declarations import positional_names
from msir.lowering.driver.variants import Boundary
from msir.lowering.ge_passes.specialize import specialize
from msir.lowering.importers.core.model_files import ModelFile
from msir.lowering.importers.core.network import InputDeclaration
from msir.lowering.to_loop.conversion import is_on_tensors
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.trees import map_tensors
from msir.tools import formats, inputs
from msir.train._shipping import traced_with_state


def open_program(path: str, entry: str | None, arguments: Sequence[str]) -> ModelFile:
    if formats.is_model(path):
        return formats.open_model(path)
    text = inputs.read_text(path)
    if text.is_python:
        return _from_python(inputs.from_python(text, entry, arguments, strict=False))
    module = parse(text.content, text.file)
    if arguments:
        specialize(module, [*map(inputs.parse_spec, arguments)])
    if not any(isinstance(op, func.FuncOp) and op.sym_name.data == "main" for op in module.ops):
        passes.run([passes.ToGe()], module)
    return _ModuleFile(module, {}, [x.name_hint for x in entry_function(module).args])


def _from_python(source: inputs.Source) -> "_ModuleFile":
    assert source.program is not None
    function = source.program.function
    arguments = map_tensors(_placeholder, [*source.program.args])
    trace = traced_with_state(function, arguments)
    pairs = zip(positional_names(function), arguments or trace.signature)
    return _ModuleFile(trace.module, trace.weights, [n for n, x in pairs if isinstance(x, Tensor)])


def _placeholder(x: Tensor) -> Tensor:
    return Tensor(shape=[None if n < 0 else n for n in x.shape], dtype=x.dtype)


@dataclass(frozen=True)
class _ModuleFile:
    module: ModuleOp
    weights: Mapping[str, Array]
    names: Sequence[str | None]
    """Those that the first arguments have."""
    chosen: Sequence[str] = ()

    @property
    def inputs(self) -> list[InputDeclaration]:
        slots, names = (
            signature_of(entry_function(self.module)).arguments,
            dict(enumerate(self.names)),
        )
        return [
            InputDeclaration(
                names.get(at) or f"input_{at}",
                spec.dtype,
                tuple(n if type(n) is int and n != UNKNOWN_EXTENT else "?" for n in spec.shape),
            )
            for at, (spec, weight, _) in enumerate(slots)
            if weight is None
        ]

    def _outputs(self) -> dict[str, int]:
        slots = signature_of(entry_function(self.module)).results
        places = (at for at, slot in enumerate(slots) if slot.weight is None)
        return {f"output_{number}": at for number, at in enumerate(places)}

    @property
    def output_names(self) -> Sequence[str]:
        return self.chosen or [*self._outputs()]

    def ending_at(self, names: Sequence[str]) -> "_ModuleFile":
        if not is_on_tensors(entry_function(self.module)):
            raise ValueError("the results of `loop` IR cannot be chosen")
        for name in names:
            if name not in self._outputs():
                raise unknown_name("the program's list of outputs", name, self._outputs())
        return replace(self, chosen=names)

    def to_module(
        self, shapes: Sequence[Spec] | None, values: Sequence[Array] = ()
    ) -> tuple[ModuleOp, dict[str, Array]]:
        """It changes the module, so it serves once."""
        if self.chosen:
            _keep_results(
                entry_function(self.module), [*map(self._outputs().__getitem__, self.chosen)]
            )
        if shapes is not None and [*shapes] != [each.spec() for each in self.inputs]:
            for declared, spec in zip(self.inputs, shapes):
                declared.check(spec)
            (_fix_symbols if symbols_of(self.module) else specialize)(self.module, shapes)
        return self.module, dict(self.weights)


def _fix_symbols(module: ModuleOp, specs: Sequence[Spec]) -> None:
    """Replace each symbol by the extent that `specs` gives it, if they do."""
    env, patterns = Boundary.of(module)
    values = {
        name: (specs[at].shape[axis] - offset) // factor
        for name, factor, offset, at, axis in binding_axes(patterns)
        if specs[at].shape[axis] != UNKNOWN_EXTENT
    }
    rebind(module, env := env.fork(values))
    for name, value in values.items():
        env.unify(env.resolved(symbol(name) - value))
    settle(module)
    for spec, pattern in zip(specs, Boundary.of(module).patterns):
        if not all(n == UNKNOWN_EXTENT or identical(n, m) for n, m in zip(spec.shape, pattern)):
            raise ValueError(f"the program cannot take {spec} beside its other inputs")


def _keep_results(function: func.FuncOp, positions: Sequence[int]) -> None:
    """The next values of state stay too."""
    slots, end = signature_of(function).results, function.get_return_op()
    assert end is not None
    kept = [*positions, *(at for at, slot in enumerate(slots) if slot.weight is not None)]
    end.operands = [end.operands[at] for at in kept]
    function.function_type = FunctionType.from_lists(
        function.function_type.inputs.data, end.operand_types
    )
    if function.res_attrs:
        function.res_attrs = ArrayAttr(function.res_attrs.data[at] for at in kept)
