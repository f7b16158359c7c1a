"""The operators of collectives in a process on its own, which needs no MPI."""

import subprocess
import sys

import pytest

import msir as ms
from msir import mint, ops
from msir.dialects import ge
from msir.runtime.distributed.watch import CommunicationError
from msir.runtime.tensor.dispatch import apply


def test_each_operator_gives_the_process_s_own_values(backend):
    def function(x):
        total = apply(ge.HcomAllReduce, x * 2, reduction="sum", group="g")
        ops.Send(3, 0)(total + 1)
        whole = apply(ge.HcomAllGather, ops.Receive(3, 0, (2,), x.dtype)(), rank_size=1, group="g")
        return total, whole

    for run in (function, ms.jit(function)):
        assert [y.tolist() for y in run(ms.Tensor([1.0, 2.0]))] == [[2, 4], [3, 5]]


def test_receives_take_messages_in_the_order_in_which_they_began():
    def function(x):
        for n in (1, 2, 3):
            mint.distributed.send(x * n, 0)
        targets = [mint.zeros(1) for _ in range(3)]
        first, second = (mint.distributed.irecv(target, 0) for target in targets[:2])
        mint.distributed.recv(targets[2], 0)
        second.wait()
        first.wait()
        return targets

    for run in (function, ms.jit(function, backend="numpy")):
        assert [y.item() for y in run(ms.Tensor([1.0]))] == [1, 2, 3]


def test_a_receive_cannot_end_in_one_branch_alone():
    def function(x):
        receipt = mint.distributed.irecv(y := mint.zeros(1), 0)
        if x > 0:
            receipt.wait()
        return y

    with pytest.raises(NotImplementedError, match="where it began"):
        ms.jit(function)(ms.Tensor([1.0]))


def test_what_needs_another_process_is_an_error():
    x = ms.Tensor([1.0, 2.0])
    with pytest.raises(CommunicationError, match="would wait for ever"):
        ops.Receive(9, 0, (2,), x.dtype)()
    with pytest.raises(ValueError, match="does not fit 1 process"):
        apply(ge.HcomAllGather, x, rank_size=2, group="g")
    with pytest.raises(ValueError, match="no rank 1"):
        ops.Broadcast(1)((x,))


@pytest.mark.slow
def test_mpi_is_not_imported():
    script = """import sys, msir as ms
ms.communication.init()
ms.set_auto_parallel_context(parallel_mode="data_parallel", device_num=1)
print(ms.ops.AllReduce()(ms.Tensor(2)), "mpi4py" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2 False\n"
