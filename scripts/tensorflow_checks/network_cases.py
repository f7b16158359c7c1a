"""Cases for reductions, layers and images."""

import numpy as np
import tensorflow as tf
from operator_cases import (
    BOXES,
    CUBE,
    IDS,
    IMAGE,
    SCORES,
    SPARSE,
    TWO,
    VOLUME,
    A,
    X,
    Y,
    case,
    each,
    raw,
)
from recording import floats


def reductions():
    reductions = each("Sum Mean Max Min Prod EuclideanNorm", "input", "axis", "keep_dims")
    case("reduce", lambda x: [reductions(x, [0, -1], True), reductions(x, 1, False)], CUBE)
    case(
        "reduce_nothing",
        lambda x: [
            reductions(x, tf.zeros([0], tf.int32), False)[:5],
            reductions(x[:, :0], 1, False)[:5],
        ],
        X,
    )
    case("reduce_integers", lambda a: reductions(a - 2, 0, False)[:5], A)
    case(
        "reduce_all", lambda x: [tf.reduce_all(x > 0, 1), tf.reduce_any(x > 0), tf.nn.l2_loss(x)], X
    )
    case(
        "extremes",
        lambda x: [tf.argmax(x, 1), tf.argmin(x, 0, tf.int32), tf.argmax(x > 0, 1)],
        SPARSE,
    )
    case("running", lambda x: [tf.cumsum(x, 1, True, True), tf.math.cumprod(x)], X)
    case("product", lambda x, y: [tf.matmul(x, y, True), tf.matmul(x, y, False, True)], X, Y)
    case(
        "batched_product",
        lambda x, y: [tf.matmul(x, y, adjoint_b=True), tf.einsum("...ij,kj->...ki", x, y)],
        CUBE,
        Y,
    )
    case(
        "integer_product", lambda a: tf.matmul(a, a, True, output_type=tf.int32), np.int8(CUBE * 40)
    )
    case("softmax", lambda x: [tf.nn.softmax(x, 1), tf.nn.log_softmax(x)], CUBE)
    case(
        "losses",
        lambda x, y, ids: [
            raw.SoftmaxCrossEntropyWithLogits(features=x, labels=tf.nn.softmax(y)),
            raw.SparseSoftmaxCrossEntropyWithLogits(features=x, labels=ids),
        ],
        X,
        Y,
        IDS,
    )


def layers():
    kernel, sides = floats(3, 2, 4, 3), [[0, 0], [1, 2], [0, 1], [0, 0]]
    case(
        "conv",
        lambda x: [tf.nn.conv2d(x, kernel, 2, padding) for padding in ("SAME", "VALID", sides)],
        IMAGE,
    )
    case(
        "conv_dilated",
        lambda x: [
            tf.nn.conv2d(x, kernel, 1, "SAME", dilations=2),
            tf.nn.atrous_conv2d(x, kernel, 2, "SAME"),
        ],
        IMAGE,
    )
    case("conv_grouped", lambda x: tf.nn.conv2d(x, floats(2, 2, 2, 6), 1, "SAME"), IMAGE)
    case(
        "conv_double",
        lambda x: tf.nn.conv2d(x, np.float64(kernel), [2, 1], "SAME"),
        np.float64(IMAGE),
    )
    case("conv_1d", lambda x: tf.nn.conv1d(x, kernel[:, 0], 2, "SAME"), CUBE)
    case(
        "conv_3d", lambda x: tf.nn.conv3d(x, floats(2, 3, 2, 2, 3), [1, 2, 1, 2, 1], "SAME"), VOLUME
    )
    case("depthwise", lambda x: tf.nn.depthwise_conv2d(x, kernel, [1, 2, 2, 1], "SAME"), IMAGE)

    def transposed(x):
        forms = (("SAME", 13, 12), ("SAME", 14, 11), ("VALID", 16, 13))
        batch, weight = tf.shape(x)[0], floats(3, 2, 3, 4)
        return [tf.nn.conv2d_transpose(x, weight, [batch, h, w, 3], 2, pad) for pad, h, w in forms]

    case("transposed", transposed, IMAGE)
    case(
        "transposed_3d",
        lambda x: tf.nn.conv3d_transpose(x, floats(2, 3, 1, 1, 2), [2, 8, 9, 8, 1], 2, "SAME"),
        VOLUME,
    )
    case(
        "transposed_depthwise",
        lambda x: tf.nn.depthwise_conv2d_backprop_input(
            [2, 7, 6, 2], floats(3, 2, 2, 2), x, [1] * 4, "SAME"
        ),
        IMAGE,
    )
    pools = (tf.nn.max_pool, tf.nn.avg_pool)
    case(
        "pool",
        lambda x: [f(x, 3, 2, padding) for f in pools for padding in ("SAME", "VALID")],
        IMAGE,
    )
    case("pool_3d", lambda x: [f(x, 3, 2, "SAME") for f in pools], VOLUME)
    case("pool_padded", lambda x: tf.nn.max_pool2d(x, 3, 2, sides), IMAGE)
    window = {"ksize": [1, 2, 3, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
    case("pool_of_inputs", lambda x: raw.MaxPoolV2(input=x, **window), IMAGE)
    case(
        "pool_places",
        lambda x: [
            raw.MaxPoolWithArgmax(input=x, include_batch_in_index=b, **window)
            for b in (False, True)
        ],
        IMAGE,
    )
    case(
        "patches",
        lambda x: tf.image.extract_patches(x, [1, 2, 3, 1], [1, 3, 2, 1], [1, 2, 1, 1], "SAME"),
        IMAGE,
    )
    case(
        "dilation",
        lambda x: tf.nn.dilation2d(x, floats(2, 3, 4), [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1]),
        IMAGE,
    )
    case(
        "bias",
        lambda x: [tf.nn.bias_add(x, floats(4)), tf.nn.bias_add(x, floats(7), "NCHW")],
        IMAGE,
    )
    case("response_norm", lambda x: [tf.nn.lrn(x), tf.nn.lrn(x, 1, 2, 0.5, 0.75)], IMAGE)

    def batch_norm(x, data_format="NHWC", **options):
        scale, offset, mean, variance = floats(4, x.shape[data_format.index("C")])
        statistics = {"mean": mean, "variance": variance**2, "data_format": data_format}
        return raw.FusedBatchNormV3(x=x, scale=scale, offset=offset, **statistics, **options)[:3]

    case(
        "batch_norm",
        lambda x: [batch_norm(x, f, is_training=False) for f in ("NHWC", "NCHW")],
        IMAGE,
    )
    case(
        "batch_norm_training",
        lambda x: [batch_norm(x, exponential_avg_factor=k) for k in (1, 0.1)],
        IMAGE,
    )
    case("batch_norm_3d", lambda x: [batch_norm(x, f) for f in ("NDHWC", "NCDHW")], VOLUME)
    case("batch_norm_half", lambda x: batch_norm(x, is_training=False)[0], np.float16(IMAGE))


def images():
    def resize(name):
        modes = ({}, {"align_corners": True}, {"half_pixel_centers": True})
        return lambda x: [getattr(raw, name)(images=x, size=[10, 4], **mode) for mode in modes]

    small = IMAGE[..., :1]
    for name in ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic"):
        case(name, resize(name), small)
    case(
        "resize_by_data",
        lambda x, n: tf.image.resize(x, tf.shape(x)[1:3] * n),
        np.uint8(abs(small) * 50),
        TWO,
    )
    boxes = np.float32([[0.1, 0.2, 0.8, 0.9], [0.9, -0.2, 0.3, 1.3]])
    case(
        "crop",
        lambda x: [
            tf.image.crop_and_resize(x, boxes, [1, 0], size, method, 9)
            for method, size in (("bilinear", [3, 4]), ("nearest", [1, 4]))
        ],
        small,
    )
    fake = tf.quantization
    case(
        "fake_quantize",
        lambda x: [
            fake.fake_quant_with_min_max_args(x, -1.1, 0.7, 4, True),
            fake.fake_quant_with_min_max_vars(x, 0.1, 2.0),
            fake.fake_quant_with_min_max_vars_per_channel(x, [-1.0, 0, -3, -2], [1.2, 0, -1, 5]),
        ],
        X,
    )

    def levels():
        return [
            tf.constant(np.uint8([0, 3, 255]), tf.quint8),
            tf.constant(np.int8([-128, 0, 99]), tf.qint8),
        ]

    modes = ("MIN_COMBINED", "MIN_FIRST", "SCALED")
    case(
        "dequantize",
        lambda x: [fake.dequantize(q, -1.3, x, mode) for q in levels() for mode in modes],
        np.float32(2.1),
    )


def older_spellings():
    """Operators that today's functions of TensorFlow no longer write."""
    case("old_products", lambda x: raw.BatchMatMul(x=x, y=x, adj_y=True), CUBE)
    case("old_bias", lambda x: raw.BiasAddV1(value=x, bias=floats(4)), X)
    case("old_diagonals", lambda x: [raw.MatrixDiag(diagonal=x), raw.MatrixDiagPart(input=x)], X)
    inference = dict(
        zip(("scale", "offset", "mean", "variance"), abs(floats(4, 4))), is_training=False
    )
    case(
        "old_batch_norms",
        lambda x: [f(x=x, **inference)[0] for f in (raw.FusedBatchNorm, raw.FusedBatchNormV2)],
        IMAGE,
    )
    limits = {"max_output_size": 9, "iou_threshold": 0.5}
    case(
        "old_suppress",
        lambda b, s: raw.NonMaxSuppressionV2(boxes=b, scores=s, **limits),
        BOXES,
        SCORES - 1,
    )
