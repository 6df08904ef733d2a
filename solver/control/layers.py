"""Controlled growth (the paper's Algorithm 4): a base, and then layers that each have a target density."""

from typing import Any

import numpy as np

from solver.config.validation import validate_parameters
from solver.control.controller import Controller
from solver.control.policy import (
    Policy,
    build_pi_weights,
    create_controller_state,
    create_workspace,
    grow_under_policy,
)
from solver.core.arrays import Arrays, Floats
from solver.core.random_streams import Streams
from solver.core.simulation import run_to_completion
from solver.growth.model import GrowthModel
from solver.growth.parameters import GrowParameters
from solver.growth.phases import Phase, PhasedGrowth, build_phases
from solver.growth.results import compute_time_averages
from solver.growth.simulation import GrowthState


def grow_layers(
    controller: Controller, layers: Any, seed: int = 0, replica: int = 0, **settings: Any
) -> Arrays:
    """Grow one network under `controller`, in its model, and return the result variables as arrays.

    `layers` and `settings` are parameters of a `grow` stage. `seed` and `replica` select the random stream.
    """
    model = {name: getattr(controller.parameters, name) for name in GrowthModel.model_fields}
    values = model | settings | {"controller": "controller", "layers": layers}
    parameters = validate_parameters(GrowParameters, values)
    controller.parameters.validate_growth(parameters)
    return run_to_completion(LayeredGrowth(parameters, controller, Streams(seed, replica)))


class LayeredGrowth(PhasedGrowth):
    """Growth in phases that each follow one policy. The base's policy is a constant load."""

    # With the same random stream, a replay would reproduce this run exactly and hide the need for feedback.
    purpose = "network under feedback"

    def __init__(self, parameters: GrowParameters, controller: Controller, streams: Streams) -> None:
        super().__init__(parameters, build_phases(parameters), streams)
        self.targets = [layer.target for layer in parameters.layers or () if layer.target is not None]
        base_loads = [phase.load for phase in self.phases if phase.load is not None]
        self.policies = [Policy(build_pi_weights(load), np.array([load]), 0.0) for load in base_loads]
        self.policies += map(controller.get_policy, self.targets)
        self.workspace = create_workspace()

    def initialise_state(self, state: GrowthState) -> None:
        """Add the state of the controller."""
        super().initialise_state(state)
        state.controller_state = create_controller_state()

    def grow_in_phase(self, state: GrowthState, phase_index: int, end_time: float, end_height: float) -> bool:
        """Grow under the policy of phase `phase_index`."""
        arguments = (self.policies[phase_index], state.controller_state, self.workspace, end_time, end_height)
        return state.run_kernel(lambda network: grow_under_policy(network, self.rates, *arguments))

    def finish_phase(self, state: GrowthState, phase: Phase) -> None:
        """Reset the integral term, and make the next policy decide immediately."""
        super().finish_phase(state, phase)
        state.controller_state["integral"] = 0
        state.controller_state["next_decision_time"] = 0

    def compute_results(self, state: GrowthState) -> Arrays:
        """Add the targets and the tracking error to the results."""
        results = super().compute_results(state)
        log = state.get_log()
        time, density = log["time"], log["front_density"]
        boundary_times, targets = self.get_layer_boundaries(state)[0], np.array(self.targets)

        def get_targets_at(times: Floats) -> Floats:
            """An observation at a boundary belongs to the layer that ends there."""
            return np.r_[np.nan, targets][np.searchsorted(boundary_times[:-1], times)]

        errors = np.nan_to_num(np.abs(density - get_targets_at(time)))
        return results | {
            "target_density": get_targets_at(results["time"]),
            "tracking_error": compute_time_averages(time, errors, boundary_times[0], boundary_times[-1]),
            "layer_target": targets,
        }
