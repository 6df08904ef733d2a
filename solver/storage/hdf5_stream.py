"""Creation of an HDF5 file such that a full disk is a recoverable error.

After a failed write, HDF5 cannot close its file and crashes when the process exits. The stream below
therefore hides write errors from HDF5, and they are raised between its calls.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from solver.storage.interrupts import record_interrupts


@contextmanager
def create_hdf5(path: Path) -> Iterator[tuple[h5py.File, Callable[[], None]]]:
    """Yield a new file, and a function to call between writes that raises a pending write error or Ctrl-C."""
    with record_interrupts(defer=True) as raise_interrupt, _DeferredErrorStream(path) as stream:

        def raise_pending() -> None:
            raise_interrupt()
            if stream.error:
                raise stream.error

        with h5py.File(stream, "w", track_order=True) as file:
            file.flush()  # writes the signature, which identifies an incomplete file as HDF5
            yield file, raise_pending
        raise_pending()


class _DeferredErrorStream(io.FileIO):
    """A file that stores its first write error, and keeps later writes in memory for HDF5 to read back."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "x+")
        self.error: OSError | None = None
        self._buffered_writes: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        remaining = memoryview(data).cast("B")
        byte_count = len(remaining)
        try:
            while remaining and not self.error:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.error = error
        if remaining:
            self._buffered_writes.append((self.tell(), bytes(remaining)))
            self.seek(len(remaining), io.SEEK_CUR)
        return byte_count

    def readinto(self, buffer: Any) -> int:
        view, start = memoryview(buffer).cast("B"), self.tell()
        byte_count = super().readinto(view) or 0
        view[byte_count:] = bytes(len(view) - byte_count)
        for offset, data in self._buffered_writes:
            low, high = max(start, offset), min(start + len(view), offset + len(data))
            if low < high:
                view[low - start : high - start] = data[low - offset : high - offset]
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0
