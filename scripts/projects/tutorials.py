"""The beginner tutorials of mindspore-ai/docs. Each page's code cells run as one script."""

import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from projects.pictures import write_mnist
from projects.workspace import NUMBER, Failure, Workspace, at_least, falling, figures, project

tutorial = project("docs", "tutorials/source_en/beginner")

CELL = re.compile(
    r"^ *```python\n(?P<code>.*?)^ *```\n(?:\s*^ *```text\n(?P<shown>.*?)^ *```)?", re.M | re.S
)
END_OF_CELL = "<end of cell>"

DOWNLOAD = '''\
def download(url, path, **options):
    """Stands in for the package of this name. The files are there already."""
    return path
'''


class Cell(NamedTuple):
    code: str
    printed: str
    shown: str
    """The output that the page shows for the cell, if there is any."""


def run_page(work: Workspace, name: str, without: Sequence[str] = ()) -> list[Cell]:
    """Run the cells, apart from those whose code contains a string of `without`."""
    page = (work.folder / f"{name}.md").read_text(encoding="utf-8")
    cells = [cell for cell in CELL.finditer(page) if not contains(cell["code"], without)]
    script = ""
    for cell in cells:
        # Each line keeps its number, so that an error points into the page.
        script += "\n" * (page.count("\n", 0, cell.start("code")) - script.count("\n"))
        script += f"{textwrap.dedent(cell['code'])}print({END_OF_CELL!r})\n"
    (work.folder / f"page_{name}.py").write_text(script, encoding="utf-8")
    (work.folder / "download.py").write_text(DOWNLOAD, encoding="utf-8")
    # The pages print the loss of every hundredth batch of 64.
    write_mnist(work.folder / "MNIST_Data/train", "train", 101 * 64)
    write_mnist(work.folder / "MNIST_Data/test", "t10k", 320)
    work.environment["MPLBACKEND"] = "agg"
    printed = work.run(f"page_{name}.py").split(END_OF_CELL)
    return [Cell(cell["code"], ours, cell["shown"] or "") for cell, ours in zip(cells, printed)]


def contains(code: str, fragments: Sequence[str]) -> bool:
    return any(fragment in code for fragment in fragments)


def as_shown(cells: list[Cell], but: Sequence[str] = ()) -> str:
    """Check that the cells print the numbers that the page shows, to float32's precision."""
    compared = [cell for cell in cells if cell.shown and not contains(cell.code, but)]
    for cell in compared:
        # A dtype's width is left out, since the pages show Int32 where MindSpore 2.10 has Int64.
        ours, theirs = (
            [float(number) for number in re.findall(rf"(?<!\w){NUMBER}", text)]
            for text in (cell.printed, cell.shown)
        )
        if len(ours) != len(theirs) or not np.allclose(ours, theirs, rtol=1e-5, atol=0):
            raise Failure(f"the cell\n{cell.code}prints{cell.printed}instead of\n{cell.shown}")
    return f"{len(cells)} cells, {at_least('outputs as on the page:', len(compared), 1)}"


def learnt(cells: list[Cell]) -> str:
    log = "".join(cell.printed for cell in cells)
    accuracy = at_least("accuracy", figures("Accuracy:", log)[-1] / 100, 0.9)
    return f"{len(cells)} cells, {falling(figures(r'(?m:^)loss:', log))}, {accuracy}"


@tutorial
def quick_start(work: Workspace) -> str:
    return learnt(run_page(work, "quick_start"))


@tutorial
def tensor(work: Workspace) -> str:
    return as_shown(run_page(work, "tensor"), but=["init=Normal()"])


@tutorial
def dataset(work: Workspace) -> str:
    shuffled = ["RandomAccessDataset", "loader = [np.array(0)"]
    return as_shown(run_page(work, "dataset"), but=[*shuffled, "download"])


@tutorial
def model(work: Workspace) -> str:
    random = ["logits = model(X)", "argmax", "Before ReLU", "parameters_and_names"]
    return as_shown(run_page(work, "model"), but=random)


@tutorial
def autograd(work: Workspace) -> str:
    # The page has the outputs of these two cells in the wrong places.
    misplaced = ["grad(function_with_logits, (2, 3))", "grad(function_stop_gradient"]
    return as_shown(run_page(work, "autograd"), but=misplaced)


@tutorial
def train(work: Workspace) -> str:
    return learnt(run_page(work, "train"))


@tutorial
def save_load(work: Workspace) -> str:
    # One cell is indented with no-break spaces, which Python rejects.
    # The cells that define a Model are there to show exports that fail.
    cells = run_page(work, "save_load", without=["class Model(", "\N{NO-BREAK SPACE}"])
    (loading,) = (cell for cell in cells if "load_param_into_net" in cell.code)
    if (not_loaded := loading.printed.strip()) != "[]":
        raise Failure(f"these parameters were not loaded: {not_loaded}")
    graph_cells = [cell for cell in cells if "GraphCell" in cell.code]
    return f"{len(cells)} cells, every parameter loaded; MindIR: {as_shown(graph_cells)}"


@tutorial
def accelerate_with_static_graph(work: Workspace) -> str:
    cells = run_page(work, "accelerate_with_static_graph")
    for cell in cells:
        logits = np.array(figures("", cell.printed))
        # Each cell feeds 64 equal images to a network with 10 outputs.
        if logits.size != 640 or not np.allclose(logits, np.tile(logits[:10], 64), atol=1e-5):
            raise Failure(f"the cell\n{cell.code}prints{cell.printed}")
    return f"{len(cells)} cells, each with 64 equal rows of logits"


@tutorial
def mixed_precision(work: Workspace) -> str:
    cells = run_page(work, "mixed_precision")
    log = "".join(cell.printed for cell in cells)
    by_hand, by_model = (falling(figures(label, log)) for label in ("loss:", "loss is"))
    return f"{len(cells)} cells, {by_hand} by hand, {by_model} with Model"
