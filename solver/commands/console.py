"""Console output whose failure does not stop a job."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO


@contextmanager
def suppress_console_errors() -> Iterator[None]:
    """Ignore write errors on stdout and stderr, such as a closed pipe after `| head` or a full log disk."""
    stdout, stderr = (stream and _ErrorSuppressingStream(stream) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(stdout), redirect_stderr(stderr):
        yield


class _ErrorSuppressingStream:
    """A line-buffered wrapper of a text stream, which discards all output after the first write error."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"
        with self._discard_output_on_error():
            # A file name need not be valid in any encoding.
            self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            if "\n" in text:
                self._stream.flush()
        return len(text)

    def flush(self) -> None:
        with self._discard_output_on_error():
            self._stream.flush()

    @contextmanager
    def _discard_output_on_error(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            with Path(os.devnull).open("wb") as null_device:  # Python flushes again at exit
                os.dup2(null_device.fileno(), self._stream.fileno())
