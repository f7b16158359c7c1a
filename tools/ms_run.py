"""`ms-run`: `python`, with `mindspore` resolving to `msir`."""

import argparse
import os
import runpy
import sys
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import ModuleType

from msir.dialects import plugins
from msir.lowering.driver import backends, placement
from msir.runtime.distributed.launch import process_count
from msir.runtime.settings import settings
from msir.tools import alias
from msir.tools.decoding import python_text
from msir.tools.launching import end_job, launch
from msir.tools.reporting import run_command


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ms-run",
        usage="%(prog)s [options] (SCRIPT | -m MODULE) [ARG ...]",
        description="Run a MindSpore program on msir.",
    )
    parser.add_argument(
        "-n", dest="count", type=int, default=1, help="start so many processes, on MPI"
    )
    parser.add_argument("--strict", action="store_true", help="compile at the STRICT syntax level")
    parser.add_argument(
        "--backend", default=settings.backend, help="interp, numpy, native, or that of a plug-in"
    )
    parser.add_argument(
        "--load-plugin",
        action="append",
        default=[],
        metavar="FILE.py",
        help="import a plug-in first",
    )
    parser.add_argument(
        "-p",
        "--passes",
        action="append",
        default=[],
        metavar="[STAGE:]PASS,...",
        help="run passes on every compiled graph, at forward, ge (the default), loop or scheduled",
    )
    parser.add_argument(
        "--dump-ir", metavar="DIR", help="write the IR after each pass to this folder"
    )
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="run a module as a script"
    )
    parser.add_argument("script", nargs=argparse.REMAINDER, help="the script, and its arguments")
    return parser


def _placed(text: str) -> placement.Placed:
    stage, colon, steps = text.partition(":")
    # An option of a pass may have a colon too.
    has_stage = colon and "{" not in stage
    return placement.at(stage.strip(), steps) if has_stage else placement.at("ge", text)


def _run_script(path: str) -> None:
    os.stat(path)
    sys.path[0] = os.path.dirname(os.path.realpath(path))
    # As under `python`, the source is still found after the script changes directory.
    file = os.path.abspath(path)
    if not os.path.isfile(path) or zipfile.is_zipfile(path) or path.endswith(".pyc"):
        runpy.run_path(file, run_name="__main__")
        return
    code = compile(python_text(Path(path).read_bytes(), path), file, "exec", dont_inherit=True)
    # `runpy` would put the absolute path into `sys.argv` too.
    script, launcher = ModuleType("__main__"), sys.modules["__main__"]
    script.__file__, sys.modules["__main__"] = file, script
    try:
        exec(code, vars(script))
    finally:
        sys.modules["__main__"] = launcher


def _run_module(name: str) -> None:
    sys.path[0] = os.getcwd()
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    argv = sys.argv[1:] if argv is None else argv
    options = parser.parse_args(argv)
    sys.argv = [*(options.module or ()), *options.script]
    if not sys.argv:
        parser.error("give a script, or -m and a module")
    if options.count < 1 or len({1, options.count, process_count()}) > 2:
        parser.error("-n must be 1 or more, and agree with a launcher that is running")
    if options.count > process_count():
        return run_command(partial(launch, options.count, argv))
    settings.strict = options.strict
    settings.dump_directory = options.dump_ir and os.path.abspath(options.dump_ir)
    alias.install()

    def command() -> None:
        for path in options.load_plugin:
            plugins.load_file(path)
        settings.backend = backends.checked(options.backend)
        settings.passes += tuple(map(_placed, options.passes))
        (_run_module if options.module else _run_script)(sys.argv[0])

    try:
        status = run_command(command, "" if options.module else sys.argv[0])
    except SystemExit as exit:
        end_job(exit.code)
        raise
    end_job(status)
    return status
