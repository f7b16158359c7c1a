"""Sorts, scans, gathers and scatters, and attention over long sequences."""

from functools import partial

from suites import Workload

kernel = partial(Workload, peers=("PyTorch",))
exact = partial(kernel, tolerance=0)

WORKLOADS = {
    "top40_64x50257": exact("top_k", ((64, 50257), 40)),
    "top40_1x151936": exact("top_k", ((1, 151936), 40)),
    "top100_1x4M": exact("top_k", ((1, 4_000_000), 100)),
    "top2_16384x64": exact("top_k", ((16384, 64), 2)),
    "top2000_16x20000": exact("top_k", ((16, 20000), 2000)),
    "sort_1M": exact("sort", ((1_000_000,), -1, "float32")),
    "sort_1M_float64": exact("sort", ((1_000_000,), -1, "float64")),
    "sort_1M_int64": exact("sort", ((1_000_000,), -1, "int64")),
    "sort_512x1000": exact("sort", ((512, 1000), -1, "float32")),
    "sort_512x1000_float16": exact("sort", ((512, 1000), -1, "float16")),
    "sort_50000x10": exact("sort", ((50000, 10), -1, "float32")),
    "sort_columns": exact("sort", ((1000, 512), 0, "float32")),
    "argsort_64x8000": exact("argsort", ((64, 8000),)),
    "median_512x1001": exact("median", ((512, 1001),)),
    "unique_500k": exact("unique", (500_000, 20_000)),
    "searchsorted": exact("searchsorted", (100_000, 500_000)),
    "argmax_rows": exact("argmax", ((256, 32000), 1)),
    "argmax_columns": exact("argmax", ((2048, 2048), 0)),
    "cumsum_4M": kernel("cumsum", ((4_000_000,), 0, "float32")),
    "cumsum_rows": kernel("cumsum", ((1024, 2048), 1, "float32")),
    "cumsum_rows_float64": kernel("cumsum", ((1024, 1024), 1, "float64")),
    "cumsum_rows_int64": exact("cumsum", ((1024, 1024), 1, "int64")),
    "cumsum_short_rows": kernel("cumsum", ((200_000, 10), 1, "float32")),
    "cumsum_columns": kernel("cumsum", ((2048, 1024), 0, "float32")),
    "cumprod_rows": kernel("cumprod", ((8192, 192),)),
    "cumprod_gradient": kernel("cumprod_gradient", ((8192, 192),)),
    "cummax_rows": exact("cummax", ((512, 2048),)),
    "gather_rows": exact("gather_rows", (30_000, 256, 8192)),
    "gather_elements": exact("gather_elements", (1024, 1024)),
    "gather_gradient": kernel("gather_gradient", (1024, 1024)),
    "scatter_elements": kernel("scatter_elements", (1024, 1024)),
    "scatter_max": exact("scatter_max", (10_000, 32, 100_000)),
    "segment_sum": kernel("segment_sum", (10_000, 64, 100_000)),
    "histogram": kernel("segment_sum", (1000, 1, 2_000_000)),
    "embedding_gradient": kernel("embedding_gradient", (8000, 256, 16384)),
    "attention_4096": kernel("attention", (4, 4, 4096, 64)),
    "attention_grouped": kernel("attention", (8, 2, 2048, 64)),
    "attention_gradient_1024": kernel("attention_gradient", (12, 12, 1024, 64)),
    "attention_gradient_4096": kernel("attention_gradient", (2, 2, 4096, 64)),
}


def numbers(draws, shape, dtype):
    x = draws.array(*shape)
    return (x * 1e5 if dtype.startswith("int") else x).astype(dtype)


def indices(draws, bound, *shape):
    return draws.labels(shape, bound).astype("int64")


def heads_of(draws, heads, shared, length, depth):
    """Queries, keys and values."""
    return [draws.array(1, count, length, depth) for count in (heads, shared, shared)]
