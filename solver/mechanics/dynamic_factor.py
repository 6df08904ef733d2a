"""Factorisation of the dynamic stiffness matrix K - omega^2 M + i diag(h).

There is no pivoting and the springs are capped, so each factor is verified on a random load.
"""

from functools import cached_property

import numpy as np

from solver.core.arrays import Floats
from solver.core.heartbeat import send_heartbeat
from solver.errors import RunError
from solver.mechanics.structure import Structure
from solver.numerics.block_ldl import BAD_PIVOT, factorise_ldl, solve_ldl
from solver.numerics.block_pattern import Numbers, scatter_blocks

FACTOR_TOLERANCE = 1e-4
# Multiples of the cap to try in order. Rounding errors accumulate along a member of thousands of beams,
# which therefore needs a lower cap.
CAP_SCALES = (1, 1e-2, 1e-4, 1e2)


class DynamicFactor:
    """The block LDL^T of K - omega^2 M + i diag(h), whose inverse is the Green's function G.

    Args:
        structure: Supplies K and M.
        omega_squared: The squared angular frequency, in 1/time^2.
        drag: h for each dof of one node, or None for a real matrix.
        cap_scale: Multiplies the stiffness cap.
        reuse_storage: Overwrite the structure's previous factor that set this, which becomes invalid.
    """

    def __init__(
        self,
        structure: Structure,
        omega_squared: float,
        drag: Floats | None,
        cap_scale: float,
        reuse_storage: bool = False,
    ) -> None:
        self.structure, self.omega_squared = structure, omega_squared
        self.capped = structure.compute_capped_springs(omega_squared, cap_scale)
        self._corrected_springs = structure.compute_corrected_springs(self.capped)
        self._blocks = structure.assemble_blocks(self.capped, omega_squared)
        self._reuse_storage = reuse_storage
        self.factorise_with_drag(drag)

    def factorise_with_drag(self, drag: Floats | None) -> None:
        """Replace the factor by that of the same K - omega^2 M with `drag`."""
        self.drag, self.pattern = drag, self.structure.pattern
        dtype = float if drag is None else complex
        self.structure.require_memory(1 if drag is None else 2)
        self.values = (
            self.structure.get_storage(0, dtype)
            if self._reuse_storage
            else self.pattern.allocate_values(dtype)
        )
        scatter_blocks(self.pattern, *self._blocks, self.values)
        if drag is not None:
            self.values[self.pattern.node_slot] += 1j * np.diag(drag)
        self.negative_pivot_count = factorise_ldl(self.pattern, self.values)

    def solve_system(self, load: Numbers) -> Numbers:
        """Return G `load` for the capped springs."""
        displacement = load.astype(self.values.dtype)
        solve_ldl(self.pattern, self.values, displacement)
        return displacement

    def solve_with_correction(self, load: Floats) -> tuple[Numbers, Numbers]:
        """Return G `load` for the capped springs, and its first-order correction for the true springs."""
        structure, displacement = self.structure, self.solve_system(load)
        elastic_force = structure.nodal_force @ (
            self._corrected_springs * (structure.extension @ displacement)
        )
        residual = load - elastic_force + self.omega_squared * (structure.mass @ displacement)
        if self.drag is not None:
            residual -= 1j * (self.drag * displacement.reshape(-1, len(self.drag))).ravel()
        return displacement, self.solve_system(residual)

    @cached_property
    def random_response(self) -> tuple[Numbers, Numbers]:
        """The result of `solve_with_correction` for standard normal forces with no moments."""
        structure = self.structure
        load = np.random.default_rng(0).standard_normal((len(structure.free_nodes), structure.dofs_per_node))
        return self.solve_with_correction((load * structure.is_translation).ravel())

    @cached_property
    def error(self) -> float:
        """An estimate of the relative error of G, from the translations of `random_response`."""
        if self.negative_pivot_count == BAD_PIVOT:
            return np.inf
        solution_norm, correction_norm = (
            np.linalg.norm(
                vector.reshape(-1, self.structure.dofs_per_node)[:, : self.structure.frame.dimension]
            )
            for vector in self.random_response
        )
        return float(correction_norm / solution_norm)


def factorise_dynamic_matrix(
    structure: Structure, omega_squared: float, drag: Floats | None = None, reuse_storage: bool = False
) -> DynamicFactor:
    """Return the factor with the first of CAP_SCALES that meets FACTOR_TOLERANCE, or else the best one."""
    errors = []
    for cap_scale in CAP_SCALES:
        send_heartbeat()
        factor = DynamicFactor(structure, omega_squared, drag, cap_scale, reuse_storage)
        if factor.error <= FACTOR_TOLERANCE:
            return factor
        errors.append(factor.error)
        del factor  # two factors may not fit in memory
    if min(errors) < np.inf:
        return DynamicFactor(structure, omega_squared, drag, CAP_SCALES[np.argmin(errors)], reuse_storage)
    raise RunError(
        f"K - omega^2 M has a zero pivot at omega^2 = {omega_squared:.17g}. Change that value slightly."
    )
