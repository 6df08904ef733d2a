"""Files that are derived from a result: its report, figures and exports.

A file is replaced only if a checksum shows that cytomech wrote it from the same result, and that it is
unmodified. A report has the checksum in its last line, and a directory has a registry file of checksums.
"""

import filecmp
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from solver.errors import StudyError
from solver.storage.atomic_write import (
    TEMPORARY_SUFFIX,
    install_file,
    is_missing_or_empty,
    reject_write_protected,
    replace_atomically,
    translate_write_errors,
)

REGISTRY_NAME = ".cytomech-files"

_REPORT_FOOTER = re.compile(
    rb"\n<!-- cytomech report of (?P<result>\S+) as of (?P<stamp>\S+), sha256 (?P<checksum>\w{64}) -->\n\Z"
)


def get_derived_path(result: Path, ending: str) -> Path:
    """Return the path of `result` with `ending` in place of `.h5`.

    Any other suffix is kept, so that `run.1` and `run.2` have separate derived files.
    """
    return result.parent / (result.name.removesuffix(".h5") + ending)


class ReportFile:
    """The HTML report of `result`, at `path`.

    With `overwrite`, it may replace the unmodified report of another result.
    """

    def __init__(self, path: Path, result: Path, overwrite: bool = False) -> None:
        self.path, self._result, self._overwrite = path, result, overwrite

    def require_replaceable(self) -> None:
        """Raise `StudyError` if writing the report would destroy a file that must be kept."""
        if is_missing_or_empty(self.path):
            return
        with translate_write_errors(self.path):
            footer = _parse_verified_footer(self.path.read_bytes())
        if footer is None:
            raise _create_conflict_error(self.path)
        if not self._overwrite:
            source = self.path.parent / os.fsdecode(unquote_to_bytes(footer["result"]))
            _reject_other_source(self.path, source, self._result)
        reject_write_protected(self.path)

    def is_current(self) -> bool:
        """Return whether the report was written from the current version of the result file."""
        if is_missing_or_empty(self.path):
            return False
        footer = _parse_verified_footer(self.path.read_bytes())
        return footer is not None and footer["stamp"].decode() == self._get_result_stamp()

    def write(self, html: str) -> None:
        """Atomically write `html`, followed by a footer with the result's path and a checksum."""
        self.require_replaceable()
        content = html.encode(errors="backslashreplace")
        # Hyphens are escaped because "--" would end the HTML comment.
        source = quote(os.fsencode(_get_relative_path(self._result, self.path.parent))).replace("-", "%2D")
        checksum = hashlib.sha256(content).hexdigest()
        footer = (
            f"\n<!-- cytomech report of {source} as of {self._get_result_stamp()}, sha256 {checksum} -->\n"
        )
        with translate_write_errors(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
        with replace_atomically(self.path) as temporary_path:
            temporary_path.write_bytes(content + footer.encode())

    def _get_result_stamp(self) -> str:
        status = self._result.stat()
        return f"{status.st_size}/{status.st_mtime_ns}"


class _RegistryEntry(NamedTuple):
    name: str
    checksum: str
    result: str  # path relative to the directory
    stage: str


class DerivedDirectory:
    """A directory, at `path`, of files that are derived from `result`.

    With `overwrite`, they may replace the unmodified files of another result or stage.
    """

    def __init__(self, path: Path, result: Path | None = None, overwrite: bool = False) -> None:
        self.path, self._result, self._overwrite = path, result, overwrite
        self._relative_result = _get_relative_path(result, path) if result else ""
        self._temporary_files: dict[str, tuple[Path, str]] = {}  # by name, the temporary path and the stage
        self._registry: dict[tuple[str, str], _RegistryEntry] = {}
        with translate_write_errors(path):
            if path.exists() and not path.is_dir():
                raise StudyError(f"{path}: is a file, but a directory is needed. Choose another output.")
            if not is_missing_or_empty(path / REGISTRY_NAME):
                for line in (path / REGISTRY_NAME).read_bytes().splitlines():
                    with suppress(ValueError, TypeError):  # a blank or truncated line
                        entry = _RegistryEntry(*json.loads(line))
                        self._registry[entry.name, entry.checksum] = entry

    @contextmanager
    def write_together(self) -> Iterator[None]:
        """Install the temporary files that the block creates: all of them, or none if any conflicts."""
        with translate_write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(TEMPORARY_SUFFIX, ".cytomech-", self.path) as temporary_directory:
                self._temporary_directory = Path(temporary_directory)
                yield
                self._install_files()

    def create_temporary_file(self, name: str, stage: str = "") -> Path:
        """Return the path at which to write the file `name` of `stage`, inside `write_together`.

        `name` may include one subdirectory.
        """
        temporary_path = self._temporary_directory / name
        if temporary_path.exists():  # also detects collisions on a case-insensitive file system
            raise StudyError(
                f"{self.path / name}: stage {stage} and another stage would both write it. "
                "Rename one of them, or export each to a separate directory with --stage and -o."
            )
        temporary_path.parent.mkdir(exist_ok=True)
        temporary_path.touch()
        self._temporary_files[name] = temporary_path, stage
        return temporary_path

    @property
    def written_paths(self) -> list[Path]:
        """The final paths of the files that were written."""
        return [self.path / name for name in self._temporary_files]

    def require_replaceable(self, name: str, stage: str = "", replacement: Path | None = None) -> None:
        """Raise `StudyError` if writing `name` for `stage` would destroy a file that must be kept.

        An unregistered file is replaceable only if it is identical to `replacement`.
        """
        path = self.path / name
        if is_missing_or_empty(path):
            return
        with translate_write_errors(path):
            entry = self._registry.get((name, _compute_checksum(path)))
        if entry is None:
            if replacement is None or not filecmp.cmp(path, replacement, shallow=False):
                raise _create_conflict_error(path)
        elif self._result and not self._overwrite:
            _reject_other_source(path, self.path / entry.result, self._result)
            if entry.stage != stage:
                raise StudyError(
                    f"{path}: was made from stage {entry.stage}. Choose another output, or pass --overwrite."
                )
        reject_write_protected(path)

    def _install_files(self) -> None:
        new_lines = []
        for name, (temporary_path, stage) in self._temporary_files.items():
            self.require_replaceable(name, stage, temporary_path)
            entry = _RegistryEntry(name, _compute_checksum(temporary_path), self._relative_result, stage)
            if self._registry.get((name, entry.checksum)) != entry:
                new_lines.append(f"\n{json.dumps(entry)}")
        for name in self._temporary_files:
            (self.path / name).parent.mkdir(exist_ok=True)
        # The registry is append-only and is written first, so after a kill it covers old and new files.
        with (self.path / REGISTRY_NAME).open("a") as file:
            file.write("".join(new_lines))
        for name, (temporary_path, _) in self._temporary_files.items():
            install_file(temporary_path, self.path / name)


def _parse_verified_footer(content: bytes) -> re.Match[bytes] | None:
    """Return the footer of a report, or None if it is missing or its checksum does not match."""
    footer = _REPORT_FOOTER.search(content)
    if footer and hashlib.sha256(content[: footer.start()]).hexdigest() == footer["checksum"].decode():
        return footer
    return None


def _reject_other_source(path: Path, source: Path, result: Path) -> None:
    """Raise `StudyError` if `source`, from which `path` was derived, still exists and is not `result`."""
    if source.is_file() and not (result.exists() and source.samefile(result)):
        raise StudyError(
            f"{path}: was made from {os.path.relpath(source.resolve())}, not from {result}. "
            "Choose another output, or pass --overwrite."
        )


def _create_conflict_error(path: Path) -> StudyError:
    return StudyError(
        f"{path}: already exists, and has no checksum that shows it to be an unmodified cytomech file. "
        "Move or delete it, or choose another output."
    )


def _get_relative_path(result: Path, directory: Path) -> str:
    return os.path.relpath(result.parent.resolve() / result.name, directory.resolve())


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
