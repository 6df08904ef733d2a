"""Record types, initial state and filament geometry of a 3D network."""

import numpy as np

from solver.core.arrays import Arrays, Floats
from solver.growth.dim3.barrier import HISTOGRAM_DTYPE, HISTOGRAM_LENGTH
from solver.growth.dim3.npf_pools import create_npf_pools
from solver.growth.kernels.network import InitialArrays, Records, create_filament_dtype, create_front_dtype
from solver.growth.model import MONOMER_LENGTH, GrowthModel, Rates3D

# (`step_x`, `step_y`, `rise`) is the vector from one monomer to the next.
FILAMENT_DTYPE = create_filament_dtype("base_x base_y step_x step_y", "tip_level")

# With NPF pools, `next_site` links the first `linked_site_count` sites into one list for each cell.
SITE_DTYPE = np.dtype([("filament", "i4"), ("monomer", "i4"), ("next_site", "i4")])

# The barrier lies between `level` and `level` + 1. `contact_count` tips are above `level`, by `overlap`
# levels in total, and the load needs `required_overlap`. The histogram of tips starts at the level
# `histogram_origin`, whose height is `min_barrier`. `sites` lists all monomers above `min_site_height`.
# `proposal_time` is the time of the next proposal, and NaN before the kernel's first call.
# `max_loaded` is the largest number of loaded NPFs in any cell.
FRONT_DTYPE = create_front_dtype(
    "proposal_time min_site_height required_overlap",
    "level histogram_origin contact_count overlap free_ends max_loaded linked_site_count",
)


def create_initial_arrays(model: GrowthModel, rng: np.random.Generator) -> InitialArrays:
    """Sample the initial filaments, with uniform positions and directions uniform over a cone."""
    count = model.initial_filaments
    filaments = np.zeros(count, FILAMENT_DTYPE)
    filaments["base_x"], filaments["base_y"] = rng.uniform(0, model.box_width, (2, count))
    cosine = rng.uniform(np.cos(np.radians(model.initial_spread)), 1, count)
    azimuth = rng.uniform(0, 2 * np.pi, count)
    radial_step = MONOMER_LENGTH * np.sqrt(1 - cosine**2)
    filaments["step_x"] = radial_step * np.cos(azimuth)
    filaments["step_y"] = radial_step * np.sin(azimuth)
    filaments["rise"] = MONOMER_LENGTH * cosine
    filaments["base_height"] = filaments["rise"] * rng.random(count)

    front = np.zeros(1, FRONT_DTYPE)
    front["barrier"] = (filaments["base_height"] + filaments["rise"]).max()
    front["proposal_time"] = np.nan
    sites = np.zeros(64 * count + 2048, SITE_DTYPE)
    rates = model.compute_rates()
    assert isinstance(rates, Rates3D)
    front["max_loaded"] = rates.pool_size
    histogram = np.zeros(HISTOGRAM_LENGTH, HISTOGRAM_DTYPE)
    return InitialArrays(front, filaments, sites, histogram, *create_npf_pools(rates))


def get_bases(filaments: Records) -> Arrays:
    """Return the base coordinates (um), and the angles from the vertical, between 0 and 180 degrees."""
    radial_step = np.hypot(filaments["step_x"], filaments["step_y"])
    return {
        "x0": filaments["base_x"].copy(),
        "y0": filaments["base_y"].copy(),
        "z0": filaments["base_height"].copy(),
        "angle": np.degrees(np.arctan2(radial_step, filaments["rise"])),
    }


def compute_tips(filaments: Records, lengths: Floats) -> Arrays:
    """Return the unwrapped tip coordinates (um) of `filaments` at `lengths` (um)."""
    step_counts = lengths / MONOMER_LENGTH
    return {
        "x1": filaments["base_x"] + step_counts * filaments["step_x"],
        "y1": filaments["base_y"] + step_counts * filaments["step_y"],
        "z1": filaments["base_height"] + step_counts * filaments["rise"],
    }
