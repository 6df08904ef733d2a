"""What a solver of the plate test returns: the energy, and the displacement as a function of height.

The slab is loaded to unit strain. Its dofs are the departures from the affine displacement, in which each
point moves by its height along the plate's motion.
"""

from typing import NamedTuple

import numpy as np

from solver.core.arrays import Floats, Integers

LOAD_AXES = (-1, 0)  # of the plate's motion: compression, and then shear
BIN_COUNT = 128  # of the height profile
MIN_CENTRAL_BINS = 2


class HeightProfile(NamedTuple):
    """Sums over the nodes in each of BIN_COUNT equal layers of a slab. Lengths are in slab thicknesses."""

    node_count: Floats
    height_sum: Floats  # measured from the bottom plate
    displacement_sum: Floats  # the non-affine displacement along the plate's motion

    def compute_strain_weights(self) -> Floats:
        """Return the w for which the central strain is 1 + w . displacement_sum, or zeros if it is undefined.

        The central strain is the slope of a linear fit to the mean displacements of the central half's
        layers.
        """
        is_fitted = self.node_count > 0
        is_fitted[: BIN_COUNT // 4] = is_fitted[3 * BIN_COUNT // 4 :] = False
        weights = np.zeros(BIN_COUNT)
        if is_fitted.sum() >= MIN_CENTRAL_BINS:
            height = self.height_sum[is_fitted] / self.node_count[is_fitted]
            height -= height.mean()
            weights[is_fitted] = height / (height @ height) / self.node_count[is_fitted]
        return weights


class PlateSolution(NamedTuple):
    """The solution for one motion of the plate."""

    work: float  # twice the elastic energy, in force um
    regularisation_work: float  # the same for the regularisation springs, which `work` excludes
    profile: HeightProfile
    iteration_count: int = 0  # of conjugate gradients; 0 for the direct solver


def compute_height_bins(relative_height: Floats) -> Integers:
    """Return the layer of each height, which is 0 at the bottom plate and 1 at the top."""
    return np.clip(BIN_COUNT * relative_height, 0, BIN_COUNT - 1).astype(np.int64)


def sum_by_height(relative_height: Floats, displacement: Floats) -> HeightProfile:
    """Return the profile of nodes at `relative_height` with `displacement`, both in slab thicknesses."""
    bins, values = (
        compute_height_bins(relative_height),
        (np.ones(len(displacement)), relative_height, displacement),
    )
    return HeightProfile._make(np.bincount(bins, weights, BIN_COUNT).astype(float) for weights in values)
