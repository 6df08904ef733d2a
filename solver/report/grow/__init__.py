"""Figures of `grow` stages."""

from collections.abc import Iterator

from solver.report.figure import ReportFigure
from solver.report.grow.experiment import generate_experiment_figures
from solver.report.grow.feedback import plot_feedback, plot_replay
from solver.report.grow.network_plots import animate_growth, plot_grown_structure, plot_networks
from solver.report.grow.observables import generate_load_figures, plot_time_course
from solver.report.grow.scorecard import generate_scorecard_figures
from solver.report.grow.thermodynamics import generate_thermodynamics_figures
from solver.studies.results.datasets import StageDatasets


def generate_figures(results: StageDatasets, stages: list[str]) -> Iterator[ReportFigure]:
    """Yield any scorecard, and each stage's time series, thermodynamics, networks and animation."""
    yield from generate_scorecard_figures(results, stages)
    for stage in stages:
        dataset = results[stage]
        replayed_stage = results.parameters(stage).replay
        if "target_density" in dataset:
            yield plot_feedback(stage, dataset)
        elif replayed_stage in stages and "target_density" in results[replayed_stage]:
            yield plot_replay(results, stage)
        else:
            yield from generate_experiment_figures(results, stage)
            yield plot_time_course(stage, dataset)
            yield from generate_load_figures(stage, dataset)
        yield from generate_thermodynamics_figures(results, stage)
        yield plot_networks(results, stage)
        yield plot_grown_structure(results, stage)
        if dataset.sizes.get("snapshot", 0) > 1:
            yield animate_growth(results, stage)
