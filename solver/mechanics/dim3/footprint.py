"""The lateral extent of a 3D sample that is not periodic.

It is measured on the joints, since a stray filament has almost none and their positions do not depend on how
many points a filament has.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, HalfspaceIntersection

from solver.core.arrays import Floats
from solver.network.frames import Frame, compute_footprint_area

MIN_JOINT_COUNT = 300  # with fewer, the outline is mostly noise
SIDE_COUNT = 64
TRIMMED_FRACTION = 0.01  # of the joints, beyond each side of the core


class Core(NamedTuple):
    """A convex polygon in x and y, just inside a sample: the points with normals (p - centre) <= radii."""

    centre: Floats  # (2), um
    normals: Floats  # (side, 2), unit vectors
    radii: Floats  # (side), um
    area: float  # um^2
    joint_fraction: float  # of the sample's joints that lie inside

    def compute_side_distances(self, position: Floats) -> Floats:
        """Return the (point, side) signed distances of `position` from each side, positive outside, in um."""
        return (position[:, :2] - self.centre) @ self.normals.T - self.radii

    def halve_area(self) -> "Core":
        """Return the polygon of the same shape and centre, with half the area."""
        return Core(
            self.centre, self.normals, self.radii / np.sqrt(2), self.area / 2, self.joint_fraction / 2
        )


def is_periodic(frame: Frame) -> bool:
    """Return whether any beam of `frame` crosses a periodic boundary."""
    first, second = frame.position[:, :2][frame.beam_nodes.T]
    image_offset = np.abs(first + frame.beam_vector[:, :2] - second).max(initial=0)
    return bool(image_offset > np.ptp(frame.position[:, :2], axis=0).max() / 2)


def find_core(frame: Frame) -> Core | None:
    """Return the core of `frame`, or None if it has too few joints or they lie in one vertical plane."""
    points = frame.position[frame.beam_nodes[~frame.is_filament], :2].mean(axis=1)
    if len(points) < MIN_JOINT_COUNT:
        return None
    variance, axes = np.linalg.eigh(np.cov(points.T))
    if variance[0] <= 1e-12 * variance[1]:
        return None
    # The sides are evenly spaced in whitened coordinates, so the core rotates and stretches with the sample.
    angle = 2 * np.pi * np.arange(SIDE_COUNT) / SIDE_COUNT
    normals = np.column_stack([np.cos(angle), np.sin(angle)]) / np.sqrt(variance) @ axes.T
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    centre, is_inside = points.mean(axis=0), np.ones(len(points), bool)
    radii = np.empty(SIDE_COUNT)
    for side, normal in enumerate(normals):
        distance = (points - centre) @ normal
        radii[side] = np.quantile(distance, 1 - TRIMMED_FRACTION, method="midpoint")
        is_inside &= distance <= radii[side]
    centre = points[is_inside].mean(axis=0)  # a few distant joints can move the first mean out of the sample
    radii += normals @ (points.mean(axis=0) - centre)
    scale = radii.max()
    corners = HalfspaceIntersection(np.column_stack([normals, -radii / scale]), np.zeros(2)).intersections
    area = float(ConvexHull(corners).volume * scale**2)
    return Core(centre, normals, radii, area, float(is_inside.mean()))


def estimate_area(frame: Frame) -> float:
    """Return the cross-sectional area (um^2) of `frame`, which stray filaments do not increase.

    That is the area that all joints would fill at their density in the core, or the convex hull if it is
    smaller.
    """
    hull_area, core = compute_footprint_area(frame.position), find_core(frame)
    return hull_area if core is None else min(hull_area, core.area / core.joint_fraction)
