"""Journals: append-only files of finished runs. Each process of each job writes a separate one."""

import faulthandler
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from solver.storage.atomic_write import sync_descriptor, translate_write_errors
from solver.storage.record import Record, Status, encode_record, skip_record

# The name begins with the code version, except in journals of release 0.2.0.
JOURNAL_NAME = re.compile(r"(?:(?P<version>\d[\w.+]*)-)?[0-9a-f]{32}\.(?:journal|fault)")

_SYNC_INTERVAL_SECONDS = 10.0


class RecordLocation(NamedTuple):
    """Where a run is stored: at a byte offset in a journal, or at a run index in a result's `stage`."""

    path: Path
    position: int
    stage: str | None = None


class IndexEntry(NamedTuple):
    """The status, CPU time and location of a stored run."""

    status: Status
    cpu_seconds: float
    location: RecordLocation


class Journal:
    """A new journal in `directory`. While it is open, a crash writes a traceback to a `.fault` file."""

    def __init__(self, directory: Path, code_version: str) -> None:
        self.path = directory / f"{code_version}-{uuid4().hex}.journal"
        self.crash_dump_path = self.path.with_suffix(".fault")
        with translate_write_errors(self.path):
            self._file = self.path.open("xb", buffering=0)
            self._crash_dump = self.crash_dump_path.open("xb", buffering=0)
        self._last_sync_time = time.monotonic()
        self._had_fault_handler = faulthandler.is_enabled()
        faulthandler.enable(self._crash_dump)

    def append_record(self, record: Record) -> None:
        """Append `record`, and sync the file if the sync interval has passed."""
        remaining = memoryview(encode_record(record))
        with translate_write_errors(self.path):
            while remaining:
                remaining = remaining[self._file.write(remaining) :]
        if time.monotonic() - self._last_sync_time > _SYNC_INTERVAL_SECONDS:
            self.sync_to_disk()

    def sync_to_disk(self) -> None:
        """Make the appended records durable, and visible to other hosts."""
        with translate_write_errors(self.path):
            sync_descriptor(self._file.fileno())
        self._last_sync_time = time.monotonic()

    def close(self) -> None:
        """Close the files, and restore the previous fault handler."""
        faulthandler.disable()
        if self._had_fault_handler and sys.__stderr__:
            faulthandler.enable(sys.__stderr__)
        self._crash_dump.close()
        self._file.close()


class JournalIndex:
    """An index of the journals in `directory`, each up to its first invalid record. It holds no results.

    Args:
        directory: The journal directory, which need not exist.
        verify: Whether to verify checksums, which requires reading all data.
        on_progress: Called with a progress message after each record.
    """

    def __init__(
        self, directory: Path, verify: bool = True, on_progress: Callable[[str], None] | None = None
    ) -> None:
        self.entries: dict[bytes, IndexEntry] = {}
        self.failure_counts: Counter[bytes] = Counter()
        self.in_flight: dict[Path, bytes] = {}  # by journal, the run that has started and not ended
        self.ended_count = 0  # records of any outcome
        self.done_count = 0  # records of successful runs
        self._directory = directory
        self._verify = verify
        self._read_offsets: dict[Path, int] = {}
        self.read_new_records(on_progress)

    def read_new_records(self, on_progress: Callable[[str], None] | None = None) -> None:
        """Index the records that were appended since the last call."""
        paths = [path for path in self._directory.glob("*.journal") if JOURNAL_NAME.fullmatch(path.name)]
        for path in sorted(paths):
            with suppress(FileNotFoundError), path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                offset = file.seek(self._read_offsets.get(path, 0))
                while header := skip_record(file, size, self._verify):
                    entry = IndexEntry(header.status, header.cpu_seconds, RecordLocation(path, offset))
                    self._add_entry(header.identity, entry)
                    offset = file.tell()
                    if on_progress:
                        on_progress(f"{self.ended_count:,} runs read")
                self._read_offsets[path] = offset

    def read_crash_dumps(self) -> dict[bytes, list[str]]:
        """Return the first line of each crash dump, by the identity of the run that was in flight.

        A killed process leaves no dump.
        """
        dumps: dict[bytes, list[str]] = {}
        for path, identity in self.in_flight.items():
            dump_path = path.with_suffix(".fault")
            if dump_path.exists() and (dump := dump_path.read_text(errors="replace").strip()):
                dumps.setdefault(identity, []).append(dump.splitlines()[0])
        return dumps

    def _add_entry(self, identity: bytes, entry: IndexEntry) -> None:
        if entry.status == Status.STARTED:
            self.in_flight[entry.location.path] = identity
            return
        self.in_flight.pop(entry.location.path, None)
        self.ended_count += 1
        if entry.status == Status.DONE:
            self.done_count += 1
        elif entry.status == Status.FAILED:
            self.failure_counts[identity] += 1
        # DONE takes precedence over FAILED, and FAILED over SKIPPED.
        previous = self.entries.get(identity)
        if previous is None or entry.status <= previous.status:
            self.entries[identity] = entry
