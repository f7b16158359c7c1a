"""Poolings, over windows whose bounds are written out."""

from functools import partial

import numpy as np
from operators.table.arrays import channels_first
from operators.table.case import case, derived, given, transposed, x

from msir.dialects import dtypes as t
from msir.dialects import ge


def pool(combine, rows, columns, image):
    """`rows` and `columns` list the bounds of each window. NHWC."""
    cells = [
        [combine(image[:, top:bottom, left:right], axis=(1, 2)) for left, right in columns]
        for top, bottom in rows
    ]
    return np.moveaxis(np.array(cells), 2, 0)


def to_first_largest(rows, columns, image, _, dy):
    dx = np.zeros_like(dy, shape=image.shape)
    for n, i, j, c in np.ndindex(dy.shape):
        window = (n, slice(*rows[i]), slice(*columns[j]), c)
        dx[window][np.unravel_index(image[window].argmax(), image[window].shape)] += dy[n, i, j, c]
    return dx


def poolings(operators, image, rows, columns, **attrs):
    maximum, maximum_grad, average, average_grad = operators
    largest, mean = (partial(pool, combine, rows, columns) for combine in (np.max, np.mean))
    dy, attrs = x(image[0], len(rows), len(columns), image[3]), attrs | {"data_format": "NHWC"}
    case(maximum, largest, x(*image), **attrs)
    case(
        maximum_grad,
        partial(to_first_largest, rows, columns),
        x(*image),
        derived(largest),
        dy,
        varied=(2,),
        **attrs,
    )
    case(average, mean, x(*image), **attrs)
    case(average_grad, partial(transposed, mean), image, dy, **attrs)


PLAIN = ge.MaxPool, ge.MaxPoolGrad, ge.AvgPool, ge.AvgPoolGrad
PADDED = ge.MaxPoolV3, ge.MaxPoolV3Grad, ge.AvgPoolV2, ge.AvgPoolV2Grad
WINDOW = {"ksize": (1, 3, 2, 1), "strides": (1, 2, 2, 1)}
for operators, mode in {PLAIN: "padding", PADDED: "padding_mode"}.items():
    poolings(
        operators,
        (1, 5, 3, 2),
        [(0, 2), (1, 4), (3, 5)],
        [(0, 2), (2, 3)],
        **WINDOW,
        **{mode: "SAME"},
    )
    poolings(operators, (2, 5, 3, 1), [(0, 3), (2, 5)], [(0, 2)], **WINDOW, **{mode: "VALID"})
    poolings(operators, (0, 3, 2, 1), [(0, 3)], [(0, 2)], **WINDOW, **{mode: "VALID"})
CEILED = {"pads": (1, 0, 1, 1), "ceil_mode": True}
ROWS, COLUMNS = [(0, 2), (1, 4), (3, 5)], [(0, 1), (1, 3)]
poolings(PADDED, (1, 5, 3, 2), ROWS, COLUMNS, **WINDOW, **CEILED)
poolings(PADDED, (2, 3, 2, 2), [(0, 3)], [(0, 2)], global_pooling=True, **WINDOW)
case(
    ge.MaxPoolV3Grad,
    partial(to_first_largest, ROWS, COLUMNS),
    given(np.full((1, 5, 3, 1), -np.inf)),
    given(np.full((1, 3, 2, 1), -np.inf)),
    x(1, 3, 2, 1),
    only=t.ANY_FLOAT,
    varied=(2,),
    data_format="NHWC",
    **WINDOW,
    **CEILED,
)
FIRST = {"ksize": (1, 1, 3, 2), "strides": (1, 1, 2, 2), **CEILED}
sums = channels_first(partial(pool, np.sum, ROWS, COLUMNS))
case(ge.MaxPoolV3, channels_first(partial(pool, np.max, ROWS, COLUMNS)), x(1, 2, 5, 3), **FIRST)
case(ge.AvgPoolV2, lambda a: sums(a) / [[6], [6], [4]], x(1, 2, 5, 3), exclusive=False, **FIRST)
case(ge.AvgPoolV2, lambda a: sums(a) / 5, x(1, 2, 5, 3), divisor_override=5, **FIRST)
case(
    ge.AvgPoolV2Grad,
    partial(transposed, lambda a: sums(a) / [[6], [6], [4]]),
    (1, 2, 5, 3),
    x(1, 2, 3, 2),
    exclusive=False,
    **FIRST,
)
