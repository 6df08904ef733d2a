"""Bias, stationarity and misfit warnings of `fit`."""

import numpy as np
import pytest

import solver
from tests.inverse.cases import simulate_steady_table

ON_RATE = ["kinetics.on_rate"]
QUICK = {"duration": 200, "rounds": 1}
SCATTER = np.linspace(-0.5, 0.5, 20)  # symmetric, with a standard deviation of 30%


@pytest.fixture(scope="module")
def table():
    return simulate_steady_table([2, 6, 12], 3000)


@pytest.fixture(scope="module")
def fit_of_means(table):
    data = {name: table[name] for name in ("load", "velocity")}
    data["velocity_error"] = 0.3 * table["velocity"] / np.sqrt(len(SCATTER))
    return solver.fit(data, ON_RATE, **QUICK).fitted_value.item()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("errors", ["standard deviation", "percentage", None])
def test_replicate_rows_give_the_fit_of_their_means(table, fit_of_means, errors):
    means = np.repeat(table["velocity"], len(SCATTER))
    data = {"load": np.repeat(table["load"], len(SCATTER)), "velocity": means * (1 + np.tile(SCATTER, 3))}
    if errors:
        data["velocity_error"] = 0.3 * (data["velocity"] if errors == "percentage" else means)
    assert solver.fit(data, ON_RATE, **QUICK).fitted_value.item() == pytest.approx(fit_of_means, rel=0.015)


def test_weak_capping_is_simulated_until_stationary():
    model = {"dimension": 3, "box_width": 0.25, "kinetics": {"capper": 0.03}}
    table = simulate_steady_table([255], 3000, **model)
    data = {"load": [255, 255], "filament_length": np.repeat(table["filament_length"], 2)}
    fitted = solver.fit(
        data | {"filament_length_error": [0.01] * 2}, ["kinetics.cap_rate"], rounds=1, **model
    )
    assert fitted.fitted_value.item() == pytest.approx(2.6, rel=0.05)


def test_large_misfit_of_data_without_errors_warns(table):
    data = {"load": table["load"], "velocity": table["velocity"] * [2.5, 1, 1 / 2.5]}
    with pytest.warns(solver.StudyWarning, match=r"misfit of velocity is a factor of [12]\.\d\d"):
        solver.fit(data, ON_RATE, duration=200)


@pytest.mark.filterwarnings("error")
def test_tirf_intensity_is_compared_with_monomers_in_the_tirf_field():
    model, loads = {"dimension": 3, "box_width": 0.3}, [25, 1000]
    runs = [solver.grow(load=load, duration=600, **model) for load in loads]
    intensity = [1e-3 * float(run.tirf_actin[300:].mean()) for run in runs]
    data = {"load": loads, "velocity": [float(run.mean_velocity) for run in runs], "tirf_actin": intensity}
    fitted = solver.fit(data, ON_RATE, relative=["tirf_actin"], rounds=1, **model)
    assert fitted.misfit < 0.05 and fitted.tirf_actin_factor == pytest.approx(1e-3, rel=0.1)
    assert fitted.curve_tirf_actin.units == "1/um^2"


def test_model_without_steady_state_is_rejected(table):
    with pytest.raises(solver.StudyError, match=r"`capper` = 0 uM.* no steady state"):
        solver.fit(table, ON_RATE, kinetics={"capper": 0})
