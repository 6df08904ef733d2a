"""Figures of `learn` stages."""

from collections.abc import Iterator
from dataclasses import replace

from solver.report.figure import ReportFigure
from solver.report.learn import baselines, curves, elasticity, network_plots, tasks
from solver.report.learn.stage import LearnStageView
from solver.studies.results.datasets import StageDatasets

_PLOT_FUNCTIONS = (
    curves.plot_learning_curve,
    network_plots.plot_trained_network,
    tasks.plot_classification,
    tasks.plot_regression,
    tasks.plot_task_errors,
    tasks.plot_adaptation,
    tasks.plot_phases,
    curves.plot_response,
    baselines.plot_alignment,
    baselines.plot_spectrum,
    curves.plot_work,
    curves.plot_turnover,
    curves.plot_trace,
    network_plots.animate_training,
)
_ELASTICITY_PLOT_FUNCTIONS = (elasticity.plot_moduli, elasticity.plot_deformed_box, baselines.plot_spectrum)


def generate_figures(results: StageDatasets, stages: list[str]) -> Iterator[ReportFigure]:
    """Yield the figures that apply to each stage, and a comparison of the stages' learning curves."""
    views = [LearnStageView(results, name) for name in stages]
    for view in views:
        for plot in _ELASTICITY_PLOT_FUNCTIONS if "elastic_tensor" in view.data else _PLOT_FUNCTIONS:
            if report_figure := plot(view):
                yield replace(report_figure, stage=view.name)
    if report_figure := curves.plot_stage_comparison(views):
        yield report_figure
