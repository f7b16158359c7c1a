"""The driver of `ms-opt`, which acts on its parsed options."""

import json
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

import msir
from msir.dialects import plugins
from msir.dialects.dtypes import UNKNOWN_EXTENT, Array, spec_of_array
from msir.dialects.signature import entry_function, functions, signature_of
from msir.dialects.text import parse, to_text
from msir.lowering.compiling import compiling
from msir.lowering.driver import backends, passes, placement
from msir.lowering.ge_passes.specialize import specialize
from msir.lowering.importers.air.errors import NotRunnable
from msir.lowering.python.local_passes import covered_by
from msir.lowering.report import Recording, Report
from msir.lowering.targets.llvm import to_llvm
from msir.lowering.targets.numpy import to_python
from msir.lowering.targets.upstream import to_upstream
from msir.runtime import support
from msir.tools import expectations, files, formats, inputs, terminal
from msir.tools.catalogue import describe_passes
from msir.tools.dot import to_dot
from msir.tools.pass_manager import IRPrinter, PassManager
from msir.tools.reduce import reduce
from msir.tools.reporting import report
from msir.tools.semantics import SemanticsChecker


def drive(options: Namespace) -> int:
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        return _drive(options)


def _show_warning(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: object = None,
    line: object = None,
) -> None:
    terminal.complain(f"{filename}:{lineno}: warning: {message}")


def _drive(options: Namespace) -> int:
    plugins.load_installed()
    for path in options.load_plugin:
        plugins.load_file(path)
    for path in options.load_ops:
        msir.ge.load_ops(path)
    if options.list_passes:
        print(*describe_passes(), sep="\n")
        return 0
    if options.describe_ops is not None:
        for description in msir.ge.describe_ops(options.describe_ops):
            print(json.dumps(description))
        return 0
    if options.backend:
        backends.checked(options.backend)
    return _Driver(options).run()


def _loading_flags(options: Namespace) -> Iterator[str]:
    """The flags with which a reproducer loads the same plug-ins and headers from any folder."""
    for flag, paths in (("--load-plugin", options.load_plugin), ("--load-ops", options.load_ops)):
        for path in paths:
            yield from (flag, str(Path(path).resolve()))


def _announced(steps: Sequence[ModulePass], module: ModuleOp) -> Iterator[ModulePass]:
    """`steps`, with a warning before each that finds the module at another level than its own."""
    for step in steps:
        if level := placement.missing_level(step, module):
            terminal.complain(
                f"warning: {step.name} does nothing here, since it acts on `{level}` IR"
            )
        yield step


class _Driver:
    def __init__(self, options: Namespace) -> None:
        self._options = options
        self._steps = [step for text in options.passes for step in passes.parse_passes(text)]
        self._backend: str = options.backend or "native"
        self._inputs = [files.read_array(path) for path in options.input]
        self._manager = PassManager(
            list(_loading_flags(options)), keeps_reproducers=not options.verify_diagnostics
        )

    def run(self) -> int:
        options = self._options
        outputs: list[bytes] = []
        problems: list[str] = []
        for text in self._texts():
            output, complaints = self._attempt(text)
            outputs.append(output)
            problems += complaints
        sys.stdout.flush()
        for problem in problems:
            terminal.complain(problem)
        if options.time_passes:
            print(self._manager.times(), file=sys.stderr)
        # The parts that succeed are still shown, but a file is written whole or not at all.
        shows_the_rest = len(outputs) > 1 and not options.out
        if not options.run and (shows_the_rest or not problems):
            files.write(options.out, b"// -----\n".join(outputs))
        return 1 if problems else 0

    def _texts(self) -> list[inputs.Text]:
        file = self._options.file
        if file and formats.is_model(file):
            return [inputs.Text(file, "")]
        whole = inputs.read_text(None if file == "-" else file)
        return whole.split() if self._options.split_input_file else [whole]

    def _attempt(self, text: inputs.Text) -> tuple[bytes, list[str]]:
        """The output for `text`, and its diagnostics."""
        expects_errors = self._options.verify_diagnostics
        expected = expectations.read(text.content, text.file) if expects_errors else []
        output, error = b"", None
        try:
            output = self._process(text)
        except BrokenPipeError:
            raise
        except Exception as raised:
            error = raised
        if expects_errors:
            return output, list(expectations.complaints(expected, error, text.file))
        return output, [] if error is None else [report(error)]

    def _process(self, text: inputs.Text) -> bytes:
        options, manager = self._options, self._manager
        with compiling():
            try:
                source = self._read(text)
            except NotRunnable as error:
                return self._shown(error)
            module = source.module
            manager.observers = []
            if options.print_ir_after_all or options.print_ir_after_change:
                manager.observers.append(self._printer(module))
            if options.check_semantics:
                manager.observers.append(checker := self._checker(source))
            if options.report:
                manager.observers.append(recording := Recording(module))
            steps = chain(_announced(self._steps, module), self._needed())
            placed = placement.process_wide()
            if options.run:
                placement.check_backend(placed, self._backend)
            with covered_by(placed):
                manager.run(module, placement.interleaved(steps, module, placed))
            if options.check_semantics:
                checker.finish()
            if options.reduce:
                module = reduce(module, options.reduce)
            printed = b"" if options.run else self._print(module, source)
            if options.save_weights:
                # Written first, so that a later command in a pipe finds them.
                passes.run([passes.ToGe()], module, after=recording if options.report else None)
                files.write_weights(options.save_weights, source.weights)
        if options.run:
            self._execute(source)
        if options.report:
            title = options.entry or Path(text.file).name
            timed_on = self._backend if options.run else None
            Report.of(recording, module, title, timed_on).save(options.report)
        return printed

    def _shown(self, error: NotRunnable) -> bytes:
        """The listing of a model that has no IR, if the command asks for no more than to see it."""
        options = self._options
        needs_ir = ("run", "target", "report", "reduce", "check_semantics", "save_weights")
        if self._steps or any(getattr(options, name) for name in needs_ir):
            raise error
        terminal.complain(f"note: {error}")
        return error.listing.encode()

    def _printer(self, module: ModuleOp) -> IRPrinter:
        return IRPrinter(
            module,
            only_changes=not self._options.print_ir_after_all,
            generic=self._options.print_op_generic,
            locations=self._options.print_debuginfo,
        )

    def _checker(self, source: inputs.Source) -> SemanticsChecker:
        tolerance = self._options.tolerance
        flags = ["--check-semantics", "--backend", self._backend]
        if tolerance is not None:
            flags += ["--tolerance", str(tolerance)]
        return SemanticsChecker(
            source,
            self._backend,
            self._inputs or None,
            self._weights(source),
            tolerance,
            lambda step, before: self._manager.reproducer(step, before, *flags),
        )

    def _read(self, text: inputs.Text) -> inputs.Source:
        options = self._options
        if text.is_python:
            return inputs.from_python(text, options.entry, options.arg, options.strict)
        specs = [*map(inputs.parse_spec, options.arg)] or [*map(spec_of_array, self._inputs)]
        if formats.is_model(text.file):
            module, weights = formats.open_model(text.file).to_module(specs or None, self._inputs)
            return inputs.Source(module, stored=weights)
        # A pass that repairs IR must receive it unverified.
        repairs = any(getattr(step, "verifies_input", False) for step in self._steps[:1])
        module = parse(text.content, text.file, verified=not repairs)
        if options.arg or (specs and _has_unknown_extents(module)):
            specialize(module, specs)
        return inputs.Source(inputs.for_inputs(module, self._inputs) if self._inputs else module)

    def _needed(self) -> list[ModulePass]:
        """The passes that the chosen output needs."""
        if self._options.run:
            return [passes.for_backend(self._backend)]
        pipelines = {
            "numpy": passes.ToLoop,
            "upstream": passes.ToLoop,
            "llvm": passes.ToNative,
            "onnx": passes.ToGe,
            "air": passes.ToGe,
            "mindir": passes.ToGe,
        }
        return [pipelines[self._options.target]()] if self._options.target in pipelines else []

    def _print(self, module: ModuleOp, source: inputs.Source) -> bytes:
        options = self._options
        match options.target:
            case "onnx":
                return bytes(msir.onnx.write_module(module, self._weights(source)))
            case "air":
                from msir.ge._exporting import write_module

                return write_module(module, self._weights(source))
            case "mindir":
                from msir._mindir import writing

                return writing.write_module(module, self._weights(source))
            case "numpy":
                text = to_python(module)
            case "llvm":
                text = to_llvm(module)
            case "upstream":
                text = to_upstream(module)
            case "dot":
                text = to_dot(module)
            case _:
                text = to_text(
                    module, generic=options.print_op_generic, locations=options.print_debuginfo
                )
        if options.out in (None, "-"):
            text = terminal.highlighted(text, sys.stdout, options.target == "numpy")
        return text.encode(errors="replace")

    def _weights(self, source: inputs.Source) -> dict[str, Array]:
        path = self._options.weights
        return source.weights | (files.read_weights(path) if path else {})

    def _execute(self, source: inputs.Source) -> None:
        slots = signature_of(entry_function(source.module)).arguments
        arguments = files.arguments_for(
            slots, self._inputs, self._weights(source), self._options.input
        )
        results = backends.load(source.module, self._backend)(arguments)
        if self._options.output:
            return files.write_arrays(self._options.output, results)
        for position, result in enumerate(results):
            print(support.render(f"arr_{position} = {{0!p}}", [result]))


def _has_unknown_extents(module: ModuleOp) -> bool:
    slots = signature_of(entry_function(module)).arguments if functions(module) else []
    return any(UNKNOWN_EXTENT in slot.spec.shape for slot in slots)
