"""Resolution of a stage's upstream runs, in the same study or in a result file."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from solver.config.user_functions import disable_file_references
from solver.core.simulation import Variable
from solver.errors import StudyError
from solver.studies.kinds.base import Dependency
from solver.studies.schema.study import Stage, parse_study

Coordinates = dict[str, tuple[Variable, NDArray[Any]]]  # one value per run, by swept parameter or "replica"

_FILE_REFERENCE_PATTERN = re.compile(r"(?P<file>.+?\.\w+):(?P<stage>[^:]+)(?::(?P<run>\d+))?")


@dataclass(frozen=True)
class StageRuns:
    """The runs of a stage, ordered by sweep point and then by replica."""

    stage: Stage
    identities: list[bytes]
    coordinates: Coordinates

    def __len__(self) -> int:
        return len(self.identities)

    def get_point_index(self, run: int) -> int:
        """Return the sweep point of the run with index `run`."""
        return run // (len(self) // self.stage.point_count)


@dataclass(frozen=True)
class Upstream:
    """A resolved `Dependency`."""

    dependency: Dependency
    runs: StageRuns
    selected_runs: range
    file: Path | None = None  # None for a stage of the same study
    code_version: str | None = None  # the version that wrote `file`

    def get_versioned_identities(self, runs: Iterable[int], code_version: str) -> list[bytes]:
        """Return the identities of `runs`, with the file's version appended if it is not `code_version`.

        A run has the same identity in every version, although its numerical results may differ.
        """
        suffix = b"" if self.code_version in (None, code_version) else f" {self.code_version}".encode()
        return [self.runs.identities[run] + suffix for run in runs]


def find_upstream(dependency: Dependency, stages: Mapping[str, StageRuns], base_directory: Path) -> Upstream:
    """Resolve `dependency` among the preceding `stages` or in a result file, or raise `StudyError`."""
    reference = dependency.reference
    if reference in stages:
        upstream = Upstream(dependency, stages[reference], range(len(stages[reference])))
    elif match := _FILE_REFERENCE_PATTERN.fullmatch(reference):
        path = base_directory / Path(match["file"]).expanduser()
        runs, version = read_stage_runs(path, match["stage"])
        selected = range(int(match["run"]), int(match["run"]) + 1) if match["run"] else range(len(runs))
        if selected.stop > len(runs):
            raise StudyError(f"{reference}: that stage has only runs 0 to {len(runs) - 1}.")
        upstream = Upstream(dependency, runs, selected, path, version)
    else:
        raise StudyError(
            f"no stage above this one is named {reference!r}. "
            f'Name one of them ({", ".join(stages) or "there is none"}), or "earlier.h5:stage".'
        )
    _validate_upstream(upstream)
    return upstream


def _validate_upstream(upstream: Upstream) -> None:
    dependency, runs, selected = upstream.dependency, upstream.runs, upstream.selected_runs
    reference = dependency.reference
    kinds = (dependency.kind,) if isinstance(dependency.kind, str) else dependency.kind
    if runs.stage.kind_name not in kinds:
        raise StudyError(
            f"{reference} is a {runs.stage.kind_name} stage, and a {' or '.join(kinds)} stage is needed."
        )
    if dependency.mode == "one" and len(selected) > 1:
        raise StudyError(f"{reference} has {len(selected)} runs. It must have one replica and no sweep.")
    if dependency.mode == "all" and runs.get_point_index(selected[0]) != runs.get_point_index(selected[-1]):
        raise StudyError(f"{reference} must have no sweep.")


def read_stage_runs(path: Path, name: str) -> tuple[StageRuns, str]:
    """Return the runs of the stage `name` in a result file, and the code version that wrote the file."""
    from solver.storage.result_file import ResultFile  # h5py is too slow to import for every `check`

    with ResultFile(path) as result:
        stored = result.get_stage(name)
        stage = parse_study(disable_file_references(result.study), path.parent, str(path)).stages[name]
        coordinates = {
            coordinate: (Variable((), *stored.read_description(coordinate)), values)
            for coordinate, values in stored.coordinates.items()
        }
        return StageRuns(stage, stored.identities, coordinates), result.code_version
