import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from harness import ROOT

import msir as ms
from msir import nn
from msir.train import _formats

THEIRS = ROOT / "test/data/training_record.ckpt"


@pytest.fixture
def assorted(load_program):
    return load_program("test/data/training_record.py").assorted()


def described(values):
    return {
        name: value if isinstance(value, str) else (value.dtype, value.tolist())
        for name, value in values.items()
    }


def test_a_file_of_mindspore_is_read(assorted):
    expected = assorted | {"note": "naïve", "epoch": ms.Tensor(3)}
    assert described(ms.load_checkpoint(THEIRS, crc_check=True)) == described(expected)


def test_a_file_is_written_byte_for_byte_as_mindspore_writes_it(assorted, tmp_path):
    ms.save_checkpoint(
        assorted, tmp_path / "ours", append_dict={"note": "naïve", "epoch": 3}, crc_check=True
    )
    assert (tmp_path / "ours.ckpt").read_bytes() == THEIRS.read_bytes()


@pytest.mark.parametrize("format", ["ckpt", "safetensors"])
def test_values_survive(format, assorted, tmp_path, monkeypatch):
    monkeypatch.setattr(_formats, "_MAX_CHUNK_BYTES", 10)
    values = assorted | {
        "transposed": assorted["Int64"].T,
        "empty": ms.Tensor(np.ones((0, 2))),
        "note": "é",
    }
    ms.save_checkpoint(values, tmp_path / "new/values", format=format)
    assert described(ms.load_checkpoint(tmp_path / f"new/values.{format}")) == described(values)


def test_the_safetensors_library_reads_our_file(tmp_path):
    ms.save_checkpoint(nn.Dense(2, 1, "ones", "zeros"), tmp_path / "net.safetensors")
    found = safetensors.numpy.load_file(tmp_path / "net.safetensors")
    assert {name: array.tolist() for name, array in found.items()} == {
        "weight": [[1, 1]],
        "bias": [0],
    }


@pytest.mark.parametrize("format", ["ckpt", "safetensors"])
def test_a_file_cut_anywhere_is_refused(format, tmp_path):
    path, net = tmp_path / f"net.{format}", nn.Dense(40, 1, "zeros", has_bias=False)
    ms.save_checkpoint(nn.Dense(40, 1, "ones", has_bias=False), path)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=f"is damaged, or is not a {format} file"):
            ms.load_checkpoint(path, net)
    assert not net.weight.asnumpy().any()


@pytest.mark.parametrize("format", ["ckpt", "safetensors"])
@pytest.mark.parametrize(
    "data",
    [pickle.dumps({"weight": [1.0]}), b"\n\nsome text\n", b"PK\x03\x04" * 9, b"\n" + b"\xff" * 20],
)
def test_a_foreign_file_is_refused(data, format, tmp_path):
    (path := tmp_path / f"net.{format}").write_bytes(data)
    with pytest.raises(ValueError, match="is damaged"):
        ms.load_checkpoint(path)


def test_a_changed_byte_fails_the_checksum(tmp_path):
    data = bytearray(THEIRS.read_bytes())
    data[40] ^= 1
    (path := tmp_path / "net.ckpt").write_bytes(data)
    with pytest.raises(ValueError, match="checksum is wrong"):
        ms.load_checkpoint(path)


def test_a_failed_save_leaves_the_older_file(tmp_path, monkeypatch):
    ms.save_checkpoint({"x": 1}, path := tmp_path / "x.ckpt")
    write = Path.write_bytes

    def full_disk(self, data):
        write(self, data[:5])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        ms.save_checkpoint({"x": 2}, path)
    assert (int(ms.load_checkpoint(path)["x"]), list(tmp_path.iterdir())) == (1, [path])


def test_one_misfit_leaves_the_whole_network_as_it_was():
    net = nn.Dense(2, 1, "zeros")
    with pytest.raises(
        RuntimeError, match=r"'bias' has the shape \(1,\) in the network, and \(2,\)"
    ):
        ms.load_param_into_net(net, {"weight": ms.ops.ones((1, 2)), "bias": ms.ops.ones(2)})
    assert net.weight.tolist() == [[0, 0]]


def test_a_prefix_and_a_precision_are_forgiven_unless_strict():
    net = nn.Dense(2, 1, "zeros")
    values = {"net.weight": ms.ops.ones((1, 2), ms.float16), "step": ms.Tensor(1)}
    missing, unused = ms.load_param_into_net(net, values, strict_load=True)
    assert (missing, unused) == (["weight", "bias"], list(values))
    assert ms.load_param_into_net(net, values) == (["bias"], ["step"])
    assert (net.weight.dtype, net.weight.tolist()) == (ms.float32, [[1, 1]])
    with pytest.raises(RuntimeError, match="is Float32 in the network, and Float16"):
        ms.load_param_into_net(net, {"weight": values["net.weight"]}, strict_load=True)


def test_names_can_be_chosen():
    found = ms.load_checkpoint(
        THEIRS,
        specify_prefix=["Float", "Int"],
        filter_prefix="Float1",
        choice_func=lambda name: "64" not in name,
    )
    assert list(found) == ["Float32", "Int8"]


def test_encryption_is_refused_rather_than_skipped(tmp_path):
    with pytest.raises(NotImplementedError, match="enc_key"):
        ms.save_checkpoint({"x": 1}, tmp_path / "x", enc_key=b"0" * 16)


def test_training_from_a_checkpoint_leaves_the_loaded_values_alone(tmp_path):
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.save_checkpoint(nn.Dense(1, 1, "ones", has_bias=False), tmp_path / "net.ckpt")
    net = nn.Dense(1, 1, has_bias=False)
    loaded = ms.load_checkpoint(tmp_path / "net.ckpt", net)
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 0.25))
    assert [float(step(ms.Tensor([[1.0]]))) for _ in range(3)] == [1, 0.75, 0.5]
    assert float(loaded["weight"]) == 1


def test_cells_that_were_appended_are_saved_under_names_of_their_own(tmp_path):
    net = nn.Cell()
    net.a, net.b = nn.CellList(), nn.CellList()
    for cells in (net.a, net.b):
        cells.append(nn.Dense(1, 1, has_bias=False))
    ms.save_checkpoint(net, tmp_path / "net.ckpt")
    assert list(ms.load_checkpoint(tmp_path / "net.ckpt")) == ["a.0.weight", "b.0.weight"]


def test_an_empty_string_is_written_as_mindspore_writes_it(tmp_path):
    ms.save_checkpoint({"s": ""}, tmp_path / "a.ckpt")
    assert (
        tmp_path / "a.ckpt"
    ).read_bytes() == b"\n\x12\n\x01s\x12\r\x08\x00\x12\x03str\x1a\x04\0\0\0\0"
    assert ms.load_checkpoint(tmp_path / "a.ckpt") == {"s": ""}


@pytest.mark.parametrize(
    ("metadata", "names"),
    [
        ({"format": "ms", "crc_num": "7"}, {"w"}),
        ({"format": "pt", "by": "x"}, {"w"}),
        ({"note": "x"}, {"w", "note"}),
    ],
)
def test_the_metadata_of_a_library_holds_no_entries(tmp_path, metadata, names):
    safetensors.numpy.save_file({"w": np.ones(1)}, tmp_path / "a.safetensors", metadata)
    assert ms.load_checkpoint(tmp_path / "a.safetensors").keys() == names


def test_a_valid_file_with_an_unsupported_dtype_is_not_called_damaged(tmp_path):
    four_bits, eight_bits = tmp_path / "a.ckpt", tmp_path / "a.safetensors"
    ms.save_checkpoint({"w": 1.0}, four_bits)
    with four_bits.open("ab") as file:
        file.write(b"\n\x15\n\x01q\x12\x10\x08\x02\x08\x02\x12\x04Int4\x1a\x04\x01\xfe\x03\x07")
    header = b'{"w":{"dtype":"U8","shape":[],"data_offsets":[0,1]},"q":{"dtype":"F8_E4M3","shape":[],"data_offsets":[1,2]}}'
    eight_bits.write_bytes(len(header).to_bytes(8, "little") + header + b"\1\2")
    for path, dtype in (four_bits, "Int4"), (eight_bits, "F8_E4M3"):
        with pytest.raises(ValueError, match=f"{path.name}: the tensor 'q' has the dtype {dtype}"):
            ms.load_checkpoint(path)
        assert described(ms.load_checkpoint(path, filter_prefix="q"))["w"][1] == 1


def test_the_first_key_that_ends_in_a_name_gives_the_prefix():
    net = nn.Dense(1, 1)
    stored = {"old-weight": [[1.0]], "new.weight": [[2.0]], "new.bias": [3.0]}
    missing, _ = ms.load_param_into_net(net, {key: ms.Tensor(v) for key, v in stored.items()})
    assert (missing, float(net.weight), float(net.bias)) == ([], 1, 3)


def test_the_suffix_of_safetensors_may_be_in_capitals(tmp_path):
    ms.save_checkpoint({"w": ms.Tensor([1.0, 2.0])}, saved := tmp_path / "net.safetensors")
    loaded = ms.load_checkpoint(saved.rename(tmp_path / "NET.SAFETENSORS"))
    assert loaded["w"].tolist() == [1, 2]
