import matplotlib
import numpy as np
import pytest

import solver
from solver.core.simulation import run_to_completion
from solver.mechanics.analysis import Analysis
from solver.mechanics.parameters import MechanicsParameters
from solver.mechanics.statics import static_displacement
from solver.mechanics.structure import Structure
from solver.report.mechanics import generate_figures
from solver.report.mechanics.ensembles import compute_median_interval, get_stage_ensembles
from solver.report.style import STYLE
from solver.studies.kinds import mechanics
from tests.mechanics.support_2d import grow_filaments, load_reference_network

pytestmark = pytest.mark.filterwarnings("ignore::solver.StudyWarning")

ALL_ANALYSES = {"modes": 4, "frequencies": [30, 0.5], "spectrum_edges": [1, 100, 1e4], "max_strain": 0.1}
ALL_ANALYSES |= {"profile_edges": [0.5, 1, 1.5, 9]}
GROWN = {"kind": "grow", "replicas": 2, "duration": 100, "sweep": {"load": [6, 12]}}
NODES = "x,y,fixed,fy\n0,0,1,0\n1,0,0,0\n2,0,0,-0.003\n"
EDGES = "a,b\n0,1\n1,2\n"
FRAME = {"nodes": "nodes.csv", "edges": "edges.csv"}


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nodes.csv").write_text(NODES)
    (tmp_path / "edges.csv").write_text(EDGES)
    (tmp_path / "filaments.csv").write_text("x0,y0,x1,y1\n0,0,0,2\n0,1,1,1.5\n")
    return tmp_path


def run_stage(**parameters):
    return solver.run({"stage": {"kind": "mechanics", **parameters}}).run("stage")


def test_input_from_a_stage_or_a_result_file():
    stage = {"kind": "mechanics", "from": "grown", **ALL_ANALYSES}
    results = solver.run({"grown": GROWN, "stage": stage}, "first.h5")
    later = solver.run({"stage": stage | {"from": "first.h5:grown"}})["stage"]

    assert later["load"].values.tolist() == [6, 6, 12, 12]
    assert not later.status.any()
    np.testing.assert_array_equal(later.response, results["stage"].response)
    run = results.run("stage", 3)
    assert run.seam_beams > 0
    np.testing.assert_allclose(run.node_response.sum("node"), run.response, rtol=1e-5)
    again = static_displacement(Structure(results.network("stage", 3)))
    np.testing.assert_array_equal(again, run.displacement)


def test_fully_clamped_network_fails_with_the_reason():
    results = solver.run(
        {"grown": {"kind": "grow", "duration": 2}, "stage": {"kind": "mechanics", "from": "grown"}}
    )
    assert "no free node" in results["stage"].reason.item()


def test_resuming_after_any_chunk_gives_identical_bits():
    parameters = ALL_ANALYSES | {"modes": 90, "mode_shapes": 70}
    parameters, filaments = MechanicsParameters(upstream="grown", **parameters), grow_filaments(8, 100)
    state = Analysis(parameters, filaments).create_state()
    while (fresh := Analysis(parameters, filaments)).get_progress(state) < 1:
        state = {name: values.copy() for name, values in state.items()}
        fresh.advance_chunk(state)
    np.testing.assert_equal(fresh.collect_results(state), run_to_completion(Analysis(parameters, filaments)))


def test_modes_are_computed_in_bounded_chunks():
    analysis = Analysis(MechanicsParameters(upstream="grown", modes=300), grow_filaments(8, 100))
    state, actual = analysis.create_state(), [0]
    while analysis.get_progress(state) < 1:
        analysis.advance_chunk(state)
        actual.append(np.count_nonzero(state["AnalysisState.eigenvalue"]))
    assert actual[-1] == 300
    assert np.diff(actual).max() <= 60


def test_frame_keeps_its_node_order_and_loads(directory):
    assert run_stage(frame=FRAME).displacement.values[:, 1] == pytest.approx([0, -0.25, -0.8])
    (directory / "edges.csv").write_text("1 2\n2 3\n")
    run = run_stage(frame=FRAME | {"first_index": 1}, modes="all")
    assert run.displacement.values[2, 1] == pytest.approx(-0.8)
    assert run.sizes["mode"] == 6


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (NODES.replace("0,0,1,0", "0,0,0,0"), EDGES, "nodes.csv: the frame "),
        (NODES, "a,b\n0,1\n", "nodes.csv, line 4: the frame "),
        ("x,y,fixed\n0,0,1\n1,0,1\n2,0,1\n", EDGES, "no free node"),
        (NODES.replace("2,0,0", "1,0,0"), EDGES, "edges.csv, line 3: this beam has zero length"),
        (NODES.replace("1,0,0,0", "1,0,2,0"), EDGES, "line 3: fixed must be 0 or 1"),
        (NODES + "1,0,0,0\n", EDGES + "2,3\n", "line 5: this point repeats the one on line 3"),
        (NODES, "a,b\n1,2\n2,3\n", "frame.first_index = 1"),
        (NODES, EDGES + "1,7\n", "line 4: a node index is out of range"),
    ],
)
def test_invalid_frame_is_rejected(directory, nodes, edges, message):
    (directory / "nodes.csv").write_text(nodes)
    (directory / "edges.csv").write_text(edges)
    with pytest.raises(solver.StudyError, match=message):
        run_stage(frame=FRAME)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"filaments": None}, "exactly one input"),
        ({"frame": FRAME}, "exactly one input"),
        ({"filaments": None, "frame": FRAME, "max_strain": 0.3}, "max_strain requires filaments"),
        ({"filaments": None, "frame": FRAME, "box_width": 2.0}, "box_width requires filaments"),
        ({"filaments": None, "frame": FRAME, "profile_edges": [0, 1]}, "profile_edges requires filaments"),
        ({"profile_edges": [2, 1]}, "profile_edges.*ascending"),
        ({"step_scale": 0.1, "node_force": 1e-3}, "step_scale has no effect"),
        ({"modes": 10**6}, "modes.*from 0 to 1000"),
        ({"modes": "every"}, 'modes.*or "all"'),
        ({"frequencies": [1, 1]}, "frequencies.*twice"),
        ({"frequencies": [1], "map_frequencies": [2]}, "map_frequencies"),
        ({"sweep": {"frequencies": [[1], [2]]}}, "frequencies"),
        ({"clamp_height": 3}, "no free node.*clamp_height is 3"),
        ({"box_width": 1e-3}, "line 3.*box_width"),
    ],
)
def test_invalid_parameters_are_rejected(parameters, message):
    parameters = {
        key: value
        for key, value in ({"filaments": "filaments.csv"} | parameters).items()
        if value is not None
    }
    with pytest.raises(solver.StudyError, match=message):
        run_stage(**parameters)


def test_rounded_table_is_joined_at_its_precision_or_rejected(directory):
    segments = load_reference_network("dense").segments
    for digits in (17, 3, 2):
        np.savetxt(directory / f"{digits}.txt", segments, fmt=f"%.{digits}f")
    exact, rounded = (run_stage(filaments=name, box_width=2.7) for name in ("17.txt", "3.txt"))
    assert rounded.joined_within == pytest.approx(0.00142)
    assert rounded.modulus == pytest.approx(exact.modulus.item(), rel=0.1)
    with pytest.raises(solver.StudyError, match=r"2.txt: .*rounded to 0.01.*join_distance = 0.014"):
        run_stage(filaments="2.txt", box_width=2.7)
    coarse = run_stage(filaments="2.txt", box_width=2.7, join_distance=0.014)
    assert 1 < coarse.modulus / exact.modulus < 1.2


def test_noisy_table_is_rejected_with_a_join_distance(directory):
    segments = load_reference_network("dense").segments
    np.savetxt(directory / "traced.txt", np.random.default_rng(0).normal(segments, 1e-5))
    with pytest.raises(solver.StudyError, match=r"traced.txt: .*set join_distance = "):
        run_stage(filaments="traced.txt", box_width=2.7)


def test_dropped_parts_are_reported(directory):
    (directory / "filaments.csv").write_text("0,0,0,2\n1,1,1,3\n")
    run = run_stage(filaments="filaments.csv")
    assert (run.floating_parts, run.height, run.modulus) == (1, 2, pytest.approx(1))
    assert "dropped" in run.warning.item()


def test_missing_petsc_is_reported_with_a_hint(monkeypatch):
    monkeypatch.setattr(mechanics, "find_spec", lambda _: None)
    with pytest.raises(solver.StudyError, match=r"needs PETSc.*pip install"):
        solver.run({"grown": GROWN, "stage": {"kind": "mechanics", "from": "grown"}})


@pytest.mark.filterwarnings("error::RuntimeWarning", "error:.*:UserWarning:matplotlib")
def test_report_has_the_figures_of_each_analysis():
    results = solver.run(
        {
            "grown": GROWN,
            "whole": {"kind": "mechanics", "from": "grown", **ALL_ANALYSES},
            "bare": {"kind": "mechanics", "filaments": "filaments.csv"},
            "frame": {"kind": "mechanics", "frame": FRAME, "modes": "all", "frequencies": [0]},
        }
    )
    names = {}
    with matplotlib.rc_context(STYLE):
        for report_figure in generate_figures(results, ["whole", "bare", "frame"]):
            report_figure.figure.draw_without_rendering()
            names.setdefault(report_figure.stage, set()).add(report_figure.name)
    shared = {"spectrum", "response", "response-map", "shapes"}
    assert names["whole"] == shared | {"stiffness", "structure", "profiles", "spectrum-differences"}
    assert names["bare"] == {"stiffness", "structure", "shapes"}
    assert names["frame"] == shared
    assert "mechanics-spectrum-differences" in names[None]
    for ensemble in get_stage_ensembles(results, "whole"):
        np.testing.assert_allclose(
            ensemble.interpolate_stress(np.array([0.1]))[:, 0], ensemble["final_stress"]
        )


def test_median_interval_matches_bootstrap():
    rng = np.random.default_rng(0)
    values = np.arange(200.0)
    resampled = np.quantile(np.median(rng.choice(values, (4000, 200)), axis=1), [0.025, 0.5, 0.975])
    np.testing.assert_allclose(compute_median_interval(values), resampled, atol=1.5)
