"""One Newton step: the minimum of the local model, bounded by a quartic penalty on the nodes' rotations.

The model's Hessian is indefinite near buckling. The penalty, weight sum |rotation|^4 / 4, gives the model a
minimum all the same, and keeps it where the model is accurate. Nonlinear conjugate gradients find it.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from solver.core.arrays import Floats
from solver.mechanics.large_strain.energy import LocalModel
from solver.mechanics.large_strain.preconditioner import Preconditioner
from solver.numerics.jit import kernel

_MAX_ITERATIONS = 25
_RELATIVE_TOLERANCE = 3e-3  # of an iteration's decrease, against that of the whole step
_CURVATURE_ITERATIONS = 15


class Step(NamedTuple):
    """A minimum of the penalised model."""

    motion: Floats  # (dof)
    penalty: float  # force um
    multipliers: Floats  # the forces of the constraints at that minimum
    iteration_count: int


def compute_model_change(model: LocalModel, motion: Floats) -> float:
    """Return the change of energy (force um) that `model` predicts for `motion`."""
    energy_of = model.law.compute_energy
    contact_change = energy_of(model.overlap + model.overlap_jacobian @ motion) - energy_of(model.overlap)
    return float(motion @ (model.gradient + model.hessian @ motion / 2) + contact_change.sum())


def minimise_model(
    model: LocalModel,
    preconditioner: Preconditioner,
    rotations: csr_array,
    weight: float,
    start: Floats,
    first_direction: Floats | None = None,
) -> Step:
    """Return the minimum that is reached from the motion `start`, along motions that the constraints allow.

    `rotations` selects the three rotations of each node, and `weight` (force um) scales the penalty.
    """
    motion = start.copy()
    force = -model.gradient - model.hessian @ motion
    overlap = model.overlap + model.overlap_jacobian @ motion
    spin = (rotations @ motion).reshape(-1, 3)
    contact_transpose, rotation_transpose = model.overlap_jacobian.T, rotations.T
    direction, previous_residual, previous_norm, total_decrease = np.zeros_like(motion), 0 * force, 1.0, 0.0
    for iteration in range(_MAX_ITERATIONS + 1):
        moments = weight * np.einsum("ij,ij->i", spin, spin)[:, None] * spin
        residual = (
            force
            - contact_transpose @ model.law.compute_force(overlap)
            - rotation_transpose @ moments.ravel()
        )
        descent, multipliers = preconditioner.solve_constrained(residual)
        norm = float(descent @ residual)
        if iteration == 0 and first_direction is not None:
            direction, norm = first_direction, np.inf
        elif iteration == _MAX_ITERATIONS or norm / 2 <= _RELATIVE_TOLERANCE * total_decrease or norm <= 0:
            break
        else:  # Polak and Ribiere's rule
            direction = descent + max(0.0, (norm - descent @ previous_residual) / previous_norm) * direction
        previous_residual, previous_norm = residual, norm

        stiffness = model.hessian @ direction
        d_overlap, d_spin = model.overlap_jacobian @ direction, (rotations @ direction).reshape(-1, 3)
        line = (-float(force @ direction), float(direction @ stiffness), weight, *model.law)
        length, decrease = _search_line(*line, spin, d_spin, overlap, d_overlap)
        motion += length * direction
        force -= length * stiffness
        overlap += length * d_overlap
        spin += length * d_spin
        total_decrease += decrease
    penalty = weight * float(np.sum(np.einsum("ij,ij->i", spin, spin) ** 2)) / 4
    return Step(motion, penalty, multipliers, iteration)


def find_negative_curvature(
    model: LocalModel, preconditioner: Preconditioner, force: Floats
) -> Floats | None:
    """Return a motion along which the model is concave, or None if conjugate gradients for `force` find none.

    At a saddle point, such as a straight column above its buckling load, the gradient shows no way down.
    """
    contact_stiffness, jacobian = model.law.compute_stiffness(model.overlap), model.overlap_jacobian
    direction = preconditioner.solve_constrained(force)[0]
    norm = first_norm = float(direction @ force)
    for _ in range(_CURVATURE_ITERATIONS):
        if norm <= 1e-8 * first_norm:
            break
        stiffness = model.hessian @ direction + jacobian.T @ (contact_stiffness * (jacobian @ direction))
        curvature = float(direction @ stiffness)
        if curvature <= 0:
            return direction
        force = force - norm / curvature * stiffness
        descent = preconditioner.solve_constrained(force)[0]
        previous_norm, norm = norm, float(descent @ force)
        direction = descent + norm / previous_norm * direction
    return None


@kernel
def _search_line(
    slope: float,
    curvature: float,
    weight: float,
    distance: float,
    stiffness: float,
    spin: Floats,
    d_spin: Floats,
    overlap: Floats,
    d_overlap: Floats,
) -> tuple[float, float]:
    """Return a length a that minimises the model along a direction, and the decrease that it gives.

    The quadratic and the penalty are the polynomial c1 a + c2 a^2 + c3 a^3 + c4 a^4. The root of the whole
    derivative is found by Newton's method within a bracket.
    """
    c1, c2, c3, c4 = slope, curvature / 2, 0.0, 0.0
    for node in range(len(spin)):
        ss = spin[node, 0] ** 2 + spin[node, 1] ** 2 + spin[node, 2] ** 2
        sd = (
            spin[node, 0] * d_spin[node, 0]
            + spin[node, 1] * d_spin[node, 1]
            + spin[node, 2] * d_spin[node, 2]
        )
        dd = d_spin[node, 0] ** 2 + d_spin[node, 1] ** 2 + d_spin[node, 2] ** 2
        c1 += weight * ss * sd
        c2 += weight * (sd * sd + ss * dd / 2)
        c3 += weight * sd * dd
        c4 += weight * dd * dd / 4

    length, low, high, sign, first_derivative, first_energy, energy = 0.0, 0.0, np.inf, 1.0, 0.0, 0.0, 0.0
    for iteration in range(100):
        a = sign * length
        energy = a * (c1 + a * (c2 + a * (c3 + a * c4)))
        derivative = c1 + a * (2 * c2 + a * (3 * c3 + a * 4 * c4))
        second_derivative = 2 * c2 + a * (6 * c3 + a * 12 * c4)
        for contact in range(len(overlap)):
            delta = max(overlap[contact] + a * d_overlap[contact], 0.0)
            hardening = 16 * (delta / distance) ** 2
            energy += stiffness * delta**2 * (0.5 + hardening / 4)
            derivative += stiffness * delta * (1 + hardening) * d_overlap[contact]
            second_derivative += stiffness * (delta > 0) * (1 + 3 * hardening) * d_overlap[contact] ** 2
        if iteration == 0:
            sign, first_derivative, first_energy = -1.0 if derivative > 0 else 1.0, abs(derivative), energy
        derivative *= sign
        is_flat = abs(derivative) <= 1e-4 * first_derivative and second_derivative > 0
        if is_flat or high - low <= 1e-6 * low:
            break
        if derivative > 0:
            high = length
        else:
            low = length
        length = length - derivative / second_derivative if second_derivative > 0 else np.inf
        if not low < length < high:
            length = (low + high) / 2 if high < np.inf else max(2 * low, 1.0)
    return sign * length, first_energy - energy
