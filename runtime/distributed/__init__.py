"""The processes of one job, on MPI. Only a process that a launcher started imports mpi4py."""
