"""The inputs of a work item: its parameters, and the results of its upstream runs and previous subruns."""

from functools import lru_cache
from typing import Any

from solver.config.parameters import compute_file_digest
from solver.core.arrays import Arrays
from solver.core.random_streams import Streams
from solver.core.simulation import Simulation
from solver.errors import RunError
from solver.storage.reader import RecordReader
from solver.storage.record import Record, Status
from solver.studies.execution.resume import Assignment, WorkItem
from solver.studies.kinds.base import RunInputs
from solver.studies.planning.plan import Plan


class UpstreamNotDoneError(Exception):
    """A run must be skipped, because one of its upstream runs is not done."""


class StageInputs:
    """Builds the simulations of one stage. The latest inputs are cached, as consecutive runs share them."""

    def __init__(self, plan: Plan, stage_name: str, assignment: Assignment, reader: RecordReader) -> None:
        self._plan, self._assignment, self._reader = plan, assignment, reader
        self._runs = plan.stages[stage_name]
        self.kind = self._runs.stage.kind
        self._get_parameters = lru_cache(maxsize=1)(self._runs.stage.build_parameters)
        self._get_upstream_parameters = lru_cache(maxsize=1)(self._build_upstream_parameters)
        self._get_upstream_results = lru_cache(maxsize=1)(self._read_upstream_results)
        self._get_rounds = lru_cache(maxsize=1)(self._read_rounds)

    def build_simulation(self, item: WorkItem) -> tuple[Simulation, float]:
        """Return the simulation of `item`, and the CPU time (s) of its subruns.

        Raises:
            UpstreamNotDoneError: If an upstream run is not done.
            RunError: If an input file has changed since planning, or a subrun has failed.
        """
        for path, digest in self._plan.files.items():
            if compute_file_digest(path) != digest:
                raise RunError(f"{path} changed while the job ran.")
        upstream, upstream_runs = self._runs.upstream, self._runs.get_upstream_runs(item.run)
        upstream_results = self._get_upstream_results(upstream_runs)
        rounds = self._get_rounds(item.run, item.round)
        upstream_parameters = None
        if upstream:
            upstream_parameters = self._get_upstream_parameters(
                upstream.runs.get_point_index(upstream_runs[0])
            )
        inputs = RunInputs(
            Streams(self._plan.study.header.seed, int(self._runs.coordinates["replica"][1][item.run])),
            upstream_parameters,
            upstream_results,
            item.subrun,
            [[subrun.arrays for subrun in subruns] for subruns in rounds],
        )
        parameters = self._get_parameters(self._runs.get_point_index(item.run))
        simulation = self.kind.create_simulation(parameters, inputs)
        if item.subrun is not None:
            return simulation, 0.0
        return simulation, sum(subrun.cpu_seconds for subruns in rounds for subrun in subruns)

    def _build_upstream_parameters(self, point_index: int) -> Any:
        assert self._runs.upstream is not None
        return self._runs.upstream.runs.stage.build_parameters(point_index)

    def _read_upstream_results(self, runs: range) -> list[Arrays]:
        if (upstream := self._runs.upstream) is None:
            return []
        if upstream.file and self._reader.open_result(upstream.file).code_version != upstream.code_version:
            raise RunError(f"{upstream.file} changed while the job ran.")
        upstream_results = []
        for run in runs:
            record = self._read_record(upstream.runs.identities[run])
            if record.status != Status.DONE:
                raise UpstreamNotDoneError(f"The upstream run {upstream.runs.stage.name}:{run} is not done.")
            upstream_results.append(upstream.dependency.select_variables(record.arrays))
        return upstream_results

    def _read_rounds(self, run: int, round_count: int | None) -> list[list[Record]]:
        """Return the subruns of the first `round_count` rounds of `run`, or of all rounds if that is None."""
        rounds = []
        for identities in self._runs.compute_subrun_identities(run)[:round_count]:
            subruns = [self._read_record(identity) for identity in identities]
            if failed := [subrun for subrun in subruns if subrun.status != Status.DONE]:
                raise RunError(str(failed[0].arrays["reason"]))
            rounds.append(subruns)
        return rounds

    def _read_record(self, identity: bytes) -> Record:
        location = self._assignment.inputs[identity]
        record = self._reader.read_record(location)
        if record.identity != identity:
            raise RunError(f"{location.path} changed while the job ran.")
        return record
