"""Parser of the text that IMOD's `model2point -contour` or `-object` writes: [object] contour x y z."""

import re

import numpy as np

from solver.tables.formats.numeric_text import TextSpan
from solver.tables.formats.polylines import Polylines, index_runs, validate_point_count
from solver.tables.input_content import InputContent

# Four columns also fit a table of id, x, y, z in um. They are IMOD's if they are indented and aligned to the
# right, as integers or with two decimals.
_FOUR_COLUMNS = r" +[0-9]+(?: +-?[0-9]+(?:\.[0-9]{2})?){3} *\n"
_FIVE_COLUMNS = r"[ \t]*[0-9]+[ \t]+[0-9]+(?:[ \t]+[-+.0-9eE]+){3}[ \t]*\n"
SIGNATURE = re.compile(rf"\A\n*(?:(?:{_FOUR_COLUMNS}){{2}}|(?:{_FIVE_COLUMNS}){{2}})")


def parse_imod_points(content: InputContent) -> Polylines:
    """Return a filament for each contour, in pixels. Contour numbers may have gaps and restart."""
    span = TextSpan(content.text, 0, len(content.text))
    rows = span.parse_rows()
    validate_point_count(len(rows))
    if rows.shape[1] not in (4, 5):
        raise span.create_row_error(
            f"expected [object] contour x y z, but found {rows.shape[1]} columns. Run `model2point -object`.",
            0,
        )
    ids, points = rows[:, :-3], rows[:, -3:]
    is_fractional = (ids != np.rint(ids)).any(axis=1)
    if is_fractional.any():
        raise span.create_row_error("the object or contour is not an integer.", int(is_fractional.argmax()))
    filament_index = index_runs(*ids.T)
    if 2 * np.count_nonzero(np.bincount(filament_index) == 1) > len(rows):
        raise span.create_row_error(
            "most contours have one point, so the columns are probably not [object] contour x y z. "
            "For other columns, add a header that names id, x, y and z.",
            0,
        )
    if ids.shape[1] == 2:
        first_rows = np.flatnonzero(np.diff(filament_index, prepend=-1))
        first_runs = np.unique(ids[first_rows], axis=0, return_index=True)[1]
        if len(first_runs) < len(first_rows):
            problem = "this contour has come before. Keep each contour's points together and in order."
            raise span.create_row_error(problem, np.delete(first_rows, first_runs)[0])
    return Polylines(points, filament_index, dict.fromkeys("xyz", "pixels"))
