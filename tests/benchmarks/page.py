"""The tables of docs/performance.md."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
HEADER = "| Feature | Case | cytomech | Baseline | Its time | Times faster |\n|---|---|--:|---|--:|--:|"
COST_HEADER = HEADER.replace("Times faster", "Times slower")

_MARK = "<!-- python -m tests.benchmarks --write rewrites what follows -->"


def _format_number(value):
    return f"{float(f'{value:.3g}'):,.12g}"


def _format_time(seconds):
    scale, unit = next(pair for pair in ((1, "s"), (1e-3, "ms"), (0, "µs")) if seconds >= pair[0])
    return f"{_format_number(seconds / (scale or 1e-6))} {unit}"


def is_cost(row):
    """Return whether the row is slower than its baseline, which is then a simpler feature or call."""
    return row.seconds > row.baseline_seconds


def format_row(row):
    """Return the row's line in a table. Its ratio is the longer time over the shorter."""
    ratio = max(row.seconds, row.baseline_seconds) / min(row.seconds, row.baseline_seconds)
    times = _format_time(row.seconds), _format_time(row.baseline_seconds)
    return (
        f"| {row.feature} | {row.case} | {times[0]} | {row.baseline} | {times[1]} | {_format_number(ratio)} |"
    )


def format_tables(rows):
    """Return a table of the gains and one of the costs, omitting an empty one."""
    tables = []
    for header, holds_costs in ((HEADER, False), (COST_HEADER, True)):
        if lines := [format_row(row) for row in rows if is_cost(row) == holds_costs]:
            tables.append("\n".join([header, *lines, ""]))
    return "\n".join(tables)


def _get_row_identity(line):
    """Return a row's feature, case and baseline."""
    cells = line.split(" | ")
    return (*cells[:2], *cells[3:4])


def write_tables(part, rows):
    """Replace the tables of `part`. A gain that the page's first table has goes there instead."""
    introduction, _, generated_text = PAGE.read_text(encoding="utf-8").partition(_MARK)
    sections = dict(re.findall(r"^### `(\w+)`\n\n((?:\|.*\n|\n(?=\|))*)", generated_text, re.MULTILINE))
    summary_lines = {_get_row_identity(line): line for line in introduction.splitlines()}
    other_rows = []
    for row in rows:
        line = format_row(row)
        if not is_cost(row) and _get_row_identity(line) in summary_lines:
            introduction = introduction.replace(summary_lines[_get_row_identity(line)], line)
        else:
            other_rows.append(row)
    sections[part] = format_tables(other_rows)
    text = "".join(f"\n### `{name}`\n\n{tables}" for name, tables in sections.items())
    PAGE.write_text(f"{introduction}{_MARK}\n{text}", encoding="utf-8")
