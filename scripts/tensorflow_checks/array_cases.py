"""Cases for arithmetic, shapes and indexing."""

import numpy as np
import tensorflow as tf
from operator_cases import (
    BOXES,
    CUBE,
    IDS,
    IMAGE,
    ONE,
    ROWS,
    SCORES,
    SPARSE,
    SPECIAL,
    TWO,
    A,
    B,
    X,
    Y,
    case,
    each,
    raw,
)
from recording import floats, v1


def elementwise():
    case("rounding", each("Abs Ceil Floor Neg Rint Round Sign Square", "x"), SPARSE)
    case("curves", each("Asinh Atan Cos Cosh Erf Exp Expm1 Sigmoid Sin Sinh Tan Tanh", "x"), X)
    case("positive", each("Acosh Inv Log Log1p Reciprocal Rsqrt Sqrt", "x"), abs(X) + 1)
    case("unit", each("Acos Asin Atanh", "x"), np.tanh(X))
    case("activations", each("Elu Relu Relu6 Selu Softplus Softsign", "features"), X * 5)
    case("leaky", lambda x: [tf.nn.leaky_relu(x), tf.nn.leaky_relu(x, 0.5), tf.nn.gelu(x)], X)
    tail = np.float64([-3, 0.5, 1.99, 2.01, 3, 5, 9])
    case(
        "erfc", lambda x, y: [tf.math.log(tf.math.erfc(z)) for z in (x, y)], tail, np.float32(tail)
    )
    case("special", each("IsFinite IsInf IsNan", "x"), SPECIAL)
    arithmetic = "Add AddV2 Sub Mul Div TruncateDiv FloorDiv FloorMod Mod TruncateMod Maximum"
    case("floats", each(f"{arithmetic} Minimum RealDiv SquaredDifference Atan2", "x", "y"), X, Y[0])
    case("integers", each(arithmetic, "x", "y"), A, B)
    case("bits", each("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift", "x", "y"), A, B)
    case("invert", lambda a: [raw.Invert(x=a), tf.bitcast(a, tf.uint32)], A)
    case("power", lambda x, y: abs(x) ** y, X, Y)
    case("no_nan", each("DivNoNan MulNoNan Xdivy Xlogy Xlog1py", "x", "y"), SPARSE, abs(SPARSE[0]))
    comparisons = "Equal NotEqual Less LessEqual Greater GreaterEqual ApproximateEqual"
    case("comparisons", each(comparisons, "x", "y"), SPARSE, np.round(SPARSE))
    case("unlike", lambda x: raw.Equal(x=x, y=[1.0, 2.0], incompatible_shape_error=False), X)
    case("logic", lambda a, b: [a & b, a | b, ~a], X > 0, Y > 0)
    case("select", lambda x, y: [tf.where(x > 0, x, y[0]), v1.where(x[:, 0] > 0, x, y)], X, Y)
    case("clip", lambda x: raw.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=0.25), X)
    case("sum_of_many", lambda x, y: tf.add_n([x, y, tf.stop_gradient(x)]), X, Y)
    targets = (tf.int32, tf.bool, tf.float16, tf.float64)
    case("cast", lambda x: [tf.cast(x, dtype) for dtype in targets], SPARSE)
    case("checked", lambda x: tf.ensure_shape(tf.debugging.check_numerics(x, "x"), [None, 4]), X)
    case("truth", lambda x, n: [raw.ToBool(input=x), raw.ToBool(input=n - 1)], X, ONE)
    case("copies", lambda x, y: [*tf.identity_n([x, y]), raw.Snapshot(input=x)], X, Y)
    dtypes = (tf.float16, tf.bfloat16, tf.float64, tf.int8, tf.uint16, tf.int64, tf.uint64)
    case("repeated", lambda x: [x[0, :3] * tf.cast(_listed(dtype), x.dtype) for dtype in dtypes], X)


def _listed(dtype):
    """TensorFlow stores this as a list of two values, of which the last repeats."""
    return v1.constant([1, 2], dtype, [3])


def shapes():
    def facts(x):
        sizes = raw.Shape(input=x, out_type=tf.int64), raw.Size(input=x), raw.Rank(input=x)
        return [*sizes, *raw.ShapeN(input=[x, x[0]]), raw.ZerosLike(x=x), raw.OnesLike(x=x)]

    case("facts", facts, CUBE)
    case(
        "broadcast",
        lambda x: tf.broadcast_to(x, tf.broadcast_dynamic_shape(tf.shape(x), [2, 1, 1])),
        X,
    )
    case("fill", lambda x, n: [tf.fill([tf.shape(x)[0], n], x[0, 0])], X, TWO)
    case("empty", lambda x: raw.Empty(shape=tf.shape(x), dtype=tf.int32, init=True), X)
    case(
        "range",
        lambda x, n: [tf.range(tf.shape(x)[0]), tf.range(9, n, -3), tf.range(0, 1, 0.3)],
        X,
        TWO,
    )
    case("linspace", lambda x: [raw.LinSpace(start=x[0, 0], stop=2.0, num=n) for n in (1, 2, 5)], X)
    case("one_hot", lambda a: [tf.one_hot(a, 7), tf.one_hot(a, 3, 5, -1, axis=0)], A)
    case("band", lambda x: [tf.linalg.band_part(x, -1, 0), tf.linalg.band_part(x, 0, 1)], CUBE)
    case(
        "diagonal",
        lambda x: [f(x, k=k) for f in (tf.linalg.diag, tf.linalg.diag_part) for k in (-1, 0, 2)],
        CUBE,
    )
    case("set_diagonal", lambda x: [tf.linalg.set_diag(x, x[:, :, 0], k=k) for k in (0, 1)], CUBE)
    case(
        "reshape",
        lambda x, n: [tf.reshape(x, [tf.shape(x)[0], -1]), tf.reshape(x, [-1, n])],
        CUBE,
        TWO,
    )
    case(
        "unit_axes",
        lambda x: [tf.squeeze(tf.expand_dims(x, -1)[:, :1], [1]), tf.squeeze(x[:, None])],
        X,
    )
    case("transpose", lambda x: [tf.transpose(x), tf.transpose(x, [1, 2, 0])], CUBE)
    case("permutation", tf.math.invert_permutation, np.int32([2, 0, 3, 1]))
    case("tile", lambda x, n: [tf.tile(x, [2, 1]), tf.tile(x, [1, n]), tf.repeat(x, 2, 1)], X, TWO)
    case("repeat", lambda x, ids: tf.repeat(x, ids, 0), X, IDS)
    case(
        "join",
        lambda x, y: [
            tf.concat([x, y], -1),
            raw.Concat(concat_dim=0, values=[x, y]),
            tf.stack([x, y], -1),
        ],
        X,
        Y,
    )
    case(
        "split",
        lambda x: [tf.unstack(x, axis=1), tf.split(x, 2, -1), tf.split(x, [1, -1], 1)],
        CUBE,
    )
    pads = [[1, 0], [2, 3]]
    case(
        "pad", lambda x: [tf.pad(x, pads, mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")], X
    )
    case("pad_by_data", lambda x, n: tf.pad(x, [[n, 0], [1, n]], constant_values=2.5), X, TWO)
    case("reverse", lambda x, ids: [tf.reverse(x, [0, -1]), tf.reverse_sequence(x, ids, 1)], X, IDS)
    case("roll", lambda x, n: tf.roll(x, [n, -1], [1, 0]), X, ONE)
    case("depth", lambda x: [tf.nn.depth_to_space(x, 2), tf.nn.space_to_depth(x[:, :6], 2)], IMAGE)
    case("to_batch", lambda x: tf.space_to_batch(x, [2, 3], [[1, 0], [2, 1]]), IMAGE)
    case("from_batch", lambda x: tf.batch_to_space(x, [2], [[1, 2]]), IMAGE)


def indexing():
    case(
        "masks",
        lambda x: [x[1:, ::-1], x[..., -1], x[None, 0, :, None], x[:, -9:9:2, 3:0:-2]],
        CUBE,
    )
    case(
        "masks_by_data", lambda x, n: [x[:, n], x[..., n:], x[-n, None, :n], x[:, n::-1]], CUBE, ONE
    )
    case("slice", lambda x, n: [tf.slice(x, [1, 0], [-1, 2]), tf.slice(x, [n, 1], [2, n])], X, ONE)
    case(
        "gather",
        lambda x, ids: [tf.gather(x, ids, axis=1), raw.Gather(params=x, indices=ids)],
        X,
        IDS,
    )
    case(
        "gather_rows",
        lambda x, rows: [tf.gather_nd(x, rows), tf.gather(x, rows, batch_dims=1)],
        X,
        ROWS,
    )
    scatters = " ".join(f"TensorScatter{kind}" for kind in ("Update", "Add", "Sub", "Max", "Min"))
    case("scatter", each(scatters, "tensor", "indices", "updates"), X, ROWS, floats(3))
    case(
        "scatter_new",
        lambda ids, x: [tf.scatter_nd(ids[:, None], y, [4, 4]) for y in (x, x > 0)],
        IDS,
        X,
    )
    unsorted = each(
        "UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin",
        "data",
        "segment_ids",
        "num_segments",
    )
    case("unsorted_segments", lambda x, ids: unsorted(x, ids - 1, 3), X, IDS)
    case(
        "segments",
        each("SegmentSum SegmentMax SegmentMin SegmentMean", "data", "segment_ids"),
        X,
        np.sort(IDS),
    )
    case("partition", lambda x, ids: tf.dynamic_partition(x, ids, 3), X, IDS)
    case("stitch", lambda x, y: tf.dynamic_stitch([[0, 4, 2], [1, 3, 4]], [x, y]), X, Y)
    case("bincount", lambda a: raw.Bincount(arr=abs(a), size=7, weights=tf.zeros([0])), A)
    case("mask", lambda x: [tf.where(x > 0), tf.boolean_mask(x, x[:, 0] > 0)], X)
    case("top", lambda x, n: [tf.math.top_k(x, 2), tf.math.top_k(x, n), tf.argsort(x)], SPARSE, TWO)
    case("in_top", lambda x, ids: tf.math.in_top_k(ids, x, 2), SPARSE, IDS)
    case("unique", lambda a: [tf.unique(a), tf.unique_with_counts(a, tf.int64)], A)
    case("difference", lambda a: raw.ListDiff(x=a, y=[6, -7, 1]), A)
    case(
        "search", each("LowerBound UpperBound", "sorted_inputs", "values"), np.sort(SPARSE), SPARSE
    )
    case("buckets", lambda x: raw.Bucketize(input=x, boundaries=[-1, 0, 2.5]), SPARSE)
    case("suppress", lambda b, s: tf.image.non_max_suppression(b, s, 5, 0.4, 0.2), BOXES, SCORES)
    case(
        "suppress_softly",
        lambda b, s: tf.image.non_max_suppression_with_scores(b, s, 9, 0.5, 0.1, 0.5),
        BOXES,
        SCORES,
    )
    limits = {"max_output_size": 15, "iou_threshold": 0.3, "score_threshold": 0.0}
    case(
        "suppress_padded",
        lambda b, s: raw.NonMaxSuppressionV4(
            boxes=b, scores=s, pad_to_max_output_size=True, **limits
        ),
        BOXES,
        SCORES,
    )
