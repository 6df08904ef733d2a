"""The linear elasticity of a periodic network at equilibrium, and its equilibria in a strained box.

Under a strain e, an edge with the length L and the direction n has the extension x = L n' e n + n' du, where
du is the relative non-affine displacement of its nodes. With its tension T and k = dT/dL, the energy's second
derivative with respect to the Lagrangian strain is, in a box of volume V,

    sum of [(k - T / L) x x' + (T / L) du' du] / V,

at the du that makes it stationary. The terms of the prestress turn that into d(Cauchy stress)/d(strain).
"""

from math import ceil

import numpy as np

from solver.core.arrays import Booleans, Floats
from solver.errors import RunError
from solver.learning.solvers.edge_removal import HessianInverse
from solver.learning.solvers.equilibrium import relax_network
from solver.learning.state.moduli import (
    VOIGT_PAIRS,
    ZERO_MODULUS,
    Moduli,
    build_unit_strains,
    compute_dyads,
    convert_to_strain_matrix,
)
from solver.learning.state.network import NetworkState
from solver.network.periodic import compute_volume

_MAX_STRAIN_INCREMENT = 0.01
_STRAIN_TOLERANCE = 1e-9  # of a free component
_MAX_FREE_STRAIN_ITERATIONS = 200
_MAX_NEGLIGIBLE_PRESTRAIN = 1e-9  # T / (k L)


class ElasticResponse:
    """Linearises a periodic `state`, which is at equilibrium, with one solve for each unit strain.

    Attributes:
        volume: V, the volume or the area of the box.
        stress: The Cauchy stress, sum of T L n n' / V.
        tensor: The elastic tensor C in Voigt notation.
        extensions: x (length), with a row for each edge and a column for each unit strain.
        displacements: The flat non-affine displacement (length), with a row for each unit strain.
        has_prestress: Whether any edge has a tension.
    """

    def __init__(self, state: NetworkState) -> None:
        system = state.system
        self._inverse = inverse = HessianInverse.from_state(state)
        directions, node_count = inverse.directions, len(system.is_pinned)
        across = system.tension / system.length
        along = inverse.stiffness - across
        self.has_prestress = np.abs(across).max() > _MAX_NEGLIGIBLE_PRESTRAIN * state.typical_stiffness
        self.volume = compute_volume(state.springs.box)
        self.stress = (directions.T * (system.tension * system.length)) @ directions / self.volume

        def sum_node_forces(tensions: Floats) -> Floats:
            components = [
                np.bincount(system.first, force, node_count) - np.bincount(system.second, force, node_count)
                for force in tensions * directions.T
            ]
            return np.column_stack(components).ravel()

        affine = system.length[:, None] * compute_dyads(directions)
        self.displacements = np.array(
            [inverse.solve_displacement(sum_node_forces(along * extensions)) for extensions in affine.T]
        )
        relative = np.stack([inverse.compute_relative_motion(row) for row in self.displacements], axis=1)
        self.extensions = affine + np.einsum("evi,ei->ev", relative, directions)
        energy = (self.extensions.T * along) @ self.extensions
        energy += np.tensordot(relative * across[:, None, None], relative, ((0, 2), (0, 2)))
        self.tensor = energy / self.volume + _compute_prestress_terms(self.stress)

    def get_moduli(self) -> Moduli:
        """Return the moduli of the current tensor."""
        return Moduli.from_tensor(self.tensor, self.stress)

    def get_edge_stiffnesses(self) -> Floats:
        """Return dT/dL of each edge, which is 0 for a removed one."""
        return self._inverse.stiffness

    def remove_edge(self, edge: int) -> None:
        """Apply the removal of `edge`: C -= k x x' / (V s). It is exact without a prestress."""
        removal, extension = self._inverse.remove_edge(edge), self.extensions[edge].copy()
        self.tensor = self.tensor - removal.weight / self.volume * np.outer(extension, extension)
        self.extensions += removal.weight * np.outer(removal.extensions, extension)
        self.displacements += removal.weight * np.outer(extension, removal.displacement)


def _compute_prestress_terms(stress: Floats) -> Floats:
    """Return the stress's change by the geometry alone, e s + s e - s trace(e), for each unit strain e."""
    strains = build_unit_strains(len(stress))
    changes = strains @ stress + stress @ strains - stress * np.einsum("vii->v", strains)[:, None, None]
    return np.einsum("uij,vij->uv", strains, changes)


def strain_box(state: NetworkState, strain: Floats) -> None:
    """Deform the box of an equilibrium quasi-statically by I + `strain`. Pinned nodes move with the box.

    A component of `strain` that is NaN is free: it takes the value at which that stress component is zero.
    """
    initial_box, is_free = state.springs.box, np.isnan(strain)
    imposed, free_strain = np.where(is_free, 0.0, strain), np.zeros_like(strain)
    is_free_component = is_free[tuple(np.transpose(VOIGT_PAIRS[state.dimension]))]
    increment_count = max(ceil(np.abs(imposed).max() / _MAX_STRAIN_INCREMENT), 1)
    for increment in range(1, increment_count + 1):
        for _ in range(_MAX_FREE_STRAIN_ITERATIONS):
            deformation = np.eye(state.dimension) + imposed * increment / increment_count + free_strain
            state.set_box(initial_box @ deformation.T)
            relax_network(state).check_collapse()
            step = _compute_free_strain_step(state, is_free_component) if is_free.any() else 0 * strain
            if np.abs(step).max() < _STRAIN_TOLERANCE:
                break
            free_strain += step * min(1, _MAX_STRAIN_INCREMENT / np.abs(step).max())
        else:
            raise RunError("the free components of the strain reach no state of zero stress.")


def _compute_free_strain_step(state: NetworkState, is_free: Booleans) -> Floats:
    """Return Newton's step, as a strain matrix, towards zero stress in the Voigt components `is_free`."""
    response = ElasticResponse(state)
    stress = np.einsum("vij,ij->v", build_unit_strains(state.dimension), response.stress)
    # The shift keeps the step finite, and directed against the stress, along a strain that costs no energy.
    shift = ZERO_MODULUS * 100 * state.typical_stiffness * state.spacing ** (2 - state.dimension)
    stiffness = (response.tensor + shift * np.eye(len(stress)))[np.ix_(is_free, is_free)]
    step = np.zeros(len(stress))
    step[is_free] = -np.linalg.solve(stiffness, stress[is_free])
    return convert_to_strain_matrix(step, state.dimension)
