"""Invariance of growth under sampling, units and equivalent inputs."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from solver.growth.simulation import grow
from solver.growth.variables import VARIABLES

PARAMETERS = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 1000),
        "load": st.floats(0.5, 30),
        "duration": st.integers(1, 90),
        "scheme": st.sampled_from(["exact", "frozen"]),
    }
)


def assert_scaled(run, reference, factors=None):
    """`factors` maps units to scale factors. Powers of two make the comparison exact."""
    for name, values in reference.items():
        factor = (factors or {}).get(VARIABLES[name].units, 1)
        np.testing.assert_array_equal(run[name], values * factor, err_msg=name)


@given(PARAMETERS, st.integers(2, 100))
def test_sample_interval_changes_only_time_series(parameters, interval):
    reference, sparse = grow(**parameters), grow(**parameters, sample_interval=interval)
    subsampled = {
        name: values[::interval] if VARIABLES[name].axes == ("time",) else values
        for name, values in reference.items()
        if name != "entropy_production"
    }
    assert_scaled(sparse, subsampled)
    assert interval * sparse["entropy_production"][1:].sum() == pytest.approx(sparse["heat"][-1])


def test_averages_with_two_samples_cover_the_second_half():
    reference, sparse = grow(), grow(sample_interval=200)
    assert sparse["mean_velocity"] == pytest.approx(np.diff(reference["barrier_height"][100:]).mean())
    assert sparse["mean_front_density"] == pytest.approx(reference["front_density"][101:].mean())


@given(PARAMETERS, st.integers(1, 30))
def test_snapshots_do_not_change_results(parameters, count):
    assert_scaled(grow(**parameters, snapshots=count), grow(**parameters))


@given(PARAMETERS)
def test_results_are_invariant_under_unit_force(parameters):
    halved = parameters | {"load": parameters["load"] / 2, "unit_force": 3.0}
    assert_scaled(grow(**halved), grow(**parameters), {"f0": 0.5})


@given(PARAMETERS)
def test_results_are_invariant_under_time_rescaling(parameters):
    parameters |= {"scheme": "exact"}  # a frozen barrier is released after one second, whatever the rates
    rates = {"on_rate": 2 * 11.6, "off_rate": 2 * 1.4, "cap_rate": 2 * 2.6, "branch_rate": 2 * 0.003}
    faster = {
        "kinetics": rates,
        "barrier_drag": 1.0,
        "sample_interval": 0.5,
        "duration": parameters["duration"] / 2,
    }
    run, reference = grow(**parameters | faster), grow(**parameters)
    for name in ("heat", "entropy_production"):  # ln(on / off) is rounded differently
        assert run.pop(name) == pytest.approx(reference.pop(name) * (1 + (name != "heat")), nan_ok=True)
    assert_scaled(run, reference, {"s": 0.5, "1/s": 2, "um/s": 2})


@given(PARAMETERS, st.floats(0.05, 30))
def test_equivalent_forms_of_constant_load_agree(parameters, every):
    load, reference = parameters["load"], grow(**parameters)
    assert_scaled(grow(**parameters | {"load": {"start": load, "step": 0, "every": every}}), reference)
    with tempfile.TemporaryDirectory() as directory:
        table = Path(directory, "load.csv")
        table.write_text(f"time,load\n0,{load!r}\n{every!r},{load!r}\n")
        assert_scaled(grow(**parameters | {"load": table}), reference)
