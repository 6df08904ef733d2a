"""Dispatch between the 2D and 3D models. A kernel is compiled only for the dimension that calls it."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from numba.extending import overload

from solver.growth.dim2 import observations as observations_2d
from solver.growth.dim2 import reactions as reactions_2d
from solver.growth.dim2 import state as state_2d
from solver.growth.dim3 import observations as observations_3d
from solver.growth.dim3 import reactions as reactions_3d
from solver.growth.dim3 import state as state_3d
from solver.growth.kernels.network import NetworkState
from solver.growth.model import GrowthModel, Rates3D


def _dispatch_by_dimension(
    kernel_2d: Callable[..., Any], kernel_3d: Callable[..., Any]
) -> Callable[..., Any]:
    """Return a function, callable from kernels, that selects its implementation by the type of `rates`."""

    def call_kernel(network: Any, rates: Any, argument: Any) -> Any:
        return (kernel_3d if isinstance(rates, Rates3D) else kernel_2d)(network, rates, argument)

    def select_implementation(network: Any, rates: Any, argument: Any) -> Any:
        selected = kernel_3d if rates.instance_class is Rates3D else kernel_2d

        def call_selected(network: Any, rates: Any, argument: Any) -> Any:
            return selected(network, rates, argument)

        return call_selected

    options: Any = {"_nrt": False, "forceinline": True}
    overload(call_kernel, jit_options=options)(select_implementation)
    return call_kernel


run_reactions = _dispatch_by_dimension(reactions_2d.run_reactions, reactions_3d.run_reactions)
update_barrier = _dispatch_by_dimension(observations_2d.update_barrier, observations_3d.update_barrier)
finish_observation = _dispatch_by_dimension(
    observations_2d.finish_observation, observations_3d.finish_observation
)


def get_geometry(model: GrowthModel) -> ModuleType:
    """Return the module with `create_initial_arrays`, `get_bases` and `compute_tips` for `model`."""
    return state_2d if model.dimension == 2 else state_3d


def initialise_network(
    state: NetworkState,
    model: GrowthModel,
    sample_interval: float,
    log_interval: float,
    rng: np.random.Generator,
) -> None:
    """Fill `state` with filaments of one monomer on the substrate, and put the barrier on the highest.

    `log_interval` (s) must be a power of two, so that its multiples are exact.
    """
    initial = get_geometry(model).create_initial_arrays(model, rng)
    state.initialise_arrays(initial, sample_interval, log_interval, rng)
