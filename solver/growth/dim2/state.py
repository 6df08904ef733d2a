"""Record types, initial state and filament geometry of a 2D network."""

import numpy as np

from solver.core.arrays import Arrays, Floats
from solver.growth.dim2.proposals import BLOCK_LENGTH, BLOCK_SIZE
from solver.growth.kernels.network import (
    InitialArrays,
    Records,
    create_filament_dtype,
    create_front_dtype,
    create_record_dtype,
)
from solver.growth.model import MONOMER_LENGTH, GrowthModel

FILAMENT_DTYPE = create_filament_dtype("base_x angle")

SITE_DTYPE = create_record_dtype("height", "filament monomer")

# `barrier` is the height at `barrier_time`, and `min_barrier` that of the highest cap or branch point.
# `cursor` indexes the block's next proposal, whose waiting time counts from `proposal_time`.
# `scaled_weight` and `scaled_load` are the arguments of the last call of `scale_block`.
FRONT_DTYPE = create_front_dtype("proposal_time barrier_time highest_tip scaled_weight scaled_load", "cursor")


def create_initial_arrays(model: GrowthModel, rng: np.random.Generator) -> InitialArrays:
    """Sample the initial filaments, with uniform positions and uniform angles within `initial_spread`."""
    count = model.initial_filaments
    filaments = np.zeros(count, FILAMENT_DTYPE)
    filaments["base_x"] = rng.uniform(0, model.box_width, count)
    filaments["angle"] = np.radians(rng.uniform(-model.initial_spread, model.initial_spread, count))
    filaments["rise"] = MONOMER_LENGTH * np.cos(filaments["angle"])
    filaments["base_height"] = filaments["rise"] * rng.random(count)  # level tips would jam under load

    sites = np.zeros(count + 2048, SITE_DTYPE)
    sites["height"][:count] = filaments["base_height"] + filaments["rise"]
    sites["filament"][:count] = np.arange(count)
    sites["monomer"][:count] = 1

    front = np.zeros(1, FRONT_DTYPE)
    front["highest_tip"] = front["barrier"] = sites["height"].max()
    front["site_count"] = count
    front["cursor"] = BLOCK_LENGTH
    no_pools = np.zeros(0, np.int64)
    return InitialArrays(front, filaments, sites, np.zeros(BLOCK_SIZE), no_pools, no_pools)


def get_bases(filaments: Records) -> Arrays:
    """Return the base coordinates (um), and the angles from the vertical, between -180 and 180 degrees."""
    return {
        "x0": filaments["base_x"].copy(),
        "y0": filaments["base_height"].copy(),
        "angle": (np.degrees(filaments["angle"]) + 180) % 360 - 180,
    }


def compute_tips(filaments: Records, lengths: Floats) -> Arrays:
    """Return the unwrapped tip coordinates (um) of `filaments` at `lengths` (um)."""
    return {
        "x1": filaments["base_x"] + lengths * np.sin(filaments["angle"]),
        "y1": filaments["base_height"] + lengths * np.cos(filaments["angle"]),
    }
