"""Pass small programs between MindSpore and msir as MindIR, both ways.

    python scripts/check_mindir.py write FOLDER [PATTERN]     # with MindSpore 2.10
    ms-run scripts/check_mindir.py load FOLDER [PATTERN]
    ms-run scripts/check_mindir.py export FOLDER [PATTERN]
    python scripts/check_mindir.py read FOLDER [PATTERN]      # with MindSpore 2.10

`write` exports each program, with fixed shapes and with a free batch axis, and records its results.
`load` runs those files. `export` writes each program anew, and `read` runs the new files. Where
MindSpore has no CPU kernel for a program, and for those in `EXPORT_ONLY`, the results expected are
those of its source in msir.
"""

import argparse
import ast
import hashlib
import importlib
import inspect
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindir_programs.cells import CELLS
from mindir_programs.expressions import BATCHED, EXPRESSIONS, LAYERS, inputs
from mindir_programs.rare import EXPORT_ONLY, RARE_EXPRESSIONS, RARE_LAYERS

SOURCE = """\
import mindspore as ms
from mindspore import mint, nn, ops
from mindspore.mint.nn import functional as F

class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layer = {layer}

    def construct(self, {arguments}):
        return {expression}
"""


class Unavailable(Exception):
    """An earlier step made no file for this program."""


class Program(NamedTuple):
    title: str
    make: Callable[[], Any]
    arguments: list[str]
    is_dynamic: bool = False
    is_export_only: bool = False

    def path(self, folder: Path, suffix: str) -> Path:
        return folder / f"{hashlib.sha256(self.title.encode()).hexdigest()[:10]}.{suffix}"

    def model(self, folder: Path, writer: str) -> Path:
        """A model whose weights are in a folder of their own has another name."""
        apart = self.path(folder, f"{writer}_graph.mindir")
        return apart if apart.exists() else self.path(folder, f"{writer}.mindir")

    def network(self) -> Any:
        if self.is_export_only:
            ms.set_seed(0)
        net, generator = self.make().set_train(False), np.random.default_rng(0)
        for name, parameter in sorted(net.parameters_and_names()):
            value = generator.uniform(0.5 if "var" in name else -0.5, 0.9, parameter.shape)
            parameter.set_data(ms.Tensor(value, parameter.dtype))
        return net

    def export(self, path: Path) -> None:
        examples = [ms.Tensor(inputs(0)[name]) for name in self.arguments]
        for at, (name, x) in enumerate(zip(self.arguments, examples)):
            if self.is_dynamic and name in BATCHED:
                examples[at] = ms.Tensor(shape=[None, *x.shape[1:]], dtype=x.dtype)
        ms.export(self.network(), *examples, file_name=str(path), file_format="MINDIR")

    def results(self, net: Any) -> list[np.ndarray]:
        """Those of three calls in a row, so that state and both sides of a branch show."""
        calls = [inputs(seed, 2 + seed * self.is_dynamic) for seed in range(3)]
        found: list[np.ndarray] = []
        for given in calls:
            found += flattened(net(*(ms.Tensor(given[name]) for name in self.arguments)))
        return found


def flattened(result: Any) -> list[np.ndarray]:
    if isinstance(result, tuple | list):
        return [array for item in result for array in flattened(item)]
    return [np.array(result.asnumpy() if isinstance(result, ms.Tensor) else result)]


def programs(folder: Path) -> Iterator[Program]:
    def made(source: str) -> Any:
        # MindSpore reads a network's source from its file.
        path = folder / f"net_{hashlib.sha256(source.encode()).hexdigest()[:10]}.py"
        path.write_text(source)
        importlib.invalidate_caches()
        return importlib.import_module(path.stem).Net()

    def generated(title: str, expression: str, layer: str = "None") -> Program:
        used = {node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name)}
        names = sorted(used & inputs(0).keys())
        source = SOURCE.format(layer=layer, arguments=", ".join(names), expression=expression)
        return Program(title, partial(made, source), names)

    sys.path.append(str(folder))
    for line in EXPRESSIONS + RARE_EXPRESSIONS + EXPORT_ONLY:
        for item in ast.parse(f"[{line}]", mode="eval").body.elts:  # type: ignore[attr-defined]
            text = ast.unparse(item)
            yield generated(text, text)._replace(is_export_only=line in EXPORT_ONLY)
    for layer, arguments in LAYERS + RARE_LAYERS:
        yield generated(layer, f"self.layer({arguments})", layer)
    for cell in CELLS:
        yield Program(cell.__name__, cell, [*inspect.signature(cell.construct).parameters][1:])


def write(program: Program, folder: Path) -> str:
    """MindSpore crashes on a few programs. Repeating the command then continues after that one."""
    if program.is_export_only:
        return "left to msir"
    if program.path(folder, "tried").exists():
        return "tried before"
    program.path(folder, "tried").touch()
    try:
        program.export(program.path(folder, "mindspore.mindir"))
    except Exception:
        return "not exported by MindSpore"
    try:
        np.savez(program.path(folder, "npz"), *program.results(program.network()))
    except Exception:
        return "exported, but not run by MindSpore"
    return "exported and run"


def compare(program: Program, folder: Path, writer: str) -> str:
    if not (path := program.model(folder, writer)).exists():
        raise Unavailable
    is_recorded = program.path(folder, "npz").exists()
    expected = np.load(program.path(folder, "npz" if is_recorded else "source.npz")).values()

    def reloading(*arguments: Any) -> Any:
        return ms.nn.GraphCell(ms.load(str(path)))(*arguments)

    # MindSpore cannot call one GraphCell with control flow for two shapes, whoever wrote its file.
    # Any other is loaded once, since loading resets the Parameters that it updates.
    reloads = program.is_dynamic and writer == "msir" and b"Switch" in path.read_bytes()
    found = program.results(reloading if reloads else ms.nn.GraphCell(ms.load(str(path))))
    for actual, wanted in zip(found, expected, strict=True):
        if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
            raise ValueError(f"{actual.dtype}{actual.shape} is not {wanted.dtype}{wanted.shape}")
        if wanted.dtype.kind in "iu":
            np.testing.assert_array_equal(actual, wanted)
        else:
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-4)
    return f"agrees with {'MindSpore' if is_recorded else 'the source in msir'}"


def record_source(program: Program, folder: Path) -> None:
    if not (program.is_export_only or program.model(folder, "mindspore").exists()):
        raise Unavailable
    if not program.path(folder, "npz").exists():
        np.savez(program.path(folder, "source.npz"), *program.results(program.network()))


def load(program: Program, folder: Path) -> str:
    record_source(program, folder)
    return compare(program, folder, "mindspore")


def export(program: Program, folder: Path) -> str:
    record_source(program, folder)
    program.path(folder, "read").unlink(missing_ok=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        program.export(path := program.path(folder, "msir.mindir"))
    if any("the network fixes" in str(each.message) for each in caught):
        path.unlink()
        return "not exported with a free axis"
    return "exported"


def read(program: Program, folder: Path) -> str:
    """As with `write`, repeating the command continues after a crash."""
    note = program.path(folder, "read")
    if not note.exists():
        note.write_text("MindSpore crashed")
        try:
            note.write_text(compare(program, folder, "msir"))
        except Exception:
            note.unlink()
            raise
    if not (outcome := note.read_text()).startswith("agrees"):
        raise RuntimeError(outcome)
    return outcome


def main() -> int:
    actions = {action.__name__: action for action in (write, load, export, read)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=actions)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for titles")
    parser.add_argument("--backend", help="msir's back end; numpy compiles the fastest")
    options = parser.parse_args()
    if options.backend:
        ms.set_context(backend=options.backend)
    options.folder.mkdir(exist_ok=True)
    ms.set_context(mode=ms.GRAPH_MODE)
    fixed = [*programs(options.folder)]
    free = [
        each._replace(title=f"{each.title} with a free batch", is_dynamic=True)
        for each in fixed
        if set(each.arguments) & set(BATCHED)
    ]
    outcomes = Counter[str]()
    for program in (each for each in fixed + free if re.search(options.pattern, each.title)):
        try:
            outcomes[actions[options.action](program, options.folder)] += 1
        except Unavailable:
            outcomes["no file"] += 1
        except Exception as error:
            outcomes["FAILED"] += 1
            message = " ".join(f"{type(error).__name__}: {error}".split())
            print(f"{program.path(Path(), '')} {program.title}: {message:.300}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    return "FAILED" in outcomes


if __name__ == "__main__":
    sys.exit(main())
