import io
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tensorboardX.proto.event_pb2 import Event

import msir as ms
from msir import nn, ops


def values_in(folder):
    """Each value of the folder's event file, by step and tag."""
    (path,) = Path(folder).glob("*tfevents*")
    data, found = path.read_bytes(), {}
    while data:
        (length,) = struct.unpack_from("<Q", data)
        event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
        found |= {(event.step, value.tag): value for value in event.summary.value}
    return found


def test_each_kind_of_value_is_written(tmp_path):
    with ms.SummaryRecord(tmp_path) as record:
        record.add_value("scalar", "损失 (train)", ms.Tensor([1.5]))
        record.add_value("histogram", "h", ms.Tensor([1, 2, 4, np.nan]))
        record.add_value("tensor", "t", ms.Tensor([[1, 2]]))
        record.add_value("image", "i", ms.Tensor([[[[0.0, 1.0]]]]))
        record.record(7)
    found = values_in(tmp_path)
    assert found[7, "损失 (train)"].simple_value == 1.5
    assert (found[7, "h"].histo.num, found[7, "h"].histo.sum) == (3, 7)
    assert np.frombuffer(found[7, "t"].tensor.tensor_content).tolist() == [1, 2]
    picture = Image.open(io.BytesIO(found[7, "i"].image.encoded_image_string))
    assert np.asarray(picture)[..., 0].tolist() == [[0, 255]]


def test_a_compiled_operator_records_only_when_its_branch_runs(tmp_path):
    def loss(x):
        if x > 0:
            ops.ScalarSummary()("square", x * x)
        return x * x

    step = ms.jit(ms.grad(loss), backend="numpy")
    with ms.SummaryRecord(tmp_path) as record:
        for number, x in enumerate([2.0, -1.0, 3.0]):
            assert step(ms.Tensor(x)) == 2 * x
            record.record(number)
    found = {key: value.simple_value for key, value in values_in(tmp_path).items()}
    assert found == {(0, "square"): 4, (2, "square"): 9}
    assert step.explain() == "1: the first call"


def test_the_collector_follows_a_model(tmp_path):
    net = nn.Dense(1, 1, "zeros", has_bias=False)
    model = ms.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.25), {"mae"})
    data = [(ops.ones((1, 1)), ops.ones((1, 1)))] * 4
    model.fit(1, data, data, callbacks=ms.SummaryCollector(tmp_path, collect_freq=3))
    found = values_in(tmp_path)
    # Each step halves the error.
    assert {step: v.simple_value for (step, tag), v in found.items() if tag == "loss/auto"} == {
        1: 1,
        3: 1 / 16,
    }
    assert (found[3, "weight/auto"].histo.sum, found[4, "mae/eval"].simple_value) == (7 / 8, 1 / 16)


def test_a_file_stays_within_its_limit(tmp_path):
    with ms.SummaryRecord(tmp_path, max_file_size=200) as record:
        for step in range(20):
            record.add_value("scalar", "x", ms.Tensor(1.0))
            record.record(step)
    assert values_in(tmp_path) and Path(record.log_dir).stat().st_size <= 200


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(ModuleNotFoundError, match=r"msir\[summary\]"):
        ms.SummaryRecord(tmp_path)
