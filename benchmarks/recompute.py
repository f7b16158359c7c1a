"""What `Cell.recompute` saves in memory and costs in time, as ratios within one run."""

import argparse
import time
import tracemalloc

import msir as ms
from msir import nn, ops
from msir.dialects import loop
from msir.dialects.dtypes import spec_of
from msir.lowering.driver import passes


class Block(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm((width,))
        self.up, self.down = nn.Dense(width, 4 * width), nn.Dense(4 * width, width)
        self.dropout = nn.Dropout(p=0.1)

    def construct(self, x):
        return x + self.dropout(self.down(ops.gelu(self.up(self.norm(x)))))


def gradient_step(blocks, width, is_recomputed):
    net = nn.SequentialCell([Block(width) for _ in range(blocks)]).set_train()
    for block in net:
        block.recompute(is_recomputed)
    return ms.grad(lambda x: ops.square(net(x)).mean(), None, net.trainable_params())


def arena_bytes(step, x):
    module = passes.run([passes.ToNative()], step.lower(x).loop)
    return max(
        op.attributes["offset"].value.data + spec_of(op.result.type).nbytes
        for op in module.walk()
        if isinstance(op, loop.Alloc) and "offset" in op.attributes
    )


def peak_bytes(step, x):
    tracemalloc.start()
    step(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def best_times(steps, x, turns):
    """The steps take turns, so that a slow spell of the machine meets both."""
    best = [float("inf")] * len(steps)
    for _ in range(turns + 1):
        for at, step in enumerate(steps):
            start = time.perf_counter()
            step(x)
            best[at] = min(best[at], time.perf_counter() - start)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"blocks": 12, "width": 128, "rows": 4096, "turns": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    x = ops.randn(options.rows, options.width)
    eager = [gradient_step(options.blocks, options.width, choice) for choice in (False, True)]
    print("| Step | Memory with recompute / without | Time with / without |\n|---|---|---|")
    for name, steps, measure in (
        ("Eager, peak of the heap", eager, peak_bytes),
        ("Compiled, planned arena", [ms.jit(step) for step in eager], arena_bytes),
    ):
        plain, recomputed = best_times(steps, x, options.turns)
        full, saved = (measure(step, x) for step in steps)
        print(f"| {name} | {saved / full:.2f} | {recomputed / plain:.2f} |")


if __name__ == "__main__":
    main()
