"""The chat example's model at each precision: beside the memory's bandwidth, and beside llama.cpp.

    ms-run benchmarks/language_model.py [PRECISION ...] [--llama-bench PROGRAM]
    ms-run benchmarks/language_model.py --perplexity [--text FILE]

It needs the `examples` extra, and `gguf` for llama.cpp. Rates are the best of the repetitions.
conda-forge's llama.cpp has no AVX, so build llama-bench for this processor.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

import mindspore as ms
import numpy as np
from mindspore import ops
from tokenizers import Tokenizer

from msir.runtime.execution.host import thread_count

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "examples"))

import llama  # noqa: E402
from pretrained import fetch  # noqa: E402


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def bandwidth_probe():
    """A function that gives bytes a second: the best of three ways for all threads to read memory."""
    matrix, threads = np.ones((1 << 15, 1 << 12), np.float32), thread_count()
    parts, tensor = np.array_split(matrix, threads), ms.Tensor(matrix)
    total, pool = ms.jit(lambda x: x.sum(-1)), ThreadPoolExecutor(threads)
    total(tensor)
    readers = (
        lambda: list(pool.map(np.max, parts)),
        lambda: total(tensor),
        lambda: matrix @ matrix[0],
    )

    def probe():
        best = min(median(seconds(read) for _ in range(5)) for read in readers)
        # The threads of BLAS go on spinning for a while.
        time.sleep(0.2)
        return matrix.nbytes / best

    return probe


def bytes_of_a_token(net, depth):
    """What decoding must read: each weight once, and the cache's first `depth` tokens."""
    is_tied = next(net.embed_tokens.get_parameters()) is next(net.lm_head.get_parameters())
    total = 0
    for name, parameter in net.parameters_and_names():
        if name.endswith((".keys", ".values")):
            total += parameter.nbytes * depth / net.context
        elif is_tied or not name.startswith("embed_tokens"):
            total += parameter.nbytes
    return total


class Speed(NamedTuple):
    first_token: float
    """In seconds, with the compilation."""
    prompt: float
    decoding: float
    bandwidth: float


def speed_of(net, probe, options):
    """A shared machine's bandwidth drifts, so it is measured straight after each decoding."""
    vocabulary = net.lm_head.out_channels
    prompt = np.random.default_rng(0).integers(vocabulary, size=options.prompt).tolist()
    tokens = net.generate(prompt)
    first = seconds(next, tokens)
    next(tokens)
    runs = []
    for _ in range(options.repetitions):
        tokens = net.generate(prompt)
        prefill = seconds(next, tokens)
        decoding = sum(seconds(next, tokens) for _ in range(options.tokens))
        runs.append((options.prompt / prefill, options.tokens / decoding, probe()))
    return Speed(first, *np.max(runs, 0))


def llama_cpp_rates(precision, options):
    from gguf_file import write_gguf

    with tempfile.TemporaryDirectory() as folder:
        write_gguf(options.weights, precision, model := Path(folder) / "model.gguf")
        common = ["-m", model, "-t", thread_count(), "-r", options.repetitions, "-ngl", 0]
        common += ["-fa", "0,1", "-o", "json"]

        def best(*test):
            command = [options.llama_bench, *map(str, (*common, *test))]
            results = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
            return max(rate for result in results for rate in result["samples_ts"])

        return best("-p", options.prompt, "-n", 0), best(
            "-p", 0, "-n", options.tokens, "-d", options.prompt
        )


def report_speed(options):
    probe = bandwidth_probe()
    print(f"{thread_count()} threads. Rates are in tokens/s.\n")
    columns = ["Weights", "First token, s", "Prompt", "Decoding", "Of the bandwidth"]
    columns += ["llama.cpp's prompt", "llama.cpp's decoding"] * bool(options.llama_bench)
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for precision in options.precisions:
        net = llama.load(options.weights, precision)
        first, prompt, decoding, bandwidth = speed_of(net, probe, options)
        share = decoding * bytes_of_a_token(net, options.prompt + options.tokens / 2) / bandwidth
        cells = [precision, f"{first:.1f}", f"{prompt:.0f}", f"{decoding:.1f}"]
        cells.append(f"{share:.0%} of {bandwidth / 1e9:.1f} GB/s")
        if options.llama_bench:
            theirs = zip(llama_cpp_rates(precision, options), (prompt, decoding))
            cells += [f"{rate:.1f} (ours is {ours / rate:.2f}x)" for rate, ours in theirs]
        print(f"| {' | '.join(cells)} |", flush=True)


def perplexity(net, windows):
    """Each window starts from an empty cache."""

    @ms.jit
    def loss(tokens):
        return ops.cross_entropy(net.lm_head(net(tokens[:-1], 0)), tokens[1:])

    return np.exp(np.mean([loss(ms.Tensor(window)).item() for window in windows]))


def report_perplexity(options):
    tokenizer = Tokenizer.from_file(fetch(options.weights, "tokenizer.json")).compile()
    tokens = tokenizer.encode(options.text.read_text(encoding="utf-8")).ids
    count = len(tokens) // options.prompt
    if not count:
        sys.exit(f"{options.text} has {len(tokens)} tokens, and a window takes {options.prompt}")
    windows = np.reshape(tokens[: count * options.prompt], (count, options.prompt))
    print(f"{count} windows of {options.prompt} tokens from {options.text.name}\n")
    print("| Weights | Perplexity | Against the first row |\n|---|---|---|")
    found = []
    for precision in options.precisions:
        found.append(perplexity(llama.load(options.weights, precision), windows))
        print(f"| {precision} | {found[-1]:.2f} | {found[-1] / found[0] - 1:+.1%} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("precisions", nargs="*", default=llama.PRECISIONS, help="by default all")
    parser.add_argument("--weights", default=llama.WEIGHTS, help="a repository or a folder")
    parser.add_argument("--prompt", type=int, default=256, help="tokens in the prompt or a window")
    parser.add_argument("--tokens", type=int, default=32, help="tokens to decode after the prompt")
    parser.add_argument("--repetitions", type=int, default=3)
    parser.add_argument("--llama-bench", help="llama.cpp's program, built for this processor")
    parser.add_argument("--perplexity", action="store_true", help="measure this instead of speed")
    parser.add_argument("--text", type=Path, default=ROOT / "docs/architecture.md")
    parser.add_argument("--warm", action="store_true", help="keep the usual code cache")
    options = parser.parse_args()
    if unknown := set(options.precisions) - set(llama.PRECISIONS):
        parser.error(f"the precisions are {', '.join(llama.PRECISIONS)}, not {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as empty:
        os.environ.update({} if options.warm else {"MSIR_CACHE_DIR": empty})
        (report_perplexity if options.perplexity else report_speed)(options)


if __name__ == "__main__":
    main()
