"""What the launcher of this process says of the job."""

import os

_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_LOCAL_SIZES = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")


def _count(variables: tuple[str, ...]) -> int:
    values = (os.environ.get(name, "") for name in variables)
    return next((max(int(value), 1) for value in values if value.isdecimal()), 1)


def process_count() -> int:
    """How many processes MPICH, Open MPI or Slurm started together with this one."""
    return _count(_SIZES)


def local_process_count() -> int:
    """How many of them are on this machine, if the launcher says."""
    return _count(_LOCAL_SIZES)


def described_job() -> str:
    return "one process" if process_count() == 1 else f"{process_count()} processes"
