"""A controller as arrays, and the compiled loop in which it selects the load once per second."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from solver.core.arrays import Floats
from solver.growth.kernels.decorators import in_place_kernel, inline_kernel
from solver.growth.kernels.network import GrowingNetwork, Records, create_record_dtype
from solver.growth.kernels.rng import sample_uniform
from solver.growth.model import DECISION_INTERVAL, Rates
from solver.growth.observables import grow_under_load, log_observation, round_to_nanoseconds

Singles = NDArray[np.float32]

# The inputs of every policy. An unobserved signal has weights of zero.
SIGNALS = ("tirf_actin", "tirf_arp23", "tirf_caps", "front_density", "free_ends", "last_load", "target")
SIGNAL_COUNT = len(SIGNALS)
HIDDEN_WIDTH = 64  # units in each hidden layer of a Q-network
PI_WEIGHT_COUNT = SIGNAL_COUNT + 3

_CONTROLLER_DTYPE = create_record_dtype("next_decision_time load integral")


class Policy(NamedTuple):
    """A PI rule if `weights` has `PI_WEIGHT_COUNT` entries, and otherwise a Q-network."""

    weights: Singles
    loads: Floats  # one for each action
    target: float  # front density
    exploration_rate: float = 0.0  # probability of a random action at each decision


def build_pi_weights(
    load: float, gain: float = 0, integral_gain: float = 0, error_weights: Any = 0
) -> Singles:
    """Encode the rule F = load + gain e + integral_gain sum(e), where e = error_weights . signals."""
    return np.r_[np.broadcast_to(error_weights, SIGNAL_COUNT), load, gain, integral_gain].astype(np.float32)


def create_controller_state() -> Records:
    """Return the record that a policy keeps between decisions: their time, the load and the integral term."""
    return np.zeros(1, _CONTROLLER_DTYPE)


def create_workspace() -> Singles:
    """Return scratch rows for the signals and for the two hidden layers."""
    return np.zeros((3, HIDDEN_WIDTH), np.float32)


@in_place_kernel
def grow_under_policy(
    network: GrowingNetwork,
    rates: Rates,
    policy: Policy,
    controller_state: Records,
    workspace: Singles,
    end_time: float,
    end_height: float,
) -> bool:
    """Grow until `end_time` (s), or until a decision finds the barrier at `end_height` (um) or higher.

    Returns False if interrupted.
    """
    front, observation = network.front[0], network.observation[0]
    controller, rng = controller_state[0], network.generator[0]
    while front.time < end_time:
        if front.time >= controller.next_decision_time:
            if not log_observation(network, rates):
                return False
            if observation.barrier_height >= end_height:
                return True
            if policy.exploration_rate > 0 and sample_uniform(rng) < policy.exploration_rate:
                action = int(sample_uniform(rng) * len(policy.loads))
            else:
                action = _select_action(policy, observation, controller, workspace)
            controller.load = policy.loads[action]
            controller.next_decision_time = round_to_nanoseconds(front.time + DECISION_INTERVAL)
        if not grow_under_load(network, rates, controller.load, min(controller.next_decision_time, end_time)):
            return False
    return True


@inline_kernel
def _select_action(policy: Policy, observation: Any, controller: Any, workspace: Singles) -> int:
    workspace[0, 0] = observation.tirf_actin
    workspace[0, 1] = observation.tirf_arp23
    workspace[0, 2] = observation.tirf_caps
    workspace[0, 3] = observation.front_density
    workspace[0, 4] = observation.free_ends
    workspace[0, 5] = observation.applied_load
    workspace[0, 6] = policy.target
    if len(policy.weights) == PI_WEIGHT_COUNT:
        return _select_pi_action(policy, workspace[0], controller)
    return select_greedy_action(policy.weights, len(policy.loads), workspace)


@inline_kernel
def _select_pi_action(policy: Policy, signals: Singles, controller: Any) -> int:
    """Return the index of the load nearest to the output of the PI rule."""
    weights, loads = policy.weights, policy.loads
    error = 0.0
    for index in range(SIGNAL_COUNT):
        error += weights[index] * signals[index]
    steady_load, gain, integral_gain = weights[-3], weights[-2], weights[-1]
    requested_load = steady_load + gain * error + integral_gain * controller.integral
    if loads[0] < requested_load < loads[-1]:  # anti-windup: no integration while the output saturates
        controller.integral += error
    action = 0
    while action + 1 < len(loads) and loads[action] + loads[action + 1] < 2 * requested_load:
        action += 1
    return action


@in_place_kernel
def select_greedy_action(weights: Singles, action_count: int, workspace: Singles) -> int:
    """Return argmin Q for the signals in `workspace[0]`. `weights` has each layer's matrix, then its bias."""
    second_offset = (SIGNAL_COUNT + 1) * HIDDEN_WIDTH
    output_offset = second_offset + (HIDDEN_WIDTH + 1) * HIDDEN_WIDTH
    _apply_hidden_layer(weights[:second_offset], workspace[0], SIGNAL_COUNT, workspace[1])
    _apply_hidden_layer(weights[second_offset:output_offset], workspace[1], HIDDEN_WIDTH, workspace[2])
    best_action = 0
    min_cost = np.inf
    for action in range(action_count):
        cost = weights[output_offset + HIDDEN_WIDTH * action_count + action]
        for unit in range(HIDDEN_WIDTH):
            cost += workspace[2, unit] * weights[output_offset + unit * action_count + action]
        if cost < min_cost:
            best_action = action
            min_cost = cost
    return best_action


@in_place_kernel
def _apply_hidden_layer(weights: Singles, inputs: Singles, input_count: int, outputs: Singles) -> None:
    """Set outputs = relu(inputs @ matrix + bias)."""
    bias = weights[input_count * HIDDEN_WIDTH :]
    for unit in range(HIDDEN_WIDTH):
        outputs[unit] = bias[unit]
    for index in range(input_count):
        signal = inputs[index]
        if signal != 0:
            row = weights[index * HIDDEN_WIDTH :]
            for unit in range(HIDDEN_WIDTH):
                outputs[unit] += signal * row[unit]
    for unit in range(HIDDEN_WIDTH):
        outputs[unit] = max(outputs[unit], np.float32(0))
