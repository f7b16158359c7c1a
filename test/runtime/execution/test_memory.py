"""Packed weights are kept once, and memory returns to its pool when its last view is dropped."""

import gc
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import assert_close_in_norm, normal

import msir as ms
from msir.runtime.execution.memory import Layout, Pool

SIDE = 1024
WEIGHT_BYTES = 4 * SIDE * SIDE


@pytest.fixture
def copies_of_a_weight():
    """How much memory NumPy has been given since the test began, and still has."""

    def count():
        gc.collect()
        arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
        traces = tracemalloc.take_snapshot().filter_traces([arrays]).traces
        return sum(trace.size for trace in traces if trace.size >= WEIGHT_BYTES) // WEIGHT_BYTES

    tracemalloc.start()
    yield count
    tracemalloc.stop()


def test_compilations_and_threads_share_one_packed_copy(copies_of_a_weight):
    weight, barrier = ms.Parameter(ms.Tensor(normal(SIDE, SIDE))), threading.Barrier(4)
    layer = ms.jit(lambda x: x @ weight.T)

    def call(rows):
        x = normal(rows, SIDE)
        barrier.wait()
        assert_close_in_norm(layer(ms.Tensor(x)), x @ weight.asnumpy().T)

    for seed in range(3):
        weight.set_data(ms.Tensor(normal(SIDE, SIDE, seed=seed)))
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(call, [48, 48, 60, 72]))
        # The weight and its pack, and after a change the block that waits in the pool.
        assert copies_of_a_weight() <= (3 if seed else 2)
    layer = None
    assert copies_of_a_weight() == 1


def test_equal_layers_with_other_weights_share_nothing():
    x, arrays = normal(48, 200), [normal(200, 200, seed=seed) for seed in range(3)]
    weights = [ms.Parameter(ms.Tensor(array)) for array in arrays]
    first = ms.jit(lambda x: x @ weights[0].T @ weights[1].T)
    second = ms.jit(lambda x: x @ weights[2].T @ weights[0].T)
    assert_close_in_norm(first(ms.Tensor(x)), x @ arrays[0].T @ arrays[1].T)
    assert_close_in_norm(second(ms.Tensor(x)), x @ arrays[2].T @ arrays[0].T)


def test_a_block_is_reused_only_once_no_view_of_it_is_left():
    pool = Pool(Layout((200, 200), np.dtype(np.float32)))
    first = pool.take()
    address, row = first.address, first.array[3][::2].view(np.int32)
    del first
    second = pool.take()
    assert second.address != address and second.address % 64 == 0
    del row
    assert pool.take().address == address
