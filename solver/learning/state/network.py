"""A network with its inputs and outputs, bound to the compiled equations."""

from copy import copy

import numpy as np

from solver.core.arrays import Booleans, Floats, Integers
from solver.errors import CollapseError, RunError
from solver.learning.linear.node_solver import NodeSolver
from solver.learning.model.equations import evaluate_rates
from solver.learning.model.function_reference import UserFunction
from solver.learning.model.kernel_decorators import get_entry_point
from solver.learning.model.parameters import ModelParameters
from solver.learning.model.system import (
    LAW_DTYPE,
    LAW_PARAMETER_NAMES,
    NON_EDGE_DTYPE,
    Derivatives,
    System,
    split_blocks,
)
from solver.learning.model.user_laws import get_law_address
from solver.learning.state.inputs import Inputs
from solver.learning.state.outputs import Outputs
from solver.learning.state.springs import Springs

_GENERATED_SPACING = 2.5  # mean edge length of a generated network
_MIN_RELATIVE_LENGTH = 0.02  # an edge has collapsed below this fraction of its initial rest length
# CVODE does not hold a stiffness exactly at a bound, so one within a small margin counts as at it.
_BOUND_TOLERANCE = 0.001  # margin / distance between the bounds
_MAX_LOWER_MARGIN = 0.01  # margin / lower bound


class NetworkState:
    """The working state of a network. It modifies `springs` and `outputs` in place.

    Learning and the drive are initially disabled. The vector y holds the increments of the current cycle,
    which `commit_increments` adds to `springs`.

    Attributes:
        system: The arrays that the kernels read and write.
        law: The record of the model's scalars within `system`.
        y, rates: The unknowns, and their time derivatives at the last `update_rates`.
        displacement, motors, change, protein: Views of the blocks of y.
        learned: The rest lengths or the stiffnesses in `springs`, whichever the rule changes.
        spacing: The mean initial rest length.
        length_unit: The length to which absolute tolerances refer; about 1 for a generated network.
    """

    def __init__(
        self,
        model: ModelParameters,
        springs: Springs,
        inputs: Inputs,
        outputs: Outputs,
        node_solver: NodeSolver | None = None,
    ) -> None:
        self.model, self.springs, self.inputs, self.outputs = model, springs, inputs, outputs
        self.dimension = springs.position.shape[1]
        self.typical_stiffness = float(springs.initial_stiffness.mean())
        self.spacing = float(springs.initial_rest_length.mean())
        self.length_unit = self.spacing / _GENERATED_SPACING
        self.min_length = _MIN_RELATIVE_LENGTH * springs.initial_rest_length
        self.node_solver = node_solver or NodeSolver(
            springs.initial_position,
            np.concatenate([springs.edge_nodes, outputs.springless_pair]),
            self.typical_stiffness,
        )
        self.system = _build_system(model, springs, inputs, outputs)
        inputs.write_forces(self.system.external_force)
        self.law = self.system.law[0]
        self.y = springs.unknowns
        self.rates = np.zeros_like(self.y)
        self.displacement, self.motors, self.change, self.protein = split_blocks(self.system, self.y)
        self.learned = springs.stiffness if model.learns_stiffness else springs.rest_length
        self.evaluate_rates = get_entry_point(
            evaluate_rates, self.dimension, self.system, 0.0, self.y, self.rates, True
        )
        self.update_rates()

    def copy(self, inputs: Inputs | None = None) -> "NetworkState":
        """Return an independent state of the same network, optionally with different `inputs`."""
        return NetworkState(
            self.model, copy(self.springs), inputs or copy(self.inputs), copy(self.outputs), self.node_solver
        )

    def update_rates(self, time: float = 0.0, linearise: bool = False) -> None:
        """Recompute `rates` and the edge geometry from y, and the derivatives too if `linearise` is true."""
        self.evaluate_rates(self.system, time, self.y, self.rates, linearise)

    def linearise_springs(self) -> None:
        """Update the rates and keep only the springs' derivatives, for an implicit step of the nodes.

        Far from equilibrium, stiff springs produce strain rates at which the protein's derivatives overflow.
        """
        self.update_rates(linearise=True)
        derivatives = self.system.derivatives
        derivatives.motors_rate[:] = derivatives.protein_rate[:] = derivatives.protein_protein[:] = 0

    def get_strains(self, edges: Integers | slice = slice(None)) -> Floats:
        """Return L - L0 of `edges` at the last evaluation."""
        return self.system.length[edges] - self.system.rest_length[edges]

    def get_output_values(self) -> Floats:
        """Return the value of each output at the last evaluation."""
        return self.outputs.get_values(self.system)

    def compute_input_motion(self, values: Floats) -> Floats:
        """Return the flat motion of the pinned nodes that sets the inputs to `values`."""
        return self.inputs.compute_motion(self.system, values, self.min_length)

    def get_edge_vectors(self) -> Floats:
        """Return the vector of each edge at the last evaluation, as rows."""
        return np.column_stack(self.system.direction) * self.system.length[:, None]

    def compute_max_drive_force(self) -> float:
        """Return the largest tension that the drive adds at its peak, to an output or through the box."""
        output_force = np.abs(self.outputs.compute_drive_forces(self.system)).max(initial=0)
        return max(output_force, self.typical_stiffness * np.abs(self.system.drive_offset).max(initial=0))

    def set_box(self, box: Floats) -> None:
        """Replace the periodic box, and move the nodes affinely with it."""
        springs = self.springs
        springs.position[:] = springs.position @ np.linalg.solve(springs.box, box)
        springs.box = box
        self.system.image_offset[:] = springs.edge_image @ box
        self.update_rates()

    def remove_edge(self, edge: int) -> None:
        """Remove `edge` from the equations, without moving the nodes."""
        self.system.intact[edge] = self.system.plastic[edge] = 0
        self.update_rates()

    def commit_increments(self) -> None:
        """Add the displacements and learned changes in y to `springs`, and reset them to zero."""
        self.system.start_position[:] += self.displacement
        self.learned += self.change
        if self.model.learns_stiffness:
            self.learned.clip(*self.model.stiffness_bounds, out=self.learned)
        if not self.springs.has_learned:
            self.springs.has_learned = bool(self.change.any())
        self.displacement.fill(0)
        self.change.fill(0)

    def pack_state(self) -> Floats:
        """Return a copy of all values that a cycle without turnover changes, as one vector."""
        return np.concatenate([self.system.start_position, self.learned, self.y])

    def unpack_state(self, packed: Floats) -> None:
        """Restore the result of `pack_state`. This is also valid after a cycle has raised an error."""
        block_ends = np.cumsum([len(self.displacement), len(self.learned)])
        self.system.start_position[:], self.learned[:], self.y[:] = np.split(packed, block_ends)
        self.disable_learning_and_drive()
        self.update_rates()

    def disable_learning_and_drive(self) -> None:
        """Make the network passive for subsequent evaluations."""
        self.law["is_learning"] = self.law["drive_level"] = self.law["drive_slope"] = 0

    def get_bounded_mask(self) -> Booleans:
        """Return, for each edge, whether its learned stiffness was at a bound in the last evaluation."""
        stiffness = self.system.stiffness
        if not self.model.learns_stiffness:
            return np.zeros(len(stiffness), bool)
        low, high = self.model.stiffness_bounds
        margin = _BOUND_TOLERANCE * (high - low)
        return (stiffness <= low + min(margin, _MAX_LOWER_MARGIN * low)) | (stiffness >= high - margin)

    def project_change(self, change: Floats) -> Floats:
        """Return `change` of the learned quantity, zeroed where an edge may not learn or is at its bound."""
        is_allowed = self.system.plastic > 0
        if self.model.learns_stiffness:
            low, high = self.model.stiffness_bounds
            is_allowed &= np.where(change < 0, self.learned > low, self.learned < high)
        return np.where(is_allowed, change, 0.0)

    def check_collapse(self, margin: Floats | float = 0.0) -> None:
        """Validate the edge lengths of the last evaluation.

        Raises:
            CollapseError: If an intact edge is within `margin` of `min_length`, or its rest length is <= 0.
            RunError: If a length is not finite.
        """
        system = self.system
        clearance = np.minimum(system.length - self.min_length - margin, system.rest_length)
        if clearance.min() > 0:
            return
        if not np.isfinite(clearance).all():
            raise RunError("the edge lengths are no longer finite. Check model.tension and model.rule.")
        is_collapsed = (clearance <= 0) & (system.intact > 0)
        if is_collapsed.any():
            edge = is_collapsed.argmax()
            raise CollapseError(
                f"the edge between nodes {system.first[edge]} and {system.second[edge]} (counted from 0) "
                f"collapsed: its length is {system.length[edge]:.3g} and its rest length "
                f"{system.rest_length[edge]:.3g}. Lower model.learning_rate, the goal or the input."
            )


def _build_system(model: ModelParameters, springs: Springs, inputs: Inputs, outputs: Outputs) -> System:
    """Allocate the kernels' arrays. Those that `springs` and `outputs` already have are shared."""
    node_count, dimension = springs.position.shape
    edge_count = len(springs.edge_nodes)
    first, second = np.ascontiguousarray(springs.edge_nodes.T, dtype=np.uint32)
    is_pinned = np.zeros(node_count, dtype=bool)
    is_pinned[inputs.get_pinned_pairs(springs.edge_nodes)] = True
    plastic = springs.intact * springs.trainable
    plastic[inputs.edges] = plastic[outputs.edges] = 0
    image_offset = springs.edge_image @ springs.box if springs.is_periodic else np.zeros((0, dimension))
    return System(
        law=_build_law_record(model),
        first=first,
        second=second,
        start_position=springs.position.reshape(-1),
        start_rest_length=springs.rest_length,
        start_stiffness=springs.stiffness,
        intact=springs.intact,
        plastic=plastic,
        pinned=np.flatnonzero(np.repeat(is_pinned, dimension)),
        is_pinned=is_pinned,
        pin_velocity=np.zeros(node_count * dimension),
        external_force=np.zeros(node_count * dimension),
        targets=outputs.target_edge,
        non_edges=outputs.build_non_edge_records(NON_EDGE_DTYPE),
        drive_force=outputs.drive_force,
        drive_gain=outputs.drive_gain,
        image_offset=image_offset,
        drive_offset=np.zeros_like(image_offset),
        direction=tuple(np.zeros((dimension, edge_count))),
        position=np.zeros(node_count * dimension),
        length=np.zeros(edge_count),
        rest_length=springs.rest_length if model.learns_stiffness else np.zeros(edge_count),
        stiffness=np.zeros(edge_count) if model.learns_stiffness else springs.stiffness,
        tension=np.zeros(edge_count),
        strain_rate=np.zeros(edge_count),
        derivatives=Derivatives(*np.zeros((len(Derivatives._fields), edge_count))),
        extension=np.zeros(edge_count),
        b_extension=np.zeros(edge_count),
        load=np.zeros(edge_count),
        unused=np.zeros(edge_count),
        no_protein=np.zeros(edge_count),
    )


def _build_law_record(model: ModelParameters) -> np.ndarray:
    """Return the model as one record of LAW_DTYPE, which `model.constants` follow in memory."""
    constants = model.constants or {}
    if reserved_names := constants.keys() & set(LAW_DTYPE.names or ()):
        raise RunError(f"model.constants.{min(reserved_names)}: the model already has a number of that name.")
    extended = np.zeros(1, LAW_DTYPE.descr + [(name, np.float64) for name in constants])
    law = extended[0]
    unused_names = model.unused_parameters
    for name in LAW_PARAMETER_NAMES:
        law[name] = 0.0 if name in unused_names else getattr(model, name) or 0.0
    for name, value in constants.items():
        law[name] = value
    law["min_stiffness"], law["max_stiffness"] = model.stiffness_bounds
    law["stiffness_sign"] = 1 if model.stiffness_sign == "plus" else -1
    law["is_dynamic"] = model.protein == "dynamic"
    law["learns_stiffness"] = model.learns_stiffness
    for name, function in (("user_rule", model.rule), ("user_tension", model.tension)):
        if isinstance(function, UserFunction):
            law[name] = get_law_address(function, extended)
    return extended.view(np.uint8)[: LAW_DTYPE.itemsize].view(LAW_DTYPE)
