"""The MPI entry points, and the distribution of runs over ranks. Only this package imports mpi4py."""
