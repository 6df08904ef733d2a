"""The reference cases, through a study with default parameters.

The values of `frames` come from OpenSeesPy 3.8, and those of `filaments` from separate programs that take
beam forces and displacements both as unknowns. All have AE = 1, EI = 0.01 and a unit mass per length.
"""

import json

import numpy as np
import pandas as pd
import pytest

import solver
from tests.mechanics.support_2d import REFERENCE, compute_relative_error


def run_stage(**parameters):
    return solver.run({"stage": {"kind": "mechanics", **parameters}}).run("stage")


@pytest.mark.parametrize("case", ["cantilever", "gable", "gable_sliver", "branched_small", "branched_medium"])
def test_frames_match_opensees(case):
    directory = REFERENCE / "frames" / case
    displacement = np.loadtxt(directory / "displacements.csv", delimiter=",", skiprows=1)[:, 1:]
    eigenvalues = np.loadtxt(directory / "eigenvalues.csv", skiprows=1)
    edges = pd.read_csv(directory / "edges.csv")
    edges["copy"] = edges.groupby([edges.min(axis=1), edges.max(axis=1)]).cumcount()  # some beams repeat
    frame = {"nodes": str(directory / "nodes.csv"), "edges": edges}
    run = run_stage(frame=frame, modes=len(eigenvalues))

    assert compute_relative_error(run.displacement.values[: len(displacement)], displacement) < 1e-7
    np.testing.assert_allclose(run.eigenvalue, eigenvalues, rtol=1e-7)
    assert np.isnan(run.modulus)


@pytest.mark.parametrize("case", ["sparse", "dense"])
def test_filaments_match_independent_programs(case):
    directory = REFERENCE / "filaments" / case
    expected = json.loads((directory / "expected.json").read_text())
    plates = json.loads((directory / "plates.json").read_text())
    run = run_stage(
        filaments=str(directory / "filaments.csv"),
        box_width=expected["box_width"],
        profile_edges=plates.pop("profile_edges"),
        modes=20,
        frequencies=expected["frequency"],
        spectrum_edges=expected["counts_below"],
    )

    assert (run.node_count, run.beam_count) == (expected["nodes"], expected["beams"])
    assert run.free_nodes == expected["free_nodes"]
    assert run.eigenvalue_count.values.tolist() == expected["counts"]
    for name, values in plates.items():
        np.testing.assert_allclose(run[name], values, rtol=1e-6)
    np.testing.assert_allclose(run.eigenvalue, expected["eigenvalue"], rtol=1e-6)
    assert (np.abs(run.response / expected["response"] - 1) < [1e-5, 1e-3]).all()
