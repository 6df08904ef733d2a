#!/bin/bash
#SBATCH --job-name=cytomech
#SBATCH --ntasks=64
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#
# Usage: sbatch ensemble.sbatch STUDY.toml [options of the driver]
# Submit it with your MPI module loaded and your virtual environment active.

# Ten minutes short of --time, to leave time for the last chunk, the merge and the report.
# With --wait, srun terminates the other ranks if one is killed.
srun --wait=60 python -m mpi_drivers.ensemble --walltime 3:50:00 "$@"
status=$?

# The restart limit ends a job that never finishes, such as one with an infinite loop in a function.
if [ "$status" -eq 75 ] && [ "${SLURM_RESTART_COUNT:-0}" -lt 20 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
