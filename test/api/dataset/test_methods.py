"""Samplers and the methods of Dataset. Expected values were recorded from MindSpore 2.10."""

import numpy as np
import pytest

import msir as ms
from msir import dataset as ds


def numbers(count=6, name="x", **options):
    if not {"sampler", "batch_sampler", "shuffle"} & options.keys():
        options["shuffle"] = False
    return ds.GeneratorDataset([(at,) for at in range(count)], name, **options)


def rows(items, names):
    return ds.GeneratorDataset(items, names, shuffle=False)


def ranges(*lengths):
    return rows([(np.arange(length),) for length in lengths], "a")


def epochs(data, count=2):
    iterator = data.create_tuple_iterator(num_epochs=count, output_numpy=True)
    return [[row[-1].tolist() for row in iterator] for _ in range(count)]


def values(data):
    (found,) = epochs(data, 1)
    assert len(data) == len(found)
    return found


def with_child(sampler, child):
    sampler.add_child(child)
    return sampler


class Backwards(ds.Sampler):
    def __iter__(self):
        return iter(range(self.dataset_size - 1, -1, -2))


@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        (ds.DistributedSampler(3, 1, False), [1, 4, 0]),
        (ds.DistributedSampler(3, 1, False, offset=0), [1, 4]),
        (ds.DistributedSampler(3, 0, False, offset=1), [2, 5]),
        (ds.DistributedSampler(3, 2, False, offset=2), [0, 3, 6]),
        (ds.SubsetSampler([4, 4, 1], 2), [4, 4]),
        (with_child(ds.SequentialSampler(1, 2), ds.SubsetSampler([5, 3, 1, 0])), [3, 1]),
        (Backwards(), [6, 4, 2, 0]),
        (Backwards(2), [6, 4]),
        (ds.WeightedRandomSampler([0, 0, 5], 3), [2, 2, 2]),
    ],
)
def test_samplers(sampler, expected):
    assert values(numbers(7, sampler=sampler)) == expected


def test_random_samplers_draw_from_their_rows_by_weight():
    ms.set_seed(0)
    drawn = values(numbers(30, sampler=ds.SubsetRandomSampler(range(10, 30))))
    assert sorted(drawn) == list(range(10, 30)) != drawn
    assert np.mean(
        values(numbers(1000, sampler=ds.WeightedRandomSampler([1, 3])))
    ) == pytest.approx(0.75, abs=0.05)
    assert sorted(
        values(numbers(3, sampler=ds.WeightedRandomSampler([1, 1, 99], replacement=False)))
    ) == [0, 1, 2]


def test_counting_does_not_advance_a_sampler_and_an_epoch_resets_it():
    class Counting(ds.Sampler):
        def __init__(self):
            self.starts = self.resets = 0

        def __iter__(self):
            self.starts += 1
            return iter([self.starts, self.resets])

        def reset(self):
            self.resets += 1

    data = numbers(sampler=Counting())
    assert (len(data), epochs(data)) == (2, [[1, 0], [2, 1]])


def test_samplers_can_be_added_and_replaced():
    data = numbers(sampler=[5, 3, 1, 0])
    data.add_sampler(ds.SequentialSampler(1, 2))
    assert values(data) == [3, 1]
    data.use_sampler(ds.SequentialSampler(3))
    assert values(data) == [3, 4, 5]


def test_joined_datasets_are_dealt_out_or_shuffled():
    data = numbers(5) + ds.PaddedDataset([{"x": -1}] * 2)
    for shard, expected in enumerate([[0, 3, -1], [1, 4], [2, -1]]):
        data.use_sampler(ds.DistributedSampler(3, shard, False))
        assert values(data) == expected
    ms.set_seed(0)
    data.use_sampler(ds.RandomSampler())
    assert sorted(values(data)) == [-1, -1, 0, 1, 2, 3, 4] != values(data)


def test_a_batch_sampler_and_a_collate_function():
    assert values(numbers(batch_sampler=[[0, 1], [4]])) == [[0, 1], [4]]
    assert values(numbers(batch_sampler=[[2, 3]], collate_fn=lambda x: np.array([sum(x)]))) == [[5]]


def test_a_schema_names_and_checks_the_columns():
    schema = ds.Schema()
    schema.add_column("b", ms.int64)
    schema.add_column("a", "string")
    assert values(ds.GeneratorDataset([(1, "s")], schema=schema)) == ["s"]
    with pytest.raises(TypeError, match="'b' is float64"):
        list(ds.GeneratorDataset([(1.5, "s")], schema=schema))


@pytest.mark.parametrize(
    ("size", "sizes", "counts"),
    [
        (10, [0.55, 0.25, 0.2], [6, 2, 2]),
        (10, [0.33, 0.33, 0.34], [4, 3, 3]),
        (5, [0.3, 0.3, 0.4], [1, 2, 2]),
        (7, [0.5, 0.5], [3, 4]),
    ],
)
def test_fractions_are_rounded_as_in_mindspore(size, sizes, counts):
    parts = [values(part) for part in numbers(size).split(sizes, randomize=False)]
    assert (list(map(len, parts)), sum(parts, [])) == (counts, list(range(size)))


@pytest.mark.parametrize("randomize", [True, False])
@pytest.mark.parametrize("derive", [lambda data: data, lambda data: data.map(abs).shuffle(9)])
def test_no_row_moves_between_the_parts_of_a_split_without_a_seed(derive, randomize, monkeypatch):
    monkeypatch.setattr("msir.runtime.functions.random.Seeds.of_datasets", None)
    train, test = map(epochs, derive(numbers(40, shuffle=True)).split([30, 10], randomize))
    assert sorted(train[0] + test[1]) == sorted(train[1] + test[0]) == list(range(40))
    assert train[0] != train[1]


def test_zip_flat_map_and_apply():
    zipped = ds.zip((numbers(2), numbers(3, "a").skip(1).repeat()))
    assert (zipped.get_col_names(), values(zipped)) == (["x", "a"], [1, 2])
    assert values(numbers(3).flat_map(lambda x: numbers(int(x) + 1))) == [0, 0, 1, 0, 1, 2]
    assert values(numbers().apply(lambda data: data.take(2))) == [0, 1]


def test_batch_info_counts_batches_and_epochs():
    grown = numbers(7).batch(lambda info: info.get_batch_num() + 1 + info.get_epoch_num())
    assert epochs(grown) == [[[0], [1, 2], [3, 4, 5], [6]], [[0, 1], [2, 3, 4], [5, 6]]]
    assert (len(grown), grown.get_batch_size()) == (4, -1)
    told = numbers(2).batch(
        1, per_batch_map=lambda x, i: [10 * i.get_epoch_num() + i.get_batch_num()]
    )
    assert epochs(told.repeat(2)) == [[[0], [1], [0], [1]], [[10], [11], [10], [11]]]


def test_per_batch_map_replaces_its_columns():
    data = rows([(1, 2, 3)] * 2, ["a", "b", "c"]).batch(
        2, input_columns=["c", "a"], output_columns=["p", "q"], per_batch_map=lambda c, a, _: (c, a)
    )
    (row,) = data.create_dict_iterator(1, output_numpy=True)
    assert [(name, value.tolist()) for name, value in row.items()] == [
        ("q", [1, 1]),
        ("b", [2, 2]),
        ("p", [3, 3]),
    ]


@pytest.mark.parametrize(
    ("pad_info", "expected"),
    [
        ({}, [[0, 0, 0], [0, 1, 2]]),
        ({"a": ([None], 7)}, [[0, 7, 7], [0, 1, 2]]),
        ({"a": ([2], 7)}, [[0, 7], [0, 1]]),
    ],
)
def test_padded_batch(pad_info, expected):
    assert values(ranges(1, 3).padded_batch(2, pad_info=pad_info)) == [expected]


def test_text_is_padded_with_text():
    data = rows([(["a"],), (["b", "c"],)], "s").padded_batch(2, pad_info={"s": (None, "<pad>")})
    assert values(data) == [[["a", "<pad>"], ["b", "c"]]]


def test_buckets():
    data = ranges(1, 5, 2, 3, 1, 4, 6).bucket_batch_by_length(["a"], [3, 5], [2, 1, 3])
    assert [np.shape(batch) for batch in values(data)] == [(2, 2), (1, 3), (1, 4), (1, 1), (2, 6)]
    data = ranges(1, 2, 3, 1).bucket_batch_by_length(
        ["a"], [4, 6], [3, 1, 3], None, {"a": ([None], 9)}, True
    )
    assert values(data) == [[[0, 9, 9], [0, 1, 9], [0, 1, 2]], [[0, 9, 9]]]


def test_dicts_are_batched_by_key_and_text_stays_in_arrays():
    data = rows([({"k": np.ones(3), "s": "a"}, b"xy")] * 2, ["d", "b"]).batch(2)
    ((entries, raw),) = data
    assert (type(entries["k"]), entries["k"].shape) == (ms.Tensor, (2, 3))
    assert (entries["s"].tolist(), raw.tolist()) == (["a", "a"], [b"xy", b"xy"])


def test_a_tensor_does_not_share_memory_with_the_source():
    source = np.zeros((2, 2), np.float32)
    for data in (
        ds.NumpySlicesDataset(source),
        ds.NumpySlicesDataset([0]).batch(1, per_batch_map=lambda x, _: source),
    ):
        for (tensor,) in data:
            tensor[0] = 1
    assert not source.any()


def test_estimated_shapes():
    data = rows([(np.ones((1, 2)), "a"), (np.ones((3, 2)), "b")], ["a", "b"])
    assert (data.output_shapes(), data.output_shapes(estimate=True)) == (
        [[1, 2], []],
        [[None, 2], []],
    )


def test_build_vocab():
    vocab = rows([(["b", "a", "b"],)], "text").build_vocab(["text"], None, None, ["<pad>"], True)
    assert vocab.vocab() == {"<pad>": 0, "b": 1, "a": 2}


def test_both_constructors_of_dataset():
    class Squares(ds.Dataset):
        def __getitem__(self, at):
            return at * at

        def __len__(self):
            return 3

    assert values(rows(Squares(), "x")) == [0, 1, 4]
    given = [{"x": np.array(5)}]
    for data in (
        ds.Dataset(["x"], lambda: given, lambda: 1),
        ds.Dataset(names=["x"], rows=lambda: given),
    ):
        assert values(data.batch(1)) == [[5]]
        assert data.batch(1).children == [data]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: numbers().split([3, 2]), "add up to"),
        (lambda: numbers().split([0.99, 0.01]), "empty"),
        (lambda: numbers(num_shards=2, shard_id=0).split([2, 1]), "sharded"),
        (lambda: numbers().zip(numbers()), "different names"),
        (lambda: numbers().batch(2, input_columns="x"), "per_batch_map"),
        (lambda: list(ranges(1, 2).padded_batch(2)), "shapes"),
        (
            lambda: list(ranges(5).bucket_batch_by_length("a", [3], [1, 1], None, {}, True)),
            "boundary",
        ),
        (lambda: ds.WeightedRandomSampler([0, 0]), "weights"),
    ],
)
def test_misuse_is_refused(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()
