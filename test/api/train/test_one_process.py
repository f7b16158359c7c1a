"""What programs for several devices ask, answered for one process."""

import pytest

import msir as ms
from msir import communication
from msir.parallel import _utils
from msir.parallel._auto_parallel_context import auto_parallel_context


def test_the_world_has_one_member():
    communication.init()
    assert (communication.get_rank(), communication.get_group_size()) == (0, 1)
    communication.release()


def test_a_launcher_of_several_processes_is_refused(monkeypatch):
    monkeypatch.setenv("RANK_SIZE", "8")
    with pytest.raises(NotImplementedError, match="RANK_SIZE is 8"):
        communication.init()


def test_parallel_settings_are_read_back_until_they_are_reset():
    ms.set_auto_parallel_context(parallel_mode=ms.ParallelMode.DATA_PARALLEL, device_num=1)
    assert _utils._get_parallel_mode() == auto_parallel_context().get_parallel_mode()
    assert _utils._get_parallel_mode() == "data_parallel"
    ms.reset_auto_parallel_context()
    assert _utils._get_parallel_mode() == "stand_alone"


def test_a_submodule_needs_no_import_and_a_wrong_name_gets_a_guess():
    assert ms.dataset.vision.Inter.BICUBIC == 3
    with pytest.raises(AttributeError, match="the nearest name is 'LossMonitor'"):
        _ = ms.train.LossMoniter


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: communication.create_group("pair", [0, 1]), "no rank 1"),
        (lambda: ms.set_ps_context(enable_ps=True), "no parameter server"),
        (lambda: ms.transform_checkpoints("a", "b", "c"), "does not support transform_checkpoints"),
        (lambda: ms.hal.Stream(), "does not support Stream"),
    ],
)
def test_what_needs_a_cluster_or_an_accelerator_is_refused_by_name(call, cause):
    with pytest.raises(NotImplementedError, match=cause):
        call()


def test_the_only_device_is_the_cpu():
    assert [ms.hal.device_count(kind) for kind in ("CPU", "GPU", "Ascend")] == [1, 0, 0]
    assert ms.get_current_device().device_target == "CPU"


def test_the_graph_engine_of_an_ascend_is_reported_as_off():
    assert ms.get_context("enable_ge") is False
