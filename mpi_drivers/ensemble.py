"""Run a study over MPI ranks: mpirun -n 64 python -m mpi_drivers.ensemble STUDY"""

from mpi_drivers.launch import launch_command

if __name__ == "__main__":
    launch_command("run", program="python -m mpi_drivers.ensemble")
