"""A plot of one set of filaments, for a notebook or a script."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from solver.core.arrays import Floats
from solver.errors import StudyError
from solver.network.cropping import crop_filaments
from solver.network.filaments import Filaments
from solver.report.style import BLUE, SEQUENTIAL, STYLE

_DEPTH_LEVELS = 32  # Each is one Matplotlib line, which is far faster than a line for each segment.


def plot_filaments(filaments: Filaments, view: str | None, axes: Axes | None) -> Axes:
    """Plot the projection of `filaments` on the two coordinates in `view`. A periodic sample is wrapped."""
    dimension, names = filaments.dimension, "xyz"[: filaments.dimension]
    if filaments.box_width is not None:
        bounds = np.array([[0, filaments.box_width]] * (dimension - 1) + [[-np.inf, np.inf]])
        filaments = crop_filaments(filaments, bounds)
    ends = filaments.segments.reshape(-1, 2, dimension)
    if view is None:
        thinnest = "" if dimension == 2 else "yxz"[np.ptp(ends, axis=(0, 1))[[1, 0, 2]].round(9).argmin()]
        view = names.replace(thinnest, "")
    if not (isinstance(view, str) and len(set(view)) == len(view) == 2 and set(view) <= set(names)):
        raise StudyError(f'view: should be two different letters of {names}, such as "xy", not {view!r}.')
    projected = ends[:, :, [names.index(name) for name in view]]

    # The first figure starts a notebook's backend, whose settings `rc_context` would undo.
    figure = plt.figure(figsize=(5.5, 4.2), layout="constrained") if axes is None else axes.figure
    with plt.rc_context(STYLE):
        panel = axes or figure.add_subplot()
        width = float(np.clip(20 / np.sqrt(filaments.is_first.sum()), 0.2, 1.4))
        if dimension == 2:
            _draw_segments(panel, projected, BLUE, width)
        else:
            (depth_name,) = set(names) - set(view)
            depths = ends[:, :, names.index(depth_name)].mean(axis=1)
            edges = np.histogram_bin_edges(depths, _DEPTH_LEVELS)
            colours = plt.cm.ScalarMappable(Normalize(edges[0], edges[-1]), SEQUENTIAL)
            levels = np.digitize(depths, edges[1:-1])
            for level, colour in enumerate(colours.to_rgba((edges[:-1] + edges[1:]) / 2)):
                _draw_segments(panel, projected[levels == level], colour, width)
            figure.colorbar(colours, ax=panel, label=f"{depth_name} (µm)", shrink=0.7)
        panel.set(xlabel=f"{view[0]} (µm)", ylabel=f"{view[1]} (µm)", aspect="equal")
    return panel


def _draw_segments(axes: Axes, segments: Floats, colour: object, width: float) -> None:
    separated = np.concatenate([segments, np.full((len(segments), 1, 2), np.nan)], axis=1)
    axes.plot(*separated.reshape(-1, 2).T, color=colour, linewidth=width, solid_capstyle="round")
