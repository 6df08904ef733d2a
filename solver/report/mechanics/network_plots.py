"""Plots of single frames: deformation, modes, and each node's response (Fig. 1b of the actin paper)."""

from collections.abc import Iterator
from textwrap import fill

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from solver.core.arrays import Booleans, Floats
from solver.network.frames import Joint
from solver.report.mechanics.curves import CaptionedFigure
from solver.report.mechanics.ensembles import Ensemble
from solver.report.style import BLUE, GREY, VERMILION, create_figure
from solver.studies.results.datasets import StageDatasets

MAX_PLOTTED_NODES = 50_000  # a larger frame is cropped to its left part
# 3D filaments are cropped to the smallest y, and to a maximum ratio of height to width.
MIN_NODES_3D, MAX_NODES_3D, MAX_ASPECT_RATIO = 500, 3000, 2.5
OBLIQUE_Y_DIRECTION = (0.45, 0.3)  # the projection of a 3D frame's y axis
MAX_MODE_SHAPES = 7
MAX_PLOTTED_DISPLACEMENT = 0.08  # relative to the frame's size


def generate_network_figures(results: StageDatasets, ensembles: list[Ensemble]) -> Iterator[CaptionedFigure]:
    """Yield the response map, and the deformed shapes of the first ensemble's median run."""
    yield from generate_response_map(results, ensembles)
    yield _plot_shapes(
        results.run(ensembles[0].stage, ensembles[0].median_run), _format_run_label(ensembles[0])
    )


def generate_response_map(results: StageDatasets, ensembles: list[Ensemble]) -> Iterator[CaptionedFigure]:
    """Yield each node's response at the lowest and highest map frequency common to the ensembles."""
    runs = {
        ensemble: results.run(ensemble.stage, ensemble.median_run)
        for ensemble in ensembles
        if "node_response" in ensemble.dataset
    }
    if not runs:
        return
    common_frequencies = sorted(
        set.intersection(*(set(run.map_frequency.values.tolist()) for run in runs.values()))
    )
    if not common_frequencies:
        return
    frequencies = sorted({common_frequencies[0], common_frequencies[-1]})
    width, height = _compute_panel_size(list(runs.values()), 1.7 if len(runs) > 3 else 2.6)
    figure, panels = create_figure(len(frequencies), len(runs), width, height, sharex=True, sharey=True)
    figure.set_figwidth(figure.get_figwidth() + 1.2)
    for row, omega in zip(panels.reshape(len(frequencies), -1), frequencies, strict=True):
        maps = [run.node_response.sel(map_frequency=omega).values for run in runs.values()]
        pooled = np.concatenate(maps)
        low, high = np.quantile(pooled[pooled > 0], [0.02, 0.98]) if (pooled > 0).any() else (1, 1)
        norm = LogNorm(low / 1.01, high * 1.01)
        for axes, (ensemble, run), values in zip(row, runs.items(), maps, strict=True):
            _draw_beams(axes, run, GREY)
            nodes = np.flatnonzero(_get_visible_mask(run) & (run.fixed.values == 0))
            size = np.clip(6000 / len(nodes), 3, 7 if len(nodes) > 100 else 40)
            markers = axes.scatter(
                *_project_points(run, run.position.values[nodes]).T,
                size,
                values[nodes],
                norm=norm,
                lw=0,
                zorder=3,
            )
            markers.set_rasterized(True)
            axes.set_title(fill(_format_run_label(ensemble), int(11 * width)))
            axes.label_outer()
        label = f"node response at ω = {omega:g}\n(µm²/{ensembles[0].force_unit}²)"
        figure.colorbar(
            markers,
            ax=row,
            label=label,
            extend="both",
            shrink=0.8,
            fraction=0.3 / (width * len(runs)),
            pad=0.01,
        )
    caption = "Each free node's response. Of an ensemble, the network of median modulus is shown."
    caption += _describe_view(next(iter(runs.values())))
    yield "response-map", caption, figure


def _plot_shapes(run: xr.Dataset, name: str) -> CaptionedFigure:
    fields: dict[str, Floats | None] = (
        {"static load": run.displacement.values} if "displacement" in run else {}
    )
    for mode in range(min(run.sizes.get("shape", 0), MAX_MODE_SHAPES)):
        if np.isfinite(shape := run.mode_shape.values[:, mode]).all():
            fields[f"mode {mode + 1}, ω² = {run.eigenvalue.values[mode]:.3g}"] = shape
    is_deformed, fields = bool(fields), fields or {"": None}
    columns = min(len(fields), 4)
    figure, panels = create_figure(
        -(-len(fields) // 4), columns, *_compute_panel_size([run], 2.6), sharex=True, sharey=True
    )
    for axes, (title, field) in zip(panels, fields.items(), strict=False):
        _draw_beams(axes, run, GREY)
        if field is None:
            _draw_joints(axes, run)
        else:
            _draw_beams(axes, run, VERMILION if title == "static load" else BLUE, field)
        axes.set_title(title)
        axes.label_outer()
    for axes in panels[len(fields) :]:
        axes.remove()
    description = "at rest, in grey, and deformed. Each motion is scaled to be seen."
    description = description if is_deformed else "with its branches in blue and its contacts in red."
    return "shapes", f"{name} {description}{_describe_view(run)}", figure


def _draw_joints(axes: Axes, run: xr.Dataset) -> None:
    nodes, joint = run.beam_nodes.values[:, 0], run.beam_joint.values
    for colour, is_selected in ((BLUE, joint == Joint.BRANCH), (VERMILION, joint > Joint.BRANCH)):
        points = _project_points(run, run.position.values[nodes[is_selected & _get_visible_mask(run)[nodes]]])
        axes.plot(*points.T, ".", color=colour, ms=np.clip(60 / np.sqrt(len(points) + 1), 1.5, 6), mew=0)


def _format_run_label(ensemble: Ensemble) -> str:
    return f"Run {ensemble.median_run} ({ensemble.label})" if ensemble.label else f"Run {ensemble.median_run}"


def _draw_beams(axes: Axes, run: xr.Dataset, colour: str, field: Floats | None = None) -> None:
    ends = run.beam_nodes.values
    beams = _get_visible_mask(run)[ends[:, 0]] & np.asarray(run.get("beam_joint", Joint.NONE) == Joint.NONE)
    ends, vector, position = ends[beams], run.beam_vector.values[beams], run.position.values
    # A beam across the periodic boundary is drawn from each of its ends.
    gap = np.abs(position[ends[:, 0], 0] + vector[:, 0] - position[ends[:, 1], 0])
    crosses_boundary = gap > 0.5 * np.ptp(position[:, 0])
    ends, vector = (
        np.vstack([ends, ends[crosses_boundary, ::-1]]),
        np.vstack([vector, -vector[crosses_boundary]]),
    )
    coordinate = np.linspace(0, 1, 9 if field is not None and len(ends) < 5000 else 2)[:, None, None]
    points = position[ends[:, 0]] + coordinate * vector
    if field is not None and field.any():
        motion = _interpolate_beam_displacement(field[ends], vector, coordinate)
        points += (
            motion
            * MAX_PLOTTED_DISPLACEMENT
            * np.ptp(points, axis=(0, 1)).max()
            / (np.abs(motion).max() or 1)
        )
    # One line with gaps draws far faster than a collection of lines.
    line = (
        np.concatenate([_project_points(run, points), np.full((1, len(ends), 2), np.nan)])
        .swapaxes(0, 1)
        .reshape(-1, 2)
    )
    axes.plot(*line.T, color=colour, linewidth=np.clip(15 / np.sqrt(len(ends) + 1), 0.2, 1.4))
    axes.set(aspect="equal", xlabel="x (µm)", ylabel=f"{'xyz'[position.shape[1] - 1]} (µm)")
    if crosses_boundary.any():
        axes.set_xlim(0, _project_points(run, position[_get_visible_mask(run)])[:, 0].max())


def _interpolate_beam_displacement(ends: Floats, vector: Floats, coordinate: Floats) -> Floats:
    """Return the displacement at `coordinate` (0 to 1) of each beam: linear along it, and cubic across it."""
    translations, rotations = np.split(ends, [vector.shape[1]], axis=2)
    relative_translation = translations[:, 1] - translations[:, 0]
    transverse = (
        relative_translation
        - vector * (np.sum(relative_translation * vector, axis=1) / np.sum(vector**2, axis=1))[:, None]
    )
    is_2d = vector.shape[1] == 2
    end_slopes = (
        rotations * (vector[:, None, ::-1] * [-1, 1]) if is_2d else np.cross(rotations, vector[:, None])
    )
    first, second = end_slopes[:, 0] - transverse, end_slopes[:, 1] - transverse
    return (
        translations[:, 0]
        + coordinate * relative_translation
        + coordinate * (1 - coordinate) * ((1 - coordinate) * first - coordinate * second)
    )


def _project_points(run: xr.Dataset, points: Floats) -> Floats:
    """Project points to 2D. 3D filaments are viewed along y, and other 3D frames obliquely."""
    if points.shape[-1] == 2:
        return points
    return points[..., ::2] + (0 if "beam_joint" in run else points[..., 1:2] * OBLIQUE_Y_DIRECTION)


def _describe_view(run: xr.Dataset) -> str:
    if "beam_joint" not in run:
        return " The y axis points up and to the right." if run.sizes["component"] == 3 else ""
    is_visible = _get_visible_mask(run)
    if is_visible.all():
        return " It is seen along y."
    return f" It is seen along y, in part, up to y = {run.position.values[is_visible, 1].max():.2g} µm."


def _get_visible_mask(run: xr.Dataset) -> Booleans:
    position = run.position.values
    if "beam_joint" not in run:
        return position[:, 0] <= np.quantile(position[:, 0], min(1, MAX_PLOTTED_NODES / len(position)))
    x, depth, height = position.T
    # A motion needs the whole height. Otherwise the middle of a tall network shows more.
    half_height = np.inf if "displacement" in run or "mode_shape" in run else MAX_ASPECT_RATIO * np.ptp(x) / 2
    from_middle = np.abs(height - np.median(height))
    is_near = from_middle <= max(half_height, np.quantile(from_middle, min(1, MIN_NODES_3D / len(height))))
    return is_near & (depth <= np.quantile(depth[is_near], min(1, MAX_NODES_3D / is_near.sum())))


def _compute_panel_size(runs: list[xr.Dataset], width: float) -> tuple[float, float]:
    points = np.concatenate(
        [_project_points(run, run.position.values[_get_visible_mask(run)]) for run in runs]
    )
    x_extent, y_extent = np.ptp(points, axis=0)
    aspect = (
        np.clip(y_extent / x_extent, 0.5, MAX_ASPECT_RATIO if "beam_joint" in runs[0] else 2)
        if x_extent
        else 2
    )
    return width, 0.7 + 0.75 * width * aspect
