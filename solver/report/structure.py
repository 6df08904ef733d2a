"""The figure of structure against height, for `grow` and `mechanics` stages."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from solver.network.height_profile import HeightProfile, describe_profile_variables
from solver.report.ensembles import compute_quartiles, widen_for_legend
from solver.report.style import GREY, create_figure, format_units

_LABELS = {
    "length_density": "length density",
    "orientation_order": "order along the height",
    "branch_density": "branch density",
    "mesh_size": "mesh size",
}


class ProfileGroup(NamedTuple):
    """The height profiles of the runs of one sweep point."""

    profiles: HeightProfile  # each field is (run, bin)
    label: str
    colour: str


def plot_structure(groups: list[ProfileGroup], dimension: int) -> tuple[str, Figure]:
    """Return the caption and the figure of each group's median profile."""
    variables = describe_profile_variables(dimension)
    figure, panels = create_figure(1, len(_LABELS), width=2.4, height=3.2, sharey=True)
    for axes, (name, label) in zip(panels, _LABELS.items(), strict=True):
        for group in groups:
            heights = np.median(group.profiles.bin_height, axis=0)
            low, median, high = compute_quartiles(getattr(group.profiles, name))
            axes.fill_betweenx(heights, low, high, color=group.colour, alpha=0.2, linewidth=0)
            axes.plot(median, heights, ".-", color=group.colour, markersize=3, label=group.label)
        if name == "orientation_order":
            axes.axvline(0, color=GREY, linewidth=0.6)
            axes.set(xlabel=label, xlim=(-1.05 / (dimension - 1), 1.05))
        else:
            axes.set(xlabel=f"{label} ({format_units(variables[name].units)})", xlim=(0, None))
    panels[0].set_ylabel("height (µm)")
    handles, labels = panels[0].get_legend_handles_labels()
    if labels:
        widen_for_legend(figure, labels)
        figure.legend(handles, labels, loc="outside right upper")
    caption = (
        "Structure against height. The order is 1 for filaments along the height axis, 0 if they are "
        "isotropic and negative if they lie across it. The mesh size follows from the length density."
    )
    if any(len(group.profiles.bin_height) > 1 for group in groups):
        caption += " Median and quartiles of the networks, each divided into the same number of bins."
    return caption, figure
