"""The figure generator of each kind of stage, and the order of the figures in the report."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from solver.report import control, design, fit, grow, learn, mechanics
from solver.report.ensembles import describe_missing_runs, get_done_mask
from solver.report.figure import ReportFigure
from solver.report.sweeps import generate_sweep_figures
from solver.studies.results.datasets import StageDatasets

FigureGenerator = Callable[[StageDatasets, list[str]], Iterator[ReportFigure]]

# A kind that is not listed gets only the sweep figures.
FIGURE_GENERATORS: dict[str, FigureGenerator] = {
    "control": control.generate_figures,
    "design": design.generate_figures,
    "fit": fit.generate_figures,
    "grow": grow.generate_figures,
    "learn": learn.generate_figures,
    "mechanics": mechanics.generate_figures,
}


def generate_report_figures(results: StageDatasets) -> Iterator[ReportFigure]:
    """Yield the sweep figures of each stage that has a done run, then the figures of each kind."""
    stages_by_kind: dict[str, list[str]] = {}
    for stage, dataset in results.items():
        if get_done_mask(dataset).any():
            stages_by_kind.setdefault(dataset.kind, []).append(stage)
            for report_figure in generate_sweep_figures(stage, dataset):
                yield _note_missing_runs(report_figure, results, [stage])
    for kind, stages in stages_by_kind.items():
        if generate_figures := FIGURE_GENERATORS.get(kind):
            for report_figure in generate_figures(results, stages):
                yield _note_missing_runs(report_figure, results, stages)


def _note_missing_runs(
    report_figure: ReportFigure, results: StageDatasets, stages: list[str]
) -> ReportFigure:
    """Add the count of missing runs to the caption, since a figure may be used apart from the report."""
    if report_figure.stage:
        notes = [describe_missing_runs(results[report_figure.stage])]
    else:
        notes = [f"{stage}: {note}" for stage in stages if (note := describe_missing_runs(results[stage]))]
    return replace(report_figure, caption=" ".join(filter(None, [report_figure.caption, *notes])))
