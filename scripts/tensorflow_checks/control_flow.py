"""Branches, loops and TensorArrays, as TensorFlow 1 and TensorFlow 2 write them."""

import numpy as np
import tensorflow as tf
from recording import floats, freeze, save, v1


def nested_branches(x, n):
    def positive():
        return tf.cond(n > 2, lambda: (x * 2, x + 1), lambda: (-x, tf.ones_like(x)))

    a, b = tf.cond(n > 0, positive, lambda: (tf.tanh(x), x))
    return a, b


def one_predicate_twice(x, n):
    is_large = n > 2
    y = tf.cond(is_large, lambda: x + 1, lambda: x * 3)
    return tf.cond(is_large, lambda: y * y, lambda: y - x)


def guarded_index(x, n):
    return tf.cond(n < tf.shape(x)[0], lambda: tf.gather(x, n), lambda: tf.zeros([3]))


def branches_of_two_shapes(x, n):
    return tf.cond(n > 2, lambda: x[:1], lambda: tf.concat([x, x], 0))


def cases(x, n):
    return tf.switch_case(n - 1, [lambda: x + 1, lambda: x * 2, lambda: -x])


def nested_loops(x, n):
    def outer(i, y):
        def inner(j, z):
            return j + 1, tf.cond(j % 2 > 0, lambda: z + x, lambda: tf.sin(z))

        return i + 1, tf.while_loop(lambda j, z: j <= i, inner, (0, y))[1]

    return tf.while_loop(lambda i, y: i < n, outer, (0, x))


def loop_in_branch(x, n):
    def halved():
        return tf.while_loop(lambda y: tf.reduce_max(tf.abs(y)) > 0.1, lambda y: [y / 2], [x])[0]

    return tf.cond(n > 0, halved, lambda: x)


def growing_state(x, n):
    shapes = (tf.TensorShape([]), tf.TensorShape([None, 3]))
    return tf.while_loop(
        lambda i, y: i < n, lambda i, y: (i + 1, tf.concat([y, y[-1:] * 2], 0)), (0, x), shapes
    )[1]


def scan_and_map(x, n):
    sums = tf.scan(lambda total, row: total * 0.5 + row, x, reverse=True)
    return tf.map_fn(lambda row: row * tf.cast(n, tf.float32), sums)


def growing_array(x, n):
    def step(i, rows):
        return i + 1, rows.write(i, x[i % 2] * tf.cast(i, tf.float32))

    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True, clear_after_read=False)
    rows = tf.while_loop(lambda i, rows: i <= n, step, (0, rows))[1]
    return rows.stack(), rows.size(), rows.concat()


def array_in_branch(x, n):
    rows = tf.TensorArray(tf.float32, 2, clear_after_read=False)
    rows = tf.cond(n > 2, lambda: rows.write(0, x), lambda: rows.write(0, -x)).write(1, x * x)
    return rows.gather([1, 0]), rows.read(n % 2)


def scattered_array(x, n):
    return tf.TensorArray(tf.float32, 2).scatter([n % 2, 1 - n % 2], x[:2]).stack()


def asserted(x, n):
    with tf.control_dependencies([tf.Assert(n < 100, ["n is {too} large:", n])]):
        return x + 1


PROGRAMS = (
    *(nested_branches, one_predicate_twice, guarded_index, branches_of_two_shapes, cases),
    *(nested_loops, loop_in_branch, growing_state, scan_and_map, growing_array, array_in_branch),
    *(scattered_array, asserted),
)
RUNS = [(floats(2, 3), np.int32(0)), (floats(4, 3), np.int32(2)), (floats(3, 3), np.int32(5))]


def _stack(x, n):
    """No public function of TensorFlow writes these operators."""
    raw, kind = tf.raw_ops, {"element_dtype": tf.float32}
    empty = raw.EmptyTensorList(element_shape=-1, max_num_elements=-1, **kind)

    def push(i, rows):
        return i + 1, raw.TensorListPushBack(input_handle=rows, tensor=x + tf.cast(i, x.dtype))

    rows = tf.while_loop(lambda i, rows: i < n + 2, push, (0, empty))[1]
    rows, last = raw.TensorListPopBack(input_handle=rows, element_shape=-1, **kind)
    rows = raw.TensorListResize(input_handle=rows, size=2)
    return last, raw.TensorListStack(input_handle=rows, element_shape=-1, **kind)


def _call(x, n):
    scaled = tf.function(lambda y: tf.math.top_k(y * 2, 2))
    return tf.function(lambda y: (scaled(y).indices + n, scaled(-y).values))(x)


class _Cell:
    state_size = output_size = 2

    def zero_state(self, batch, dtype):
        return tf.zeros([batch, 2], dtype)

    def __call__(self, x, state):
        state = tf.tanh(tf.concat([x, state], 1) @ floats(3, 2))
        return state, state


def _dynamic_rnn(x, n):
    lengths = (tf.range(tf.shape(x)[0]) + n) % 4
    return [
        v1.nn.dynamic_rnn(_Cell(), x[:, :, None], given, dtype=tf.float32)
        for given in (lengths, None)
    ]


def _save_programs(path, programs):
    """One graph that has a case for each program."""
    cases = {}
    with tf.Graph().as_default() as graph:
        x, n = v1.placeholder(tf.float32, [None, 3], "x"), v1.placeholder(tf.int32, [], "n")
        for program in programs:
            name = program.__name__.strip("_")
            with tf.name_scope(name):
                outputs = [tf.identity(y, "out").name for y in tf.nest.flatten(program(x, n))]
            cases[name] = ([{"x:0": a, "n:0": b} for a, b in RUNS], outputs)
    save(path, graph.as_graph_def(), cases)


def version_2(folder):
    _save_programs(folder / "control_functional.pb", [*PROGRAMS, _stack, _call])
    specs = [tf.TensorSpec([None, 3], tf.float32, "x"), tf.TensorSpec([], tf.int32, "n")]
    programs = [*PROGRAMS, _call]
    freeze(folder / "control_frozen.pb", lambda x, n: [f(x, n) for f in programs], specs, RUNS)


def version_1(folder):
    v1.disable_control_flow_v2()
    try:
        _save_programs(folder / "control_v1.pb", [*PROGRAMS, _dynamic_rnn])
        _classifier(folder / "classifier_v1.pb")
    finally:
        v1.enable_control_flow_v2()


def _classifier(path):
    """A model frozen from a Session, whose batch norm and dropout ask whether it is training."""
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 6, 6, 2], "image")
        training = v1.placeholder_with_default(False, [], "training")
        kernel, scale, offset, mean, variance = (
            v1.Variable(value, name=name, use_resource=False)
            for name, value in {
                "kernel": floats(3, 3, 2, 4),
                "scale": floats(4),
                "offset": floats(5)[:4],
                "mean": floats(6)[:4],
                "variance": floats(7)[:4] ** 2 + 0.5,
            }.items()
        )
        y = tf.nn.conv2d(x, kernel, 2, "SAME", name="features")
        normal = tf.cond(
            training,
            lambda: v1.nn.fused_batch_norm(y, scale, offset)[0],
            lambda: v1.nn.fused_batch_norm(y, scale, offset, mean, variance, is_training=False)[0],
        )
        tf.nn.softmax(tf.reduce_mean(tf.nn.relu(normal), [1, 2]), name="scores")
        session.run(v1.global_variables_initializer())
        frozen = v1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), ["scores"]
        )
    image = floats(2, 6, 6, 2)
    modes = [{"image:0": image, "training:0": np.bool_(mode)} for mode in (True, False)]
    cases = {
        "classifier_v1": ([{"image:0": image}], ["scores:0"]),
        "either_mode": (modes, ["scores:0", "features:0"]),
        "from_the_middle": ([{"features:0": floats(3, 3, 3, 4)}], ["scores:0"]),
    }
    save(path, frozen, cases)
