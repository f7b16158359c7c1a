"""Write the MindIR files of the tests, and MindSpore's results for them. It needs MindSpore 2.10.

python scripts/record_mindir_samples.py test/api/mindir/samples
"""

import argparse
import inspect
from pathlib import Path

import mindspore as ms
import numpy as np
from check_mindir import Program, flattened
from mindir_programs import cells
from mindir_programs.expressions import inputs
from mindspore.train import serialization

FIXED = """
    Analysis ChosenLayer CountedByPython Counter Jumps NestedLoops SequentialLoops StateInLoop
    Structured Writes
""".split()  # noqa: SIM905
FREE = """
    Branch BranchOnShape MintBlock MixedIndices Raising RangeOverTheBatch SmallCnn SteppedWrites
""".split()  # noqa: SIM905


def program_of(name: str) -> Program:
    cell = getattr(cells, name)
    return Program(name, cell, [*inspect.signature(cell.construct).parameters][1:], name in FREE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    ms.set_context(mode=ms.GRAPH_MODE)
    recorded = {}
    for program in map(program_of, (*FIXED, *FREE)):
        program.export(folder / program.title)
        net = program.network()
        for call in range(3):
            given = [inputs(call, 2 + call * program.is_dynamic)[x] for x in program.arguments]
            results = flattened(net(*map(ms.Tensor, given)))
            for kind, arrays in (("x", given), ("y", results)):
                recorded |= {f"{program.title}.{call}.{kind}{at}": x for at, x in enumerate(arrays)}
    np.savez_compressed(folder / "results.npz", **recorded)
    for cell in cells.REFUSED:
        program_of(cell.__name__).export(folder / cell.__name__)
    # MindSpore writes the weights to a file of their own once they exceed this many KiB.
    serialization.TOTAL_SAVE = 0
    program_of("SmallCnn").export(folder / "External")


if __name__ == "__main__":
    main()
