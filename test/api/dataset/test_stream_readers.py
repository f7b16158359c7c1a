"""Orders, dtypes and shapes were recorded from MindSpore 2.10 with one worker."""

import gzip
import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from tensorboardX.record_writer import masked_crc32c

import msir as ms
from msir import dataset as ds


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, data):
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return name


def table(data):
    rows = [[v.tolist() for v in row] for row in data.create_tuple_iterator(None, 1, True)]
    assert len(rows) == len(data)
    return rows


def flat(data):
    return np.ravel(table(data)).tolist()


def test_text_files_are_sorted_and_sharded_in_runs():
    files = [put("1.txt", "\ufeffa\r\n\r\n b \r\né"), put("0.txt", "x\ny\n")]
    assert flat(ds.TextFileDataset(files, shuffle=False)) == ["x", "y", "a", " b ", "é"]
    assert flat(ds.TextFileDataset("*.txt", 3, shuffle=False)) == ["x", "y", "a"]
    assert flat(ds.TextFileDataset(files, shuffle=False, num_shards=2, shard_id=1)) == [
        " b ",
        "é",
        "x",
    ]


@pytest.mark.parametrize("shuffle", [True, ds.Shuffle.FILES])
def test_shuffled_shards_share_the_lines(shuffle):
    ms.set_seed(2)
    lines = [f"{file}{at}" for file in "abcdef" for at in range(4)]
    for file in "abcdef":
        put(file, "\n".join(line for line in lines if line[0] == file))
    shards = [
        flat(ds.TextFileDataset("*", shuffle=shuffle, num_shards=4, shard_id=at)) for at in range(4)
    ]
    assert sorted(sum(shards, [])) == lines != sum(shards, [])


CSV = 'b,a,c\n1,2.5,"x,""y"\n3,4,\n'


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("\n", "\n,,\n\n"),
        CSV[:-1],
        CSV.replace("\n", ",\n"),
        CSV.replace("b,a,c", "b, a, c ").replace("3,", "3.0,"),
    ],
)
def test_csv_as_spreadsheets_save_it(text):
    data = ds.CSVDataset(put("t.csv", text), column_defaults=[0, 0.0, ""], shuffle=False)
    assert (data.get_col_names(), data.output_types()) == (
        ["b", "a", "c"],
        ["int32", "float32", "U"],
    )
    assert table(data) == [[1, 2.5, 'x,"y'], [3, 4, ""]]


def test_csv_without_a_header_is_text_by_default():
    assert table(ds.CSVDataset(put("t.csv", "1;2"), ";", column_names=["p", "q"])) == [["1", "2"]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a;b\n1;2", {}, "t.csv:1: .*field_delim=';'"),
        ("1\t2", {"column_names": ["a", "b"]}, r"t.csv:1: .*field_delim='\\t'"),
        ("a,b\n1,2\n3", {}, "t.csv:3: the row has 1 field"),
        ('a,b\n1,"cut', {}, "t.csv.* line 2"),
        ("a,a\n1,2", {}, "t.csv:1: .*its own name"),
        (
            'a\n"1,5"',
            {"column_defaults": [0.0]},
            "t.csv:2: the column 'a' is float32, but holds '1,5'",
        ),
        ("a\n3000000000", {"column_defaults": [0]}, "t.csv:2: the column 'a' is int32"),
        ("a\né".encode("cp1252"), {}, "t.csv is not UTF-8"),
        ("", {}, "t.csv is empty"),
    ],
)
def test_a_csv_that_cannot_be_read_names_the_cause(text, options, message):
    with pytest.raises(ValueError, match=message):
        list(ds.CSVDataset(put("t.csv", text), **options))


@pytest.mark.parametrize("data", [b"", "a\n".encode("utf-16"), "a\n".encode("utf-16-le")])
def test_a_file_that_is_not_text_is_named(data):
    with pytest.raises(ValueError, match="t.txt"):
        list(ds.TextFileDataset(put("t.txt", data)))


def test_clue():
    target = {"span1_index": 1, "span2_index": 2, "span1_text": "u", "span2_text": "v"}
    put("c.json", json.dumps({"idx": 4, "label": "true", "text": "t", "target": target}))
    data = ds.CLUEDataset("c.json", "WSC")
    assert (table(data), data.output_types()[0]) == ([[4, "true", 1, "u", 2, "v", "t"]], "uint32")
    with pytest.raises(ValueError, match="c.json:1.* lacks 'sentence1'"):
        list(ds.CLUEDataset("c.json"))


def field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


def example(number):
    features = {
        "z": field(3, field(1, bytes([number]))),
        "f": field(2, field(1, np.float32([0.5, 1.5]).tobytes())),
        "b": field(1, field(1, b"a") + field(1, b"bcd")),
        "i": field(3, field(1, b"\1\xfe" + b"\xff" * 8 + b"\1")),
    }
    return field(
        1, b"".join(field(1, field(1, k.encode()) + field(2, v)) for k, v in features.items())
    )


def records(numbers):
    parts = [p for data in map(example, numbers) for p in (len(data).to_bytes(8, "little"), data)]
    return b"".join(part + masked_crc32c(part).to_bytes(4, "little") for part in parts)


PACKERS = [(None, bytes), ("GZIP", gzip.compress), ("ZLIB", zlib.compress)]


@pytest.mark.parametrize(("compression", "pack"), PACKERS)
def test_tfrecord_without_a_schema(compression, pack):
    data = ds.TFRecordDataset(put("t", pack(records([7]) * 300)), compression_type=compression)
    assert data.get_col_names() == ["b", "f", "i", "z"]
    assert data.output_types() == ["uint8", "float32", "int64", "int64"]
    assert table(data) == [[list(b"a  bcd"), [0.5, 1.5], [1, -2], [7]]] * 300


def test_tfrecord_with_a_schema_file():
    columns = {
        "z": {"type": "int32", "rank": 0},
        "b": {"type": "string"},
        "f": {"type": "float64", "shape": [-1, 1]},
    }
    schema = put("schema.json", json.dumps({"numRows": 1, "columns": columns}))
    data = ds.TFRecordDataset(put("t", records([7, 8])), schema, shuffle=False)
    assert (table(data), data.output_types()) == (
        [[7, ["a", "bcd"], [[0.5], [1.5]]]],
        ["int32", "U", "float64"],
    )


@pytest.mark.parametrize(
    ("is_equal", "expected"),
    [(False, [[10, 11, 20], [0, 1, 2]]), (True, [[10, 11, 0], [1, 2, 20]])],
)
def test_tfrecord_shards(is_equal, expected):
    files = [put("1", records([0, 1, 2])), put("0", records([10, 11])), put("2", records([20]))]
    options = {
        "columns_list": ["z"],
        "shuffle": False,
        "num_shards": 2,
        "shard_equal_rows": is_equal,
    }
    assert [flat(ds.TFRecordDataset(files, shard_id=at, **options)) for at in (0, 1)] == expected


@pytest.mark.parametrize(("compression", "pack"), PACKERS)
@pytest.mark.parametrize(
    "damage",
    [
        lambda d: b"",
        lambda d: d[:-3],
        lambda d: b"text" * 9,
        lambda d: d[:40] + bytes([d[40] ^ 1]) + d[41:],
    ],
)
def test_a_damaged_tfrecord_is_named(compression, pack, damage):
    with pytest.raises(ValueError, match="bad.tfrecord"):
        list(
            ds.TFRecordDataset(
                put("bad.tfrecord", damage(pack(records([1, 2])))), compression_type=compression
            )
        )
