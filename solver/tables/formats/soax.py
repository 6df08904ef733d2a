"""Parsers of the snakes that SOAX and its time-lapse version TSOAX save, in pixels."""

import re

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.tables.formats.numeric_text import FormatError, TextSpan
from solver.tables.formats.polylines import Polylines, index_runs, select_frame, validate_point_count
from solver.tables.input_content import InputContent

SOAX_SIGNATURE = re.compile(r"^(?:[ \t]*s[ \t]+p[ \t]+x[ \t]+y[ \t]+z\b|ridge-threshold\s)", re.MULTILINE)
TSOAX_SIGNATURE = re.compile(
    r"^(?:dimension[ \t]+[23]\s+(?:[-\w]+\t.*\n)*#[01]\s|\$frame [0-9])", re.MULTILINE
)
_FIRST_DATA_LINE = re.compile(r"^(?:#[01][ \t]*$|\$frame |[ \t]*[0-9])", re.MULTILINE)
_SNAKE_MARKER = re.compile(r"#([01])[ \t]*(?=\n)")  # 1 before an open snake, and 0 before a closed one
_FRAME_END = re.compile(r"\$frame +([0-9]{1,9})[ \t]*\n")
_TOUCHING_MINUS = re.compile(r"-(?<=[0-9]-)")  # a value such as -1.23457e-05 fills its whole column


def parse_soax(content: InputContent) -> Polylines:
    """Return the snakes of a SOAX file."""
    return _parse_snakes(TextSpan(content.text, _find_data_start(content.text), len(content.text)))


def parse_tsoax(content: InputContent, frame: int | None) -> Polylines:
    """Return the snakes of one time frame of a TSOAX file. The line `$frame k` ends frame k."""
    text = content.text
    start, tracks_start = _find_data_start(text), text.find("\nTracks")
    end = len(text) if tracks_start < 0 else tracks_start + 1
    frames = {}
    for match in _FRAME_END.finditer(text, start, end):
        frames[int(match[1])] = TextSpan(text, start, match.start())
        start = match.end()
    is_truncated = bool(text[start:end].strip()) or not frames
    unfinished = [max(frames, default=-1) + 1] if is_truncated else []
    number = select_frame([*frames, *unfinished], frame)
    if number not in frames:
        raise FormatError(f"the file ends before the line `$frame {number:g}`.", text.count("\n", 0, end))
    return _parse_snakes(frames[int(number)])


def _find_data_start(text: str) -> int:
    match = _FIRST_DATA_LINE.search(text)
    if match is None:
        raise FormatError("the file has parameters but no snakes.", text.count("\n"))
    return match.start()


def _parse_snakes(span: TextSpan) -> Polylines:
    """Parse rows of snake, point, x, y, z and intensities, which junction points may follow."""
    parts = _SNAKE_MARKER.split(span.content)
    markers, parts[-1] = parts[1::2], parts[-1][: _find_junctions(parts[-1])]
    content = "".join(_TOUCHING_MINUS.sub(" -", part) if "-" in part else part for part in parts[::2])
    rows = span.parse_rows(content)
    validate_point_count(len(rows))
    if rows.shape[1] < 5:
        raise span.create_row_error(
            f"expected snake, point, x, y, z, not {rows.shape[1]} columns.", 0, content
        )
    snake_index = index_runs(rows[:, 0])
    is_out_of_order = (np.diff(snake_index) == 0) & (np.diff(rows[:, 1]) != 1)
    if is_out_of_order.any():
        problem = "the point number does not follow that of the previous row."
        raise span.create_row_error(problem, int(is_out_of_order.argmax()) + 1, content)

    points = rows[:, 2:5]
    if markers and len(markers) != snake_index[-1] + 1:
        raise span.create_error(f"{len(markers)} lines #0 or #1 introduce {snake_index[-1] + 1} snakes.")
    if "0" in markers:
        points, snake_index = _close_loops(points, snake_index, np.array(markers) == "0")
    return Polylines(points, snake_index, dict.fromkeys("xyz", "pixels"))


def _find_junctions(text: str) -> int:
    """Return the offset of the final lines that hold one point each, with or without brackets."""
    end = len(text)
    while end > 0:
        line_start = text.rfind("\n", 0, end - 1) + 1
        line = text[line_start:end].strip()
        if line and not (line.startswith("[") or len(line.split()) == 3):
            break
        end = line_start
    return end


def _close_loops(points: Floats, snake_index: Integers, is_closed: np.ndarray) -> tuple[Floats, Integers]:
    """Repeat the first point after the last in each closed snake, if its ends are near each other."""
    counts = np.bincount(snake_index)
    last = np.cumsum(counts) - 1
    first = last - counts + 1
    with np.errstate(all="ignore"):
        arc_lengths = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))
        gaps = np.linalg.norm(points[last] - points[first], axis=1)
        is_loop = is_closed & (gaps < (arc_lengths[last] - arc_lengths[first]) / 2)
    closed_points = np.insert(points, last[is_loop] + 1, points[first[is_loop]], axis=0)
    return closed_points, np.repeat(np.arange(len(counts)), counts + is_loop)
