"""Jobs of several processes, on real MPI."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import msir as ms

pytestmark = pytest.mark.slow
pytest.importorskip("mpi4py")

DATA = Path(__file__).with_name("data")
MS_RUN = [Path(sys.executable).with_name("ms-run")]
PATIENCE = 300
"""A job that hangs fails its test after this many seconds."""


def job(count, *arguments):
    command = [*MS_RUN, "-n", str(count), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


def succeed(count, *arguments):
    done = job(count, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def script(folder, text):
    start = """
        import os, time
        import mindspore as ms
        from mindspore import communication, nn, ops
        communication.init()
        rank, x = communication.get_rank(), ms.Tensor([1.0, 2.0])
    """
    path = folder / "job.py"
    path.write_text(textwrap.dedent(start) + textwrap.dedent(text))
    return path


@pytest.mark.parametrize("count", [2, 3])
def test_collectives_and_their_gradients(count):
    assert succeed(count, DATA / "collectives.py").count("passed") == count


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """The checkpoints of one process on whole batches."""
    succeed(1, DATA / "train.py", folder := tmp_path_factory.mktemp("alone"), 0, 3)
    return folder


def assert_same_checkpoints(folder, alone):
    for name in ("adam", "lamb", "sgd"):
        found, wanted = (ms.load_checkpoint(x / "3" / f"{name}-3_2.ckpt") for x in (folder, alone))
        assert found.keys() == wanted.keys()
        for key, value in wanted.items():
            arrays = found[key].asnumpy(), value.asnumpy()
            np.testing.assert_allclose(*arrays, 1e-4, 1e-6, err_msg=f"{name}: {key}", strict=True)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_processes_give_the_weights_of_one_on_the_whole_batch(count, alone, tmp_path):
    succeed(count, DATA / "train.py", tmp_path, 0, 3)
    assert_same_checkpoints(tmp_path, alone)


def test_a_sharded_optimizer_resumes_with_any_number_of_processes(alone, tmp_path):
    for epoch, count in enumerate([4, 3, 1]):
        succeed(count, DATA / "train.py", tmp_path, epoch, epoch + 1, "sharded")
    assert_same_checkpoints(tmp_path, alone)


FAILURES = {
    "raises": (
        "1 / (1 - rank); time.sleep(999)",
        "ZeroDivisionError.*rank 1 failed",
    ),
    "exits": ("rank and exit(3); time.sleep(999)", "rank 1 failed"),
    "is killed": ("rank and os.kill(os.getpid(), 9); time.sleep(999)", "(?i)kill"),
    "ends early": (
        "rank or ms.jit(lambda x: ops.AllReduce()(x))(x)",
        r"rank 0 waits for rank 1 in all_reduce\(float32\[2\], sum\), but that has ended",
    ),
    "has another shape": (
        "ops.AllReduce()(x[rank:])",
        r"disagree: rank . is in all_reduce\(float32\[.\], sum\), and rank . in all_reduce",
    ),
    "has another collective": (
        "(ops.AllGather() if rank else ops.AllReduce())(x)",
        "disagree.*all_gather",
    ),
    "waits in a circle": (
        "ops.Receive(0, 0, (2,), x.dtype)() if rank else ops.Barrier()()",
        "rank 0 waits for rank 1 in barrier",
    ),
    "receives another type": (
        "ops.Receive(0, 0, (2,), ms.int32)() if rank else ops.Send(0, 1)(x)",
        r"receive\(int32\[2\], rank 0\) was sent float32\[2\]",
    ),
    "never receives": ("rank or ops.Send(0, 1)(x)", "without receiving all that rank 0 sent"),
    "asks for another mode": (
        "ms.set_auto_parallel_context(parallel_mode='semi_auto_parallel')",
        "'semi_auto_parallel' is not supported",
    ),
}


@pytest.mark.parametrize("case", FAILURES)
def test_the_job_ends_with_the_error_when_one_process(case, tmp_path):
    text, message = FAILURES[case]
    done = job(2, script(tmp_path, text))
    assert done.returncode and re.search(message, done.stderr + done.stdout, re.DOTALL), done.stderr


def test_a_job_that_is_killed_in_a_save_keeps_its_last_checkpoint(tmp_path):
    """The kernel kills a process as it writes past its limit on the size of a file."""
    text = f"""
        import resource, signal
        path = {str(tmp_path / "last.ckpt")!r}
        net = nn.Dense(100, 100, "ones")
        if rank == 0:
            ms.save_checkpoint(net, path)
            net.weight.set_data(net.weight * 2)
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
            ms.save_checkpoint(net, path)
        ops.Barrier()()
    """
    assert job(2, script(tmp_path, text)).returncode
    assert [path.name for path in tmp_path.glob("*.ckpt")] == ["last.ckpt"]
    assert (ms.load_checkpoint(tmp_path / "last.ckpt")["weight"] == 1).all()
