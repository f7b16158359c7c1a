"""`vmap`, Jacobians, and transposed convolutions."""

from functools import partial

from suites import Workload

convolution = partial(Workload, peers=("PyTorch", "torch.compile"))

WORKLOADS = {
    "example_gradients": Workload("example_gradients", (64, 256, 256, 128, 10)),
    "example_gradients_odd": Workload("example_gradients", (101, 77, 45, 33, 7)),
    "clipped_conv_gradients": Workload("clipped_conv_gradients", (32, 28, 16, 32)),
    "jacrev": Workload("jacobian", ("jacrev", 256, 512, 512, 128)),
    "jacfwd": Workload("jacobian", ("jacfwd", 64, 512, 512, 300)),
    "hessian": Workload("hessian", (100, 256, 256, 1)),
    # The sizes are the input's shape, the weight's, the stride, the padding and the groups.
    "transposed_1d": convolution("transposed", ((2, 256, 200), (256, 128, 16), 8, 4, 1)),
    "transposed_2d": convolution("transposed", ((16, 128, 16, 16), (128, 64, 4, 4), 2, 1, 1)),
    "transposed_small": convolution("transposed", ((32, 512, 4, 4), (512, 256, 4, 4), 2, 1, 1)),
    "transposed_to_rgb": convolution("transposed", ((16, 64, 32, 32), (64, 3, 4, 4), 2, 1, 1)),
    "transposed_grouped": convolution("transposed", ((8, 64, 28, 28), (64, 8, 3, 3), 2, 1, 8)),
    "transposed_3d": convolution("transposed", ((2, 32, 12, 12, 12), (32, 32, 3, 3, 3), 2, 1, 1)),
    "strided_input_gradient": convolution("input_gradient", ((8, 64, 56, 56), (128, 64, 3, 3), 2)),
}


def layers(draws, widths):
    """The weight and the bias of each dense layer in turn."""
    return [array for pair in zip(widths, widths[1:]) for array in draws.dense(*pair)]


def conv_layers(draws, side, first, second):
    """Two convolutions of stride 2, and a dense layer."""
    features = second * (side // 4) ** 2
    return [
        draws.weight(first, 1, 3, 3),
        draws.weight(second, first, 3, 3),
        draws.weight(10, features),
    ]
