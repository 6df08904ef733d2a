"""One run's outcome, and its binary format: a header, a JSON layout, the raw arrays and a CRC32."""

import json
import struct
import zlib
from enum import IntEnum
from functools import lru_cache
from math import prod
from typing import IO, NamedTuple

import numpy as np
from numpy.lib.format import descr_to_dtype

from solver.core.arrays import Arrays

IDENTITY_BYTES = 16

_MAGIC = b"cyto"
_HEADER = struct.Struct(f"<4sB{IDENTITY_BYTES}sdIQ")
_CHECKSUM = struct.Struct("<I")
_READ_BLOCK_BYTES = 1 << 20

Layout = tuple[tuple[str, np.dtype, tuple[int, ...]], ...]  # the name, dtype and shape of each array


class Status(IntEnum):
    """The state of a run. Result files store these values, so they never change."""

    DONE = 0
    FAILED = 1
    SKIPPED = 2
    STARTED = 3  # a start marker in a journal, or a checkpoint


class Failure(IntEnum):
    """The reason why a run is not done. Result files store these values, so they never change."""

    NONE = 0
    COLLAPSE = 1  # `CollapseError`
    SIMULATION = 2  # any other `RunError`, or a `StudyError`
    UPSTREAM = 3  # an upstream run is not done
    CRASH = 4  # the process crashed
    UNEXPECTED = 5  # any other exception, in cytomech or in a user-defined function


class Record(NamedTuple):
    """A run's results, its failure reason or its checkpoint state, depending on `status`."""

    status: Status
    identity: bytes
    cpu_seconds: float
    arrays: Arrays


class Header(NamedTuple):
    """The fixed-size start of an encoded record."""

    status: Status
    identity: bytes
    cpu_seconds: float
    layout_bytes: int
    data_bytes: int


def create_failure_record(failure: Failure, identity: bytes, reason: str, cpu_seconds: float = 0.0) -> Record:
    """Return the record of a run that failed, or that was skipped because of an upstream run."""
    status = Status.SKIPPED if failure == Failure.UPSTREAM else Status.FAILED
    return Record(status, identity, cpu_seconds, {"reason": np.array(reason), "failure": np.array(failure)})


def encode_record(record: Record) -> bytes:
    """Serialise `record`. Raise `TypeError` for an array of Python objects."""
    arrays = {name: np.asarray(value) for name, value in record.arrays.items()}
    if object_names := [name for name, array in arrays.items() if array.dtype.hasobject]:
        raise TypeError(f"{object_names[0]} has dtype object, which cannot be stored")
    descriptions = [(name, _describe_dtype(array.dtype), array.shape) for name, array in arrays.items()]
    layout = json.dumps(descriptions).encode()
    data = b"".join(array.tobytes() for array in arrays.values())
    header = _HEADER.pack(_MAGIC, record.status, record.identity, record.cpu_seconds, len(layout), len(data))
    checksum = zlib.crc32(data, zlib.crc32(header + layout))
    return b"".join((header, layout, data, _CHECKSUM.pack(checksum)))


def skip_record(file: IO[bytes], file_size: int, verify: bool) -> Header | None:
    """Advance `file` past the next record and return its header, or None if it is truncated or corrupt.

    The checksum is compared only if `verify` is set.
    """
    raw_header = file.read(_HEADER.size)
    if len(raw_header) < _HEADER.size or not raw_header.startswith(_MAGIC):
        return None
    if raw_header[len(_MAGIC)] > max(Status):
        return None
    header = _decode_header(raw_header)
    body_bytes = header.layout_bytes + header.data_bytes
    if file.tell() + body_bytes + _CHECKSUM.size > file_size:
        return None
    if not verify:
        file.seek(body_bytes + _CHECKSUM.size, 1)
        return header
    checksum = zlib.crc32(raw_header)
    for offset in range(0, body_bytes, _READ_BLOCK_BYTES):
        checksum = zlib.crc32(file.read(min(body_bytes - offset, _READ_BLOCK_BYTES)), checksum)
    return header if file.read(_CHECKSUM.size) == _CHECKSUM.pack(checksum) else None


def read_layout(file: IO[bytes]) -> tuple[Header, Layout]:
    """Read the header and layout of the next record, and leave `file` at its first array."""
    header = _decode_header(file.read(_HEADER.size))
    return header, _decode_layout(file.read(header.layout_bytes))


def read_record(file: IO[bytes]) -> Record:
    """Read the next record, without verifying its checksum."""
    header, layout = read_layout(file)
    data = file.read(header.data_bytes)
    arrays, offset = {}, 0
    for name, dtype, shape in layout:
        arrays[name] = np.ndarray(shape, dtype, data, offset).copy()
        offset += dtype.itemsize * prod(shape)
    return Record(header.status, header.identity, header.cpu_seconds, arrays)


def _decode_header(raw: bytes) -> Header:
    _, status, identity, cpu_seconds, layout_bytes, data_bytes = _HEADER.unpack(raw)
    return Header(Status(status), identity, cpu_seconds, layout_bytes, data_bytes)


@lru_cache(maxsize=256)
def _decode_layout(raw: bytes) -> Layout:
    return tuple((name, descr_to_dtype(dtype), tuple(shape)) for name, dtype, shape in json.loads(raw))


def _describe_dtype(dtype: np.dtype) -> object:
    return dtype.descr if dtype.names else dtype.str
