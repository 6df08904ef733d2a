"""`dimension = 3` in a study: defaults, validation, units and figures."""

import matplotlib
import numpy as np
import pytest

import solver
from solver.growth.model import Kinetics
from solver.growth.parameters import Base, GrowParameters, Staircase
from solver.report.grow import generate_figures
from solver.report.style import STYLE
from solver.studies.kinds.grow import KIND

LAYERS = [{"target": 100, "thickness": 1}]


def build_stage(**parameters):
    return {"kind": "grow", "dimension": 3, **parameters}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"unit_force": 1.5}, "`unit_force` applies only with `dimension = 2`"),
        ({"barrier_drag": 2}, "`barrier_drag` applies only"),
        ({"scheme": "frozen"}, "applies only with `dimension = 2`"),
        ({"dimension": 2, "tip_stiffness": 200}, "`tip_stiffness` applies only with `dimension = 3`"),
        ({"dimension": 2, "growth_model": "npf_pool"}, "applies only with `dimension = 3`"),
        ({"kinetics": {"loading_rate": 1}}, 'applies only with `growth_model = "npf_pool"`'),
        ({"dimension": 4}, "dimension: should be 2 or 3"),
        ({"dimension": "3"}, "dimension: should be 2 or 3"),
        ({"sweep": {"dimension": [2, 3]}}, "cannot be swept"),
        ({"kinetics": 3}, "kinetics: should be a table"),
        ({"box_width": "wide"}, "box_width"),
        ({"box_width": 50}, "over the limit of 10 um"),
        ({"box_width": 100_000}, "`box_width` is 100000 um, over the limit of 10 um"),
        ({"box_width": 10, "duration": 2000}, "14,810,000 filaments, over the limit"),
        ({"box_width": 10, "load": [[0, 5], [2000, 5]]}, "14,810,000 filaments, over the limit"),
        ({"box_width": 5, "snapshots": 100}, "reduce `snapshots`"),
        (
            {"box_width": 5, "controller": "c", "layers": [{"target": 100, "thickness": 1000}]},
            "filaments, over",
        ),
        ({"replay": "flat"}, "whose loads are in f0"),
    ],
)
def test_invalid_parameters_are_rejected(parameters, message):
    with pytest.raises(solver.StudyError, match=message):
        solver.run({"flat": {"kind": "grow"}, "net": build_stage(**parameters)})


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"load": {}},
        {"box_width": 0.3},
        {"growth_model": "npf_pool"},
        {"controller": "c", "layers": LAYERS},
    ],
)
def test_parameters_round_trip_through_dump(parameters):
    parameters = GrowParameters(dimension=3, **parameters)
    assert GrowParameters.model_validate(parameters.model_dump(mode="json", exclude_none=True)) == parameters


def test_section_object_gets_3d_defaults():
    from_objects = GrowParameters(dimension=3, kinetics=Kinetics(actin=2), load=Staircase(every=9))
    assert from_objects == GrowParameters(dimension=3, kinetics={"actin": 2}, load={"every": 9})
    assert (from_objects.kinetics.npf, from_objects.load.step) == (1850, 100)
    assert (
        GrowParameters(dimension=3, controller="c", layers=LAYERS, base=Base(thickness=1)).base.load == 1000
    )


@pytest.mark.parametrize(
    "stage",
    [
        build_stage(load=0),
        build_stage(load=[[0, 100], [50, 5]]),
        build_stage(load={"start": 0, "stiffness": 1}),
        build_stage(layers=[{"load": 2, "thickness": 1}]),
        build_stage(kind="control", loads=[0, 100]),
        build_stage(kind="design", layers=[{"density": 300, "thickness": 1}], loads=[1, 100]),
        build_stage(kind="fit", data={"load": [0, 99], "velocity": [0.1, 0.05]}, free=["kinetics.on_rate"]),
    ],
)
def test_ratchet_rejects_loads_whose_results_depend_on_the_box(stage):
    with pytest.raises(solver.StudyError, match=r'at least 10 Pa.*`growth_model = "npf_pool"`'):
        solver.check({"net": stage})
    solver.check({"net": stage | {"growth_model": "npf_pool"}, "tethered": stage | {"tether_stress": 10}})


@pytest.mark.parametrize("load", [10, [[0, 0], [2, 100]], {"start": 0, "stiffness": 100}])
def test_ratchet_accepts_a_low_load_in_the_initial_transient(load):
    assert KIND.validate_inputs(GrowParameters(dimension=3, load=load), None) == []


def test_each_stage_has_units_of_its_dimension():
    sweep = {"load": [10, 20], "kinetics.npf": [30], "kinetics.off_rate": [1]}
    results = solver.run(
        {name: build_stage(dimension=n, duration=2, sweep=sweep) for name, n in (("a", 2), ("b", 3))}
    )
    units = {
        "load": ("f0", "Pa"),
        "applied_load": ("f0", "Pa"),
        "front_density": ("1000/um^2", "uM"),
        "free_ends": ("1", "1/um^2"),
        "work": ("kT", "kT/um^2"),
        "kinetics.npf": ("1", "1/um^2"),
        "kinetics.off_rate": ("1/s", "1/s"),
    }
    assert {name: (results["a"][name].units, results["b"][name].units) for name in units} == units
    assert "z0" not in results["a"] and results.network("b", 0).dimension == 3


def test_replay_with_same_seed_reproduces_run():
    results = solver.run(
        {"first": build_stage(load={"every": 3}, duration=10), "again": build_stage(replay="first")}
    )
    np.testing.assert_array_equal(results["again"].protocol_load[0], [100, 200, 300, 400, 400])
    np.testing.assert_array_equal(results["again"].z1, results["first"].z1)


@pytest.mark.filterwarnings("error", "ignore::solver.StudyWarning")
def test_load_sweep_from_zero_is_plotted_against_experiment():
    parameters = {
        "growth_model": "npf_pool",
        "duration": 12,
        "box_width": 0.4,
        "replicas": 2,
        "snapshots": 2,
        "sweep": {"load": [1276, 0, 255]},
    }
    results = solver.run({"net": build_stage(**parameters)})
    with matplotlib.rc_context(STYLE):
        figures_by_name = {figure.name: figure for figure in generate_figures(results, ["net"])}
        figures_by_name["growing"].animation.to_jshtml()
    velocity = figures_by_name["against-experiment"].figure.axes[0].lines[0]
    expected = 60 * results["net"].mean_velocity.groupby("load").mean()
    assert velocity.get_xydata() == pytest.approx(np.column_stack([expected["load"], expected]))
    labels = {axes.get_ylabel() for axes in figures_by_name["time-course"].figure.axes}
    assert {"load (Pa)", "front density (µM)"} <= labels
    assert figures_by_name["network"].figure.axes[0].get_ylabel() == "z (µm)"
