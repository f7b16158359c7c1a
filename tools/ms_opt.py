"""`ms-opt`: read IR or Python, run passes, and print or run the result."""

import argparse
import sys
from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from msir.dialects.diagnostics import hint
from msir.dialects.dtypes import Array, spec_of_array, tensor_type
from msir.dialects.signature import entry_function, signature_of
from msir.dialects.text import new_context, parse, to_text
from msir.dialects.verifier import verify
from msir.lowering import passes
from msir.lowering.frontend.conversion import compiling
from msir.runtime import backends, support
from msir.runtime.backends.native import to_llvm
from msir.runtime.backends.numpy import to_python
from msir.tools import expectations, files, inputs
from msir.tools.dot import to_dot
from msir.tools.reporting import report, run_command


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ms-opt", description="Transform, print and run msir's IR."
    )
    add = parser.add_argument
    add("file", nargs="?", help="a .mlir or .py file; standard input if left out")
    add(
        "-p",
        "--passes",
        action="append",
        default=[],
        help="passes and pipelines, as NAME,NAME{option=1}",
    )
    add(
        "-t",
        "--target",
        choices=("mlir", "numpy", "llvm", "dot"),
        help="what to print (default: mlir)",
    )
    add("-o", dest="out", metavar="OUT", help="write it to this file")
    add("--print-debuginfo", action="store_true", help="print source locations")
    add("--print-op-generic", action="store_true", help="print MLIR's generic form")
    add("--split-input-file", action="store_true", help="treat each part between // ----- alone")
    add("--verify-diagnostics", action="store_true", help="match errors with expected-error")
    add = parser.add_argument_group("Python input").add_argument
    add("--entry", metavar="NAME", help="a function, a Cell, or a Cell class without arguments")
    add("--arg", action="append", default=[], help="a type such as tensor<2x3xf32>, or a literal")
    add("--strict", action="store_true", help="compile at the STRICT syntax level")
    add("--save-weights", metavar="W.safetensors", help="write the weights that the IR names")
    add = parser.add_argument_group("running").add_argument
    add("--run", action="store_true", help="run the entry function")
    add("--input", action="append", default=[], metavar="X.npy", help="the next input")
    add("--weights", metavar="W.safetensors", help="the weights that the IR names")
    add("--backend", choices=backends.NAMES, help="default: native")
    add(
        "--output",
        metavar="OUT.npz",
        help="save the results as arr_0, arr_1, ... instead of printing them",
    )
    return parser


def _check_combination(options: argparse.Namespace) -> None:
    def forbid(names: Sequence[str], reason: str) -> None:
        for name in names:
            if getattr(options, name):
                flag = {"out": "-o", "target": "-t"}.get(name, f"--{name.replace('_', '-')}")
                raise ValueError(f"{flag} {reason}")

    if options.run:
        forbid(("target", "out"), "prints the program, so it does not go with --run")
    else:
        forbid(("input", "backend", "output", "weights"), "needs --run")
    if not (options.file or "").endswith(".py"):
        forbid(("entry", "arg", "strict", "save_weights"), "needs a .py input")


def _transform(module: ModuleOp, steps: Sequence[ModulePass]) -> ModuleOp:
    return passes.run(steps, module, new_context(), after=lambda _, changed: verify(changed))


def _print(module: ModuleOp, options: argparse.Namespace) -> str:
    if options.target == "numpy":
        return to_python(_transform(module, [passes.ToLoop()]))
    if options.target == "llvm":
        return to_llvm(_transform(module, [passes.ToNative()]))
    if options.target == "dot":
        return to_dot(module)
    return to_text(module, generic=options.print_op_generic, locations=options.print_debuginfo)


def _arguments(module: ModuleOp, paths: Sequence[str], weights: Mapping[str, Array]) -> list[Array]:
    slots = signature_of(entry_function(module)).arguments
    if (count := sum(slot.weight is None for slot in slots)) != len(paths):
        raise ValueError(f"the function takes {count} --input, got {len(paths)}")
    remaining, arrays = iter(paths), []
    for spec, weight in slots:
        if weight is not None and weight not in weights:
            raise hint(
                ValueError(f"the weight '{weight}' is missing"),
                "write it with --save-weights, and give it with --weights",
            )
        name = next(remaining) if weight is None else f"the weight '{weight}'"
        arrays.append(files.read_array(name) if weight is None else weights[weight])
        if (found := spec_of_array(arrays[-1])) != spec:
            raise ValueError(
                f"{name} is a {tensor_type(found)}, but the function takes a {tensor_type(spec)}"
            )
    return arrays


def _run(source: inputs.Source, options: argparse.Namespace) -> None:
    backend = options.backend or "native"
    module = _transform(source.module, [passes.for_backend(backend)])
    weights = source.weights | (files.read_weights(options.weights) if options.weights else {})
    arguments = _arguments(module, options.input, weights)
    results = backends.load(module, backend)(arguments)
    if options.output:
        return files.write_arrays(options.output, results)
    for position, result in enumerate(results):
        print(support.render(f"arr_{position} = {{0!p}}", [result]))


def _process(text: inputs.Text, steps: Sequence[ModulePass], options: argparse.Namespace) -> str:
    with compiling():
        if text.is_python:
            source = inputs.from_python(text, options.entry, options.arg, options.strict)
        else:
            source = inputs.Source(parse(text.content, text.file))
        _transform(source.module, steps)
        printed = "" if options.run else _print(source.module, options)
        if options.save_weights:
            # Written first, so that a later command in a pipe finds them.
            _transform(source.module, [passes.ToGe()])
            files.write_weights(options.save_weights, source.weights)
    if options.run:
        _run(source, options)
    return printed


def _main(options: argparse.Namespace) -> int:
    _check_combination(options)
    steps = [step for text in options.passes for step in passes.parse_passes(text)]
    whole = inputs.read_text(None if options.file == "-" else options.file)
    outputs, problems = [], []
    for text in whole.split() if options.split_input_file else [whole]:
        expected = expectations.read(text.content, text.file) if options.verify_diagnostics else []
        error = None
        try:
            outputs.append(_process(text, steps, options))
        except Exception as raised:
            error = raised
            outputs.append("")
        if options.verify_diagnostics:
            problems += expectations.complaints(expected, error, text.file)
        elif error is not None:
            problems.append(report(error))
    for problem in problems:
        print(problem, file=sys.stderr)
    if not options.run and not (problems and (options.out or len(outputs) == 1)):
        files.write(options.out, "// -----\n".join(outputs).encode())
    return 1 if problems else 0


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    return run_command(lambda: _main(options))
