"""Mutual exclusion of jobs on one output, whatever locks the file system has.

A job holds `flock` on the lock file, which the system releases when the job dies. But `flock` may be
unsupported, or local to each host (NFS `local_lock`, Lustre `localflock`). So a job also appends a line that
identifies it, and holds a lease by renewing the file's modification time. A holder on this host is checked
by `flock` or its PID, and a holder on another host by its lease.
"""

import fcntl
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, NamedTuple

from solver.errors import StudyError
from solver.storage.atomic_write import is_missing_or_empty, translate_write_errors

LEASE_SECONDS = 30.0
RENEWAL_INTERVAL_SECONDS = 1.0

# Acquisition is retried because `cytomech status` takes the lock briefly.
_MAX_ATTEMPTS = 25
_RETRY_INTERVAL_SECONDS = 0.02
_SIGNATURE = b"cytomech job"
_HOLDER_LINE = re.compile(_SIGNATURE + rb": process (\d+) on (\S+), namespace (\d+), flock (yes|no)\n")


class LockHolder(NamedTuple):
    """A process that has written its line to a lock file."""

    pid: int
    host: str
    namespace: int  # inode of the PID namespace, since containers on one host have separate PIDs
    has_flock: bool

    @classmethod
    def get_current(cls, has_flock: bool = False) -> "LockHolder":
        """Return the holder that describes this process."""
        namespace_path = Path("/proc/self/ns/pid")
        namespace = namespace_path.stat().st_ino if namespace_path.exists() else 0
        return cls(os.getpid(), socket.gethostname(), namespace, has_flock)

    def check_alive(self, observer: "LockHolder") -> bool | None:
        """Return whether this holder is running, or None if `observer` can tell only from the lease."""
        if self.host != observer.host:
            return None
        if self.has_flock and observer.has_flock:  # the observer has acquired the `flock` that this held
            return False
        return _is_process_running(self.pid) if self.namespace == observer.namespace else None

    def format_line(self) -> bytes:
        """Return the holder's line in the lock file."""
        flock = "yes" if self.has_flock else "no"
        details = f": process {self.pid} on {self.host}, namespace {self.namespace}, flock {flock}\n"
        return _SIGNATURE + details.encode()


class JobLock:
    """The lock file at `path`, which protects the result file `output`."""

    def __init__(self, path: Path, output: Path) -> None:
        self._path, self._output = path, output

    @contextmanager
    def acquire(self, on_progress: Callable[[str], None] = lambda _: None) -> Iterator[None]:
        """Hold the lock during the block. Raise `StudyError` if another job holds it.

        If a job was just killed on another host, wait for its lease to expire, and call `on_progress` with
        a message meanwhile.
        """
        with ExitStack() as stack:
            with translate_write_errors(self._output):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                # An existing empty file may be another program's lock, so it is used but not deleted.
                is_foreign = is_missing_or_empty(self._path) and self._path.exists()
                file, current = self._open_and_lock(stack)
                self._register_holder(file, current, on_progress)
            try:
                with _renew_lease(file):
                    yield
            finally:
                with suppress(OSError):
                    if is_foreign:
                        file.truncate(0)
                    elif self._is_at_path(file):
                        self._path.unlink()

    def describe_holder(self) -> str | None:
        """Return a possibly empty description of the lock holder, or None if unlocked. Nothing is written."""
        try:
            with self._path.open("rb", buffering=0) as file:
                current = LockHolder.get_current(_try_flock(file, fcntl.LOCK_SH))
                holder = _find_live_holder(_read_holders(file), current, self._read_renewal_time())
        except BlockingIOError:
            return ""
        except OSError:  # the lock file is missing or unreadable
            return None
        return holder and self._format_holder(holder)

    def _open_and_lock(self, stack: ExitStack) -> tuple[IO[bytes], LockHolder]:
        for _ in range(_MAX_ATTEMPTS):
            file = stack.enter_context(self._path.open("a+b", buffering=0))
            with suppress(BlockingIOError):
                current = LockHolder.get_current(_try_flock(file, fcntl.LOCK_EX))
                if self._is_at_path(file):  # otherwise the previous holder has just deleted it
                    return file, current
            file.close()
            time.sleep(_RETRY_INTERVAL_SECONDS)
        raise self._create_locked_error(None)

    def _register_holder(
        self, file: IO[bytes], current: LockHolder, on_progress: Callable[[str], None]
    ) -> None:
        file.seek(0)
        if not _SIGNATURE.startswith(file.read(len(_SIGNATURE)).rstrip(b"\0")):
            raise StudyError(
                f"{self._path}: is the path of the job's lock file, but cytomech did not create it. "
                "Move it, or choose another output."
            )
        previous_holders, renewal_time = _read_holders(file), self._read_renewal_time()
        holder = _find_live_holder(previous_holders, current, renewal_time)
        if holder and (holder.check_alive(current) or self._wait_for_renewal(renewal_time, on_progress)):
            raise self._create_locked_error(holder)
        with suppress(OSError) if current.has_flock else nullcontext():  # `flock` also works on a full disk
            file.write(current.format_line())
        # Of several jobs that register at the same time, the first in the file wins.
        new_holders = _read_holders(file)[len(previous_holders) :]
        if new_holders and new_holders[0] != current:
            raise self._create_locked_error(new_holders[0])

    def _wait_for_renewal(self, renewal_time: float, on_progress: Callable[[str], None]) -> bool:
        """Return True as soon as the holder of the lease shows activity, or False when the lease expires."""
        # The minimum bounds the wait if the file server's clock is ahead.
        expiry_time = time.monotonic() + min(renewal_time + LEASE_SECONDS - time.time(), LEASE_SECONDS)
        while (remaining_seconds := expiry_time - time.monotonic()) > 0:
            on_progress(f"{self._path} is from another host, and expires in {remaining_seconds:.0f} s")
            time.sleep(RENEWAL_INTERVAL_SECONDS / 4)
            if self._read_renewal_time() != renewal_time:
                return True
        return False

    def _read_renewal_time(self) -> float:
        """Return the modification time, or 0 if the file is deleted. Opening it refreshes NFS's cache."""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            return os.fstat(file.fileno()).st_mtime
        return 0.0

    def _is_at_path(self, file: IO[bytes]) -> bool:
        with suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(file.fileno()), self._path.stat())
        return False

    def _format_holder(self, holder: LockHolder) -> str:
        return f" {self._path} names process {holder.pid} on {holder.host}."

    def _create_locked_error(self, holder: LockHolder | None) -> StudyError:
        detail = self._format_holder(holder) if holder else ""
        return StudyError(
            f"{self._output}: another job is writing it. Wait, or choose another output.{detail} "
            "For MPI ranks to share one job, start them as `mpirun python -m mpi_drivers.ensemble`."
        )


@contextmanager
def _renew_lease(file: IO[bytes]) -> Iterator[None]:
    """Keep updating the modification time of `file` during the block, from a background thread."""
    is_released = threading.Event()

    def renew_until_released() -> None:
        while not is_released.wait(RENEWAL_INTERVAL_SECONDS):
            with suppress(OSError):
                os.utime(file.fileno())

    thread = threading.Thread(target=renew_until_released, name="lease", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_released.set()
        thread.join()


def _try_flock(file: IO[bytes], operation: int) -> bool:
    """Return False if locks are unsupported, for which NFS, Lustre and Cray DVS each use another errno."""
    try:
        fcntl.flock(file.fileno(), operation | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        return False
    return True


def _read_holders(file: IO[bytes]) -> list[LockHolder]:
    file.seek(0)
    return [
        LockHolder(int(pid), host.decode(errors="replace"), int(namespace), flock == b"yes")
        for pid, host, namespace, flock in _HOLDER_LINE.findall(file.read(1 << 20))
    ]


def _find_live_holder(
    holders: list[LockHolder], current: LockHolder, renewal_time: float
) -> LockHolder | None:
    """Return the latest holder that is running, or that is remote while the lease has not expired."""
    has_lease = time.time() < renewal_time + LEASE_SECONDS
    for holder in reversed(holders):
        is_alive = holder.check_alive(current)
        if is_alive or (is_alive is None and has_lease):
            return holder
    return None


def _is_process_running(pid: int) -> bool:
    with suppress(OSError):  # a zombie process keeps its PID
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
