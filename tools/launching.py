"""`ms-run` as one of several processes, and as what starts them."""

import os
import shutil
import sys
from collections.abc import Sequence
from typing import NoReturn

from msir.dialects.diagnostics import hint
from msir.runtime import platform
from msir.runtime.distributed.world import joined_world
from msir.tools import terminal

_MS_RUN = "import sys; from msir.tools.ms_run import main; sys.exit(main())"


def launch(count: int, arguments: Sequence[str]) -> NoReturn:
    """Become `mpiexec`, with `count` processes of `ms-run`."""
    launcher = shutil.which("mpiexec", path=os.path.dirname(sys.executable))
    launcher = launcher or shutil.which("mpiexec")
    if launcher is None:
        error = RuntimeError("several processes need MPI, and there is no mpiexec")
        raise hint(error, "install msir[mpi], and an MPI such as the package mpich")
    # This is for the threads of NumPy's BLAS. msir's own pool shares the cores out by itself.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(platform.cpu_count() // count, 1)))
    command = [launcher, "-n", str(count), sys.executable, "-c", _MS_RUN, *arguments]
    os.execv(launcher, command)


def end_job(status: object) -> None:
    """If this process failed, end the others, which may be far from their next collective."""
    if status and (job := joined_world()) and job.process == os.getpid():
        reason = "" if isinstance(status, int) else f": {status}"
        terminal.complain(f"rank {job.rank} failed, which ends the job{reason}")
        job.abort(status if isinstance(status, int) else 1)
