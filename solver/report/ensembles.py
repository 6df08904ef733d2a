"""Grouping of a stage's runs by sweep point, and plots of an ensemble's median and quartiles."""

import json
import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from solver.core.arrays import Booleans, Integers
from solver.report.style import escape_mathtext, select_colours
from solver.storage.record import Status

MAX_GROUP_COUNT = 8
MAX_PLOTTED_RUNS = 1000

_LABEL_WIDTH = 28
_MAX_INSET_LEGEND_ENTRIES = 4
_INCHES_PER_CHARACTER = 0.06


class RunGroup(NamedTuple):
    """The done runs of one sweep point."""

    label: str  # empty if the stage has no sweep; it counts the runs if some are not done
    runs: Integers
    colour: str


def select_evenly_spaced(count: int, max_count: int) -> Integers:
    """Return at most `max_count` evenly spaced indices in range(count)."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(np.int64)


def get_swept_parameters(dataset: xr.Dataset) -> list[str]:
    """Return the coordinates along `run`, except `replica`, that take more than one value."""
    run_coordinates = (str(name) for name, values in dataset.coords.items() if values.dims == ("run",))
    return [
        name for name in run_coordinates if name != "replica" and (dataset[name] != dataset[name][0]).any()
    ]


def get_done_mask(dataset: xr.Dataset) -> Booleans:
    """Return whether each run has the status DONE."""
    return np.asarray(dataset.status.values == Status.DONE)


def _compute_point_indices(dataset: xr.Dataset) -> Integers:
    """Return the index of each run's sweep point."""
    is_first_of_point = np.zeros(dataset.sizes["run"], dtype=bool)
    for name in get_swept_parameters(dataset):
        values = dataset[name].values
        is_first_of_point[1:] |= values[1:] != values[:-1]
    return np.cumsum(is_first_of_point)


def split_sweep_points(dataset: xr.Dataset) -> list[Integers]:
    """Return the indices of the done runs of each sweep point that has any."""
    done = np.flatnonzero(get_done_mask(dataset))
    points = np.split(done, np.flatnonzero(np.diff(_compute_point_indices(dataset)[done])) + 1)
    return points if done.size else []


def describe_missing_runs(dataset: xr.Dataset) -> str:
    """Return a caption sentence that counts the missing runs, or an empty string if all are done."""
    done = get_done_mask(dataset)
    if done.all():
        return ""
    done_by_point = np.bincount(_compute_point_indices(dataset), done)
    empty_point_count = np.count_nonzero(done_by_point == 0)
    note = f"Only {done.sum():,} of {len(done):,} runs are done, and they may not be like the others."
    if empty_point_count:
        note += f" At {empty_point_count:,} of {len(done_by_point):,} sweep points none is."
    return note


def find_median_run(dataset: xr.Dataset, runs: Integers, name: str) -> int:
    """Return the run among `runs` with the median value of the variable `name`, ignoring NaN if possible."""
    values = dataset[name].values[runs]
    middle = max(int(np.count_nonzero(~np.isnan(values))) - 1, 0) // 2
    return int(runs[np.argsort(values, kind="stable")[middle]])


def group_runs(dataset: xr.Dataset, max_count: int = MAX_GROUP_COUNT) -> list[RunGroup]:
    """Return at most `max_count` evenly spaced sweep points, each with up to `MAX_PLOTTED_RUNS` done runs."""
    points = split_sweep_points(dataset)
    points = [points[index] for index in select_evenly_spaced(len(points), max_count)]
    names = get_swept_parameters(dataset)
    ordered = len(names) == 1 and dataset[names[0]].dtype.kind in "if"
    first_runs = [runs[0] for runs in points]
    labels_by_parameter = [_format_assignments(name, dataset[name].values[first_runs]) for name in names]
    point_indices = _compute_point_indices(dataset)
    planned_counts = np.bincount(point_indices)[point_indices[first_runs]]
    groups = []
    for index, (runs, colour) in enumerate(zip(points, select_colours(len(points), ordered), strict=True)):
        label = ", ".join(part[index] for part in labels_by_parameter)
        if label and len(runs) < planned_counts[index]:
            label += f" ({len(runs)} of {planned_counts[index]} done)"
        groups.append(RunGroup(label, runs[:MAX_PLOTTED_RUNS], colour))
    return groups


def format_point_label(dataset: xr.Dataset, run: int, excluded: str = "") -> str:
    """Return the values of the swept parameters of `run` as text, omitting the parameter `excluded`."""
    names = (name for name in get_swept_parameters(dataset) if name != excluded)
    return ", ".join(_format_assignments(name, dataset[name].values[[run]])[0] for name in names)


def _format_assignments(name: str, values: NDArray[Any]) -> list[str]:
    prefix = "" if name == "layers" else f"{name.rpartition('.')[2]} = "
    return [prefix + text for text in format_swept_values(values)]


def format_swept_values(values: NDArray[Any]) -> list[str]:
    """Return a short label for each value. Layers are labelled by their targets (1 → 5) if those differ."""
    if all(map(_is_list_of_targets, values)):
        profiles = [" → ".join(f"{layer['target']:g}" for layer in json.loads(value)) for value in values]
        if len(set(profiles)) == len(set(values)):
            return [f"density {profile}" for profile in profiles]
    return [_format_swept_value(value) for value in values]


def _is_list_of_targets(value: Any) -> bool:
    """Return whether a swept value is the JSON of a list of layers that each have a target density."""
    if not (isinstance(value, str) and value.startswith('[{"')):
        return False
    return all(isinstance(layer.get("target"), int | float) for layer in json.loads(value))


def _format_swept_value(value: Any) -> str:
    """Abbreviate one value. A result file stores lists and sections as JSON."""
    if not isinstance(value, str):
        return f"{value:g}"
    if value.startswith(("{", "[")):
        value = value.translate(str.maketrans("", "", '"{}[]')).replace(": ", " ")
    return escape_mathtext(textwrap.fill(value, _LABEL_WIDTH, max_lines=3, placeholder="…"))


def draw_median_band(
    axes: Axes, x: ArrayLike, values: ArrayLike, colour: str, label: str = "", **line_options: Any
) -> None:
    """Draw the median over the first axis of `values` and the band between its quartiles, ignoring NaN."""
    low, median, high = compute_quartiles(values)
    x = np.asarray(x)
    axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    line_options.setdefault("marker", "o" if x.size == 1 else "")
    axes.plot(x, median, color=colour, label=label, **line_options)


def compute_quartiles(values: ArrayLike) -> Any:
    """Return the three quartiles over the first axis. One sort is far faster than `numpy.nanquantile`."""
    sorted_values = np.sort(np.asarray(values, dtype=float), axis=0)
    last_index = np.maximum(np.count_nonzero(~np.isnan(sorted_values), axis=0) - 1, 0)
    position = np.multiply.outer([0.25, 0.5, 0.75], last_index)
    below = np.take_along_axis(sorted_values, np.floor(position).astype(int), axis=0)
    above = np.take_along_axis(sorted_values, np.ceil(position).astype(int), axis=0)
    return below + (above - below) * (position % 1)


def widen_for_legend(figure: Any, labels: Iterable[str]) -> None:
    """Increase the figure's width by that of a legend with these labels."""
    figure.set_figwidth(figure.get_figwidth() + 0.5 + _INCHES_PER_CHARACTER * max(map(len, labels)))


def add_legend(axes: Axes, **options: Any) -> None:
    """Add a legend if any artist has a label. A long legend goes beside the axes."""
    labels = axes.get_legend_handles_labels()[1]
    if len(labels) > _MAX_INSET_LEGEND_ENTRIES and not options:
        options = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        widen_for_legend(axes.figure, labels)
    if labels:
        axes.legend(**options)
