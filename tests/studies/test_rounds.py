"""Rounds of subruns, each of which receives the results of the previous rounds."""

import sys
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pytest

import solver
from solver.api.single_run import run_in_memory
from solver.config.parameters import Parameters, declare_parameter
from solver.core.simulation import Variable
from solver.studies.kinds import KIND_NAMES
from solver.studies.kinds.base import Kind, SingleChunkSimulation


class SumParameters(Parameters):
    rounds: int = declare_parameter(3, "Number of rounds, each of two subruns.")


class SumKind(Kind[SumParameters]):
    """Subrun i adds i + 1 to the total of the previous round, so the totals are 3, 9 and 21."""

    parameters = SumParameters
    variables: ClassVar = {"total": Variable((), "1", "total")}
    summary_variables = ("total",)

    def __init__(self):
        self.started, self.errors = [], {}

    def get_round_sizes(self, parameters):
        return [2] * parameters.rounds

    def create_simulation(self, parameters, inputs):
        def compute_total():
            self.started.append(position := (len(inputs.rounds), inputs.subrun))
            if position in self.errors:
                raise self.errors.pop(position)
            previous_total = sum(subrun["total"] for subrun in inputs.rounds[-1]) if inputs.rounds else 0
            return {"total": np.array(previous_total + (0 if inputs.subrun is None else inputs.subrun + 1))}

        return SingleChunkSimulation(compute_total)


@pytest.fixture
def sums(monkeypatch):
    kind = SumKind()
    monkeypatch.setitem(sys.modules, "solver.studies.kinds.sums", SimpleNamespace(KIND=kind))
    monkeypatch.setattr("solver.studies.schema.study.KIND_NAMES", (*KIND_NAMES, "sums"))
    return kind


def test_rounds_receive_previous_results_in_a_job_and_in_a_direct_call(sums):
    stage = solver.run({"s": {"kind": "sums", "sweep": {"rounds": [2, 0, 3, 1]}}})["s"]
    assert stage.total.values.tolist() == [9, 0, 21, 3]
    assert run_in_memory("sums", 0, 0, {})["total"] == 21


def test_job_interrupted_within_a_round_repeats_no_finished_subrun(sums, tmp_path):
    sums.errors[1, 1] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        solver.run({"s": {"kind": "sums"}}, tmp_path / "s.h5")
    sums.started.clear()
    assert solver.run({"s": {"kind": "sums"}}, tmp_path / "s.h5")["s"].total == 21
    assert sums.started == [(1, 1), (2, 0), (2, 1), (3, None)]


def test_failed_subrun_fails_only_its_run_and_skips_later_rounds(sums):
    sums.errors[0, 0] = solver.RunError("target is infeasible.")
    with pytest.warns(solver.StudyWarning):
        stage = solver.run({"s": {"kind": "sums", "replicas": 2}})["s"]
    assert stage.reason.values.tolist() == ["target is infeasible.", ""]
    assert stage.total[1] == 21
    assert len(sums.started) == 2 + 7
