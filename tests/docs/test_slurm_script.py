import os
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "docs" / "ensemble.sbatch"


@pytest.mark.parametrize("status", [0, 1, 74, 75])
def test_the_job_requeues_itself_only_at_the_wall_time(tmp_path, status):
    for name, body in {"srun": f'echo "$@"; exit {status}', "scontrol": 'echo "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "42"}
    job = subprocess.run(["bash", SCRIPT, "study.toml"], env=environment, capture_output=True, text=True)
    assert job.returncode == status
    assert "mpi_drivers.ensemble --walltime 3:50:00 study.toml" in job.stdout
    assert ("requeue 42" in job.stdout) == (status == 75)
