"""Saving a graph beside what TensorFlow computes from it.

`NAME.npz` has the key `CASE|RUN|in|TENSOR` for each input, and `CASE|RUN|out|TENSOR` for each output.
"""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

v1 = tf.compat.v1


def save(path, graph_def, cases):
    """`cases` maps a name to a list of feeds and the names of the outputs."""
    tf.io.write_graph(graph_def, str(path.parent), path.name, as_text=path.suffix == ".pbtxt")
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    # The reference is the graph as it is written, without TensorFlow's rewrites.
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    arrays = {}
    with v1.Session(graph=graph, config=config) as session:
        for case, (feeds, outputs) in cases.items():
            for run, feed in enumerate(feeds):
                results = zip(outputs, session.run(outputs, feed))
                arrays |= {f"{case}|{run}|in|{name}": x for name, x in feed.items()}
                arrays |= {f"{case}|{run}|out|{name}": y for name, y in results}
    np.savez_compressed(path.with_suffix(".npz"), **arrays)


def freeze(path, function, specs, runs, lower_control_flow=True):
    """Freeze a function as TensorFlow 2 does. Each of `runs` has an array for each of `specs`."""
    concrete = tf.function(function).get_concrete_function(*specs)
    frozen = convert_variables_to_constants_v2(concrete, lower_control_flow=lower_control_flow)
    feeds = [{x.name: value for x, value in zip(frozen.inputs, run)} for run in runs]
    cases = {path.stem: (feeds, [y.name for y in frozen.outputs])}
    save(path, frozen.graph.as_graph_def(), cases)


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)
