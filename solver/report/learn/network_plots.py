"""Plots of a spring network before, during and after training."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize

from solver.core.arrays import Floats, Integers
from solver.report.ensembles import select_evenly_spaced
from solver.report.figure import ReportFigure
from solver.report.learn.stage import LearnStageView
from solver.report.style import BLACK, DIVERGING, GREEN, PURPLE, create_figure

_MAX_PLOTTED_EDGES = 20_000
_MAX_FRAMES = 60
_EDGE_STYLE, _NODE_STYLE = (
    {"linewidth": 3, "marker": "o", "markersize": 3},
    {"linestyle": "", "markersize": 6},
)
_ROLE_STYLES: dict[str, Any] = {
    "source": {"color": GREEN, **_EDGE_STYLE},
    "input node": {"color": GREEN, "marker": "o", **_NODE_STYLE},
    "target": {"color": BLACK, **_EDGE_STYLE},
    "target with no spring": {"color": BLACK, "linestyle": ":", "marker": "o", "markersize": 4},
    "output node": {"color": BLACK, "marker": "o", **_NODE_STYLE},
    "fixed node": {"color": PURPLE, "marker": "^", **_NODE_STYLE},
}


class _NetworkPlot:
    """A run's edges on one panel, with colour and width given by a change. A 3D network is projected."""

    def __init__(self, axes: Axes, run: xr.Dataset, max_change: float) -> None:
        self._edge_nodes, self._max_change = run.edge_nodes.values, max_change or 1.0
        self._width = float(np.clip(15 / np.sqrt(len(self._edge_nodes)), 0.15, 1.0))
        self.edges = LineCollection(
            [], cmap=DIVERGING, norm=Normalize(-self._max_change, self._max_change), capstyle="round"
        )
        self.edges.set_rasterized(len(self._edge_nodes) > 2000)
        axes.add_collection(self.edges)
        self._roles = [
            (pairs, axes.plot([], [], label=role, **_ROLE_STYLES[role])[0])
            for role, pairs in _get_role_pairs(run).items()
        ]

        self._projection = _compute_projection(run)
        extent = np.concatenate([run.initial_position.values, run.loaded_position.values]) @ self._projection
        axes.update_datalim(extent)
        axes.autoscale_view()
        names = ("x", "y") if len(self._projection) == 2 else ("source to target", "across")
        axes.set(aspect="equal", xlabel=f"{names[0]} (length)", ylabel=f"{names[1]} (length)")

    def update_edges(self, positions: Floats, change: Floats, intact: Any = 1) -> None:
        """Redraw the `intact` edges at `positions`, with the largest `change` on top."""
        segments = (positions @ self._projection)[self._edge_nodes]
        order = np.argsort(np.abs(change), kind="stable")
        order = order[np.broadcast_to(intact, order.shape)[order] > 0]
        if len(order) > _MAX_PLOTTED_EDGES:  # the most changed, and an even sample of all
            largest = order[-_MAX_PLOTTED_EDGES // 2 :]
            order = np.append(np.sort(order)[:: len(order) // len(largest)], largest[change[largest] != 0])
        self.edges.set_segments(list(segments[order]))
        self.edges.set_array(change[order])
        self.edges.set_linewidth(
            self._width + 2.5 * np.sqrt(self._width) * np.abs(change[order]) / self._max_change
        )
        for pairs, line in self._roles:
            separated = np.pad(
                positions[pairs] @ self._projection, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan
            )
            line.set_data(*separated.reshape(-1, 2).T)


def _get_role_pairs(run: xr.Dataset) -> dict[str, Integers]:
    """Return the node pairs of each role that the run has. A single node is paired with itself."""

    def read_indices(name: str) -> Integers:
        values = run[name].values.astype(np.int64).ravel() if name in run else np.zeros(0, np.int64)
        return values[values >= 0]

    edge_nodes = run.edge_nodes.values
    role_pairs = {
        "source": edge_nodes[read_indices("source_edge")],
        "input node": read_indices("input_node").repeat(2),
        "target": edge_nodes[read_indices("target_edge")],
        "target with no spring": read_indices("springless_pair"),
        "output node": read_indices("output_node").repeat(2),
        "fixed node": read_indices("fixed_node").repeat(2),
    }
    return {role: nodes.reshape(-1, 2) for role, nodes in role_pairs.items() if nodes.size}


def _compute_projection(run: xr.Dataset) -> Floats:
    """Return the projection matrix. In 3D its image contains the line from the source to the target."""
    positions, role_pairs = run.initial_position.values, _get_role_pairs(run)
    if positions.shape[1] == 2:
        return np.eye(2)
    source, target = (
        positions[
            next(pairs[0] for role, pairs in role_pairs.items() if _ROLE_STYLES[role]["color"] == colour)
        ]
        for colour in (GREEN, BLACK)
    )
    source_to_target = target.mean(axis=0) - source.mean(axis=0)
    return np.linalg.qr(np.column_stack([source_to_target, target[1] - target[0]]))[0]


def _get_learned_variable(stage: LearnStageView) -> tuple[str, str]:
    """Return the name and the colour bar label of the quantity that the rule changes."""
    if stage.parameters.model.learns_stiffness:
        return "stiffness", "change of stiffness (1/time)"
    return "rest_length", "change of rest length (length)"


def plot_trained_network(stage: LearnStageView) -> ReportFigure:
    """Plot the example run before training, under the input after it, and with the input released."""
    run, (name, label) = stage.run, _get_learned_variable(stage)
    figure, axes = create_figure(columns=3, width=3.5, height=3.1, sharex=True, sharey=True)
    change = (run[name] - run[f"initial_{name}"]).values
    panels = (
        ("Before training", run.initial_position, 0 * change, 1, ""),
        ("Trained, under the input", run.loaded_position, change, run.intact.values, label),
        (
            "Trained, released",
            run.position,
            np.where(abs(run.prestrain) > 1e-6 * run.initial_rest_length.mean(), run.prestrain, 0),
            run.intact.values,
            "pre-strain (length)",
        ),
    )
    for panel, (title, positions, values, intact, colorbar_label) in zip(axes, panels, strict=True):
        network_plot = _NetworkPlot(panel, run, float(np.abs(values).max()))
        network_plot.update_edges(positions.values, values, intact)
        panel.set_title(title)
        panel.label_outer()
        if colorbar_label:
            figure.colorbar(network_plot.edges, ax=panel, label=colorbar_label, shrink=0.75)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower left", ncols=len(_ROLE_STYLES))
    caption = f"{stage.run_label}: the network before and after training. Thicker edges changed more."
    if len(change) > _MAX_PLOTTED_EDGES:
        caption += f" Of its {len(change):,} edges, the most changed and a sample of the rest are drawn."
    return ReportFigure("network", caption, figure)


def animate_training(stage: LearnStageView) -> ReportFigure | None:
    """Animate the snapshots of the example run, if it has any."""
    run, (name, label) = stage.run, _get_learned_variable(stage)
    if not run.sizes.get("snapshot"):
        return None
    frames = select_evenly_spaced(run.sizes["snapshot"], _MAX_FRAMES)
    run = run.isel(snapshot=frames)
    change = (run[f"snapshot_{name}"] - run[f"initial_{name}"]).values
    figure, (axes,) = create_figure(width=5.0, height=4.0)
    network_plot = _NetworkPlot(axes, run, float(np.abs(change).max()))

    def draw_frame(frame: int) -> list[Any]:
        network_plot.update_edges(
            run.snapshot_position.values[:, frame], change[:, frame], run.snapshot_intact.values[:, frame]
        )
        axes.set_title(f"Cycle {int(run.snapshot_cycle[frame])}")
        return []

    draw_frame(len(frames) - 1)
    figure.colorbar(network_plot.edges, ax=axes, label=label, shrink=0.8)
    animation = FuncAnimation(figure, draw_frame, len(frames), interval=150)
    caption = f"{stage.run_label} as it learns. Sources are green, and targets black."
    return ReportFigure("learning-animation", caption, figure, animation=animation)
