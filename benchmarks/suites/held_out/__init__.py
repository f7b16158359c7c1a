"""Ten workloads that guide no tuning. Once they have, they must be replaced."""

from suites import Workload

WORKLOADS = {
    "autoencoder_gradient": Workload("autoencoder_gradient", (8, 24, 48)),
    "beam_step": Workload("beam_step", (16, 5, 32000)),
    "gated_recurrence": Workload("gated_recurrence", (120, 24, 160)),
    "swiglu_bfloat16": Workload("swiglu_bfloat16", (24, 896, 2432), tolerance=3e-2),
    "window_attention": Workload("window_attention", (2, 8, 7, 6, 32)),
    "message_passing": Workload("message_passing", (20_000, 150_000, 48)),
    "convnext_block": Workload("convnext_block", (2, 96, 40)),
    "nearest_neighbours": Workload("nearest_neighbours", (300, 20_000, 80, 10)),
    "dilated_stack": Workload("dilated_stack", (2, 48, 6000, 6)),
    "nucleus_mass": Workload("nucleus_mass", (24, 50_000)),
}


def autoencoder_data(draws, batch, channels, side):
    """An image, two strided filters, and two for transposed convolutions."""
    shapes = [(channels, 3), (2 * channels, channels), (2 * channels, channels), (channels, 3)]
    return draws.array(batch, 3, side, side), *(draws.weight(*pair, 4, 4) for pair in shapes)


def swiglu_data(draws, tokens, width, hidden):
    weights = draws.weight(hidden, width), draws.weight(hidden, width), draws.weight(width, hidden)
    return draws.array(tokens, width), *weights


def window_data(draws, batch, windows, size, heads, depth):
    side, width, cells = windows * size, heads * depth, size * size
    image, bias = draws.array(batch, side, side, width), draws.array(heads, cells, cells)
    return image, draws.weight(3 * width, width), bias


def graph_data(draws, nodes, edges, width):
    ends = draws.labels(edges, nodes), draws.labels(edges, nodes)
    return draws.array(nodes, width), *ends, draws.array(edges, 1), draws.weight(width, width)


def convnext_data(draws, batch, channels, side):
    weights = draws.weight(4 * channels, channels), draws.weight(channels, 4 * channels)
    return draws.array(batch, channels, side, side), draws.weight(channels, 1, 7, 7), *weights


def dilated_data(draws, batch, channels, length, layers):
    filters = [draws.weight(2 * channels, channels, 3) for _ in range(layers)]
    return draws.array(batch, channels, length), *filters
