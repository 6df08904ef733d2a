"""Goals for the moduli of a periodic network, and the response through which protocols pursue them.

C is the elastic tensor and S is its inverse. Under the uniaxial stress a, the strain is S a, and Poisson's
ratio is nu = -b' S a / (a' S a), where b reads the transverse strain. Its residual is nu minus the goal. A
modulus is a sum of f' C f over strains f, and its residual is its ratio to the goal, minus 1.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from solver.core.arrays import Floats
from solver.errors import RunError
from solver.learning import solvers
from solver.learning.state.moduli import (
    ZERO_MODULUS,
    build_bulk_strains,
    build_shear_strains,
    compute_dyads,
)

if TYPE_CHECKING:
    from solver.learning.state.network import NetworkState

_ISOTROPIC_LOAD_COUNT = {2: 12, 3: 24}
_TRANSVERSE_ANGLES = np.pi * np.arange(3) / 3  # about each load in 3D
MIN_REDUNDANCY = 1e-3  # removing an edge with less counts as creating a floppy mode


class ElasticGoals(NamedTuple):
    """The goals of one task. Stresses and strains are rows in Voigt notation."""

    poisson_ratio: float
    loads: Floats  # a, for each residual of Poisson's ratio
    readouts: Floats  # b
    modulus_strains: list[Floats]  # f / sqrt(goal), for each modulus that has a goal


def build_goals(
    dimension: int,
    poisson_ratio: float | None,
    is_isotropic: bool,
    bulk_modulus: float | None,
    shear_modulus: float | None,
) -> ElasticGoals:
    """Return the goals for the values that are not None."""
    along, across = _sample_directions(dimension) if is_isotropic else np.eye(dimension)[:2, None]
    count = 0 if poisson_ratio is None else len(along)
    moduli = ((build_bulk_strains, bulk_modulus), (build_shear_strains, shear_modulus))
    return ElasticGoals(
        poisson_ratio or 0.0,
        compute_dyads(along[:count]),
        compute_dyads(across[:count]),
        [build_strains(dimension) / goal**0.5 for build_strains, goal in moduli if goal],
    )


def _sample_directions(dimension: int) -> tuple[Floats, Floats]:
    """Return evenly spread unit vectors of the load, and of the transverse strain. The first are x and y."""
    indices = np.arange(_ISOTROPIC_LOAD_COUNT[dimension])
    if dimension == 2:
        cosine, sine = np.cos(np.pi * indices / len(indices)), np.sin(np.pi * indices / len(indices))
        return np.column_stack([cosine, sine]), np.column_stack([-sine, cosine])
    height, azimuth = indices / len(indices), np.pi * (3 - 5**0.5) * indices  # a Fibonacci hemisphere
    radius = np.sqrt(1 - height**2)
    along = np.column_stack([radius * np.cos(azimuth), radius * np.sin(azimuth), height])
    east = np.column_stack([-np.sin(azimuth), np.cos(azimuth), 0 * height])
    across = [np.cos(angle) * east + np.sin(angle) * np.cross(along, east) for angle in _TRANSVERSE_ANGLES]
    return np.tile(along, (len(across), 1)), np.concatenate(across)


class ElasticGoalResponse:
    """The `TaskResponse` of the elasticity task. It is linear in the strain, so the state is never loaded.

    The derivative of C by the stiffness of an edge is x x' / V, with its extensions x under the unit strains.
    That omits the change of a prestress.

    Args:
        state: The periodic network at equilibrium.
        goals: The goals.
        input_strain: The strain along x under a uniaxial stress. Every free state has that one's energy.

    Attributes:
        elasticity: The tensor and the extensions.
        compliance: S.
        residuals: Those of Poisson's ratio, and then those of the moduli.
    """

    def __init__(self, state: NetworkState, goals: ElasticGoals, input_strain: float) -> None:
        self.state, self._goals, self._input_strain = state, goals, input_strain
        self.elasticity = solvers.ElasticResponse(state)
        self._update_residuals()

    def _update_residuals(self) -> None:
        goals, tensor = self._goals, self.elasticity.tensor
        eigenvalues = np.linalg.eigvalsh(tensor + tensor.T)
        scale = self.state.typical_stiffness * self.state.spacing ** (2 - self.state.dimension)
        if eigenvalues[0] <= ZERO_MODULUS * max(eigenvalues[-1], scale):
            raise RunError(
                "the network does not resist every strain of its box: its elastic tensor is not positive "
                "definite. The elasticity task needs a rigid network, with more edges or less compression."
            )
        self.compliance = np.linalg.inv(tensor)
        self._load_strains = goals.loads @ self.compliance.T
        self._axial = (goals.loads * self._load_strains).sum(axis=1)
        self._ratios = -(goals.readouts * self._load_strains).sum(axis=1) / self._axial
        # The strain that moves the transverse output at a constant axial strain: S' (b + nu a)
        self._adjoints = (goals.readouts + self._ratios[:, None] * goals.loads) @ self.compliance
        moduli = [((strains @ tensor) * strains).sum() - 1 for strains in goals.modulus_strains]
        self.residuals = np.append(self._ratios - goals.poisson_ratio, moduli)

    def _compute_tensor_derivatives(self) -> Floats:
        """Return d(residual)/dC, with the axes (residual, row, column)."""
        ratios = np.einsum("ru,rv,r->ruv", self._adjoints, self._load_strains, 1 / self._axial)
        return np.array([*ratios, *(strains.T @ strains for strains in self._goals.modulus_strains)])

    def compute_gradient(self) -> Floats:
        """Return d(sum of squared residuals / 2)/dk for each edge."""
        extensions = self.elasticity.extensions
        weights = np.tensordot(self.residuals, self._compute_tensor_derivatives(), 1)
        return np.einsum("ev,ev->e", extensions @ weights, extensions) / self.elasticity.volume

    def compute_output_change(self, change: Floats) -> Floats:
        """Return the first-order change of the residuals for dk = `change`."""
        extensions = self.elasticity.extensions
        tensor_change = (extensions.T * change) @ extensions / self.elasticity.volume
        return np.tensordot(self._compute_tensor_derivatives(), tensor_change)

    def list_load_cases(self) -> tuple[Floats, Floats]:
        """Return the box strain of each free state, and its change when the output is clamped at the goal.

        For Poisson's ratio, the input is the axial strain and the output is the transverse strain. For a
        modulus, the input is a stress and the output is the strain.
        """
        ratio_count = len(self._ratios)
        output_compliances = (self._goals.readouts * self._adjoints).sum(axis=1)
        shifts = self.residuals[:ratio_count] * self._axial / output_compliances
        cases = [
            (strain[None], change[None])
            for strain, change in zip(self._load_strains, shifts[:, None] * self._adjoints, strict=True)
        ]
        for strains, residual in zip(self._goals.modulus_strains, self.residuals[ratio_count:], strict=True):
            cases.append((strains, residual * strains))
        scales = [
            self._input_strain
            / np.sqrt(self.compliance[0, 0] * ((free @ self.elasticity.tensor) * free).sum())
            for free, _ in cases
        ]
        free_strains, changes = np.concatenate(
            [scale * np.array(case) for scale, case in zip(scales, cases, strict=True)], axis=1
        )
        return free_strains, changes

    @property
    def strains(self) -> Floats:
        """Each edge's extension in the free state, or its root mean square over several free states."""
        return self.solve_clamped_strains(0.0)

    def solve_clamped_strains(self, nudge: float) -> Floats:
        """Return `strains` with each output clamped the fraction `nudge` of the way to its goal."""
        free_strains, changes = self.list_load_cases()
        extensions = self.elasticity.extensions @ (free_strains + nudge * changes).T
        return extensions[:, 0] if len(changes) == 1 else np.sqrt((extensions**2).mean(axis=1))

    def compute_contrast(self, nudge: float) -> Floats:
        """Return d(E_clamped - E_free)/dk for each edge, summed over the load cases."""
        free, changes = (self.elasticity.extensions @ strains.T for strains in self.list_load_cases())
        return (nudge * changes * (free + nudge * changes / 2)).sum(axis=1)

    def restore_equilibrium(self) -> None:
        """Relax the nodes after the edges changed. Only a prestressed network moves."""
        solvers.relax_network(self.state)

    def predict_removal_errors(self, redundancies: Floats) -> Floats:
        """Return the norm of the residuals without each edge; infinite if the box would become floppy.

        The removal subtracts w x x' from C, with w = k / (V s), and adds w S x x' S / (1 - w x' S x) to S.
        """
        goals, extensions = self._goals, self.elasticity.extensions
        stiffness = self.elasticity.get_edge_stiffnesses() / self.elasticity.volume
        strains = self.compliance @ extensions.T
        free_box_redundancies = redundancies - stiffness * np.einsum("ve,ev->e", strains, extensions)
        weights = stiffness / np.maximum(free_box_redundancies, MIN_REDUNDANCY)
        axial, transverse = goals.loads @ strains, goals.readouts @ strains
        ratios = ((self._ratios * self._axial)[:, None] - weights * transverse * axial) / (
            self._axial[:, None] + weights * axial**2
        )
        squared_errors = ((ratios - goals.poisson_ratio) ** 2).sum(axis=0)
        weights = stiffness / np.maximum(redundancies, MIN_REDUNDANCY)
        for rows, residual in zip(goals.modulus_strains, self.residuals[len(ratios) :], strict=True):
            squared_errors += (residual - weights * ((rows @ extensions.T) ** 2).sum(axis=0)) ** 2
        return np.where(free_box_redundancies > MIN_REDUNDANCY, np.sqrt(squared_errors), np.inf)

    def remove_edge(self, edge: int) -> None:
        """Update this response of a network without prestress for the removal of `edge`."""
        self.elasticity.remove_edge(edge)
        self._update_residuals()
