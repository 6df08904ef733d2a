"""Fits to concentration series and to moduli."""

import numpy as np
import pytest

import solver
from solver.inverse.fit.conditions import interpolate_to_rows, select_conditions
from solver.inverse.fit.data import Measurements
from tests.inverse.cases import add_noise, simulate_steady_table

# Short filaments have a bulk modulus in a small sample. Data and fit have the same narrow box, and its bias.
SMALL = {"dimension": 3, "box_width": 0.35}
BRANCH_STIFFNESS = {"branch_stiffness": 0.12}  # the default is 0.076


def simulate_moduli(capper, replicas, **kinetics):
    """Return the mean velocity, filament length and modulus at 255 Pa, from `grow` and `analyse`."""
    model = SMALL | {"kinetics": {"capper": capper, **kinetics}}
    runs = [solver.grow(99, n, layers=[{"load": 255, "thickness": 4}], **model) for n in range(replicas)]
    moduli = [float(solver.analyse(run, joints=BRANCH_STIFFNESS).modulus) for run in runs]
    means = (np.mean([run[name] for run in runs]) for name in ("mean_velocity", "mean_filament_length"))
    return *means, np.nanmean(moduli)


def test_capper_series_in_nanomolar_recovers_the_capping_rate():
    cappers = [200, 50, 100]
    tables = [
        simulate_steady_table([8], 3000, kinetics={"capper": capper / 1000, "cap_rate": 3.4})
        for capper in cappers
    ]
    lengths = np.concatenate([table["filament_length"] for table in tables])
    data = {"load": [8] * 3, "capper (nM)": cappers, "filament_length": lengths}
    fitted = solver.fit(data | {"filament_length_error": 0.03 * lengths}, ["kinetics.cap_rate"], duration=300)
    assert fitted.fitted_value.item() == pytest.approx(3.4, rel=0.06)
    assert fitted.data_capper.values == pytest.approx([0.05, 0.1, 0.2])
    assert fitted.plot()["fit"].axes[0].get_xlabel() == "capper (µM)"


def test_interpolation_stays_within_each_series():
    load = np.r_[np.linspace(0, 10, 30), 2, 7]
    capper = np.r_[np.full(30, 0.1), 0.2, 0.2]
    missing = np.full((10, len(load)), np.nan)
    data = Measurements(load, missing, missing, {"capper": capper})
    conditions = select_conditions(data, is_curve=False)
    assert len(conditions) == 12 + 2
    assert interpolate_to_rows(conditions, conditions.prod(axis=1), data) == pytest.approx(load * capper)


@pytest.mark.filterwarnings("ignore::solver.StudyWarning")
def test_fitted_joints_match_the_moduli_and_pass_to_a_design():
    modulus = simulate_moduli(0.4, 5)[-1]
    data = {"load": [255] * 2, "modulus": [modulus] * 2, "modulus_error": [0.05 * modulus] * 2}
    fit = {"data": data, "free": ["joints.branch_stiffness"], "rounds": 1, "duration": 10}
    model = SMALL | {"kinetics": {"capper": 0.4}}
    design = {"layers": [{"density": 150, "thickness": 0.5}], "loads": [25, 400], "rounds": 1}
    results = solver.run(
        {
            "fitted": {"kind": "fit", **model, **fit, "joints": {"contact_stiffness": 900}},
            "plan": {"kind": "design", "calibration": "fitted", **design},
            "grown": {"kind": "grow", "design": "plan"},
            "direct": {"kind": "grow", "calibration": "fitted", "duration": 1},
        }
    )
    stiffness = results["fitted"].fitted_value.item()
    assert stiffness == pytest.approx(0.12, rel=0.3)
    used = results.parameters("plan").joints
    assert (used.contact_stiffness, used.branch_stiffness) == (900, stiffness)
    assert results.parameters("grown").kinetics.capper == results.parameters("direct").kinetics.capper == 0.4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::solver.StudyWarning")
def test_fits_of_a_series_with_moduli_cover_a_rate_and_a_joint_stiffness():
    cappers = [0.2, 0.3, 0.4]
    columns = np.transpose([simulate_moduli(capper, 80, cap_rate=3.4) for capper in cappers])
    table = {"load": [255] * 3} | dict(zip(("velocity", "filament_length", "modulus"), columns, strict=True))
    free, deviations = ["kinetics.cap_rate", "joints.branch_stiffness"], []
    for seed in range(20):
        fitted = solver.fit(add_noise(table, seed) | {"capper": cappers}, free, seed=seed, **SMALL)
        assert np.isfinite(fitted.fitted_error).all()
        deviations.append((fitted.fitted_value.values - [3.4, 0.12]) / fitted.fitted_error.values)
        print(
            seed,
            float(fitted.cpu_seconds),
            fitted.fitted_value.values,
            fitted.fitted_error.values,
            flush=True,
        )
    assert ((np.abs(deviations) < 2).sum(axis=0) >= 17).all()
