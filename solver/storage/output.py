"""The files of one output: the result OUT.h5, the journal directory OUT.h5.parts, and OUT.h5.lock."""

import re
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from solver.errors import StudyError
from solver.storage.atomic_write import (
    TEMPORARY_SUFFIX,
    is_missing_or_empty,
    reject_write_protected,
    replace_atomically,
    resolve_symlink,
    translate_write_errors,
)
from solver.storage.checkpoint import CHECKPOINT_NAME
from solver.storage.journal import JOURNAL_NAME, IndexEntry, RecordLocation
from solver.storage.lock import JobLock
from solver.storage.record import Status
from solver.storage.result_file import ResultFile

_TEMPORARY_NAME = re.compile(f"[0-9a-f]{{32}}{re.escape(TEMPORARY_SUFFIX)}")
_MANIFEST_PREFIX = b'{"code_version"'
_UNKNOWN_VERSION = "of an unknown version"


class Manifest(BaseModel):
    """The runs of an unfinished job, so that `status` needs no study. Resuming does not depend on it."""

    code_version: str
    workers: int = Field(ge=1)
    reuses_result: bool
    # For each stage, the concatenated identities of its runs, in hexadecimal.
    stages: Mapping[str, Annotated[str, Field(pattern="^([0-9a-f]{32})*$")]]
    # The job's parameters and inputs, so that a later job can name what it changes.
    study_outline: dict[str, dict[str, str]] = {}
    input_digests: list[str] = []


class Output:
    """The result file at `path`, with its lock and journal directory.

    In the journal directory, only files whose names match our patterns are read or deleted.
    """

    def __init__(self, path: Path) -> None:
        with translate_write_errors(path):
            if path.is_dir():
                raise StudyError(f"{path}: is a directory. Name a result file, such as {path / 'result.h5'}.")
            target = resolve_symlink(path)  # all links to one file are the same output
        self.path = path
        self.journal_directory = target.with_name(f"{target.name}.parts")
        self.lock = JobLock(target.with_name(f"{target.name}.lock"), path)
        self._manifest_path = self.journal_directory / "manifest.json"

    def is_locked(self) -> bool:
        """Return whether a job is writing this output."""
        return self.lock.describe_holder() is not None

    def get_file_stamp(self) -> tuple[int, int] | None:
        """Return the result file's size and modification time, or None if it is missing or empty."""
        if is_missing_or_empty(self.path):
            return None
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def read_manifest(self) -> Manifest | None:
        """Return the manifest of the unfinished job, or None if it is missing or corrupt."""
        with suppress(OSError, ValidationError):
            return Manifest.model_validate_json(self._manifest_path.read_bytes())
        return None

    def list_journal_versions(self) -> set[str]:
        """Return the code versions that wrote the journals and checkpoints."""
        matches = (JOURNAL_NAME.fullmatch(path.name) for path in self._list_files(JOURNAL_NAME))
        versions = {match["version"] for match in matches if match}
        if not versions and self._list_files(CHECKPOINT_NAME):
            versions = {None}
        manifest = self.read_manifest()
        return {version or (manifest.code_version if manifest else _UNKNOWN_VERSION) for version in versions}

    def begin_job(self, manifest: Manifest) -> None:
        """Create the journal directory, delete stale temporary files, and write `manifest`."""
        with translate_write_errors(self.journal_directory):
            reject_write_protected(self.path)
            if self.journal_directory.exists() and not self.journal_directory.is_dir():
                raise _create_conflict_error(self.journal_directory)
            if not self._is_manifest_replaceable():
                raise _create_conflict_error(self._manifest_path)
            self.journal_directory.mkdir(self._get_directory_mode(), exist_ok=True)
            for path in self._list_files(_TEMPORARY_NAME):
                path.unlink(missing_ok=True)
        with replace_atomically(self._manifest_path) as temporary_path:
            temporary_path.write_text(manifest.model_dump_json(), encoding="utf-8")

    def clear_journals(self) -> None:
        """Delete the job's files. Those that record the code version go last, in case of a kill."""
        with translate_write_errors(self.journal_directory):
            has_manifest = self._manifest_path.is_file() and self._is_manifest_replaceable()
            for path in self._list_files(_TEMPORARY_NAME, CHECKPOINT_NAME, JOURNAL_NAME):
                path.unlink(missing_ok=True)
            if has_manifest:
                self._manifest_path.unlink(missing_ok=True)
                with suppress(OSError):  # the directory contains other files
                    self.journal_directory.rmdir()

    def _list_files(self, *patterns: re.Pattern[str]) -> list[Path]:
        paths = list(self.journal_directory.glob("*"))
        return [path for pattern in patterns for path in paths if pattern.fullmatch(path.name)]

    def _is_manifest_replaceable(self) -> bool:
        """Recognise even a corrupt manifest, by its first bytes or by the journals in its directory."""
        if is_missing_or_empty(self._manifest_path) or self.list_journal_versions():
            return True
        prefix = self._manifest_path.read_bytes()[: len(_MANIFEST_PREFIX)]
        return _MANIFEST_PREFIX.startswith(prefix.rstrip(b"\0"))

    def _get_directory_mode(self) -> int:
        """Return permissions that hide the journals from users who cannot read the result file."""
        result_mode = self.path.stat().st_mode if self.path.exists() else 0o777
        mode = stat.S_IRWXU
        if result_mode & stat.S_IRGRP:
            mode |= stat.S_IRWXG
        if result_mode & stat.S_IROTH:
            mode |= stat.S_IRWXO
        return mode


def _create_conflict_error(path: Path) -> StudyError:
    return StudyError(
        f"{path}: is needed for the job's journals, but cytomech did not create it. "
        "Move it, or choose another output."
    )


def index_result_file(result: ResultFile) -> dict[bytes, IndexEntry]:
    """Return the index entry of every run in `result`, by identity."""
    return {
        identity: IndexEntry(Status(status), cpu_seconds, RecordLocation(result.path, run, name))
        for name, stage in result.stages.items()
        for run, (identity, status, cpu_seconds) in enumerate(
            zip(stage.identities, stage.status.tolist(), stage.cpu_seconds.tolist(), strict=True)
        )
    }
