"""Plots of grown networks, the distribution of their angles, and an animation of growth."""

import numpy as np
import xarray as xr
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from solver.core.arrays import Floats
from solver.growth.model import MONOMER_LENGTH
from solver.network.filaments import ENDPOINT_COLUMNS_3D, Filaments, get_endpoint_columns
from solver.network.height_profile import HeightProfile, measure_height_profile
from solver.network.join_tolerance import compute_exact_join_distance
from solver.report.ensembles import (
    RunGroup,
    add_legend,
    find_median_run,
    format_point_label,
    get_done_mask,
    group_runs,
    select_evenly_spaced,
)
from solver.report.figure import ReportFigure
from solver.report.grow.side_view import (
    compute_wrapped_segments,
    describe_slice,
    get_height_axis,
    select_visible_filaments,
)
from solver.report.structure import ProfileGroup, plot_structure
from solver.report.style import BLUE, VERMILION, create_figure
from solver.studies.results.datasets import StageDatasets

_MAX_NETWORK_PANELS = 3
_MAX_PLOTTED_FILAMENTS = 20_000  # the newest are drawn
_MAX_STRUCTURE_RUNS = 10
_MAX_FRAMES = 60
_MAX_HISTOGRAM_RUNS = 200
_MAX_TOP_LEGEND_ENTRIES = 4
_RANKING_VARIABLE = "mean_front_density"
_MAX_ASPECT_RATIO = 3  # height over width of a network panel
_MIN_3D_VIEW_HEIGHT = 4.0  # um, however narrow the box


def plot_networks(results: StageDatasets, stage: str) -> ReportFigure:
    """Plot the median network of a few sweep points, and the length-weighted distribution of angles."""
    dataset = results[stage]
    plotted_groups = group_runs(dataset, _MAX_NETWORK_PANELS)
    figure, (*network_panels, angles) = create_figure(1, len(plotted_groups) + 1, width=3.0, height=3.8)
    for axes, group in zip(network_panels, plotted_groups, strict=True):
        index = find_median_run(dataset, group.runs, _RANKING_VARIABLE)
        run, width = _load_newest_filaments(results, stage, index)
        _draw_box(axes, run, width)
        axes.add_collection(
            _create_line_collection(
                compute_wrapped_segments(run, run.x1.values, run[f"{get_height_axis(run)}1"].values, width)
            )
        )
        axes.set_title(f"Run {index}\n{group.label}".strip(), wrap=True)
    for group in group_runs(dataset):
        _draw_angles(angles, dataset, group)
    angles.set(xlabel="angle from the vertical (degrees)", ylabel="fraction of the length (1/degree)")
    angles.set(xticks=np.linspace(*_get_angle_range(dataset), 5), ylim=(0, None), box_aspect=1)
    top_legend_options = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
    add_legend(angles, **(top_legend_options if len(angles.patches) <= _MAX_TOP_LEGEND_ENTRIES else {}))
    caption = (
        "The network of median front density, under its barrier; of a tall one, the top. Beside it, the "
        f"angles of the branches of up to {_MAX_HISTOGRAM_RUNS} networks, weighted by length."
        f"{describe_slice(dataset)}"
    )
    return ReportFigure("network", caption, figure, stage)


def plot_grown_structure(results: StageDatasets, stage: str) -> ReportFigure:
    """Plot the structure against height of a few networks of each sweep point."""
    groups = []
    for group in group_runs(results[stage]):
        profiles = [
            _measure_run(results, stage, index) for index in group.runs[:_MAX_STRUCTURE_RUNS].tolist()
        ]
        groups.append(
            ProfileGroup(HeightProfile._make(np.stack(profiles, axis=1)), group.label, group.colour)
        )
    caption, figure = plot_structure(groups, 3 if "z0" in results[stage] else 2)
    return ReportFigure("structure", f"{caption} At most {_MAX_STRUCTURE_RUNS} networks each.", figure, stage)


def _measure_run(results: StageDatasets, stage: str, index: int) -> HeightProfile:
    run = results.run(stage, index)
    names = {*ENDPOINT_COLUMNS_3D, "mother"}.intersection(map(str, run))
    columns = {name: run[name].values for name in names}
    filaments = Filaments.from_columns(columns, results.parameters(stage, index).box_width)
    return measure_height_profile(filaments, compute_exact_join_distance(filaments))


def animate_growth(results: StageDatasets, stage: str) -> ReportFigure:
    """Animate the snapshots of the run with the median front density."""
    dataset = results[stage]
    index = find_median_run(dataset, np.flatnonzero(get_done_mask(dataset)), _RANKING_VARIABLE)
    run, width = _load_newest_filaments(results, stage, index)
    figure, (axes,) = create_figure(width=3.2, height=4.2)
    barrier = _draw_box(axes, run, width)
    lines = axes.add_collection(_create_line_collection(np.empty((0, 2, 2))))
    span = float(np.ptp(axes.get_ylim()))
    x, y = run.snapshot_x1.values, run[f"snapshot_{get_height_axis(run)}1"].values

    def draw_frame(frame: int) -> list[Artist]:
        height = float(run.snapshot_barrier_height[frame])
        lines.set_segments(list(compute_wrapped_segments(run, x[:, frame], y[:, frame], width)))
        barrier.set_ydata([height, height])
        axes.set_ylim(np.array([0, span]) + max(0, height - span / 1.03))
        axes.set_title(f"{float(run.snapshot_time[frame]):.4g} s")
        return [lines, barrier]

    frames = select_evenly_spaced(x.shape[1], _MAX_FRAMES)
    draw_frame(frames[-1])
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # the axes must not move between frames
    animation = FuncAnimation(figure, draw_frame, frames=frames.tolist(), interval=120)
    run_label = ", ".join(filter(None, (f"Run {index}", format_point_label(dataset, index))))
    caption = f"The network of median front density ({run_label}) as it grows against the barrier."
    caption += describe_slice(run)
    return ReportFigure("growing", caption, figure, stage, animation)


def _get_angle_range(dataset: xr.Dataset) -> tuple[int, int]:
    return 0 if "z0" in dataset else -180, 180


def _load_newest_filaments(results: StageDatasets, stage: str, index: int) -> tuple[xr.Dataset, float]:
    """Return the newest visible filaments of run `index`, and its box width (um)."""
    run = select_visible_filaments(results.run(stage, index))
    return run.isel(filament=slice(-_MAX_PLOTTED_FILAMENTS, None)), results.parameters(stage, index).box_width


def _draw_box(axes: Axes, run: xr.Dataset, width: float) -> Line2D:
    """Set up the axes, and return the line of the barrier."""
    height = max(float(run.final_height), MONOMER_LENGTH)
    view_height = max(_MAX_ASPECT_RATIO * width, _MIN_3D_VIEW_HEIGHT if "z0" in run else 0.0)
    bottom = max(0.0, height - view_height)
    axes.set(xlim=(0, width), ylim=(bottom, height + 0.03 * (height - bottom)))
    axes.set(xlabel="x (µm)", ylabel=f"{get_height_axis(run)} (µm)")
    if height > 0.1 * width:
        axes.set_aspect("equal")
    return axes.axhline(height, color=VERMILION, linewidth=2)


def _create_line_collection(segments: Floats) -> LineCollection:
    return LineCollection(list(segments), colors=BLUE, linewidths=0.5)


def _draw_angles(axes: Axes, dataset: xr.Dataset, group: RunGroup) -> None:
    run_offsets = np.r_[0, np.cumsum(dataset.filament_count.values)]
    runs = group.runs[:_MAX_HISTOGRAM_RUNS]
    names = [*get_endpoint_columns(set(map(str, dataset))), "angle"]
    columns = dataset[names].isel(filament=slice(run_offsets[runs[0]], run_offsets[runs[-1] + 1]))
    filaments = Filaments.from_columns({name: columns[name].values for name in names}, None)
    # The initial filaments start within one monomer of the base, and their angles are input.
    is_branch = filaments.start[:, -1] > MONOMER_LENGTH
    if is_branch.any():
        angles, lengths = columns.angle.values[is_branch], filaments.length[is_branch]
        density, edges = np.histogram(angles, 72, _get_angle_range(dataset), weights=lengths, density=True)
        axes.stairs(density, edges, color=group.colour, label=group.label)
