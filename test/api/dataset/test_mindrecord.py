"""MindSpore 2.10 wrote the files of data/mindrecord.zip, from the records defined here."""

import json
import re
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import msir as ms
from msir import dataset as ds
from msir.mindrecord import FileReader, FileWriter

SCHEMA = {
    "name": {"type": "string"},
    "label": {"type": "int32"},
    "score": {"type": "float64"},
    "data": {"type": "bytes"},
    "ids": {"type": "int64", "shape": [-1]},
    "boxes": {"type": "float32", "shape": [-1, 2]},
    "pair": {"type": "int32", "shape": [2]},
}
IDS = [1, -128, 128, -32769, 2**31, -(2**63), 127]
RECORDS = [
    {
        "name": f"é{at}",
        "label": at % 3 - 1,
        "score": at + 0.1,
        "data": bytes([at, 0]) * (at + 1),
        "ids": np.int64(IDS[: at + 1]),
        "boxes": np.full((at % 2 + 1, 2), at, np.float32),
        "pair": np.int32([at, -300]),
    }
    for at in range(8)
]
LARGE = [{"data": bytes([at]) * 12000, "text": str(at) * 7000} for at in range(7)]


@pytest.fixture
def theirs(tmp_path):
    with zipfile.ZipFile(Path(__file__).parent / "data" / "mindrecord.zip") as archive:
        archive.extractall(tmp_path / "theirs")
    return tmp_path / "theirs"


def write(path, records=RECORDS, shards=1, schema=SCHEMA, index=("name", "label")):
    writer = FileWriter(path, shards)
    writer.set_page_size(1 << 15)
    writer.set_header_size(1 << 14)
    writer.add_schema(schema, "d")
    writer.add_index(index)
    writer.write_raw_data(records)
    writer.commit()
    return path


def contents(path):
    data = path.read_bytes()
    with closing(sqlite3.connect(f"{path}.db")) as database:
        index = database.execute("SELECT * FROM INDEXES, SHARD_NAME")
        tables = [column[0] for column in index.description], index.fetchall()
    return json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")]), data[1 << 14 :], tables


def scores(files, **options):
    return [int(score) for (score,) in ds.MindDataset(files, ["score"], **options)]


@pytest.mark.parametrize(
    ("name", "records"), [("one", RECORDS), ("two1", RECORDS), ("pages", LARGE)]
)
def test_mindspores_files_are_read(theirs, name, records):
    np.testing.assert_equal(list(FileReader(theirs / name).get_next()), records)


def test_we_write_the_same_header_pages_and_index(theirs, tmp_path):
    write(tmp_path / "one")
    write(tmp_path / "two", shards=2)
    for name in "one", "two0", "two1":
        assert contents(tmp_path / name) == contents(theirs / name)


def test_records_fill_several_pages_and_can_be_appended(tmp_path):
    schema = {"data": {"type": "bytes"}, "text": {"type": "string"}}
    writer = FileWriter.open_for_append(write(tmp_path / "a", LARGE[:5], 1, schema, ["text"]))
    writer.write_raw_data(LARGE[5:])
    writer.commit()
    assert list(FileReader(tmp_path / "a").get_next()) == LARGE


def test_columns_are_as_in_mindspore(theirs):
    data = ds.MindDataset(theirs / "one", shuffle=False).skip(1)
    row = next(data.create_dict_iterator(1, output_numpy=True))
    assert [(name, value.dtype, value.shape) for name, value in row.items()] == [
        ("boxes", "float32", (2, 2)),
        ("data", "S4", (1,)),
        ("ids", "int64", (2,)),
        ("label", "int32", ()),
        ("name", "U2", ()),
        ("pair", "int32", (2,)),
        ("score", "float64", ()),
    ]
    assert row["data"].tobytes() == b"\1\0\1\0"


def test_lists_shards_padding_and_samplers(theirs):
    assert scores([theirs / "two1"], shuffle=False) == [4, 5, 6, 7]
    assert scores(theirs / "one", sampler=ds.PKSampler(3, num_samples=3)).count(3) == 1
    padding = {"num_shards": 3, "padded_sample": {"score": -1}, "num_padded": 1}
    assert scores(theirs / "one", shuffle=False, shard_id=2, **padding) == [2, 5, -1]
    ms.set_seed(1)
    shards = [scores(theirs / "one", shard_id=at, **padding) for at in range(3)]
    assert (sorted(sum(shards, [])), shards[2][2]) == (list(range(-1, 8)), -1)
    within = scores(theirs / "two0", shuffle=ds.Shuffle.INFILE)
    assert sorted(within[:4]) + sorted(within[4:]) == list(range(8)) != within


def test_save_widens_types_as_mindspore_does(tmp_path):
    row = True, np.uint32(3), np.ones((2, 2), np.uint8), np.float16([1]), "s", b"x\0"
    ds.GeneratorDataset([row] * 3, list("abcdef")).save(str(tmp_path / "saved"), 2)
    reader = FileReader(tmp_path / "saved0")
    assert list(reader.schema().values()) == [
        {"type": "int32"},
        {"type": "int64"},
        {"type": "int32", "shape": [-1, 2]},
        {"type": "float32", "shape": [-1]},
        {"type": "string"},
        {"type": "bytes"},
    ]
    np.testing.assert_equal(list(reader.get_next()), [dict(zip("abcdef", row))] * 3)


@pytest.mark.parametrize("name", ["two1", "two1.db"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: b"text" * 99, None],
)
def test_a_damaged_or_missing_file_is_named(theirs, name, damage):
    path = theirs / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(ValueError, match=re.escape(str(path))):
        list(ds.MindDataset(theirs / "two0"))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("label", 1.5),
        ("label", 2**31),
        ("label", 2**70),
        ("data", "text"),
        ("pair", np.ones(3)),
        ("ids", np.array([0.5])),
    ],
)
def test_a_value_that_does_not_fit_is_refused(tmp_path, field, value):
    with pytest.raises(ValueError, match=f"record 1 .* '{field}'"):
        write(tmp_path / "a", [RECORDS[0], RECORDS[1] | {field: value}])


def test_an_existing_file_is_kept(theirs):
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write(theirs / "one", RECORDS[:1])
    assert FileReader(theirs / "one").len() == 8
