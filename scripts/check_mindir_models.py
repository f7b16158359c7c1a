"""Pass one model of each family of mindcv 0.3.0 between MindSpore and msir as MindIR, both ways.

    pip install --no-deps mindcv==0.3.0 tqdm
    python scripts/check_mindir_models.py write FOLDER [MODEL ...]    # with MindSpore 2.10
    ms-run scripts/check_mindir_models.py exchange FOLDER [MODEL ...]
    python scripts/check_mindir_models.py read FOLDER [MODEL ...]     # with MindSpore 2.10

`write` exports each model and records MindSpore's logits. `exchange` runs that file, and exports
the model anew from its Python source. `read` runs that second file. Both must give those logits.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import mindcv
import mindspore as ms
import numpy as np
from check_mindcv import (
    GAINS,
    MODELS,
    SIDES,
    SMALL_GAINS,
    TOLERANCE,
    distance,
    image,
    logits,
    set_weights,
)

SIZED = """
    vit cait cmt convit crossvit edgenext inception mae mlp_mixer mobilevit nasnet pit pnasnet
    repmlp swin vgg visformer xcit
""".split()  # noqa: SIM905
"""These families take images of one size only. The others get small ones."""


def images(name: str) -> list[np.ndarray]:
    side = SIDES.get(name, 224) if name.startswith(tuple(SIZED)) else 64
    return [image(side, seed) for seed in (1, 2)]


def loaded(path: Path) -> Any:
    return ms.nn.GraphCell(ms.load(str(path)))


def export(net: Any, name: str, path: Path) -> None:
    ms.export(net, ms.Tensor(images(name)[0]), file_name=str(path), file_format="MINDIR")


def agreement(name: str, folder: Path, writer: str) -> str:
    found = logits(loaded(folder / f"{name}.{writer}.mindir"), *images(name))
    error = max(map(distance, found, np.load(folder / f"{name}.npz")["logits"]))
    if error > TOLERANCE:
        raise ValueError(f"the logits of {writer}'s file differ by {error:.1e}")
    return f"the logits of {writer}'s file are within {error:.1e}"


def write(name: str, folder: Path) -> str:
    """The logits must tell two images apart, or a model that ignores its input would pass."""
    net = mindcv.create_model(name).set_train(False)
    for gain in SMALL_GAINS.get(name, GAINS):
        set_weights(net, gain)
        first, second, nudged = logits(net, *images(name), images(name)[0] * np.float32(1 + 1e-6))
        spread = distance(first, second)
        if 30 * TOLERANCE < spread < np.inf and distance(nudged, first) < TOLERANCE / 20:
            break
    else:
        raise ValueError("no gain makes the logits depend on the image in a stable way")
    export(net, name, folder / f"{name}.mindspore.mindir")
    np.savez(folder / f"{name}.npz", gain=gain, logits=np.stack([first, second]))
    return f"gain {gain}, the two images differ by {spread:.2f}"


def exchange(name: str, folder: Path) -> str:
    net = mindcv.create_model(name).set_train(False)
    set_weights(net, float(np.load(folder / f"{name}.npz")["gain"]))
    export(net, name, folder / f"{name}.msir.mindir")
    return agreement(name, folder, "mindspore")


def read(name: str, folder: Path) -> str:
    return agreement(name, folder, "msir")


def main() -> int:
    actions = {action.__name__: action for action in (write, exchange, read)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=actions)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS)
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    # Eager mode spares MindSpore a compilation, and its export is the same in either mode.
    ms.set_context(mode=ms.PYNATIVE_MODE if options.action == "write" else ms.GRAPH_MODE)
    passed = 0
    for name in options.models:
        start = time.process_time()
        try:
            outcome = "ok: " + actions[options.action](name, options.folder)
            passed += 1
        except Exception as error:
            outcome = f"FAILED: {type(error).__name__}: {error}"
        print(f"{name:24} {time.process_time() - start:4.0f} s  {outcome}", flush=True)
    print(f"{passed} of {len(options.models)} models")
    return passed != len(options.models)


if __name__ == "__main__":
    sys.exit(main())
