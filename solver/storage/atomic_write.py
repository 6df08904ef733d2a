"""Atomic file replacement: a kill or a full disk leaves the previous file intact."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from solver.errors import OutputError, StudyError

TEMPORARY_SUFFIX = ".draft"

# Some network and virtual file systems cannot sync a directory, and a few cannot sync at all.
_SYNC_UNSUPPORTED_ERRNOS = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF)


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` in the block into an `OutputError` that names `path`."""
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        raise OutputError(
            f"Could not write {path}: {os.strerror(error.errno) if error.errno else error}."
        ) from error


def resolve_symlink(path: Path) -> Path:
    """Return the target of `path` if it is a symbolic link, so that a write preserves the link."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def is_missing_or_empty(path: Path) -> bool:
    """Return whether writing `path` loses no data. Raise `StudyError` for a directory, device or pipe."""
    with translate_write_errors(path):
        if path.exists() and not path.is_file():
            raise StudyError(f"{path}: is not a regular file, and is not replaced. Choose another output.")
        return not path.exists() or path.stat().st_size == 0


def reject_write_protected(path: Path) -> None:
    """Raise `StudyError` if `path` is read-only, which would not stop a rename from replacing it."""
    if path.exists() and not path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
        raise StudyError(f"{path}: is write-protected. Make it writable, or choose another output.")


@contextmanager
def replace_atomically(path: Path, directory: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path to write, and move that file to `path` if the block succeeds.

    The temporary file is in `directory`, or by default in the directory of `path`.
    """
    temporary_path = (directory or resolve_symlink(path).parent) / f"{uuid4().hex}{TEMPORARY_SUFFIX}"
    with translate_write_errors(path):
        try:
            yield temporary_path
            install_file(temporary_path, path)
        finally:
            temporary_path.unlink(missing_ok=True)


def install_file(temporary_path: Path, path: Path) -> None:
    """Sync `temporary_path` and rename it to `path`, preserving the permissions and group of `path`."""
    path = resolve_symlink(path)
    _sync_path(temporary_path)
    with suppress(OSError):  # `path` does not exist yet, or the file system has no permissions
        shutil.copymode(path, temporary_path)
        os.chown(temporary_path, -1, path.stat().st_gid)
    try:
        temporary_path.replace(path)
    except OSError as error:
        if error.errno != errno.EXDEV or temporary_path.parent == path.parent:
            raise
        with replace_atomically(path) as path_on_same_device:
            shutil.copy(temporary_path, path_on_same_device)
    _sync_path(path.parent)


def sync_descriptor(descriptor: int) -> None:
    """Flush an open file or directory to disk, if the file system supports that."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _SYNC_UNSUPPORTED_ERRNOS:
            raise


def _sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_descriptor(descriptor)
    finally:
        os.close(descriptor)
