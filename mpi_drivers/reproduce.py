"""Reproduce both papers over MPI ranks: mpirun -n 2 python -m mpi_drivers.reproduce"""

from mpi_drivers.launch import launch_command

if __name__ == "__main__":
    launch_command("reproduce", program="python -m mpi_drivers.reproduce")
