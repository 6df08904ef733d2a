"""A plot of one spring network, for a notebook or a script."""

from itertools import product
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from mpl_toolkits.mplot3d.art3d import Line3DCollection
from numpy.typing import ArrayLike

from solver.core.arrays import Floats
from solver.errors import StudyError
from solver.network.springs import SpringNetworkData
from solver.report.style import BLACK, DIVERGING, GREEN, GREY, PURPLE, STYLE

_MAX_LABELLED_NODES = 120
_TENSION_TOLERANCE = (
    1e-8  # relative to stiffness times edge length: the residual of an unstressed equilibrium
)


def plot_springs(
    network: SpringNetworkData, tensions: Floats, motion: ArrayLike | None, axes: Axes | None
) -> Axes:
    """Plot the edges coloured by `tensions`, with the fixed nodes, the forces and `motion` as arrows.

    `motion` has one vector for each node. Without `axes`, a new pyplot figure is created.
    """
    positions, is_2d = network.positions, network.dimension == 2
    if motion is not None and np.shape(motion) != positions.shape:
        raise StudyError(f"motion: should have shape {positions.shape}, not {np.shape(motion)}.")
    max_tension, spacing = np.abs(tensions).max(), float(np.median(network.compute_lengths()))
    stiffness = 1.0 if network.stiffnesses is None else network.stiffnesses.mean()
    is_stressed = max_tension > _TENSION_TOLERANCE * stiffness * spacing
    relative_tensions = tensions / max_tension if is_stressed else 0 * tensions

    # The first figure starts a notebook's backend, whose settings `rc_context` would undo.
    figure = plt.figure(figsize=(5.5, 4.2), layout="constrained") if axes is None else axes.figure
    with plt.rc_context(STYLE):
        panel: Any = axes or figure.add_subplot(projection=None if is_2d else "3d")
        width = np.clip(20 / np.sqrt(len(tensions)), 0.15, 1.4) * (1 + 2 * np.abs(relative_tensions))
        starts = positions[network.edges[:, 0]]
        segments = np.stack([starts, starts + network.compute_vectors()], axis=1)
        lines = (LineCollection if is_2d else Line3DCollection)(
            list(segments),
            colors=DIVERGING((relative_tensions + 1) / 2),
            linewidths=width,
            zorder=1,
        )
        panel.add_collection(lines)
        panel.plot(*positions.T, linestyle="none")  # sets the limits
        if network.box is not None:
            panel.plot(*build_box_outline(network.box, positions.mean(axis=0)).T, color=GREY, linewidth=0.8)
        if is_stressed:
            scale = plt.cm.ScalarMappable(Normalize(-max_tension, max_tension), DIVERGING)
            figure.colorbar(scale, ax=panel, label="tension (force)", shrink=0.7, pad=0.05 if is_2d else 0.12)
        if len(positions) <= _MAX_LABELLED_NODES:
            for node, position in enumerate(positions):
                panel.text(*position, f" {node}", fontsize=6.5, verticalalignment="bottom")
        if len(network.fixed):
            panel.plot(*positions[network.fixed].T, "^", color=BLACK, label="fixed")
        _draw_arrows(panel, positions, network.forces, spacing, GREEN, "force")
        if motion is not None:
            _draw_arrows(panel, positions, np.asarray(motion, float), spacing, PURPLE, "motion")
        if labels := panel.get_legend_handles_labels()[1]:
            panel.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=len(labels))
        panel.set(
            aspect="equal", **{f"{axis}label": f"{axis} (length)" for axis in "xyz"[: network.dimension]}
        )
    return panel


def build_box_outline(box: Floats, centre: Floats) -> Floats:
    """Return the sides of the box around `centre` as one polyline, with a row of NaN after each side."""
    corners = np.array(list(product((-0.5, 0.5), repeat=len(box)))) @ box + centre
    sides = [
        (corners[index], corners[index | 1 << axis], np.full(len(box), np.nan))
        for index, axis in product(range(len(corners)), range(len(box)))
        if not index >> axis & 1
    ]
    return np.concatenate(sides)


def _draw_arrows(
    panel: Any, positions: Floats, vectors: Floats, max_length: float, colour: str, label: str
) -> None:
    """Draw the nonzero `vectors`, scaled so that the longest has the length `max_length`."""
    magnitudes = np.linalg.norm(vectors, axis=1)
    if not magnitudes.any():
        return
    starts, arrows = positions[magnitudes > 0], vectors[magnitudes > 0] * max_length / magnitudes.max()
    options_2d = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": 0.006, "zorder": 3}
    options = options_2d if positions.shape[1] == 2 else {}
    panel.quiver(*starts.T, *arrows.T, color=colour, label=label, **options)
    panel.plot(*(starts + arrows).T, linestyle="none")
