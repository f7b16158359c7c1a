"""Making Tensors, and exchanging their data with other libraries."""

import pickle

import numpy as np
import pytest
from harness import assert_close

import msir as ms
from msir.common.initializer import Constant


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint16])
@pytest.mark.parametrize(
    "round_trip",
    [
        lambda array: np.asarray(ms.from_numpy(array)),
        lambda array: np.from_dlpack(ms.Tensor(array.T).T),
        lambda array: ms.Tensor.from_dlpack(array),
        lambda array: pickle.loads(pickle.dumps(ms.Tensor(array))),
    ],
)
def test_round_trips(round_trip, dtype):
    array = np.arange(6, dtype=dtype).reshape(2, 3)
    assert_close(round_trip(array), array, 0)


def test_no_other_array_shares_the_contents():
    source = np.zeros(2, np.float32)
    x = ms.Tensor.from_numpy(source)
    source[0] = np.asarray(x)[1] = 1
    assert x.tolist() == [0, 0]


@pytest.mark.parametrize("dtype", [None, ms.float16, ms.bfloat16, ms.int8])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1, 1::2], np.s_[:2, :3]])
def test_a_tensor_of_any_size_copies_its_source(view, dtype):
    source = (np.arange(301 * 203, dtype=np.float32).reshape(301, 203) % 97).T[view]
    expected = source.tolist()
    tensor = ms.Tensor(source, dtype)
    source[...] = -1
    assert (tensor + 0).asnumpy().tolist() == expected


def test_an_initializer_fills_a_shape():
    x = ms.Tensor(shape=(1, 2), dtype=ms.float16, init=Constant(3)).init_data()
    assert_close(x, np.full((1, 2), 3, np.float16), 0)
