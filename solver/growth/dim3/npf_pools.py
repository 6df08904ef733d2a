"""Local pools of nucleation promoting factors (NPFs), for `growth_model = "npf_pool"`.

The barrier is a grid of cells with `pool_size` NPFs each. An empty NPF loads a monomer from solution. A
loaded one delivers it to a tip at the front of its cell, or nucleates a branch on a monomer there.
"""

import math
from typing import Any

import numpy as np

from solver.core.arrays import Integers
from solver.growth.dim3.sites import is_site_above
from solver.growth.kernels.decorators import cast_unsigned, in_place_kernel, inline_kernel
from solver.growth.kernels.filament import count_monomers_above
from solver.growth.kernels.network import GrowingNetwork, Records, create_record_dtype
from solver.growth.kernels.rng import sample_uniform
from solver.growth.model import Rates3D

# `first_site` starts the cell's linked list of branch sites, which -1 ends.
# `has_mother` is used only within one observation.
_CELL_DTYPE = create_record_dtype("", "loaded_count first_site has_mother")


def create_npf_pools(rates: Rates3D) -> tuple[Records, Integers]:
    """Return `npf_cells` and `npf_histogram` of a network, with every NPF loaded."""
    cells = np.zeros(rates.cells_per_side**2, _CELL_DTYPE)
    cells["loaded_count"] = rates.pool_size
    histogram = np.zeros(rates.pool_size + 1, np.int64)
    histogram[-1] = len(cells)
    return cells, histogram


@inline_kernel
def _locate_column(coordinate: float, rates: Rates3D) -> int:
    """Return the index, along one side of the periodic grid, of the unwrapped `coordinate` (um)."""
    position = coordinate * (1 / rates.box_width)
    return min(int((position - math.floor(position)) * rates.cells_per_side), rates.cells_per_side - 1)


@inline_kernel
def get_cell(network: GrowingNetwork, filament: Any, monomer: int, rates: Rates3D) -> Any:
    """Return the record of the cell above the filament's monomer number `monomer`."""
    column = _locate_column(filament.base_x + monomer * filament.step_x, rates)
    row = _locate_column(filament.base_y + monomer * filament.step_y, rates)
    return network.npf_cells[cast_unsigned(row * rates.cells_per_side + column)]


@inline_kernel
def change_loaded_count(network: GrowingNetwork, cell: Any, increment: int) -> None:
    """Add `increment`, from -1 to 1, to the cell's loaded NPFs, and update the maximum over all cells."""
    front, histogram = network.front[0], network.npf_histogram
    histogram[cast_unsigned(cell.loaded_count)] -= 1
    cell.loaded_count += increment
    histogram[cast_unsigned(cell.loaded_count)] += 1
    front.max_loaded = max(front.max_loaded, cell.loaded_count)
    front.max_loaded -= histogram[cast_unsigned(front.max_loaded)] == 0


@inline_kernel
def try_npf_loading(network: GrowingNetwork, rates: Rates3D, rng: Any) -> bool:
    """Select one NPF of the barrier uniformly, and load it if it is empty."""
    selector = sample_uniform(rng) * len(network.npf_cells)
    cell_index = int(selector)
    cell = network.npf_cells[cast_unsigned(cell_index)]
    is_empty = (selector - cell_index) * rates.pool_size >= cell.loaded_count
    change_loaded_count(network, cell, int(is_empty))
    return is_empty


@in_place_kernel
def sample_pool_site(network: GrowingNetwork, min_height: float, rates: Rates3D, rng: Any) -> int:
    """Select a cell, accept it with probability loaded / `max_loaded`, and sample one of its sites uniformly.

    Returns the site's index, or -1 if the cell is rejected or has no monomer above `min_height` (um).
    """
    front, sites = network.front[0], network.sites
    cell = network.npf_cells[int(sample_uniform(rng) * len(network.npf_cells))]
    if sample_uniform(rng) * front.max_loaded >= cell.loaded_count:
        return -1
    _link_new_sites(network, rates)

    # Reservoir sampling that skips ahead: after the k-th site is selected, the next is number k / uniform.
    selected_index = -1
    valid_count = 0
    next_selection = 0.0
    site_index = cell.first_site
    while site_index >= 0:
        valid_count += is_site_above(network, site_index, min_height)
        if valid_count > next_selection:
            selected_index = site_index
            next_selection = valid_count / (1 - sample_uniform(rng))
        site_index = sites[site_index].next_site
    front.budget -= valid_count
    return selected_index


@inline_kernel
def _link_new_sites(network: GrowingNetwork, rates: Rates3D) -> None:
    """Insert the sites that were appended since the last call into the lists of their cells."""
    front = network.front[0]
    if front.linked_site_count == 0:
        for cell_index in range(len(network.npf_cells)):
            network.npf_cells[cell_index].first_site = -1
    for site_index in range(front.linked_site_count, front.site_count):
        site = network.sites[site_index]
        cell = get_cell(network, network.filaments[site.filament], site.monomer, rates)
        site.next_site = cell.first_site
        cell.first_site = site_index
    front.linked_site_count = front.site_count


@in_place_kernel
def count_nucleating_npfs(network: GrowingNetwork, min_height: float, rates: Rates3D) -> int:
    """Count the loaded NPFs of the cells that have a monomer above `min_height` (um)."""
    front, cells = network.front[0], network.npf_cells
    for slot in range(front.nearby_count):
        filament = network.filaments[network.nearby[slot]]
        monomer_count = int(count_monomers_above(filament, min_height))
        first_monomer = filament.length - monomer_count + 1 if filament.rise > 0 else 1
        for monomer in range(first_monomer, first_monomer + monomer_count):
            get_cell(network, filament, monomer, rates).has_mother = 1
        front.budget -= monomer_count
    npf_count = 0
    for cell_index in range(len(cells)):
        npf_count += cells[cell_index].has_mother * cells[cell_index].loaded_count
        cells[cell_index].has_mother = 0
    return npf_count
