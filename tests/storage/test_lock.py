"""The job lock, on file systems whose `flock` is global, local to each host, or unsupported."""

import errno
import fcntl
import os
import socket
import stat
import subprocess
import sys
import time

import pytest

import solver
from solver import StudyError
from solver.cli import main
from solver.storage import lock
from solver.storage.lock import LockHolder
from solver.storage.output import Output

STUDY = {"g": {"kind": "grow", "duration": 2}}


@pytest.fixture(params=[37, 38, 524], ids=["NFS", "Lustre", "Cray"])
def _unsupported_flock(request, monkeypatch):
    def fail_flock(*_):
        raise OSError(request.param, "no locks")

    monkeypatch.setattr(fcntl, "flock", fail_flock)


@pytest.mark.usefixtures("_unsupported_flock")
def test_second_job_is_rejected_without_flock(tmp_path, capsys):
    output = Output(tmp_path / "out.h5")
    with output.lock.acquire():
        with pytest.raises(StudyError, match=rf"another job.*out\.h5\.lock names process {os.getpid()}"):
            solver.run(STUDY, output.path)
        assert main(["status", str(output.path)]) == 0
        assert "a job is starting" in capsys.readouterr().out
    solver.run(STUDY, output.path)
    assert [path.name for path in tmp_path.iterdir()] == ["out.h5"]


@pytest.mark.usefixtures("_unsupported_flock")
def test_lock_of_a_dead_local_process_is_cleared_without_flock(tmp_path):
    lock_path = tmp_path / "out.h5.lock"
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as process:
        process.wait()
    lock_path.write_bytes(LockHolder.get_current()._replace(pid=process.pid).format_line())
    assert not Output(tmp_path / "out.h5").is_locked()
    solver.run(STUDY, tmp_path / "out.h5")
    assert not lock_path.exists()


def test_second_job_on_another_host_is_rejected_if_flock_is_local(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)  # succeeds on every host
    monkeypatch.setattr(lock, "RENEWAL_INTERVAL_SECONDS", 0.05)
    output = Output(tmp_path / "out.h5")
    monkeypatch.setattr(socket, "gethostname", lambda: "node1")
    with output.lock.acquire():
        monkeypatch.setattr(socket, "gethostname", lambda: "node2")
        assert output.is_locked()
        with pytest.raises(StudyError, match=r"another job.*names process \d+ on node1"):
            solver.run(STUDY, output.path)
        assert [path.name for path in tmp_path.iterdir()] == ["out.h5.lock"]
    assert solver.run(STUDY, output.path)["g"].status == 0


@pytest.mark.parametrize("has_flock", [True, False])
@pytest.mark.parametrize(
    ("age", "min_wait"), [(3600, 0), (0, 0.25), (-3600, 0.25)], ids=["old", "new", "future"]
)
def test_lock_of_a_job_killed_on_another_host_expires(tmp_path, monkeypatch, has_flock, age, min_wait):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.3 if min_wait else 600)
    lock_path, start_time = tmp_path / "out.h5.lock", time.time()
    lock_path.write_bytes(LockHolder(1, "node7", 0, has_flock).format_line())
    os.utime(lock_path, (start_time - age,) * 2)
    with Output(tmp_path / "out.h5").lock.acquire():
        assert min_wait <= time.time() - start_time < 300
    assert not lock_path.exists()


def test_unsupported_directory_sync_is_ignored_but_an_io_error_is_not(tmp_path, monkeypatch):
    def fail_directory_sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(os, "fsync", fail_directory_sync)
    error_number = errno.EINVAL
    assert solver.run(STUDY, tmp_path / "out.h5")["g"].status == 0
    error_number = errno.EIO
    with pytest.raises(solver.OutputError):
        solver.run(STUDY, tmp_path / "other.h5")
