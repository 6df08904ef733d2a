"""The script ./run, with mocks of micromamba and pip."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MOCK_MICROMAMBA = """
echo built >>builds
sleep 0.2
mkdir -p .conda/bin
printf '#!/bin/sh\\n' >.conda/bin/python
chmod +x .conda/bin/python
"""
FAILING_FLOCK = """
import fcntl

def flock(*_):
    raise OSError(37, "No locks available")

fcntl.flock = flock
"""


def start_run_script(directory, has_locks, micromamba=MOCK_MICROMAMBA, count=1):
    for name in ("run", "environment.yml", "pyproject.toml"):
        shutil.copy(ROOT / name, directory)
    (directory / "micromamba").write_text(f"#!/bin/sh\n{micromamba}")
    (directory / "micromamba").chmod(0o755)
    (directory / "sitecustomize.py").write_text("" if has_locks else FAILING_FLOCK)
    environment = os.environ | {"PATH": f"{directory}:{os.environ['PATH']}", "PYTHONPATH": str(directory)}
    return [
        subprocess.Popen(["./run", "echo", "ran"], cwd=directory, env=environment, stdout=subprocess.PIPE)
        for _ in range(count)
    ]


@pytest.mark.parametrize("has_locks", [True, False])
def test_concurrent_commands_build_the_environment_once(tmp_path, has_locks):
    assert [process.communicate()[0] for process in start_run_script(tmp_path, has_locks, count=2)] == [
        b"ran\n"
    ] * 2
    assert (tmp_path / "builds").read_text() == "built\n"
    assert not (tmp_path / ".conda.building").exists()


def test_failed_build_runs_no_command_and_releases_the_lock(tmp_path):
    (process,) = start_run_script(tmp_path, has_locks=False, micromamba="exit 3")
    assert (process.communicate()[0], process.returncode) == (b"", 3)
    assert not (tmp_path / ".conda.building").exists()
