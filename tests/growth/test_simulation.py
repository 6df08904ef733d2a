import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from solver.core.random_streams import Streams
from solver.core.simulation import run_to_completion
from solver.errors import RunError
from solver.growth import simulation
from solver.growth.kernels import network
from solver.growth.model import FRONT_DEPTH, MONOMER_LENGTH, TIRF_DEPTH
from solver.growth.parameters import GrowParameters
from solver.growth.protocol import build_protocol
from solver.growth.simulation import OpenLoopGrowth, grow
from tests.growth.support import assert_same_results, run_with_restarts

PARAMETERS = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 1000),
        "load": st.floats(0, 40),
        "duration": st.integers(1, 60),
        "scheme": st.sampled_from(["exact", "frozen"]),
        "box_width": st.floats(0.5, 10),
        "initial_filaments": st.integers(1, 150),
        "kinetics": st.fixed_dictionaries(
            {"capper": st.floats(0, 1), "arp23": st.floats(0, 1), "off_rate": st.floats(0, 80)}
        ),
    }
)


@given(PARAMETERS)
def test_observables_match_direct_monomer_counts(parameters):
    run = grow(**parameters)
    barrier, capped = run["barrier_height"][-1], run["capped"] == 1
    units = np.rint(np.hypot(run["x1"] - run["x0"], run["y1"] - run["y0"]) / MONOMER_LENGTH).astype(int)
    heights = [
        np.linspace(y0, y1, n + 1)[1 : n + 1 - cap]
        for y0, y1, n, cap in zip(run["y0"], run["y1"], units, capped, strict=True)
    ]
    depths = barrier - np.concatenate([[-np.inf], *heights])
    tip_depths = barrier - run["y1"]

    area = FRONT_DEPTH * parameters["box_width"]
    assert run["front_density"][-1] == pytest.approx((depths < FRONT_DEPTH).sum() / area / 1000)
    assert run["tirf_actin"][-1] == (depths < TIRF_DEPTH).sum()
    assert run["tirf_caps"][-1] == (tip_depths[capped] < TIRF_DEPTH).sum()
    assert run["free_ends"][-1] == (tip_depths[~capped] < FRONT_DEPTH).sum()
    assert run["tirf_free_ends"][-1] == (tip_depths[~capped] < TIRF_DEPTH).sum()


@given(PARAMETERS)
def test_filaments_lie_between_substrate_and_barrier(parameters):
    run = grow(**parameters)
    assert np.all((run["y1"] > 0) & (run["y1"] <= run["final_height"] + 1e-12))
    assert np.all((run["x0"] >= 0) & (run["x0"] <= parameters["box_width"]))


def test_daughters_start_on_distinct_monomers_at_70_degrees():
    run = grow(load=10, duration=600)
    base, tip = np.column_stack([run["x0"], run["y0"]]), np.column_stack([run["x1"], run["y1"]])
    directions = (tip - base) / np.linalg.norm(tip - base, axis=1, keepdims=True)
    branch_angles = []
    for daughter in np.flatnonzero(run["y0"] > 2 * MONOMER_LENGTH):
        offsets = base[daughter] - base[:daughter] + np.outer(np.arange(-4, 5), [2.7, 0])[:, None]
        monomers = np.rint((offsets * directions[:daughter]).sum(axis=-1) / MONOMER_LENGTH)
        distances = np.linalg.norm(
            offsets - MONOMER_LENGTH * monomers[..., None] * directions[:daughter], axis=-1
        )
        (shift,), (mother,) = np.nonzero((distances < 1e-9) & (monomers >= 1))
        assert mother == run["mother"][daughter]
        assert monomers[shift, mother] * MONOMER_LENGTH <= np.linalg.norm(tip[mother] - base[mother]) + 1e-9
        branch_angles.append((run["angle"][daughter] - run["angle"][mother] + 180) % 360 - 180)
    assert len(np.unique(base, axis=0)) == len(base)
    assert np.mean(np.abs(branch_angles)) == pytest.approx(70, abs=1.5)
    assert np.std(np.abs(branch_angles)) == pytest.approx(10, abs=1)
    assert np.mean(np.sign(branch_angles)) == pytest.approx(0, abs=0.15)


def test_restart_is_bit_identical_for_any_chunk_size(monkeypatch):
    parameters = GrowParameters(load={"every": 20}, duration=500, snapshots=4)

    def create_growth():
        return OpenLoopGrowth(parameters, build_protocol(parameters.load, parameters), Streams(3))

    expected = run_to_completion(create_growth())
    monkeypatch.setattr(simulation, "CHUNK_WORK", 5000)
    actual, chunk_count = run_with_restarts(create_growth)
    assert chunk_count > 10
    assert_same_results(expected, actual)


def test_snapshots_record_growth_without_changing_it():
    with_snapshots = grow(duration=100, snapshots=8)
    assert_same_results(grow(duration=100), with_snapshots)
    assert with_snapshots["snapshot_time"] == pytest.approx(np.linspace(0, 100, 8))
    np.testing.assert_array_equal(with_snapshots["snapshot_y1"][:, -1], with_snapshots["y1"])
    assert (
        np.isfinite(with_snapshots["snapshot_x1"])
        == (with_snapshots["birth_time"][:, None] <= with_snapshots["snapshot_time"])
    ).all()
    assert (with_snapshots["mother"] < 0).tolist() == (with_snapshots["birth_time"] == 0).tolist()
    born = np.isfinite(with_snapshots["snapshot_x1"]).sum(axis=0)
    assert born[0] == 100 < born[-1] and np.all(np.diff(born) >= 0)
    assert np.all(
        np.nanmax(with_snapshots["snapshot_y1"], axis=0) <= with_snapshots["snapshot_barrier_height"] + 1e-12
    )


def test_material_density_and_mean_length_match_filaments():
    run = grow(load=10, duration=4000)
    lengths = np.hypot(run["x1"] - run["x0"], run["y1"] - run["y0"])
    late = run["birth_time"] > 2000
    area = 2.7 * (run["final_height"] - run["barrier_height"][2000])
    assert run["mean_filament_length"] == pytest.approx(lengths[late].mean(), rel=0.02)
    assert run["mean_material_density"] == pytest.approx(
        lengths[late].sum() / MONOMER_LENGTH / area / 1000, rel=0.02
    )


def test_exceeding_row_limit_fails_the_run(monkeypatch):
    monkeypatch.setattr(network, "MAX_ROWS", 4000)
    with pytest.raises(RunError, match="limit of 4,000"):
        grow(load=0, kinetics={"capper": 0, "npf": 1})
