"""`ms-compile`: write a model as native code that needs no Python."""

import argparse
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial

import msir
from msir.dialects import plugins
from msir.dialects.diagnostics import hint
from msir.lowering.compiling import compiling
from msir.lowering.driver import passes, placement
from msir.lowering.driver.shipping import prefix_of, ship
from msir.lowering.ge_passes.declare_symbols import DeclareSymbols
from msir.lowering.targets.processors import Architecture, architecture_of, processor_named
from msir.tools import files, formats, input_shapes, programs
from msir.tools.reporting import run_command

_FRAMEWORKS = {1: ("*.air", "*.mindir"), 3: ("*.pb", "*.pbtxt"), 5: ("*.onnx",)}
"""The files that each of atc's numbers stands for."""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ms-compile",
        description="Compile a model to an object file, a C header, its weights and a manifest.",
    )
    add = parser.add_argument
    add("file", nargs="?", metavar="MODEL", help=f"*.mlir, *.py, {', '.join(formats.FORMATS)}")
    add("-o", "--output", metavar="DIR/NAME", required=True, help="the files, without a suffix")
    add("--shared", action="store_true", help="also link DIR/libNAME.so, with $CC or cc")
    add("--target", metavar="TRIPLE", help="x86_64-linux-gnu or aarch64-linux-gnu")
    add("--cpu", default="", help="the processors to compile for, such as native or znver4,haswell")
    add("--version", action="version", version=f"%(prog)s {msir.__version__}")
    add = parser.add_argument_group("the model").add_argument
    add(
        "--input-shape",
        "--input_shape",
        "--input_shape_range",
        action="append",
        default=[],
        metavar="NAME:EXTENTS",
        help="such as 'x:-1,3,224,224;y:1~8': a number fixes an extent, and -1 or a range frees it",
    )
    add("--out-nodes", "--out_nodes", metavar="NAMES", help="the outputs, such as 'pool:0;logits'")
    add("--entry", metavar="NAME", help="in a .py file: a function, a Cell, or a Cell class")
    add("--arg", action="append", default=[], help="the next argument, such as tensor<?x3xf32>")
    add("--weights", metavar="W.safetensors", help="the weights that IR names")
    add("-p", "--passes", action="append", default=[], help="passes to run on the optimised graph")
    add("--load-ops", action="append", default=[], metavar="FILE.h", help="as for ms-opt")
    add("--load-plugin", action="append", default=[], metavar="FILE.py", help="as for ms-opt")
    add = parser.add_argument_group("atc's spellings").add_argument
    add("--model", help="the same as MODEL")
    add("--framework", type=int, help="1 for AIR or MindIR, 3 for TensorFlow, 5 for ONNX")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--dynamic_batch_size", metavar="1,2,4", help="the range of the -1 of each input")
    add("--dynamic_image_size", metavar="H,W;H,W", help="the ranges of the two -1 of each input")
    add("--dynamic_dims", metavar="A,B;C,D", help="the ranges of all the -1, in order")
    return parser


def _model_path(options: argparse.Namespace) -> str:
    if bool(options.file) == bool(options.model):
        raise ValueError("name the model once, as MODEL or with --model")
    path: str = options.file or options.model
    if options.framework is not None:
        if options.framework not in _FRAMEWORKS:
            error = ValueError(f"--framework={options.framework} is not supported")
            raise hint(error, "1 is MindSpore, 3 is TensorFlow and 5 is ONNX")
        if not any(fnmatchcase(path.lower(), each) for each in _FRAMEWORKS[options.framework]):
            kinds = " or ".join(_FRAMEWORKS[options.framework])
            raise ValueError(f"--framework={options.framework} is for {kinds}, but got {path}")
    if options.entry and not path.endswith(".py"):
        raise ValueError("--entry needs a .py input")
    if options.weights and (path.endswith(".py") or formats.is_model(path)):
        raise ValueError("--weights is for IR, and this input has weights of its own")
    if options.arg and (options.input_shape or formats.is_model(path)):
        raise ValueError("--arg is for Python or IR, and does not go with --input-shape")
    return path


def _linker(architecture: Architecture) -> list[str]:
    is_own = architecture is architecture_of(None)
    command = shlex.split(os.environ.get("CC", ""))
    command = command or ["cc" if is_own else f"{architecture.name}-linux-gnu-gcc"]
    if not shutil.which(command[0]):
        error = RuntimeError(f"--shared needs a C compiler to link, and there is no {command[0]}")
        raise hint(error, "install one, name it in CC, or leave --shared out")
    return command


def _link(linker: Sequence[str], stem: str) -> None:
    folder, name = os.path.split(os.path.abspath(stem))
    code, library = os.path.join(folder, f"{name}.o"), os.path.join(folder, f"lib{name}.so")
    command = [*linker, "-shared", code, "-lm", "-lpthread", "-o", library]
    if subprocess.run(command, stdin=subprocess.DEVNULL).returncode:
        raise RuntimeError(f"{shlex.join(command)} failed")


def _compile(options: argparse.Namespace) -> None:
    path, architecture = _model_path(options), architecture_of(options.target)
    # These would otherwise fail after the long part of the work.
    prefix_of(options.output)
    cpus = [name.strip() for name in options.cpu.split(",") if name.strip()]
    for name in cpus:
        processor_named(name, architecture)
    linker = _linker(architecture) if options.shared else None
    shapes = input_shapes.parse_shapes(options)
    plugins.load_installed()
    for plugin in options.load_plugin:
        plugins.load_file(plugin)
    for header in options.load_ops:
        msir.ge.load_ops(header)
    own = placement.placed_from(options.passes)
    with compiling():
        model = programs.open_program(path, options.entry, options.arg)
        if options.out_nodes:
            model = model.ending_at([*filter(None, map(str.strip, options.out_nodes.split(";")))])
        module, weights = model.to_module([*input_shapes.specs_for(model.inputs, shapes)])
        # Python has been through `jit`, which ran the passes of plug-ins.
        placed = own + (() if path.endswith(".py") else placement.process_wide())
        placement.run([DeclareSymbols(), passes.ToGe()], module, placed)
        names = [declared.name for declared in model.inputs]
        module = input_shapes.with_ranges(module, names, shapes)
        weights |= files.read_weights(options.weights) if options.weights else {}
        ship(module, weights, options.output, names, model.output_names, options.target, cpus)
    if linker:
        _link(linker, options.output)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(partial(_compile, _parser().parse_args(argv)))
