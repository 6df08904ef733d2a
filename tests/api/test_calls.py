import copy
import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pytest
import xarray as xr

import solver
from solver.config.inline_tables import ArrayTable
from solver.learning.model import ModelParameters
from solver.learning.tasks import TASKS
from solver.network.packing import generate_packed_network

SMALL_TRAINING = {"network": {"size": 30}, "cycles": 8}
CONTROL = {"targets": [1, 3], "method": "pi", "episodes": 1, "test_episodes": 2, "loads": [1, 6, 18]}
KINETICS = {"kinetics": {"capper": 0.11}}
LAYERS = [{"target": 3, "duration": 20}]


def assert_runs_identical(run, other):
    """Compare values, dtypes, axes, units and names, except `cpu_seconds` and `identity`."""
    assert type(run) is type(other) is solver.Run
    run, other = (item.drop_vars(["cpu_seconds", "identity"]) for item in (run, other))
    xr.testing.assert_identical(run, other)
    assert dict(run.dtypes) == dict(other.dtypes)


@pytest.fixture(scope="module")
def network():
    packed = generate_packed_network(30, 2, np.random.default_rng(0))
    return solver.SpringNetwork(packed.positions, packed.edges, 1.01 * packed.rest_lengths, stiffnesses=1.5)


def test_training_and_continuation_are_bit_identical_to_a_study(network):
    first = {"kind": "learn", "network": network, "cycles": 8, "first_replica": 2}
    results = solver.run({"seed": 5, "first": first, "more": {"kind": "learn", "from": "first", "cycles": 3}})
    run = solver.train(network, seed=5, replica=2, cycles=8)
    assert_runs_identical(run, results.run("first"))
    assert np.array_equal(run["initial_rest_length"], network.rest_lengths)
    assert not np.array_equal(run["error"], solver.train(network, seed=5, cycles=8)["error"])
    for upstream in (run, run.network, results.network("first"), copy.deepcopy(run.network)):
        assert_runs_identical(solver.train(upstream, seed=5, cycles=3), results.run("more"))
    assert_runs_identical(
        solver.train(pickle.loads(pickle.dumps(run)), seed=5, cycles=3), results.run("more")
    )


def test_network_objects_can_be_swept_and_can_be_3d(network):
    other = solver.SpringNetwork(network.positions, trainable=np.arange(len(network.edges)) % 2)
    results = solver.run({"train": {"kind": "learn", "cycles": 2, "sweep": {"network": [network, other]}}})
    assert (
        results.run("train", 1)["error"].values.tolist()
        == solver.train(other, cycles=2)["error"].values.tolist()
    )
    assert np.array_equal(results.network("train", 1).trainable, other.trainable)
    network_3d = generate_packed_network(30, 3, np.random.default_rng(0))
    assert np.array_equal(solver.train(network_3d, cycles=0)["initial_position"], network_3d.positions)


def test_modified_trained_network_is_not_a_continuation():
    network = solver.train(**SMALL_TRAINING).network
    network.rest_lengths[0] *= 1.1
    run = solver.train(network, cycles=1)
    assert run["initial_rest_length"][0] == network.rest_lengths[0] and run["earlier_cycles"] == 0


def test_trained_network_keeps_its_fixed_nodes(network):
    trained = solver.train(network, cycles=1, task={"fixed_nodes": [3, 17]}).network
    assert trained.fixed.tolist() == [3, 17] and not trained.modes(2).shapes[:, [3, 17]].any()


def test_trained_network_keeps_its_tension_law():
    network = solver.train(**SMALL_TRAINING, model={"tension": "cubic", "cubic_stiffness": 50}).network
    assert network.relax().positions == pytest.approx(network.positions, abs=1e-8)
    strain = network.compute_lengths() - network.rest_lengths
    assert network.tensions() == pytest.approx(strain - 0.1 * strain**2 + 50 * strain**3, abs=1e-13)


def test_control_growth_and_mechanics_are_bit_identical_to_a_study():
    pytest.importorskip("petsc4py")
    load = np.array([[0, 4], [30, 18]])
    results = solver.run(
        {
            "controller": {"kind": "control", **CONTROL, **KINETICS},
            "layered": {"kind": "grow", "controller": "controller", "layers": LAYERS, **KINETICS},
            "replayed": {"kind": "grow", "replay": "layered", **KINETICS},
            "grown": {"kind": "grow", "load": load, "duration": 100},
            "beams": {"kind": "mechanics", "from": "grown", "modes": 3},
        }
    )
    controller = solver.train_controller(**CONTROL, **KINETICS)
    assert_runs_identical(controller, results.run("controller"))
    layered = solver.grow(controller=controller, layers=LAYERS)
    assert_runs_identical(layered, results.run("layered"))
    assert_runs_identical(solver.grow(replay=layered, **KINETICS), results.run("replayed"))
    grown = solver.grow(load=load, duration=100)
    assert_runs_identical(grown, results.run("grown"))
    for network in (grown, grown.network):
        assert_runs_identical(solver.analyse(network, modes=3), results.run("beams"))
    frame = results.network("beams")
    assert np.abs(frame.beam_vector - np.diff(frame.position[frame.beam_nodes], axis=1)[:, 0]).max() > 0.1
    repeated = solver.analyse(frame, modes=3)["eigenvalue"].values
    assert repeated == pytest.approx(results["beams"]["eigenvalue"].values[0], rel=1e-6)


def test_frame_is_validated_and_analysed():
    pytest.importorskip("petsc4py")
    arrays = [[0, 0], [2, 0]], [[0, 1]]
    run = solver.analyse(solver.Frame.from_nodes(*arrays, [True, False], [[0, 0, 0], [0, 1e-3, 0]]))
    assert float(run["displacement"][1, 1]) == pytest.approx(1e-3 * 2**3 / (3 * 0.01))
    with pytest.raises(solver.StudyError, match="not held"):
        solver.analyse(solver.Frame.from_nodes(*arrays, [False, False]))


def test_parameter_objects_are_equivalent_to_dicts():
    parameters = {"network": {"size": 30}, "cycles": 3}
    objects = {"model": ModelParameters(rule="stiffness"), "task": TASKS["adaptation"].parameter_class()}
    run = solver.train(**parameters, model={"rule": "stiffness"}, task={"type": "adaptation"})
    assert_runs_identical(solver.train(**parameters, **objects), run)
    repeated = {
        name: getattr(run.parameters, name) for name in ("network", "model", "task", "drive", "cycles")
    }
    assert_runs_identical(solver.train(**repeated), run)


def test_direct_call_writes_no_file_and_keeps_the_network_as_arrays(network, monkeypatch):
    solver.train(network, cycles=1)
    monkeypatch.setattr(tempfile, "mkdtemp", None)
    monkeypatch.setattr(ArrayTable, "__iter__", None)
    run = solver.train(network, cycles=1)
    run["initial_position"].values[:] = 0
    assert np.array_equal(solver.train(network, cycles=1)["initial_position"], network.positions)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: solver.train(cylces=3), "^cylces: unknown parameter. Did you mean cycles"),
        (lambda: solver.train(cycles="3"), "^cycles: should be a number"),
        (lambda: solver.train(seed=-1), "^seed: "),
        (lambda: solver.train(replica=-1), "^replica: "),
        (lambda: solver.train(replica="1"), "^replica: should be a number"),
        (lambda: solver.train(replicas=3), "give solver.run a study"),
        (lambda: solver.train(np.zeros((5, 2))), "^network"),
        (lambda: solver.analyse(solver.train(**SMALL_TRAINING)), "a learn stage, and a grow stage is needed"),
        (lambda: solver.grow(load=-1), "^load: "),
        (lambda: solver.grow(load=lambda time: 4), "^load: cannot be a function"),
        (lambda: solver.grow(layers=LAYERS), "require each other"),
        (lambda: solver.train_controller(targets=[]), "^targets: "),
        (lambda: solver.analyse("grown"), "not a str"),
        (lambda: solver.analyse(solver.Filaments(np.ones((4, 3)))), r"not shape \(4, 3\)"),
        (lambda: solver.check({"a": {"kind": "grow", "lod": 3}}), "Did you mean load"),
        (lambda: solver.run({"a": {"kind": "learn", "from": solver.train(**SMALL_TRAINING)}}), "direct call"),
    ],
)
def test_invalid_input_raises_study_error(call, message):
    with pytest.raises(solver.StudyError, match=message):
        call()


def test_direct_call_has_the_warnings_and_errors_of_a_study():
    parameters = SMALL_TRAINING | {
        "model": {"learning_rate": 500},
        "task": {"target_strain": -3},
        "cycles": 200,
    }
    with pytest.warns(solver.StudyWarning) as caught, pytest.raises(solver.RunError) as failure:
        solver.train(**parameters)
    study = {"train": {"kind": "learn", **parameters}}
    assert [f"[train] {item.message}" for item in caught] == solver.check(study).warnings
    assert caught[0].filename == __file__
    failed = solver.run(study).run("train")
    assert failed["reason"] == str(failure.value) and "collapsed" in failed._repr_html_()
    for operation in (failed.plot, lambda: failed.network, lambda: solver.train(failed)):
        with pytest.raises(solver.RunError, match="collapsed"):
            operation()


def test_run_supports_xarray_operations(tmp_path):
    run = solver.train(**SMALL_TRAINING)
    run.to_netcdf(tmp_path / "run.nc", engine="h5netcdf")
    assert xr.load_dataset(tmp_path / "run.nc", engine="h5netcdf").error.equals(run.error)
    assert run.sel(cycle=3).error == run.error.values[3] and "error" in run[["error"]].mean()._repr_html_()
    assert len(run.plot.scatter(x="rest_length", y="prestrain").get_offsets()) == run.sizes["edge"]


def test_html_escapes_user_text_and_figures_show_the_run_index():
    stage = {"kind": "grow", "duration": 20, "snapshots": 3, "sweep": {"load": [2, 8]}}
    results = solver.run({"title": "<script>$x$", "actin": stage})
    assert "&lt;script&gt;" in results._repr_html_() and "<script>" not in results._repr_html_()
    run = results.run("actin", 1)
    assert f"{run.final_height.item():.4g}" in run._repr_html_()
    (figure,) = run.plot("network").values()
    assert figure.axes[0].get_title() == "Run 1"
    with pytest.raises(solver.StudyError, match="The figures are actin-"):
        results.plot("nothing")


def test_package_import_does_not_load_dependencies():
    program = (
        "import solver, sys; assert not {'numpy', 'pydantic'} & set(sys.modules); solver.errors.RunError"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
