"""`ms-opt`: read IR, Python or a model file, run passes, and print or run the result."""

import argparse
from collections.abc import Sequence

import msir
from msir.tools.driver import drive
from msir.tools.formats import FORMATS, is_model
from msir.tools.reporting import run_command

_SPELLINGS = {"out": "-o", "target": "-t", "passes": "-p", "file": "an input file"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ms-opt", description="Transform, print and run msir's IR."
    )

    add = parser.add_argument
    add("file", nargs="?", help=f"*.mlir, *.py, {', '.join(FORMATS)}; standard input if left out")
    add(
        "-p",
        "--passes",
        "--pass-pipeline",
        action="append",
        default=[],
        help="passes and pipelines, as NAME,NAME{option=1}",
    )
    for name in ("canonicalize", "cse"):
        add(f"--{name}", action="append_const", const=name, dest="passes", help=f"as -p {name}")
    add(
        "-t",
        "--target",
        choices=("mlir", "numpy", "llvm", "upstream", "dot", "onnx", "air", "mindir"),
        help="what to print (default: mlir)",
    )
    add("-o", dest="out", metavar="OUT", help="write it to this file")
    add("--print-debuginfo", action="store_true", help="print source locations")
    add("--print-op-generic", action="store_true", help="print MLIR's generic form")
    add("--list-passes", action="store_true", help="list the passes and their options")
    add(
        "--describe-ops",
        nargs="*",
        metavar="FILE.h",
        help="print ge's prototypes, or those of headers, as JSON lines",
    )
    add(
        "--load-ops",
        action="append",
        default=[],
        metavar="FILE.h",
        help="declare the REG_OP prototypes of a header",
    )
    add(
        "--load-plugin",
        action="append",
        default=[],
        metavar="FILE.py",
        help="import passes, dialects, operators and back ends",
    )
    add("--version", action="version", version=f"%(prog)s {msir.__version__}")
    add = parser.add_argument_group("the input").add_argument
    add(
        "--entry",
        metavar="NAME",
        help="in a .py file: a function, a Cell, or a Cell class without arguments",
    )
    add(
        "--arg",
        action="append",
        default=[],
        help="the next argument: a type such as tensor<2x3xf32>, or for Python a literal",
    )
    add("--strict", action="store_true", help="compile Python at the STRICT syntax level")
    add("--save-weights", metavar="W.safetensors", help="write the weights that the IR names")
    add = parser.add_argument_group("running").add_argument
    add("--run", action="store_true", help="run the entry function")
    add("--input", action="append", default=[], metavar="X.npy", help="the next input")
    add("--weights", metavar="W.safetensors", help="the weights that the IR names")
    add("--backend", help="interp, numpy, native (the default), or that of a plug-in")
    add(
        "--output",
        metavar="OUT.npz",
        help="save the results as arr_0, arr_1, ... instead of printing them",
    )
    add = parser.add_argument_group("testing and debugging passes").add_argument
    add(
        "--split-input-file",
        action="store_true",
        help="treat each part between lines of // ----- alone",
    )
    add(
        "--verify-diagnostics",
        action="store_true",
        help="match errors with expected-error comments",
    )
    add(
        "--print-ir-after-all",
        action="store_true",
        help="print the IR to standard error after each pass",
    )
    add(
        "--print-ir-after-change",
        action="store_true",
        help="the same, only for passes that change it",
    )
    add("--time-passes", action="store_true", help="print the time of each pass to standard error")
    add(
        "--check-semantics",
        action="store_true",
        help="run the IR after each pass, and name the first that changes a result",
    )
    add(
        "--tolerance",
        type=float,
        help="the change that is allowed, as a share of a result's largest element",
    )
    add(
        "--reduce",
        metavar="COMMAND",
        help="shrink the IR while a shell command fails on it; {} stands for the file",
    )
    add(
        "--report",
        metavar="OUT.html",
        help="write a page that shows each stage; with --run, also the kernels' times",
    )
    return parser


def _spelling(name: str) -> str:
    return _SPELLINGS.get(name, f"--{name.replace('_', '-')}")


def _check_combination(options: argparse.Namespace) -> None:
    defaults = vars(_parser().parse_args([]))
    given = [name for name, value in vars(options).items() if value != defaults[name]]

    def forbid(names: Sequence[str], reason: str) -> None:
        for name in names:
            if name in given:
                raise ValueError(f"{_spelling(name)} {reason}")

    file = options.file or ""
    prints_mlir = options.target in (None, "mlir")

    for query in ("list_passes", "describe_ops"):
        if query in given:
            others = [name for name in given if name not in (query, "load_plugin", "load_ops")]
            forbid(others, f"does not go with {_spelling(query)}")
    if options.run:
        forbid(("target", "out", "reduce"), "prints the program, so it does not go with --run")
    else:
        forbid(["output"], "needs --run")
    if not (options.run or options.check_semantics):
        reason = "needs --run or --check-semantics"
        # A model takes its shapes, and the values that decide them, from its inputs.
        if not is_model(file):
            forbid(["input"], reason)
        elif options.input:
            forbid(["arg"], "does not go with --input, which gives the types too")
        forbid(["backend"], reason)
        if options.target not in ("onnx", "air", "mindir"):
            forbid(["weights"], reason)
    if not options.check_semantics:
        forbid(["tolerance"], "needs --check-semantics")
    elif not 0 <= (options.tolerance or 0) < float("inf"):
        raise ValueError(f"--tolerance must be 0 or more, got {options.tolerance}")
    if not prints_mlir:
        forbid(["reduce"], "prints IR, so it does not go with -t")
    prints_stages = options.print_ir_after_all or options.print_ir_after_change
    if (options.run or not prints_mlir) and not prints_stages:
        forbid(("print_debuginfo", "print_op_generic"), "has no IR to print")
    if options.split_input_file:
        forbid(
            ("output", "report", "reduce", "save_weights"),
            "takes one module, so it does not go with --split-input-file",
        )
    if options.reduce:
        forbid(("report", "save_weights"), "does not go with --reduce")
    if not file.endswith(".py"):
        forbid(("entry", "strict"), "needs a .py input")
    if not (file.endswith(".py") or is_model(file)):
        forbid(["save_weights"], "needs a .py input or a model")
    if is_model(file):
        forbid(("split_input_file", "verify_diagnostics"), "needs a text input")


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)

    def command() -> int:
        _check_combination(options)
        return drive(options)

    return run_command(command)
