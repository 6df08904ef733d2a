"""A file-like view of part of a string, so that pandas can parse a large text with no full copy of it."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

# By default pandas before 3.1 rounds the last digits.
EXACT_FLOAT_OPTIONS: dict[str, Any] = (
    {"float_precision": "round_trip"} if re.match(r"2\.|3\.0\.", pd.__version__) else {}
)
_CHUNK_LENGTH = 2**17  # characters; small enough to stay in the CPU's cache


class TextStream:
    """The UTF-8 bytes of `text[start:end]`. `translation` is an optional table for `bytes.translate`."""

    def __init__(self, text: str, start: int, end: int, translation: bytes | None = None) -> None:
        self._chunks = _encode_chunks(text, start, end)
        self._translation = translation

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.read, b"")

    def read(self, size: int = -1) -> bytes:
        """Return the next chunk, or b"" at the end. pandas accepts a chunk of any `size`."""
        chunk = next(self._chunks, b"")
        return chunk if self._translation is None else chunk.translate(self._translation)


def count_lines(text: str, start: int) -> int:
    """Return the number of line breaks from offset `start`, faster than `str.count` does."""
    chunks = _encode_chunks(text, start, len(text))
    return sum(int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))) for chunk in chunks)


def _encode_chunks(text: str, start: int, end: int) -> Iterator[bytes]:
    for offset in range(start, end, _CHUNK_LENGTH):
        yield text[offset : min(offset + _CHUNK_LENGTH, end)].encode()
