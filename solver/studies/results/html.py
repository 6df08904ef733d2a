"""HTML summaries for notebooks. All text is escaped, since titles, names and reasons come from the user."""

from collections.abc import Iterable, Sequence
from html import escape

import xarray as xr

from solver.storage.record import Status
from solver.storage.result_file import BOOKKEEPING
from solver.studies.results.summary import SUMMARY_HEADER, Summary


def render_results_html(title: str, summary: Summary) -> str:
    """Return the summary table of a study, followed by its warnings and failures."""
    parts = [_render_element("h4", title)] if title else []
    parts.append(_render_table(SUMMARY_HEADER, summary.rows))
    parts += [_render_element("p", line) for line in (*summary.warnings, *summary.format_failures())]
    return _render_container(
        *parts,
        "<p><code>[stage]</code> returns a dataset, <code>.run(stage, 0)</code> a run, "
        "and <code>.plot()</code> the figures.</p>",
    )


def render_run_html(run: xr.Dataset, summary_variables: Sequence[str], variables_html: str) -> str:
    """Return a run's scalar results, `summary_variables` first, above xarray's `variables_html`."""
    point = ", ".join(f"{name} = {value.item()}" for name, value in run.coords.items() if not value.ndim)
    parts = [_render_element("h4", f"A run of kind {run.attrs.get('kind')} ({point})")]
    if "status" in run and run["status"] != Status.DONE:
        status = Status(int(run["status"])).name.title()
        return _render_container(*parts, _render_element("p", f"{status}: {run['reason'].item()}"))
    rows = []
    for name in dict.fromkeys([*filter(run.__contains__, summary_variables), *run.data_vars]):
        variable = run.variables[name]
        if not variable.ndim and variable.dtype.kind in "fi" and name not in BOOKKEEPING:
            value, units = variable.values.item(), variable.attrs.get("units", "1")
            number = f"{value:.4g}" if isinstance(value, float) else f"{value:,}"
            rows.append([name, number, "" if units == "1" else units, variable.attrs.get("long_name", "")])
    parts.append(_render_table(("result", "value", "units", "meaning"), rows))
    if "warning" in run and run["warning"].item():
        parts.append(_render_element("p", run["warning"].item()))
    parts.append(
        "<p><code>.plot()</code> returns its figures, and <code>.parameters</code> its parameters.</p>"
    )
    return _render_container(*parts, f"<details><summary>All variables</summary>{variables_html}</details>")


def _render_container(*parts: str) -> str:
    """Wrap `parts` in a div whose classes stop Jupyter from rendering dollar signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _render_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [[_render_element("th", cell) for cell in header]]
    lines += [[_render_element("td", cell) for cell in row] for row in rows]
    return "<table>" + "".join(f"<tr>{''.join(line)}</tr>" for line in lines) + "</table>"


def _render_element(tag: str, text: object) -> str:
    return f'<{tag} style="text-align: left">{escape(str(text))}</{tag}>'
