import itertools
import random

import numpy as np
import pytest
from harness import assert_close

import msir as ms
from msir import dataset


def numbers(count=3, **options):
    return dataset.NumpySlicesDataset(np.arange(count), "x", **options)


def values(data):
    return [int(x) for (x,) in data]


def test_each_epoch_is_a_new_order_of_the_same_rows():
    ms.set_seed(1)
    data = dataset.GeneratorDataset(((number,) for number in range(30)), "x").shuffle(8)
    epochs = data.create_dict_iterator(2, output_numpy=True)
    first, second = ([int(row["x"]) for row in epochs] for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(30))
    assert first != second
    with pytest.raises(RuntimeError, match="num_epochs"):
        next(epochs)


@pytest.mark.parametrize("once", [iter, itertools.chain])
def test_an_iterator_serves_every_epoch_as_a_source_and_as_a_sampler(once):
    for data in dataset.GeneratorDataset(once([2, 0]), "x"), numbers(sampler=once([2, 0])):
        assert (len(data), values(data), values(data)) == (2, [2, 0], [2, 0])


@pytest.mark.parametrize(
    ("data", "size"),
    [
        (numbers().repeat().take(5).take(10), 5),
        (numbers().repeat().repeat(2).take(10), 10),
        ((numbers() + numbers().repeat()).take(8), 8),
        (numbers().repeat().take(5).filter(lambda x: x >= 0), 5),
    ],
)
def test_a_part_of_an_endless_dataset_knows_its_size(data, size):
    assert len(data) == len(values(data)) == size


@pytest.mark.parametrize("set_seed", [ms.set_seed, dataset.config.set_seed])
def test_shards_share_the_rows_in_an_order_that_the_seed_chooses(set_seed):
    def order(seed):
        set_seed(seed)
        return [x for shard in (0, 1) for x in values(numbers(20, num_shards=2, shard_id=shard))]

    assert sorted(order(1)) == list(range(20))
    assert order(1) == order(1) != order(2)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: numbers(num_samples=-1), "num_samples must be"),
        (lambda: dataset.SequentialSampler(-1), "start_index must be"),
        (lambda: numbers().rename("x", ["a", "b"]), "cannot rename"),
        (lambda: len(numbers().repeat().filter(bool)), "endless"),
        (lambda: dataset.vision.Normalize([1] * 3, [1] * 3)(np.ones((2, 3))), "do not fit"),
        (lambda: dataset.vision.Normalize([1] * 3, [1] * 3)(np.ones((2, 2, 1))), "do not fit"),
    ],
)
def test_misuse_is_refused(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()


@pytest.mark.parametrize("is_hwc", [True, False])
def test_a_grey_image_keeps_its_shape(is_hwc):
    normalize = dataset.vision.Normalize([1], [2], is_hwc)
    assert normalize(np.float32([[1, 3]])).tolist() == [[0, 1]]


def test_image_transforms():
    steps = [
        dataset.vision.Rescale(0.5, 1),
        dataset.vision.Normalize([1, 2], [1, 4]),
        dataset.vision.HWC2CHW(),
        dataset.transforms.TypeCast(ms.float16),
    ]
    data = dataset.NumpySlicesDataset(np.uint8([[[[2, 10], [4, 18]]]]))
    ((image,),) = data.map(dataset.transforms.Compose(steps))
    assert_close(image, np.float16([[[1, 2]], [[1, 2]]]))


@pytest.mark.parametrize("set_seed", [ms.set_seed, dataset.config.set_seed])
@pytest.mark.parametrize(
    "make", [lambda: numbers(20), lambda: numbers(20, shuffle=False).shuffle(5)]
)
def test_with_a_seed_take_and_skip_split_the_rows_in_every_epoch(set_seed, make):
    set_seed(4)
    parts = make().take(12).create_tuple_iterator(), make().skip(12).create_tuple_iterator()
    orders = [values(parts[0]) + values(parts[1]) for _ in range(3)]
    assert all(sorted(order) == list(range(20)) for order in orders)
    assert orders[0] != orders[1] != orders[2]
    assert values(make().repeat(3)) == [x for order in orders for x in order]


def test_a_model_reshuffles_each_epoch_of_a_seeded_dataset():
    ms.set_seed(4)
    seen = []
    note = ms.train.LambdaCallback(
        on_train_step_end=lambda run: seen.append(int(run.original_args().net_outputs))
    )
    ms.Model(ms.nn.Identity()).train(2, numbers(10), note)
    assert seen == values(numbers(10).repeat(2))
    assert seen[:10] != seen[10:]


@pytest.mark.parametrize("set_seed", [ms.set_seed, dataset.config.set_seed])
def test_a_seed_reaches_python_and_numpy(set_seed):
    set_seed(5)
    assert random.random() == random.Random(5).random()
    assert np.random.rand() == np.random.RandomState(5).rand()
    assert dataset.config.get_seed() == 5


def test_a_list_holds_an_item_for_each_column():
    assert dataset.GeneratorDataset([[[1, 2]]], "x").output_shapes() == [[2]]
    assert dataset.GeneratorDataset([[1]], "x").output_shapes() == [[]]
    with pytest.raises(ValueError, match="one item for each column"):
        list(dataset.GeneratorDataset([[1, 2], [3]], "x"))
