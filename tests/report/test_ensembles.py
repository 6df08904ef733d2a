"""How the figures mark missing runs, and which run they show as the example."""

import numpy as np

import solver
from solver.report.ensembles import group_runs
from solver.report.figure_registry import generate_report_figures
from solver.report.learn import generate_figures as learning_figures
from solver.report.sweeps import generate_sweep_figures
from solver.storage.record import Status

GROW = {"kind": "grow", "duration": 20, "replicas": 4}


def run_with_failures(study, failed):
    results = solver.run({"net": study})
    results["net"].status.values[failed] = Status.FAILED
    return results


def get_annotations(axes):
    return {(text.get_position(), text.get_text()) for text in axes.texts}


def test_a_map_hatches_and_counts_the_cells_that_lack_runs():
    sweep = {"load": [2, 8], "kinetics.actin": [3, 5]}
    results = run_with_failures(GROW | {"sweep": sweep}, [5, 8, 9, 10, 11])
    (report_figure,) = generate_sweep_figures("net", results["net"])
    axes = report_figure.figure.axes[0]
    assert get_annotations(axes) == {((0, 1), "3/4"), ((1, 0), "0/4")}
    assert len(axes.collections[0].get_paths()) == 2 and axes.collections[0].get_hatch()


def test_curves_legends_and_every_caption_count_the_runs():
    results = run_with_failures(GROW | {"sweep": {"load": [2, 4, 8]}}, [0, 4, 5, 6, 7])
    assert [group.label for group in group_runs(results["net"])] == ["load = 2 (3 of 4 done)", "load = 8"]
    figures = {report_figure.name: report_figure for report_figure in generate_report_figures(results)}
    assert {(text.xy[0], text.get_text()) for text in figures["sweep"].figure.axes[0].texts} == {
        (2, "3/4"),
        (4, "0/4"),
    }
    for report_figure in figures.values():
        assert "Only 7 of 12 runs" in report_figure.caption and "1 of 3 sweep points" in report_figure.caption


def test_a_complete_sweep_has_no_marks():
    results = run_with_failures(GROW | {"sweep": {"load": [2, 8], "kinetics.actin": [3, 5]}}, [])
    report_figure = next(generate_report_figures(results))
    assert not report_figure.figure.axes[0].texts and "not done" not in report_figure.caption


def test_the_plotted_growth_is_the_labelled_median_run():
    results = solver.run({"net": GROW | {"replicas": 7}})
    (report_figure,) = (
        report_figure for report_figure in generate_report_figures(results) if report_figure.name == "network"
    )
    densities = results["net"].mean_front_density.values
    assert densities[int(report_figure.figure.axes[0].get_title().removeprefix("Run "))] == np.median(
        densities
    )


def test_the_plotted_network_is_the_median_of_the_runs_that_learned():
    sweep = {"drive.amplitude": [1e-9, 2e-9, 3e-9, 0.5]}
    learn = {"kind": "learn", "cycles": 2, "replicas": 3, "network": {"size": 30}, "sweep": sweep}
    results = solver.run({"net": learn})
    data = results["net"]
    data["final_error"].values[:] = data.initial_error * np.r_[np.ones(9), 0.01, 0.4, 0.1]
    median = 9 + np.argsort(data.final_error.values[9:])[1]
    report_figure = next(
        report_figure
        for report_figure in learning_figures(results, ["net"])
        if report_figure.name == "network"
    )
    assert report_figure.caption.startswith(
        f"Run {median} (amplitude = 0.5; typical of the 3 of 12 runs that learned)"
    )
