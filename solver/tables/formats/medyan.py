"""Parser of MEDYAN's snapshot.traj, whose coordinates are in nm."""

import re

import numpy as np

from solver.core.arrays import Floats
from solver.tables.formats.numeric_text import FormatError, TextSpan
from solver.tables.formats.polylines import Polylines, select_frame, validate_point_count
from solver.tables.input_content import InputContent

SIGNATURE = re.compile(r"\nFILAMENT[ \t]+[0-9]")
_BLANK_LINES = re.compile(r"\n(?:[ \t]*\n)+")
_FRAME_HEADER = re.compile(r"\s*([0-9]{1,9})[ \t]+\S+[ \t]+([0-9]{1,9})\b")  # step, time, filament count
_FILAMENT = re.compile(r"\nFILAMENT\b(.*)\n?(.*)")
_FILAMENT_FIELDS = re.compile(r"\s+\S+\s+\S+\s+([0-9]{1,9})\b")  # id, type, bead count


def parse_medyan(content: InputContent, frame: int | None) -> Polylines:
    """Return the filaments of the snapshot whose step is `frame`. Linkers and motors are only counted."""
    snapshots = _split_snapshots(content.text)
    span, filament_count = snapshots[int(select_frame(list(snapshots), frame))]
    records = list(_FILAMENT.finditer(span.text, span.start, span.end))
    if len(records) != filament_count:
        raise span.create_error(f"the snapshot declares {filament_count} filaments, but has {len(records)}.")

    bead_counts = [_parse_bead_count(record) for record in records]
    validate_point_count(sum(bead_counts))
    coordinate_lines = [TextSpan(span.text, *record.span(2)) for record in records]
    points = _parse_points(coordinate_lines)
    crosslink_count = sum(span.text.count(f"\n{name} ", span.start, span.end) for name in ("LINKER", "MOTOR"))
    warning = f"{crosslink_count:,} linkers and motors are not read, so they add no stiffness."
    return Polylines(
        points,
        np.repeat(np.arange(len(records)), bead_counts),
        dict.fromkeys("xyz", "nm"),
        (warning,) if crosslink_count else (),
    )


def _split_snapshots(text: str) -> dict[int, tuple[TextSpan, int]]:
    """Return each snapshot's text and declared filament count, by step."""
    separators = list(_BLANK_LINES.finditer(text))
    starts = [0, *(separator.end() for separator in separators)]
    ends = [*(separator.start() for separator in separators), len(text)]
    snapshots = {}
    for start, end in zip(starts, ends, strict=True):
        span, header = TextSpan(text, start, end), _FRAME_HEADER.match(text, start, end)
        if header:
            snapshots[int(header[1])] = span, int(header[2])
        elif span.content.strip() or (end == len(text) and not snapshots):
            raise span.create_error("expected a snapshot's first line: step, time and filament count.")
    return snapshots


def _parse_bead_count(record: re.Match[str]) -> int:
    fields = _FILAMENT_FIELDS.match(record[1])
    if fields is None:
        span = TextSpan(record.string, *record.span(1))
        raise span.create_error("expected FILAMENT, id, type and bead count.")
    bead_count, line = int(fields[1]), record[2].strip()
    # Counting single spaces is faster than splitting.
    is_regular = line and "  " not in line and "\t" not in line
    number_count = line.count(" ") + 1 if is_regular else len(line.split())
    if number_count != 3 * bead_count:
        span = TextSpan(record.string, *record.span(2))
        raise span.create_error(f"{bead_count} beads need {3 * bead_count} coordinates, not {number_count}.")
    return bead_count


def _parse_points(coordinate_lines: list[TextSpan]) -> Floats:
    content = "\n".join(line.content for line in coordinate_lines)
    try:
        return TextSpan(content, 0, len(content)).parse_numbers().reshape(-1, 3)
    except FormatError as error:
        assert error.line is not None
        raise coordinate_lines[error.line - 1].create_error(str(error)) from None
