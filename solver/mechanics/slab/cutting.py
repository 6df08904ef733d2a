"""Cutting a slab out of a frame, between two horizontal plates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from solver.core.arrays import Booleans
from solver.mechanics.connectivity import label_components
from solver.network.frames import Frame


class CutSlab(NamedTuple):
    """The part of a frame between two plates. Its fixed nodes are those on the plates."""

    frame: Frame
    is_on_top: Booleans  # (node)

    @property
    def filament_length(self) -> float:
        """The total length of the filaments, in um."""
        return float(self.frame.beam_length[self.frame.is_filament].sum())

    def count_crossings(self, thickness: float) -> float:
        """Return the mean number of filaments that cross a horizontal plane."""
        return float(np.abs(self.frame.beam_vector[self.frame.is_filament, -1]).sum() / thickness)

    def count_attachments(self) -> int:
        """Return the number of filament beams on the plate that has fewer."""
        nodes = self.frame.beam_nodes[self.frame.is_filament]
        top_count = int(self.is_on_top[nodes].sum())
        return min(top_count, int(self.frame.fixed[nodes].sum()) - top_count)

    def select_load_path(self) -> Frame:
        """Return the components that connect the two plates. All others move rigidly, and store no energy."""
        frame, nodes = self.frame, self.frame.beam_nodes
        is_fixed, is_on_top = frame.fixed[nodes], self.is_on_top[nodes]
        node_component = label_components(len(frame.position), nodes[~(is_fixed[:, 0] | is_fixed[:, 1])])
        component = node_component[np.where(is_fixed[:, 0], nodes[:, 1], nodes[:, 0])]
        touches_top, touches_bottom = (
            np.bincount(component, is_on_plate[:, 0] | is_on_plate[:, 1]) > 0
            for is_on_plate in (is_on_top, is_fixed & ~is_on_top)
        )
        return frame.select_beams((touches_top & touches_bottom)[component])


def cut_slab(frame: Frame, bottom: float, top: float, tolerance: float) -> CutSlab:
    """Return the part of `frame` between the heights `bottom` and `top` (um), with a new node at each cut.

    A node within `tolerance` of a plate lies on it. The frame's own supports and loads are dropped.
    """
    height = frame.position[:, -1].copy()
    for plate in (bottom, top):
        height[np.abs(height - plate) <= tolerance] = plate
    first, second = height[frame.beam_nodes.T]
    is_inside = (np.maximum(first, second) > bottom) & (np.minimum(first, second) < top)
    nodes, vector = frame.beam_nodes[is_inside], frame.beam_vector[is_inside]

    end_height = height[nodes]
    clipped = np.clip(end_height, bottom, top)
    is_cut = clipped != end_height
    beams, _ = np.nonzero(is_cut)
    fraction = (clipped - end_height)[is_cut] / (end_height[beams, 1] - end_height[beams, 0])
    position = np.vstack([frame.position, frame.position[nodes[is_cut]] + fraction[:, None] * vector[beams]])
    is_shortened = is_cut[:, 0] | is_cut[:, 1]
    vector[is_shortened] *= np.diff(clipped[is_shortened]) / np.diff(end_height[is_shortened])
    nodes[is_cut] = len(height) + np.arange(len(beams))
    height = np.append(height, clipped[is_cut])

    is_on_top = height == top
    slab = replace(
        frame,
        position=position,
        beam_nodes=nodes,
        beam_vector=vector,
        fixed=is_on_top | (height == bottom),
        load=np.zeros((len(position), frame.dofs_per_node)),
        joints=frame.joints.select_beams(is_inside) if frame.joints else None,
    )
    return CutSlab(slab, is_on_top)
