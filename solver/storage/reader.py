"""Random access to stored runs, in journals or in result files."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from solver.storage.journal import RecordLocation
from solver.storage.record import Header, Layout, Record, read_layout, read_record
from solver.storage.result_file import ResultFile

_MAX_OPEN_JOURNALS = 128


class RecordReader:
    """Reads runs by location, and keeps their files open until `cleanup` closes them."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._journals: dict[Path, IO[bytes]] = {}
        self._results: dict[Path, ResultFile] = {}
        cleanup.callback(self._close_journals)

    def read_record(self, location: RecordLocation) -> Record:
        """Return the run at `location`."""
        if location.stage is None:
            return read_record(self._seek_journal(location))
        return self.open_result(location.path).get_stage(location.stage).read_record(location.position)

    def read_layout(self, location: RecordLocation) -> tuple[Header | Record, Layout]:
        """Return the header fields of the run at `location`, and the dtypes and shapes of its arrays."""
        if location.stage is None:
            return read_layout(self._seek_journal(location))
        record = self.read_record(location)
        return record, tuple((name, array.dtype, array.shape) for name, array in record.arrays.items())

    def open_result(self, path: Path) -> ResultFile:
        """Return the result file at `path`, which is opened on first use."""
        if path not in self._results:
            self._results[path] = self._cleanup.enter_context(ResultFile(path))
        return self._results[path]

    def _seek_journal(self, location: RecordLocation) -> IO[bytes]:
        if location.path not in self._journals:
            if len(self._journals) == _MAX_OPEN_JOURNALS:
                self._journals.popitem()[1].close()
            self._journals[location.path] = location.path.open("rb")
        journal = self._journals[location.path]
        journal.seek(location.position)
        return journal

    def _close_journals(self) -> None:
        for journal in self._journals.values():
            journal.close()


@contextmanager
def open_reader() -> Iterator[RecordReader]:
    """Yield a reader whose files are closed at the end of the block."""
    with ExitStack() as cleanup:
        yield RecordReader(cleanup)
