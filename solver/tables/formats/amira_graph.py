"""Parser of an Amira or Avizo spatial graph in ASCII (.am)."""

import re

import numpy as np

from solver.core.arrays import Floats, Integers
from solver.tables.formats.graph_edges import link_edges
from solver.tables.formats.numeric_text import FormatError, TextSpan, convert_to_indices
from solver.tables.formats.polylines import Polylines, validate_point_count
from solver.tables.input_content import InputContent
from solver.tables.length_units import UNSTATED_UNIT

SIGNATURE = re.compile(r"\A\s*# *(?:AmiraMesh|Avizo)")
_BLOCK_START = re.compile(r"@(?<=\n@)([0-9]{1,9})[ \t]*(?=\n)")
_PARAMETER_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}]|[^\s{}",]+', re.DOTALL)


def parse_amira_graph(content: InputContent) -> Polylines:
    """Return the filaments of a spatial graph. Its unit is that of `Units { Coordinates }`, if it has one."""
    if "BINARY" in content.head.lstrip().partition("\n")[0]:
        raise FormatError("the file is binary. Only a spatial graph saved as AmiraMesh ASCII is read.", 1)
    blocks = _Blocks(content.text)
    validate_point_count(blocks.get_count("POINT"))
    vertices = blocks.parse("VERTEX", "VertexCoordinates", 3)
    points = blocks.parse("POINT", "EdgePointCoordinates", 3)
    connectivity = blocks.parse("EDGE", "EdgeConnectivity", 2)
    point_counts = blocks.parse("EDGE", "NumEdgePoints", 1)[:, 0]
    if point_counts.sum() != len(points) or (point_counts < 1).any() or (point_counts % 1).any():
        raise blocks.find("EDGE", "NumEdgePoints").create_error(
            f"NumEdgePoints must be positive integers that sum to the {len(points)} points, but its sum is "
            f"{point_counts.sum():g}."
        )
    line = blocks.find("EDGE", "EdgeConnectivity").line
    edge_vertices = convert_to_indices(connectivity, len(vertices), "the vertex index", line)
    unit = _find_coordinate_unit(blocks.header) or UNSTATED_UNIT
    return build_graph_polylines(vertices, edge_vertices, points, point_counts.astype(np.int64), unit)


def build_graph_polylines(
    vertices: Floats, edge_vertices: Integers, points: Floats, point_counts: Integers, unit: str
) -> Polylines:
    """Return the filaments of a graph whose edges have `point_counts` of the `points` each, in order."""
    first = np.cumsum(point_counts) - point_counts
    end_points = np.column_stack([first, first + point_counts - 1])
    # Some programs list an edge's points from its second vertex to its first.
    with np.errstate(over="ignore"):
        forward_gap, reverse_gap = (
            np.abs(points[end_points] - vertices[ordered]).sum(axis=(1, 2))
            for ordered in (edge_vertices, edge_vertices[:, ::-1])
        )
    edge_vertices = np.where((reverse_gap < forward_gap)[:, None], edge_vertices[:, ::-1], edge_vertices)

    # Edges that share a vertex must meet there, even if their points stop short of it.
    is_shared = np.bincount(edge_vertices.ravel())[edge_vertices] > 1
    is_missing = is_shared & (points[end_points] != vertices[edge_vertices]).any(axis=2)
    if is_missing.any():
        insertion_indices = (end_points + np.array([0, 1]))[is_missing]
        points = np.insert(points, insertion_indices, vertices[edge_vertices[is_missing]], axis=0)
        point_counts = point_counts + is_missing.sum(axis=1)
    return Polylines(*link_edges(points, point_counts, edge_vertices), dict.fromkeys("xyz", unit))


class _Blocks:
    """The header of an AmiraMesh file, and its numbered blocks of data."""

    def __init__(self, text: str) -> None:
        starts = list(_BLOCK_START.finditer(text))
        offsets = [start.start() for start in starts] + [len(text)]
        self.header = text[: offsets[0]]
        self._last_line = TextSpan(text, len(text) - 1, len(text))
        self._spans = {
            int(start[1]): TextSpan(text, start.end(), end)
            for start, end in zip(starts, offsets[1:], strict=True)
        }

    def get_count(self, element: str) -> int:
        """Return the declared number of VERTEX, EDGE or POINT elements."""
        match = re.search(rf"\n[ \t]*(?:define +|n){element} +([0-9]{{1,18}})\b", self.header)
        if match is None:
            raise FormatError(
                f"the header has no `define {element}`, so this is not a spatial graph. For an image, trace "
                "the filaments first.",
                1,
            )
        return int(match[1])

    def find(self, element: str, field: str) -> TextSpan:
        """Return the block that the header declares for `field`."""
        match = re.search(rf"\b{element} *\{{[^{{}}\n]*\b{field} *\}} *=? *@([0-9]{{1,9}})", self.header)
        if match is None:
            raise FormatError(f"the header does not declare {field}.", self.header.count("\n"))
        if int(match[1]) not in self._spans:
            raise self._last_line.create_error(
                f"the file ends without block @{match[1]}, which holds {field}."
            )
        return self._spans[int(match[1])]

    def parse(self, element: str, field: str, width: int) -> Floats:
        """Return `field` as an array with a row of `width` numbers for each element."""
        span, count = self.find(element, field), self.get_count(element)
        has_comment = span.text.find("#", span.start, span.end) >= 0
        values = span.parse_numbers(re.sub(r"#.*", "", span.content) if has_comment else None)
        if len(values) != count * width:
            raise span.create_error(
                f"{field} has {len(values):,} numbers, but {count:,} of {element} need {count * width:,}."
            )
        return values.reshape(count, width)


def _find_coordinate_unit(header: str) -> str:
    """Return Parameters.Units.Coordinates, and not a unit from the history of another data set."""
    sections: list[str] = []
    previous = ""
    for match in _PARAMETER_TOKEN.finditer(header, max(header.find("Parameters"), 0)):
        token = match[0]
        if token == "{":
            sections.append(previous)
        elif token == "}":
            sections = sections[:-1]
        elif previous == "Coordinates" and sections == ["Parameters", "Units"]:
            return token.strip('"')
        previous = token
    return ""
