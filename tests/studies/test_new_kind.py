"""A new kind needs only a simulation, an adapter and an entry in `KIND_NAMES`."""

import sys
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

import pandas as pd

from solver.cli import main
from solver.config.parameters import Parameters, declare_parameter
from solver.core.simulation import Variable
from solver.studies.kinds import KIND_NAMES
from solver.studies.kinds.base import Kind
from tests.studies.scripted import ScriptedSimulation


class ToyParameters(Parameters):
    side: float = declare_parameter(1.0, "Side of a square.", "um")


class ToyKind(Kind[ToyParameters]):
    parameters = ToyParameters
    variables: ClassVar = {"events": Variable((), "1", "chunks"), "area": Variable((), "um^2", "area")}
    summary_variables = ("area",)

    def create_simulation(self, parameters, inputs):
        return ScriptedSimulation(area=parameters.side**2)


def test_new_kind_can_be_run_reported_and_exported(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "solver.studies.kinds.toy", SimpleNamespace(KIND=ToyKind()))
    monkeypatch.setattr("solver.studies.schema.study.KIND_NAMES", (*KIND_NAMES, "toy"))
    Path("s.toml").write_text('[t]\nkind = "toy"\nsweep.side = [2, 3]')
    assert main(["run", "s.toml"]) == main(["export", "s.h5"]) == 0
    assert "<img" in Path("s.html").read_text()
    assert pd.read_csv("s-export/t-runs.csv").area.tolist() == [4, 9]
