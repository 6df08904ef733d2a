"""The self-contained HTML report."""

import shlex
from base64 import b64encode
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import jinja2
import matplotlib

from solver.report.figure import ReportFigure
from solver.report.figure_registry import generate_report_figures
from solver.report.style import STYLE
from solver.storage.atomic_write import translate_write_errors
from solver.storage.derived_files import DerivedDirectory, ReportFile
from solver.storage.result_file import ResultFile
from solver.studies.results.datasets import StageDatasets
from solver.studies.results.summary import SUMMARY_HEADER, summarise_result
from solver.studies.schema.study_file import format_toml

_MAX_LISTED_FAILURES = 50
_ANIMATION_DPI = 100
_PIXELS_PER_INCH = 110  # CSS pixels; the images have a higher resolution, for high-density displays


class _PageImage(NamedTuple):
    stage: str | None
    caption: str
    source: str
    width: int


def write_report(
    result: Path,
    page: Path,
    figure_format: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[str], None] = lambda _: None,
) -> list[Path]:
    """Write the HTML report of the result file `result` to `page`, and return the paths written.

    With a `figure_format` such as "pdf", each figure is also saved in a directory beside the page.
    `overwrite` allows replacing the files of another result. `on_progress` receives a status message before
    each figure and animation frame, and may raise to cancel.
    """
    results = StageDatasets(result)
    with ResultFile(result) as file:
        summary = summarise_result(file, _MAX_LISTED_FAILURES)
    report_file = ReportFile(page, result, overwrite)
    report_file.require_replaceable()
    figure_directory = (
        DerivedDirectory(page.with_name(f"{page.stem}-figures"), result, overwrite) if figure_format else None
    )
    images: list[_PageImage] = []
    with (
        matplotlib.rc_context(STYLE),
        translate_write_errors(page),
        figure_directory.write_together() if figure_directory else nullcontext(),
    ):
        for report_figure in generate_report_figures(results):
            on_frame = partial(on_progress, f"drawing figure {len(images) + 1}")
            on_frame()
            image_format, image = _render_image(report_figure, on_frame)
            source = f"data:image/{image_format};base64,{b64encode(image).decode()}"
            width = round(report_figure.figure.get_figwidth() * _PIXELS_PER_INCH)
            images.append(_PageImage(report_figure.stage, report_figure.caption, source, width))
            if figure_directory:
                name = report_figure.qualified_name
                if report_figure.animation:
                    figure_directory.create_temporary_file(
                        f"{name}.gif", report_figure.stage or ""
                    ).write_bytes(image)
                else:
                    report_figure.figure.savefig(
                        figure_directory.create_temporary_file(
                            f"{name}.{figure_format}", report_figure.stage or ""
                        ),
                        dpi=300,
                    )

    templates = jinja2.Environment(loader=jinja2.PackageLoader("solver.report", "."), autoescape=True)
    command = results.command or "cytomech run study.toml"
    first_failure = next(iter(summary.failures), "")
    html = templates.get_template("page.html").render(
        title=results.title or result.stem,
        results=results,
        header=SUMMARY_HEADER,
        summary=summary,
        images=images,
        command=command,
        only_option="" if "--only" in command else shlex.join(["--only", first_failure]),
        study=format_toml(results.study),
    )
    report_file.write(html)
    return [page, *(figure_directory.written_paths if figure_directory else ())]


def _render_image(report_figure: ReportFigure, on_frame: Callable[[], None]) -> tuple[str, bytes]:
    """Return the format and the bytes of the figure's image: a GIF for an animation, and else a PNG."""
    if report_figure.animation:
        with TemporaryDirectory() as temporary_directory:
            path = Path(temporary_directory, "animation.gif")
            report_figure.animation.save(
                path, writer="pillow", dpi=_ANIMATION_DPI, progress_callback=lambda *_: on_frame()
            )
            return "gif", path.read_bytes()
    if (
        layout := report_figure.figure.get_layout_engine()
    ):  # left to savefig, this would draw the figure twice
        layout.execute(report_figure.figure)
        report_figure.figure.set_layout_engine(None)
    buffer = BytesIO()
    report_figure.figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 3})
    return "png", buffer.getvalue()
