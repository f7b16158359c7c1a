"""Systems without POSIX, and the limits of a container."""

import os
import subprocess
import sys

import pytest

import msir as ms
from msir.runtime import platform
from msir.runtime.execution.host import thread_count

WITHOUT_POSIX = """
import os, signal, sys
for name in "register_at_fork fork sched_getaffinity sysconf getuid geteuid killpg setsid".split():
    delattr(os, name)
del signal.setitimer, signal.SIGALRM, signal.SIGKILL
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "grp", "termios", "resource", "pty", "tty"]))

import msir as ms
from msir.tools import ms_opt, ms_run

print(ms.Tensor(1) + 1)
net = ms.nn.Dense(2, 1, "ones", "ones")
for backend in ("numpy", "interp"):
    print(ms.jit(ms.grad(lambda x: net(x * x).sum()), backend=backend)(ms.Tensor([[1.0, 2.0]])))
ms.save_checkpoint(net, "net.ckpt")
print(sorted(ms.load_checkpoint("net.ckpt")))
"""


def test_eager_mode_numpy_and_interp_need_no_posix(tmp_path):
    (tmp_path / "script.py").write_text(WITHOUT_POSIX)
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert printed.splitlines() == ["2", "[[2. 4.]]", "[[2. 4.]]", "['bias', 'weight']"]


def test_native_says_that_it_needs_posix_threads(monkeypatch):
    monkeypatch.setattr(platform, "HAS_POSIX_THREADS", False)
    with pytest.raises(NotImplementedError, match="needs POSIX threads"):
        ms.jit(lambda x: x + 1, backend="native")(ms.Tensor(1))


@pytest.mark.parametrize(
    ("cpus", "groups", "files", "threads"),
    [
        (64, "0::/", {"cpu.max": "max 100000\n"}, 64),
        (64, "0::/", {"cpu.max": "250000 100000\n"}, 3),
        (64, "0::/", {"cpu.max": "10000 100000\n"}, 1),
        (2, "0::/", {"cpu.max": "800000 100000\n"}, 2),
        (64, "0::/a/b", {"a/cpu.max": "400000 100000\n", "a/b/cpu.max": "max 100000\n"}, 4),
        (64, "0::/a", {"other/cpu.max": "100000 100000\n"}, 64),
        (
            64,
            "2:cpuset:/\n1:cpu,cpuacct:/job",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
                "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "500000\n",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
            },
            5,
        ),
        (4096, "0::/", {}, 1024),
    ],
)
def test_the_thread_count_obeys_affinity_quotas_and_the_pool(
    tmp_path, monkeypatch, cpus, groups, files, threads
):
    for name, text in {"own": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(platform, "_GROUPS", tmp_path)
    monkeypatch.setattr(platform, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cpus), raising=False)
    monkeypatch.delenv("MSIR_NUM_THREADS", raising=False)
    assert thread_count() == threads
