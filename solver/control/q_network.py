"""Q-networks with two hidden layers, backpropagation and the Adam optimiser, in NumPy."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solver.control.policy import HIDDEN_WIDTH, Singles
from solver.core.arrays import Integers
from solver.core.state import Stateful, declare_state

Reals = NDArray[Any]  # float32 in training, float64 in gradient checks


class QNetwork:
    """A stack of networks of one shape, whose layers are views of `weights` (network, weight).

    The output z = relu(relu(x W1 + b1) W2 + b2) W3 + b3 has one entry for each action.
    """

    def __init__(self, weights: Reals, input_count: int, action_count: int) -> None:
        self.weights = weights
        self.layers = []
        start = 0
        for row_count, column_count in pairwise((input_count, HIDDEN_WIDTH, HIDDEN_WIDTH, action_count)):
            end = start + (row_count + 1) * column_count
            block = weights[:, start:end].reshape(len(weights), row_count + 1, column_count)
            self.layers.append((block[:, :-1], block[:, -1:]))
            start = end

    def compute_activations(self, features: Reals) -> list[Reals]:
        """Return `features` (sample, feature), followed by each layer's output (network, sample, unit)."""
        activations = [features]
        for depth, (matrix, bias) in enumerate(self.layers):
            output = activations[-1] @ matrix
            output += bias
            activations.append(np.maximum(output, 0, out=output) if depth < 2 else output)
        return activations

    def __call__(self, features: Reals) -> Reals:
        return self.compute_activations(features)[-1]

    def backpropagate_gradient(
        self, activations: list[Reals], actions: Integers, output_gradient: Reals, gradient: "QNetwork"
    ) -> None:
        """Write d loss / d weights into `gradient`. `output_gradient` is d loss / d z at `actions`."""
        delta = np.zeros_like(activations[-1])
        delta[:, np.arange(len(actions)), actions] = output_gradient
        ones = np.ones((1, len(actions)), delta.dtype)
        for depth in (2, 1, 0):
            matrix_gradient, bias_gradient = gradient.layers[depth]
            np.matmul(activations[depth].swapaxes(-1, -2), delta, out=matrix_gradient)
            np.matmul(ones, delta, out=bias_gradient)
            if depth:
                delta = delta @ self.layers[depth][0].swapaxes(-1, -2)
                delta *= activations[depth] > 0

    def export_policy(self, feature_matrix: Reals, feature_offset: Reals | float = 0.0) -> Singles:
        """Return the first network as `Policy.weights`, which act on raw signals.

        The map features = signals @ `feature_matrix` + `feature_offset` is folded into the first layer.
        """
        matrix, bias = (array[0] for array in self.layers[0])
        folded_bias = np.broadcast_to(feature_offset, len(matrix)) @ matrix + bias
        first_layer = np.vstack([feature_matrix @ matrix, folded_bias])
        return np.r_[first_layer.ravel(), self.weights[0, matrix.size + HIDDEN_WIDTH :]].astype(np.float32)


class LearnerState(Stateful):
    """The weights of the online and target networks, and Adam's moments. Shapes are (network, weight)."""

    weights: Reals = declare_state()
    target_weights: Reals = declare_state()
    first_moment: Reals = declare_state()
    second_moment: Reals = declare_state()
    update_count: int = declare_state()

    def initialise_weights(
        self, network_count: int, input_count: int, action_count: int, rng: np.random.Generator
    ) -> None:
        """Sample the weights uniformly within +-1 / sqrt(fan-in), and zero the moments."""
        layers = [
            rng.uniform(-1, 1, (network_count, (row_count + 1) * column_count)) / np.sqrt(row_count)
            for row_count, column_count in pairwise((input_count, HIDDEN_WIDTH, HIDDEN_WIDTH, action_count))
        ]
        self.weights = np.hstack(layers).astype(np.float32)
        self.target_weights = self.weights.copy()
        self.first_moment = np.zeros_like(self.weights)
        self.second_moment = np.zeros_like(self.weights)
        self.update_count = 0


class Learner:
    """The online and target networks of a `LearnerState`, with a gradient buffer and the optimiser."""

    def __init__(self, state: LearnerState, input_count: int, action_count: int) -> None:
        self.state = state
        self.online = QNetwork(state.weights, input_count, action_count)
        self.target = QNetwork(state.target_weights, input_count, action_count)
        self.gradient = QNetwork(np.zeros_like(state.weights), input_count, action_count)

    def apply_gradient(self, learning_rate: float, target_update_rate: float) -> None:
        """Take one Adam step along `gradient`, and move the target network towards the online one."""
        state, gradient = self.state, self.gradient.weights
        weights, target_weights = state.weights, state.target_weights
        first_moment, second_moment = state.first_moment, state.second_moment
        state.update_count += 1
        gradient += 1e-15  # keeps the moments of a dead unit from becoming subnormal, which is slow
        first_moment += 0.1 * (gradient - first_moment)
        second_moment += 0.001 * (gradient * gradient - second_moment)
        scale = np.sqrt(second_moment * (1 / (1 - 0.999**state.update_count))) + 1e-8
        weights -= learning_rate / (1 - 0.9**state.update_count) * first_moment / scale
        target_weights += target_update_rate * (weights - target_weights)
