import itertools
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import traceback

import numpy as np
import pytest

import msir as ms
from msir import dataset as ds
from msir.dataset import transforms, vision

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
MODES = [False, pytest.param(True, marks=forks)]


class Source:
    def __init__(self, load, size=12):
        self.load, self.size = load, size

    def __getitem__(self, at):
        return self.load(at)

    def __len__(self):
        return self.size


def source(load, workers=3, fork=True, size=12):
    return ds.GeneratorDataset(
        Source(load, size),
        "x",
        shuffle=False,
        num_parallel_workers=workers,
        python_multiprocessing=fork,
    )


def epochs(data, count=2):
    iterator = data.create_tuple_iterator(num_epochs=count, output_numpy=True)
    return [[row[0].tolist() for row in iterator] for _ in range(count)]


def values(data):
    return epochs(data, 1)[0]


def test_a_seed_fixes_order_and_augmentation_with_any_number_of_workers():
    def run(workers, seed=3):
        ms.set_seed(seed)
        data = ds.NumpySlicesDataset(np.arange(40 * 25, dtype=np.float32).reshape(40, 5, 5, 1))
        return epochs(data.map(vision.RandomCrop(2), num_parallel_workers=workers).batch(4))

    first, second = run(1)
    assert [first, second] == run(None) == run(2) == run(7) != run(7, seed=4)
    assert sorted(np.ravel(first)) != sorted(np.ravel(second))


def test_an_image_and_its_mask_get_one_crop_and_other_transforms_are_independent():
    ms.set_seed(0)
    images = np.tile(np.arange(4, dtype=np.uint8).reshape(2, 2, 1), (40, 1, 1, 1))
    data = ds.NumpySlicesDataset((images, images), ["image", "mask"])
    paired = data.map(vision.RandomCrop(1), "image").map(vision.RandomCrop(1), "mask")
    assert {(int(a.sum()), int(b.sum())) for a, b in paired} == {(at, at) for at in range(4)}
    flipped = data.map(vision.RandomHorizontalFlip()).map(vision.RandomVerticalFlip())
    assert {image[0][0][0] for image in values(flipped)} == {0, 1, 2, 3}


def draw(_):
    return np.array([np.random.rand(), random.random()])


@pytest.mark.parametrize(
    "make",
    [
        lambda: source(draw, workers=1).map(transforms.TypeCast(ms.float64)),
        lambda: source(draw, fork=False),
        lambda: source(abs, workers=1).map(draw, num_parallel_workers=4),
    ],
)
def test_global_generators_are_drawn_from_in_order_and_on_demand(make):
    ms.set_seed(5)
    found = [[*row.tolist(), np.random.rand()] for (row,) in make()]
    numpys, pythons = np.random.RandomState(5), random.Random(5)
    assert found == [[numpys.rand(), pythons.random(), numpys.rand()] for _ in range(12)]


@forks
def test_processes_draw_anew_for_each_row_and_alike_in_any_number():
    def run(workers):
        ms.set_seed(5)
        return epochs(source(draw, workers))

    assert run(2) == run(3)
    assert len(np.unique(run(2))) == 2 * 12 * 2


@pytest.mark.parametrize("fork", MODES)
def test_workers_run_while_the_consumer_does(fork):
    context = multiprocessing.get_context("fork") if fork else threading
    meeting = context.Barrier(3)

    def load(at, wait=lambda: meeting.wait(30)):
        if at in (4, 5):
            wait()
        return at

    rows = source(load, fork=fork).create_tuple_iterator(output_numpy=True)
    assert [int(x) for (x,) in itertools.islice(rows, 3)] == [0, 1, 2]
    meeting.wait(30)
    assert [int(x) for (x,) in rows] == list(range(3, 12))


def test_prefetch_is_bounded():
    pulled = []

    def endless():
        for at in itertools.count():
            pulled.append(at)
            yield at

    data = ds.GeneratorDataset(endless, "x").map(
        transforms.TypeCast(ms.int32), num_parallel_workers=2
    )
    next(iter(data.batch(8)))
    assert 16 <= len(pulled) <= 2 * 8 + ds.config.get_prefetch_size() + 1


@pytest.mark.parametrize("fork", MODES)
def test_a_source_with_state_is_read_in_order(fork, tmp_path):
    (tmp_path / "bytes").write_bytes(bytes(range(12)))
    counter, generator, buffer, log = itertools.count(), np.random.RandomState(1), np.zeros(1), []

    def reusing(at):
        buffer[0] += at
        return buffer

    with open(tmp_path / "bytes", "rb", buffering=0) as file:
        assert (
            epochs(source(lambda at: (file.seek(at), file.read(1)[0])[1], fork=fork))
            == [list(range(12))] * 2
        )
    assert sum(epochs(source(lambda _: next(counter), fork=fork)), []) == list(range(24))
    assert values(source(lambda _: generator.rand(), fork=fork)) == list(
        np.random.RandomState(1).rand(12)
    )
    assert values(source(reusing, fork=fork)) == [
        [total] for total in itertools.accumulate(range(12))
    ]
    values(source(lambda at: log.append(at) or at, fork=fork))
    assert sorted(log) == list(range(12))


def test_one_warning_says_that_workers_are_not_used(monkeypatch):
    warnings = []
    monkeypatch.setattr("msir.log.warning", warnings.append)
    epochs(source(draw, fork=False))
    epochs(source(abs, fork=False))
    (warning,) = warnings
    assert "python_multiprocessing=True" in warning


@forks
def test_random_operators_do_not_repeat_in_workers():
    assert len(set(values(source(lambda _: ms.ops.rand(()).asnumpy())))) == 12


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


@pytest.mark.parametrize("fork", MODES)
@pytest.mark.parametrize("error", [KeyError("bad row"), Unpicklable("bad", "row")])
def test_an_error_follows_the_rows_before_it_with_its_traceback(fork, error):
    def failing_load(at):
        if at == 7:
            raise error
        return at

    seen = []
    data = source(failing_load, fork=fork).map(
        transforms.TypeCast(ms.int32), num_parallel_workers=2
    )
    with pytest.raises((type(error), RuntimeError), match="bad row") as caught:
        seen.extend(int(x) for (x,) in data)
    assert seen == list(range(7))
    assert "in failing_load" in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("fork", MODES)
def test_stop_iteration_in_a_function_does_not_cut_the_epoch_short(fork):
    with pytest.raises(RuntimeError, match="StopIteration"):
        values(source(lambda at: at if at < 7 else next(iter(())), fork=fork))


@forks
def test_a_worker_that_dies_is_an_error():
    with pytest.raises(RuntimeError, match="worker process .* died"):
        values(source(lambda at: os._exit(1) if at == 7 else at))


@pytest.mark.parametrize("fork", MODES)
def test_a_dropped_iterator_ends_its_workers(fork):
    before = {*threading.enumerate(), *multiprocessing.active_children()}
    rows = iter(source(abs, fork=fork, size=10**6))
    list(itertools.islice(rows, 5))
    threads = set(threading.enumerate()) - before
    processes = set(multiprocessing.active_children()) - before
    assert threads and len(processes) == 3 * fork
    del rows
    for thread in threads:
        thread.join(30)
    assert not any(worker.is_alive() for worker in [*threads, *processes])


@forks
@pytest.mark.slow
@pytest.mark.parametrize("ending", ["exit", "interrupt", "kill"])
def test_no_worker_outlives_the_program(ending):
    program = """
import signal, sys
from msir import dataset as ds
# A background job inherits an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)
data = ds.GeneratorDataset(range(10**6), "x", num_parallel_workers=2).map(abs, num_parallel_workers=2)
rows = iter(data)
for _ in range(50):
    next(rows)
print("running", flush=True)
sys.stdin.readline()
"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-c", program], text=True, start_new_session=True, **pipes
    ) as child:
        assert child.stdout.readline() == "running\n"
        if ending == "interrupt":
            os.killpg(child.pid, signal.SIGINT)
        elif ending == "kill":
            child.kill()
        # The pipes close only when the workers, which inherit them, have ended too.
        _, errors = child.communicate(timeout=60)
    assert errors.count("Traceback") == (ending == "interrupt")
