"""The memory of the first eager call of layers over windows, as a multiple of input and output.

Each figure is how far one call raises the peak resident memory of a fresh process, compilation
included. It needs Linux.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

IMAGES, VOLUMES = (32, 37, 112, 112), (8, 16, 48, 48, 48)
LAYERS = {
    "Conv2d 3x3": (IMAGES, lambda nn: nn.Conv2d(37, 37, 3)),
    "Conv2d 7x7, stride 2": (IMAGES, lambda nn: nn.Conv2d(37, 64, 7, 2)),
    "Conv2d 5x5, depthwise": (IMAGES, lambda nn: nn.Conv2d(37, 37, 5, group=37)),
    "Conv2dTranspose 4x4, stride 2": (IMAGES, lambda nn: nn.Conv2dTranspose(37, 16, 4, 2)),
    "Conv3d 3x3x3": (VOLUMES, lambda nn: nn.Conv3d(16, 16, 3)),
    "MaxPool2d 3x3, stride 2": (IMAGES, lambda nn: nn.MaxPool2d(3, 2, "same")),
    "MaxPool2d 5x5": (IMAGES, lambda nn: nn.MaxPool2d(5, 1, "same")),
    "MaxPool2d 3x3, dilated": (IMAGES, lambda nn: nn.MaxPool2d(3, 1, "pad", 1, 2)),
    "AvgPool2d 5x5": (IMAGES, lambda nn: nn.AvgPool2d(5, 1, "same")),
    "AvgPool3d 3x3x3": (VOLUMES, lambda nn: nn.AvgPool3d(3, 1)),
}


def resident_bytes(field):
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) << 10


def measure(name, direction, backend):
    """The rise of the peak, and the bytes of the input and the output."""
    import msir as ms

    ms.set_context(backend=backend)
    shape, make = LAYERS[name]
    layer, x = make(ms.nn), ms.Tensor(np.random.default_rng(0).random(shape, np.float32))
    # Writing 5 resets the peak.
    Path("/proc/self/clear_refs").write_text("5", encoding="utf-8")
    before = resident_bytes("VmRSS")
    if direction == "forward":
        y = layer(x)
    else:
        y, _ = ms.value_and_grad(layer, 0, layer.trainable_params() or None)(x)
    return resident_bytes("VmHWM") - before, x.nbytes + y.nbytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers", nargs="*", help="a part of a layer's name; by default all")
    parser.add_argument("--backend", default="native")
    parser.add_argument("--direction", help="measure one layer in this process")
    options = parser.parse_args()
    if options.direction:
        print(*measure(options.layers[0], options.direction, options.backend))
        return
    print("| Layer | Input and output, MiB | Forward | Forward and backward |\n|---|--:|--:|--:|")
    for name in LAYERS:
        if options.layers and not any(part in name for part in options.layers):
            continue
        cells = []
        for direction in ("forward", "both"):
            flags = ["--backend", options.backend, "--direction", direction]
            output = subprocess.check_output([sys.executable, __file__, name, *flags])
            rise, size = map(int, output.split())
            cells.append(f"{rise >> 20} MiB, {rise / size:.1f}x")
        print(f"| {name} | {size >> 20} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
