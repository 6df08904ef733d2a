import numpy as np
import pytest

import solver
from solver.inverse.fit.data import Measurements, read_measurements
from solver.inverse.fit.gauss_newton import DIFFERENCE_STEP, estimate_step
from solver.inverse.fit.parameters import FitParameters
from tests.inverse.cases import add_noise, simulate_steady_table

TRUTH = {"on_rate": 15.0, "npf": 22.0}
FREE = ["kinetics.on_rate", "kinetics.npf"]


@pytest.fixture(scope="module")
def table():
    return simulate_steady_table([2, 6, 12], 3000, kinetics=TRUTH)


@pytest.fixture(scope="module")
def fitted(table):
    data = add_noise(table, 0)
    data["density"], data["density_error"] = 1000 * data["density"], 1000 * data["density_error"]
    return solver.fit(data, FREE, relative=["density"], duration=200)


def test_fit_recovers_parameters_and_relative_factor(fitted):
    assert (np.abs(fitted.fitted_value - list(TRUTH.values())) < 3 * fitted.fitted_error).all()
    assert fitted.fitted_value[0] - 11.6 > 2 * fitted.fitted_error[0]  # the start is ruled out
    assert fitted.density_factor == pytest.approx(1000, rel=0.25)
    assert len(fitted.plot()["fit"].axes) == 3


def test_parameters_entering_as_product_are_undetermined(table):
    free = ["kinetics.on_rate", "kinetics.actin", "kinetics.npf"]
    with pytest.warns(solver.StudyWarning, match="do not determine kinetics.on_rate, kinetics.actin:"):
        run = solver.fit(add_noise(table, 1, 0.01), free, duration=200)
    assert np.isinf(run.fitted_error.values).tolist() == [True, True, False]
    assert run.fitted_value[:2].prod() == pytest.approx(15 * 5, rel=0.1)


def generate_linear_estimates(jacobian, data_noise, simulation_noise, has_errors=True, is_relative=False):
    """Yield estimates for a linear model whose true parameters are each 0.1 from the centre."""
    rng, (row_count, parameter_count) = np.random.default_rng(0), jacobian.shape
    points = (
        np.vstack(
            [
                np.zeros(parameter_count),
                np.kron(np.eye(parameter_count), [[DIFFERENCE_STEP], [-DIFFERENCE_STEP]]),
            ]
        )
        @ jacobian.T
    )
    for _ in range(300):
        value = np.exp(
            jacobian @ np.full(parameter_count, 0.1)
            + rng.normal(0, data_noise, (1, row_count))
            + 3 * is_relative
        )
        data = Measurements(np.arange(row_count), value, value * (data_noise if has_errors else np.nan), {})
        noise = rng.normal(-(simulation_noise**2) / 2, simulation_noise, (6, len(points), 1, row_count))
        simulated = points[:, None] + noise  # exp(noise) has the mean 1
        yield estimate_step(data, np.array([is_relative]), simulated)


@pytest.mark.parametrize(
    "case", [(0.05, 0.01), (0.002, 0.1), (0.05, 0.03, False), (0.05, 0.03, True, True)], ids=str
)
def test_standard_errors_have_nominal_coverage(case):
    jacobian = np.random.default_rng(1).normal(0, 0.7, (12, 2))
    within = [
        np.abs(estimate.step - 0.1) < estimate.error
        for estimate in generate_linear_estimates(jacobian, *case)
    ]
    assert np.mean(within) == pytest.approx(0.68, abs=0.07)


@pytest.mark.parametrize("error_exponent", [0, 0.5, 1, None])
@pytest.mark.parametrize("is_relative", [False, True])
def test_scatter_at_distinct_loads_does_not_bias_the_step(error_exponent, is_relative):
    """The true step is 0. Weights from the measured values give a bias of 0.04 to 0.13."""
    rng, slopes = np.random.default_rng(0), np.linspace(0.5, 1.5, 5000)
    ratio = 1 + rng.uniform(-0.5, 0.5, len(slopes)) * (slopes > 1 if is_relative else 1)
    error = np.nan * ratio if error_exponent is None else 0.3 * ratio**error_exponent
    data = Measurements(np.arange(len(slopes)), ratio[None], error[None], {})
    points = np.outer([0, DIFFERENCE_STEP, -DIFFERENCE_STEP], slopes)[:, None]
    simulated = points + rng.normal(0, 1e-3, (2, *points.shape))
    assert abs(estimate_step(data, np.array([is_relative]), simulated).step[0]) < 0.025


def test_simulation_noise_is_not_counted_as_information():
    jacobian = np.c_[np.linspace(0.5, 1, 12), np.zeros(12)]
    determined = np.mean(
        [estimate.is_determined for estimate in generate_linear_estimates(jacobian, 0.001, 0.05)], axis=0
    )
    assert determined[0] > 0.99 and determined[1] < 0.01


def test_calibration_propagates_and_explicit_parameters_override(table, tmp_path):
    layers = [{"density": 8, "thickness": 1}]
    study = {
        "fitted": {"kind": "fit", "data": table, "free": FREE, "duration": 100, "rounds": 2, "box_width": 2},
        "plan": {
            "kind": "design",
            "calibration": "fitted",
            "layers": layers,
            "networks": 4,
            "test_networks": 4,
        },
        "grown": {"kind": "grow", "design": "plan"},
        "overridden": {"kind": "grow", "calibration": "fitted", "kinetics": {"npf": 30}},
        "held": {
            "kind": "control",
            "calibration": "fitted",
            "method": "constant",
            "targets": [1],
            "test_episodes": 2,
        },
        "layered": {"kind": "grow", "controller": "held", "layers": [{"target": 1, "duration": 5}]},
    }
    solver.run(study, tmp_path / "chain.h5")
    results = solver.load(tmp_path / "chain.h5")
    on_rate, npf = results["fitted"].fitted_value.values[0]
    for stage in ("plan", "grown", "overridden", "held", "layered"):
        used = results.parameters(stage)
        assert (used.kinetics.on_rate, used.box_width) == (on_rate, 2)
        assert used.kinetics.npf == (30 if stage == "overridden" else npf)
    explicit = solver.grow(kinetics={"on_rate": on_rate}, box_width=2)
    np.testing.assert_array_equal(results.run("overridden", 0).y1, explicit.y1)


def test_direct_call_accepts_fit(fitted):
    kinetics = dict(zip(TRUTH, fitted.fitted_value.values, strict=True))
    np.testing.assert_array_equal(solver.grow(calibration=fitted).y1, solver.grow(kinetics=kinetics).y1)
    with pytest.raises(solver.StudyError, match="`dimension` is 3 here, but 2"):
        solver.grow(calibration=fitted, dimension=3)


def test_rows_are_sorted_and_empty_cells_skipped(tmp_path):
    (tmp_path / "data.csv").write_text("Load (f0);Density;Velocity;Velocity error\n6;2,5;;0,1\n2;1;0,03;\n")
    data = read_measurements(FitParameters(data=tmp_path / "data.csv", free=FREE))
    np.testing.assert_array_equal([data.load, *data.value[:2]], [[2, 6], [0.03, np.nan], [1, 2.5]])


GOOD = "load,velocity\n2,0.03\n6,0.02\n12,0.01\n"


@pytest.mark.parametrize(
    ("text", "parameters", "cause"),
    [
        (GOOD.replace("velocity", "velocty"), {}, "velocty is a column too many.*filament_length"),
        ("load,velocity\n2,0.03\n6,0.02\n", {}, "too few rows. It has 2 measurements.*at least 3"),
        (GOOD.replace("0.02", "0"), {}, "line 3: velocity must be above 0"),
        (GOOD.replace("0.03", "7.3"), {}, "Name its unit in the header"),
        ("load,density_error,velocity\n2,1,0.03\n", {}, "density_error is given, but no density"),
        ("load,capper,velocity\n2,100,0.03\n", {}, r"line 2: capper must be from 0 to 10 uM.*capper \(nM\)"),
        ("load,capper,velocity\n2,0,0.03\n2,0.1,0.03\n6,0.1,0.02\n", {}, "no steady state"),
        (
            "load,actin,velocity\n2,5,0.03\n",
            {"free": ["kinetics.actin"]},
            "the column actin of `data` sets it",
        ),
        ("load,modulus\n2,10\n", {}, "only with `dimension = 3`"),
        (GOOD, {"dimension": 3, "free": ["joints.distance"]}, "affects only moduli"),
        (GOOD, {"relative": ["density"]}, "has no such column"),
        (GOOD, {"free": ["on_rate"]}, "cannot be fitted. Did you mean kinetics.on_rate"),
        (GOOD, {"free": ["tip_stiffness"]}, "unused with `dimension = 2`"),
        (GOOD, {"kinetics": {"npf": 0}}, "needs an initial value above 0"),
    ],
)
def test_invalid_data_are_rejected_with_cause(tmp_path, text, parameters, cause):
    (tmp_path / "data.csv").write_text(text)
    with pytest.raises(solver.StudyError, match=cause):
        solver.fit(tmp_path / "data.csv", **{"free": FREE} | parameters)


@pytest.mark.slow
@pytest.mark.parametrize("truth", [TRUTH, TRUTH | {"cap_rate": 3.4}], ids=["two", "three"])
def test_standard_errors_of_complete_fits_have_nominal_coverage(truth):
    table, free = (
        simulate_steady_table([2, 5, 9, 14, 18], 10_000, 3, kinetics=truth),
        [f"kinetics.{name}" for name in truth],
    )
    fits = [solver.fit(add_noise(table, seed), free, seed=seed) for seed in range(20)]
    deviations = np.abs(
        [(run.fitted_value.values - list(truth.values())) / run.fitted_error.values for run in fits]
    )
    assert np.isfinite([run.fitted_error for run in fits]).all()
    assert 0.5 < np.mean(deviations < 1) < 0.85 and np.mean(deviations < 2) > 0.85
