"""The linear response of a network at equilibrium, from one factorisation of its Hessian K.

B maps node displacements to edge extensions, and G maps them to the outputs. T_w is the derivative of each
tension with respect to the learned quantity w. A change dw moves the outputs by -G K^-1 B' T_w dw.
"""

import numpy as np

from solver.core.arrays import Floats
from solver.core.heartbeat import send_heartbeat
from solver.errors import RunError
from solver.learning.solvers.edge_removal import HessianInverse
from solver.learning.solvers.equilibrium import compute_force_tolerance, relax_network
from solver.learning.solvers.modes import compute_rigid_motions
from solver.learning.state.network import NetworkState

_MAX_STEP, _MIN_STEP = 1e9, 1.0  # h k, where K + I / h is the regularised Hessian
_FORCE_TOLERANCE = 1e-12  # residual force / (k * mean edge length)
_CLAMP_TOLERANCE = 1e-6  # error of a clamped output / the largest imposed change
_MAX_CHORD_CLAMPS = 50  # each clamp costs one solve and two vectors
_MAX_CHORD_ITERATIONS = 40
_MAX_CONTRACTION = 0.7  # ratio of successive residuals, above which the chord method has stalled
_PENALTY_STIFFNESS = 100.0  # of the spring that enforces a clamp, over k
_MAX_PENALTY_ITERATIONS = 30


class LinearResponse:
    """Linearises `state` about its current positions. Its drive and learning must be off.

    Args:
        state: The network at equilibrium.
        is_reused: Whether it serves many solves. For a single gradient, CG can be faster than a factor.

    Attributes:
        lengths: The length of each edge in that configuration (length).
        strains: L - L0 of each edge (length).
        residuals: Each output's value minus its goal, or 0 if it has none (length).
        tension_derivatives: T_w of each edge.
    """

    def __init__(self, state: NetworkState, is_reused: bool = True) -> None:
        self._state, self._is_reused, system = state, is_reused, state.system
        state.linearise_springs()
        self.lengths, self.strains = system.length.copy(), state.get_strains()
        self.residuals = state.outputs.compute_residuals(system)
        self.tension_derivatives = system.derivatives.tension_learned.copy()
        self._directions = np.column_stack(system.direction)
        self._initial_forces = self._get_forces().copy()
        self._tolerance = compute_force_tolerance(state, _FORCE_TOLERANCE)
        # A 3D network can rotate about collinear pinned nodes. That mode would dominate every solution.
        self._rotations = np.zeros((len(system.position), 0))
        if state.dimension == 3:
            is_free = np.repeat(~system.is_pinned, 3)
            rotations = compute_rigid_motions(state, is_free)
            self._rotations = np.zeros((len(is_free), rotations.shape[1]))
            self._rotations[is_free] = rotations
        self._step = _MAX_STEP / state.typical_stiffness
        self._solve = state.node_solver.create_step_solver(system, self._step, is_reused)

    def solve_displacement(self, forces: Floats) -> Floats:
        """Return the flat displacement K^-1 `forces` (length). `forces` must be 0 on the pinned nodes."""
        state = self._state
        while (displacement := self._solve(self._remove_rotations(forces))) is None:
            self._step /= 8
            if self._step * state.typical_stiffness < _MIN_STEP:
                raise RunError("the network is not at a stable equilibrium: its Hessian is indefinite.")
            self._solve = state.node_solver.create_step_solver(state.system, self._step, self._is_reused)
        return self._remove_rotations(displacement)

    def compute_gradient(self) -> Floats:
        """Return d(sum of squared residuals / 2)/dw for each edge, from one adjoint solve."""
        system, outputs = self._state.system, self._state.outputs
        adjoint_forces = outputs.compute_gradient(system, outputs.compute_residuals(system))
        adjoint = self.solve_displacement(adjoint_forces).reshape(-1, self._state.dimension)
        relative = adjoint.take(system.second, axis=0) - adjoint.take(system.first, axis=0)
        return -self.tension_derivatives * np.einsum("ij,ij->i", relative, self._directions)

    def compute_output_change(self, change: Floats) -> Floats:
        """Return the first-order change (length) of the outputs that have a goal, for dw = `change`."""
        system, outputs = self._state.system, self._state.outputs
        node_count = len(system.is_pinned)
        edge_forces = (self.tension_derivatives * change) * self._directions.T
        components = [
            np.bincount(system.first, force, node_count) - np.bincount(system.second, force, node_count)
            for force in edge_forces
        ]
        forces = np.column_stack(components).ravel()
        forces[system.pinned] = 0
        return outputs.compute_changes(system, self.solve_displacement(forces))[outputs.has_goal]

    def solve_clamped_strains(self, nudge: float) -> Floats:
        """Return each edge's strain with the outputs clamped a fraction `nudge` towards their goals."""
        return self.strains + (self.solve_clamped_state(nudge)[0] - self.lengths)

    def compute_contrast(self, nudge: float) -> Floats:
        """Return d(E_clamped - E_free)/dw: the integral of T_w over the length, by the trapezoid rule."""
        lengths, derivatives = self.solve_clamped_state(nudge)
        return (lengths - self.lengths) * (derivatives + self.tension_derivatives) / 2

    def predict_removal_errors(self, redundancies: Floats) -> Floats:
        """Return the norm of the residuals without each edge, to first order in the displacements.

        Removing edge i moves the nodes by K^-1 b_i T_i / s_i. Here s_i is its redundancy under the input,
        which is at least about the one in `redundancies`, since pinned nodes stiffen the network.
        """
        system, outputs = self._state.system, self._state.outputs
        inverse = HessianInverse.from_state(self._state)
        loads = system.tension / np.maximum(inverse.compute_redundancies(), redundancies.clip(min=1e-9))
        squared_errors = np.zeros(len(loads))
        for index in np.flatnonzero(outputs.has_goal):
            gradient = outputs.compute_gradient(system, 1.0 * (np.arange(outputs.count) == index))
            sensitivities = inverse.compute_extensions(self.solve_displacement(gradient))
            squared_errors += (self.residuals[index] + loads * sensitivities) ** 2
        return np.sqrt(squared_errors)

    def solve_clamped_state(self, nudge: float) -> tuple[Floats, Floats]:
        """Return each edge's length and T_w with every output clamped at e + `nudge` (goal - e).

        The state is restored before returning.
        """
        state, outputs = self._state, self._state.outputs
        position = state.system.start_position.copy()
        drive = outputs.drive_force.copy(), outputs.drive_gain.copy()
        changes = -nudge * outputs.compute_residuals(state.system)
        clamp_values = state.get_output_values() + changes
        tolerance = _CLAMP_TOLERANCE * np.abs(changes).max()

        state.law["drive_level"] = 1
        if not self._clamp_with_chord_method(clamp_values, tolerance):
            state.displacement.fill(0)
            self._clamp_with_penalty(clamp_values, tolerance)
        state.disable_learning_and_drive()
        state.linearise_springs()
        state.check_collapse()
        lengths, derivatives = state.system.length.copy(), state.system.derivatives.tension_learned.copy()

        state.system.start_position[:] = position
        state.displacement.fill(0)
        outputs.set_drive(*drive)
        state.linearise_springs()
        return lengths, derivatives

    def restore_equilibrium(self) -> None:
        """Return the state to equilibrium after its edges changed, reusing the factor if that converges."""
        state, last_residual = self._state, np.inf
        for iteration in range(_MAX_CHORD_ITERATIONS):
            send_heartbeat()
            state.update_rates()
            residual = np.abs(self._get_forces()).max()
            if residual < self._tolerance:
                state.commit_increments()
                return
            is_converging = residual < (_MAX_CONTRACTION * last_residual if iteration > 1 else np.inf)
            if not (is_converging and state.node_solver.can_factorise):
                break
            state.displacement += self.solve_displacement(self._get_forces())
            last_residual = residual
        state.displacement.fill(0)
        relax_network(state)

    def _remove_rotations(self, vector: Floats) -> Floats:
        return vector - self._rotations @ (vector @ self._rotations) if self._rotations.size else vector

    def _get_forces(self) -> Floats:
        return self._state.rates[: len(self._state.displacement)]

    def _clamp_with_chord_method(self, clamp_values: Floats, tolerance: float) -> bool:
        """Iterate on the stored factor, with the clamp forces as Lagrange multipliers. False if it stalls."""
        state, outputs, system = self._state, self._state.outputs, self._state.system
        clamped = np.flatnonzero(outputs.has_goal)
        if len(clamped) > _MAX_CHORD_CLAMPS:
            return False
        unit_weights = (1.0 * (np.arange(outputs.count) == index) for index in clamped)
        gradients = np.array([outputs.compute_gradient(system, weights) for weights in unit_weights])
        responses = np.array([self.solve_displacement(gradient) for gradient in gradients])
        compliance = gradients @ responses.T
        stiffness = np.linalg.pinv(compliance) if len(clamped) > 1 else 1 / compliance
        outputs.set_drive(0.0, 0.0)
        last_residual = np.inf
        for iteration in range(_MAX_CHORD_ITERATIONS):
            send_heartbeat()
            state.update_rates()
            forces = self._get_forces() - self._initial_forces
            violations = (state.get_output_values() - clamp_values)[clamped]
            residual = np.abs(forces).max() + state.typical_stiffness * np.abs(violations).max()
            if iteration and residual < state.typical_stiffness * tolerance + self._tolerance:
                return True
            if not residual < (_MAX_CONTRACTION * last_residual if iteration > 2 else np.inf):
                break
            step, last_residual = self.solve_displacement(forces), residual
            multiplier_step = stiffness @ (violations + gradients @ step)
            state.displacement += step - multiplier_step @ responses
            outputs.drive_force[clamped] += multiplier_step
        return False

    def _clamp_with_penalty(self, clamp_values: Floats, tolerance: float) -> None:
        """Clamp by the augmented Lagrangian method: stiff springs, with a force update after each solve."""
        state, outputs = self._state, self._state.outputs
        gain = outputs.has_goal * _PENALTY_STIFFNESS * state.typical_stiffness
        outputs.set_drive(-gain * clamp_values, gain)
        for _ in range(_MAX_PENALTY_ITERATIONS):
            violations = (relax_network(state).get_output_values() - clamp_values) * outputs.has_goal
            if np.abs(violations).max() < tolerance + 100 * self._tolerance / state.typical_stiffness:
                return
            outputs.drive_force += gain * violations
        raise RunError(
            f"the outputs cannot all be clamped at once: one stays {np.abs(violations).max():.3g} from its "
            "clamped value. Use fewer outputs, or compatible goals."
        )
