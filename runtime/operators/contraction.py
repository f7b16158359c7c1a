"""Matrix products and convolutions, which all come down to Contract."""

from string import ascii_lowercase
from typing import Any

import numpy as np

from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.dtypes import Array, Shape, Spec
from msir.dialects.ge.contraction import Convolution
from msir.dialects.ge.shapes import permutation
from msir.runtime.dispatch import apply
from msir.runtime.functions.promotion import widened
from msir.runtime.functions.shape import pad
from msir.runtime.rules import composite, core_when, gradient, kernel
from msir.runtime.tensor import Tensor


def contract(equation: str, x1: Tensor, x2: Tensor) -> Tensor:
    return apply(ge.Contract, x1, x2, equation=equation)


@core_when(ge.Contract)
def is_wide(x1: Spec) -> bool:
    return x1.dtype not in t.HALF


@kernel(ge.Contract)
def einsum(x1: Array, x2: Array, equation: str) -> Any:
    return np.einsum(equation, x1, x2, optimize=True).astype(x1.dtype, copy=False)


@composite(ge.Contract)
def contract_halves(x1: Tensor, x2: Tensor, equation: str) -> Tensor:
    return contract(equation, widened(x1), widened(x2)).astype(x1.dtype)


@gradient(ge.Contract)
def contract_gradient(dy: Tensor, x1: Tensor, x2: Tensor, equation: str) -> tuple[Tensor, Tensor]:
    left, right, result = ge.Contract.terms(equation)
    return contract(f"{result},{right}->{left}", dy, x2), contract(
        f"{left},{result}->{right}", x1, dy
    )


@composite(ge.MatMul)
def matmul(
    x1: Tensor, x2: Tensor, bias: Tensor | None, transpose_x1: bool, transpose_x2: bool
) -> Tensor:
    product = contract(
        f"{'ki' if transpose_x1 else 'ik'},{'jk' if transpose_x2 else 'kj'}->ij", x1, x2
    )
    return product if bias is None else product + bias


@composite(ge.BatchMatMul)
def batch_matmul(x1: Tensor, x2: Tensor, adj_x1: bool, adj_x2: bool, result: Spec) -> Tensor:
    batch = dict(zip(ascii_lowercase, result.shape[:-2]))

    def term(x: Tensor, matrix: str) -> tuple[str, Tensor]:
        """An axis along which `x` is broadcast is left out of its term."""
        own = zip(list(batch)[len(batch) - x.ndim + 2 :], x.shape)
        kept = {letter: extent for letter, extent in own if extent == batch[letter]}
        return "".join(kept) + matrix, x.reshape((*kept.values(), *x.shape[-2:]))

    (left, a), (right, b) = term(x1, "KI" if adj_x1 else "IK"), term(x2, "JK" if adj_x2 else "KJ")
    return contract(f"{left},{right}->{''.join(batch)}IJ", a, b)


# In the equations below: n batch, h and w position, g group, c input channel of a group,
# o output channel of a group, i and j offset within a window.


def _relaid(x: Tensor, source: str, target: str) -> Tensor:
    return x.transpose(permutation(source, target))


def _grouped(x: Tensor, axis: int, groups: int) -> Tensor:
    return x.reshape((*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]))


def _patches(x: Tensor, sizes: Shape, strides: Shape, dilations: Shape) -> Tensor:
    return apply(ge.Windows, x, sizes=sizes, axes=(1, 2), strides=strides, dilations=dilations)


def _input_patches(x: Tensor, conv: Convolution, fill: int = 0) -> Tensor:
    padded = pad(_relaid(x, conv.layout, "NHWC"), [(0, 0), *conv.pads, (0, 0)], fill)
    return _patches(_grouped(padded, 3, conv.groups), conv.filter[2:], conv.strides, conv.dilations)


def _accumulating(x: Tensor) -> Tensor:
    return x.astype(t.I32) if x.dtype is t.I8 else widened(x)


@composite(ge.Conv2D)
def conv2d(
    node: ge.Node, x: Tensor, filter: Tensor, bias: Tensor | None, offset_x: int, result: Spec
) -> Tensor:
    conv = Convolution.of(node, x.shape, filter.shape)
    weights = _grouped(_relaid(_accumulating(filter), conv.filter_layout, "NCHW"), 0, conv.groups)
    y = contract("nhwgcij,gocij->nhwgo", _input_patches(_accumulating(x), conv, offset_x), weights)
    y = y.reshape((*y.shape[:3], conv.filter[0]))
    return _relaid(y if bias is None else y + bias, "NHWC", conv.layout).astype(result.dtype)


@gradient(ge.Conv2D)
def conv2d_gradient(
    node: ge.Node, dy: Tensor, x: Tensor, filter: Tensor, bias: Tensor | None
) -> list[Tensor]:
    attrs = {name: value for name, value in node.attrs.items() if name != "offset_x"}
    conv = Convolution.of(node, x.shape, filter.shape)
    attrs["data_format"] = conv.layout
    gradients = [
        apply(
            ge.Conv2DBackpropInput,
            x.shape,
            filter,
            dy,
            formats={"filter": conv.filter_layout},
            **attrs,
        ),
        apply(
            ge.Conv2DBackpropFilter, x, filter.shape, dy, formats={"y": conv.filter_layout}, **attrs
        ),
    ]
    return gradients if bias is None else [*gradients, dy.sum(permutation(conv.layout, "NHW"))]


@composite(ge.Conv2DBackpropInput)
def conv2d_backprop_input(
    node: ge.Node, input_size: Shape, filter: Tensor, out_backprop: Tensor, result: Spec
) -> Tensor:
    conv = Convolution.of(node, input_size, filter.shape)
    weights = _grouped(_relaid(_accumulating(filter), conv.filter_layout, "NCHW"), 0, conv.groups)
    dy = _relaid(_accumulating(out_backprop), conv.layout, "NHWC")
    if conv.strides == (1, 1):
        # Without strides this is itself a convolution, with the filter turned round.
        reaches = [(size - 1) * dilation for size, dilation in zip(conv.filter[2:], conv.dilations)]
        pads = [
            (reach - before, reach - after) for reach, (before, after) in zip(reaches, conv.pads)
        ]
        padded = _grouped(pad(dy, [(0, 0), *pads, (0, 0)]), 3, conv.groups)
        patches = _patches(padded, conv.filter[2:], (1, 1), conv.dilations)
        dx = contract("nhwgoij,gocij->nhwgc", patches, weights[..., ::-1, ::-1])
    else:
        spread = contract("nhwgo,gocij->nhwgcij", _grouped(dy, 3, conv.groups), weights)
        shape = (conv.x[0], *conv.padded, conv.groups, conv.filter[1])
        dx = apply(
            ge.OverlapAdd,
            spread,
            shape=shape,
            axes=(1, 2),
            strides=conv.strides,
            dilations=conv.dilations,
        )
        dx = pad(dx, [(0, 0), *((-before, -after) for before, after in conv.pads), (0, 0), (0, 0)])
    return _relaid(dx.reshape(conv.x), "NHWC", conv.layout).astype(result.dtype)


@composite(ge.Conv2DBackpropFilter)
def conv2d_backprop_filter(
    node: ge.Node, x: Tensor, filter_size: Shape, out_backprop: Tensor
) -> Tensor:
    conv = Convolution.of(node, x.shape, filter_size)
    dy = _grouped(_relaid(widened(out_backprop), conv.layout, "NHWC"), 3, conv.groups)
    weights = contract("nhwgcij,nhwgo->gocij", _input_patches(widened(x), conv), dy)
    return _relaid(weights.reshape(conv.filter), "NCHW", conv.filter_layout)
