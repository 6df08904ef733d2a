"""Numba compilation, with a content-addressed disk cache that any number of processes can share."""

import fcntl
import os
import tempfile
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, overload

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from platformdirs import user_cache_path

from solver.numerics.source_digest import compute_source_digest

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Apply `numba.njit` with `options`, the shared cache and NumPy's semantics for division by zero.

    Never pass `fastmath`: the rounding of a result would then depend on the contents of the cache.
    """
    if function is None:
        return lambda function: kernel(function, **options)

    directory = _get_cache_directory(function.__module__)
    dispatcher: Any = numba.njit(function, error_model="numpy", **options)
    dispatcher._cache = _SharedCache(function, directory)
    dispatcher.compile = partial(_compile_under_lock, dispatcher, directory / f"{function.__name__}.lock")
    return dispatcher


class _SharedCache(FunctionCache):
    """Numba's function cache, made safe for concurrent writers without locks and for a full disk."""

    def __init__(self, function: Any, directory: Path) -> None:
        config: Any = numba.config
        original_directory, config.CACHE_DIR = config.CACHE_DIR, str(directory)
        try:
            super().__init__(function)
        finally:
            config.CACHE_DIR = original_directory
        # Numba numbers its data files from 1, so two writers could use one name for different signatures.
        index_file: Any = self._cache_file
        index_file._data_name = lambda _: f"{function.__name__}.{uuid.uuid4().hex}.nbc"
        index_file._cache_path = str(directory)
        index_file._index_path = str(directory / index_file._index_name)
        index_file._source_stamp = directory.name  # instead of the mtime, which a checkout changes

    def save_overload(self, sig: Any, data: Any) -> None:
        """Store the compiled code, and ignore write errors."""
        with suppress(OSError):
            super().save_overload(sig, data)


def _compile_under_lock(dispatcher: Any, lock_path: Path, signature: Any) -> Any:
    """Compile in the first process that needs a kernel; the others wait and then load it from the cache.

    The lock only avoids duplicate work: on a file system without locks, every process compiles.
    """
    # A callee is compiled under its caller's file lock: a process that holds one lock cannot deadlock.
    is_outermost = not global_compiler_lock.is_locked()
    with global_compiler_lock, ExitStack() as stack:  # the wall time watchdog pauses during this lock
        if is_outermost:
            dispatcher.targetctx.refresh()  # slow on first use, so it precedes the file lock
            with suppress(OSError):
                fcntl.flock(stack.enter_context(lock_path.open("ab")), fcntl.LOCK_EX)
        return type(dispatcher).compile(dispatcher, signature)


@cache
def _get_cache_directory(module: str) -> Path:
    """Name the directory by the source of `module` and its imports, since Numba misses an edited callee."""
    name = f"{module}-{compute_source_digest(module)[:16]}"
    directory = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path(), "cytomech", name)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:  # compute nodes often mount the home directory read-only
        directory = _get_temporary_cache_directory() / name
        directory.mkdir(exist_ok=True)
    return directory


@cache
def _get_temporary_cache_directory() -> Path:
    """Return this user's shared cache, or a new directory if another user could write to that one."""
    root = Path(tempfile.gettempdir(), f"cytomech-cache-{os.getuid()}")
    with suppress(FileExistsError):
        root.mkdir(mode=0o700)
    status = root.lstat()
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o077
    return root if is_private else Path(tempfile.mkdtemp(prefix="cytomech-"))
