"""The report's figures as pyplot figures, for a notebook or a script."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from solver.errors import StudyError
from solver.report.figure import ReportFigure
from solver.report.figure_registry import generate_report_figures
from solver.report.style import STYLE, escape_mathtext
from solver.studies.results.datasets import StageDatasets
from solver.studies.results.run import RunDataset

_CHARACTERS_PER_INCH = 16


def plot_results(results: StageDatasets, names: Sequence[str]) -> dict[str, Figure]:
    """Return the figures that match `names`, by the file names of `cytomech report --figures`."""
    figures = _generate_static_figures(results)
    return _select_figures([replace(item, name=item.qualified_name) for item in figures], names)


def plot_run(run: RunDataset, names: Sequence[str]) -> dict[str, Figure]:
    """Return the figures of a single run that match `names`, by name."""

    def restore_run_index(text: str) -> str:
        """Replace "run 0" by the run's index, since it is plotted as the only run of a stage."""
        return re.sub(r"(?<=\b[Rr]un )0\b", str(run.origin.run_index), text)

    figures = [
        replace(item, caption=restore_run_index(item.caption))
        for item in _generate_static_figures(StageDatasets.from_run(run))
    ]
    for axes in (axes for item in figures for axes in item.figure.axes):
        axes.title.set_text(restore_run_index(axes.get_title()))
    return _select_figures(figures, names)


def _generate_static_figures(results: StageDatasets) -> list[ReportFigure]:
    with plt.rc_context(STYLE):
        return list(generate_report_figures(results.drop_axis("snapshot")))


def _select_figures(figures: Iterable[ReportFigure], names: Sequence[str]) -> dict[str, Figure]:
    """Return the figures whose name contains one of `names` as complete words, or all if there is none."""
    by_name = {item.name: item for item in figures}
    selected: dict[str, ReportFigure] = {} if names else by_name
    for requested_name in names:
        matches = {name: item for name, item in by_name.items() if f"-{requested_name}-" in f"-{name}-"}
        if not matches:
            raise StudyError(f"there is no figure {requested_name!r}. The figures are {', '.join(by_name)}.")
        selected |= matches
    return {name: _register_with_pyplot(item) for name, item in selected.items()}


def _register_with_pyplot(report_figure: ReportFigure) -> Figure:
    """Hand the figure to pyplot. The caption lies outside it: a notebook shows it, and `savefig` omits it."""
    figure = report_figure.figure
    caption = textwrap.fill(
        escape_mathtext(report_figure.caption), int(_CHARACTERS_PER_INCH * figure.get_figwidth())
    )
    # A notebook expands the figure to include the caption, which would then overlap a legend at the bottom.
    height, alignment = (1.02, "bottom") if figure.legends else (-0.02, "top")
    figure.text(0.01, height, caption, fontsize=8, verticalalignment=alignment)
    figure_factory: Any = lambda **_: figure  # noqa: E731
    return plt.figure(FigureClass=figure_factory)
