"""Figures of `mechanics` stages."""

from collections.abc import Iterator

from solver.report.figure import ReportFigure
from solver.report.mechanics.compression import generate_compression_figures
from solver.report.mechanics.curves import generate_curve_figures
from solver.report.mechanics.ensembles import get_compared_ensembles, get_stage_ensembles
from solver.report.mechanics.network_plots import generate_network_figures, generate_response_map
from solver.studies.results.datasets import StageDatasets


def generate_figures(results: StageDatasets, stages: list[str]) -> Iterator[ReportFigure]:
    """Yield each stage's curves and network plots, and comparisons of the stages that have the same units."""
    for stage in stages:
        ensembles = get_stage_ensembles(results, stage)
        yield from (ReportFigure(*figure, stage) for figure in generate_curve_figures(ensembles))
        yield from generate_compression_figures(results, ensembles)
        yield from (ReportFigure(*figure, stage) for figure in generate_network_figures(results, ensembles))
    filament_stages_3d = [stage for stage in stages if "beam_joint" in results[stage]]
    other_stages = [stage for stage in stages if stage not in filament_stages_3d]
    for prefix, comparable_stages in (
        ("mechanics", other_stages),
        ("mechanics-3d", filament_stages_3d),
    ):
        if len(comparable_stages) > 1:
            ensembles = get_compared_ensembles(results, comparable_stages)
            for name, caption, figure in (
                *generate_curve_figures(ensembles),
                *generate_response_map(results, ensembles),
            ):
                yield ReportFigure(f"{prefix}-{name}", caption, figure)
