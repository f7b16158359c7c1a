"""What MindSpore 2.10 gives for transforms, training, metrics, datasets and checkpoints.

Run under real MindSpore, this writes training_record.json and training_record.ckpt beside itself.
The tests run the same cases on msir.
"""

import contextlib
import io
import json
import re
import tempfile
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import dataset as ds
from mindspore import nn, ops, train


def plain(value):
    if isinstance(value, ms.Tensor):
        return {"dtype": str(value.dtype), "value": value.astype(ms.float64).asnumpy().tolist()}
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def wave(*shape):
    return np.sin(np.arange(np.prod(shape)) * 1.7 + len(shape)).reshape(shape).astype(np.float32)


class Product(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = ms.Parameter(ms.Tensor([5.0, 6.0]), name="w")

    def construct(self, x, y):
        return x * x * y * self.w


class Doubling(nn.Cell):
    def construct(self, x, y):
        return x * y

    def bprop(self, x, y, out, dout):
        return dout * 2 * x, dout * out


class Curvature(nn.Cell):
    """A loss on a second derivative, as in a physics-informed network."""

    def __init__(self):
        super().__init__()
        self.hidden = nn.Dense(2, 3, ms.Tensor(wave(3, 2)), "zeros", activation="tanh")
        self.grad = ops.GradOperation()

    def slope(self, x):
        return self.grad(self.hidden)(x)[:, :1]

    def construct(self, x):
        return (self.grad(self.slope)(x) ** 2).mean()


def pair(x, y):
    return x * y, x + y * y


def triple(x, y):
    return x * y, x + y * y, x - y


def widening(x):
    return ops.expand_dims(x, 1) * ops.sin(x[:1]) * ms.Tensor([1.0, 2.0, 3.0])


def transforms():
    net, curvature, grad = Product(), Curvature(), ops.GradOperation
    weights = ms.ParameterTuple(net.trainable_params())
    x, y, m = ms.Tensor([1.0, 2.0]), ms.Tensor([3.0, 4.0]), ms.Tensor(wave(2, 6))
    return {
        "first": grad()(net)(x, y),
        "nested": grad(False, True)(curvature, curvature.trainable_params())(ms.Tensor(wave(4, 2))),
        "all": grad(True)(net)(x, y),
        "all, with a number": grad(True)(net)(x, 2.0),
        "positions, with a number": ms.grad(net, (0, 1))(x, 2.0),
        "list": grad(False, True)(net, weights)(x, y),
        "one weight": grad(False, True)(net, net.w)(x, y),
        "all and list": grad(True, True)(net, weights)(x, y),
        "sens": grad(True, True, True)(net, weights)(x, y, y),
        "sens of a pair": grad(True, False, True)(pair)(x, y, (y, x)),
        "ids": ms.grad(net, (0, 1), weights, return_ids=True)(x, y),
        "get_grad": ms.get_grad(ms.grad(net, (0, 1), weights, return_ids=True)(x, y), net.w),
        "aux": ms.grad(triple, 1, has_aux=True)(x, y),
        "value and aux": ms.value_and_grad(triple, (0, 1), has_aux=True)(x, y),
        "bprop": grad(True)(Doubling())(x, y),
        "vjp": ms.vjp(net, x, y, weights=weights)[1](y),
        "vjp of a pair": ms.vjp(pair, x, y)[1](y, x),
        "vjp aux": ms.vjp(triple, x, y, has_aux=True)[::2],
        "jvp": ms.jvp(net, (x, y), (y, x)),
        "jvp of a pair": ms.jvp(pair, (x, y), (y, x)),
        "jvp aux": ms.jvp(pair, (x, y), (y, x), has_aux=True),
        "Vjp": nn.Vjp(net)(x, y, y),
        "Jvp": nn.Jvp(net)(x, y, (y, x)),
        "jacrev": ms.jacrev(widening)(x),
        "jacfwd": ms.jacfwd(widening)(x),
        "jacrev of a pair": ms.jacrev(pair, (0, 1))(x, y),
        "jacfwd of a pair": ms.jacfwd(pair, (0, 1))(x, y),
        "jacrev aux": ms.jacrev(pair, 1, True)(x, y),
        "vmap": ms.vmap(pair, (1, None), (0, 1))(m, y),
        "value and gradient cell": nn.ForwardValueAndGrad(net, weights, True, True)(x, y),
        "gradient cell": nn.WithGradCell(net)(x, y),
    }


class Classifier(nn.Cell):
    def __init__(self):
        super().__init__()
        self.hidden = nn.Dense(4, 6, ms.Tensor(wave(6, 4)), ms.Tensor(wave(6)))
        self.norm = nn.BatchNorm1d(6)
        self.head = nn.Dense(6, 3, ms.Tensor(wave(3, 6)), ms.Tensor(wave(3)))

    def construct(self, x):
        return self.head(ops.tanh(self.norm(self.hidden(x))))


def samples():
    x = wave(12, 4) * np.cos(np.arange(48, dtype=np.float32) ** 2).reshape(12, 4)
    return ds.NumpySlicesDataset((x, x[:, :3].argmax(1).astype(np.int32)), shuffle=False).batch(4)


class Events(train.Callback):
    def __init__(self):
        self.seen = []

    def step_end(self, run_context):
        state = run_context.original_args()
        self.seen.append(
            [
                state.cur_epoch_num,
                state.cur_step_num,
                state.batch_num,
                state.epoch_num,
                state.net_outputs,
            ]
        )


def model():
    net, events, history = Classifier(), Events(), train.History()
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    trainer = ms.Model(net, loss, optimizer, metrics={"accuracy", "loss"})
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as out:
        config = train.CheckpointConfig(
            2, keep_checkpoint_max=3, append_info=["epoch_num", "step_num"]
        )
        saver = train.ModelCheckpoint("net", folder, config)
        trainer.train(3, samples(), [events, history, saver, train.LossMonitor(4)])
        files = sorted(path.name for path in Path(folder).glob("*.ckpt"))
        saved = ms.load_checkpoint(saver.latest_ckpt_file_name)
    trainer.train(4, samples(), events, initial_epoch=3)
    return {
        "events": events.seen,
        "history": history.history,
        "printed": re.sub(r"(\.\d\d)\d*", r"\1", out.getvalue()),
        "files": files,
        "saved names": sorted(saved),
        "saved": [
            saved[name] for name in ("head.weight", "norm.moving_variance", "epoch_num", "step_num")
        ],
        "metrics": trainer.eval(samples()),
        "prediction": trainer.predict(ms.Tensor(wave(2, 4))),
    }


def metrics():
    scores, labels = wave(10, 6), np.arange(10) * 5 % 6
    flags, others = (wave(10, 6) > 0).astype(np.int32), (wave(6, 10).T > -0.3).astype(np.int32)

    def over(metric, a, b):
        metric.clear()
        metric.update(ms.Tensor(a[:4]), ms.Tensor(b[:4]))
        metric.update(a[4:], b[4:])
        return metric

    kinds = (
        train.Accuracy,
        train.Precision,
        train.Recall,
        train.F1,
        train.Top1CategoricalAccuracy,
        train.Top5CategoricalAccuracy,
    )
    return {
        "classes": [over(kind(), scores, labels).eval() for kind in kinds],
        "one-hot": over(train.Accuracy(), scores, np.eye(6)[labels]).eval(),
        "averaged": [over(m, scores, labels).eval(True) for m in (train.Recall(), train.Fbeta(2))],
        "multilabel": [over(kind("multilabel"), flags, others).eval() for kind in kinds[:3]],
        "errors": [
            over(kind(), scores, scores[::-1].copy()).eval() for kind in (train.MAE, train.MSE)
        ],
    }


def datasets():
    def rows():
        for number in range(5):
            yield np.full(2, number, np.int32), number / 2

    def shown(data):
        return [
            data.get_col_names(),
            data.get_dataset_size(),
            list(data.create_tuple_iterator(num_epochs=1)),
        ]

    def source():
        return ds.GeneratorDataset(rows, ["a", "b"])

    return {
        "batch": shown(source().batch(2)),
        "dropped": shown(source().batch(2, True).repeat(2)),
        "first column": shown(source().map([lambda a: a + 1, lambda a: a * 2]).skip(1).take(2)),
        "renamed": shown(source().map(lambda b: -b, "b", "c").take(1)),
        "more columns": shown(source().map(lambda b: (b, -b), "b", ["c", "d"]).take(2)),
        "filter": shown(source().filter(lambda b: b > 1, "b")),
        "list": shown(ds.NumpySlicesDataset([[1, 2], [3, 4]], shuffle=False)),
        "dict": shown(ds.NumpySlicesDataset({"x": [1.5, 2.5], "y": [3, 4]}, shuffle=False)),
        "shard": shown(
            ds.NumpySlicesDataset([0, 1, 2, 3, 4], shuffle=False, num_shards=2, shard_id=1)
        ),
    }


def assorted():
    """What training_record.ckpt holds, beside a note."""
    kinds = (ms.float32, ms.float16, ms.bfloat16, ms.float64, ms.int8, ms.int64, ms.bool_)
    values = {
        str(kind): ms.Tensor(np.arange(-2, 4).reshape(2, 3), ms.float32).astype(kind)
        for kind in kinds
    }
    return values | {"scalar": ms.Tensor(2.5), "one": ms.Tensor([7], ms.int32)}


CASES = (transforms, model, metrics, datasets)

if __name__ == "__main__":
    here = Path(__file__).resolve()
    ms.save_checkpoint(
        [{"name": name, "data": data} for name, data in assorted().items()],
        str(here.with_suffix(".ckpt")),
        append_dict={"note": "naïve", "epoch": 3},
        crc_check=True,
    )
    ms.set_context(mode=ms.GRAPH_MODE)
    lines = [f"{json.dumps(case.__name__)}: {json.dumps(plain(case()))}" for case in CASES]
    here.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
