"""Replaces tangents by secants in the Jacobian where Newton's method would otherwise overshoot.

This changes the number of iterations in an implicit step, but not its solution.
"""

from math import sqrt

from solver.core.arrays import Floats
from solver.learning.linear.schur import compute_motor_step, compute_step_constants
from solver.learning.model.equations import set_extensions
from solver.learning.model.kernel_decorators import callback, formula, subroutine
from solver.learning.model.laws import compute_rest_length_rate
from solver.learning.model.system import System, split_blocks

# The tolerance on a root is the sum of these two.
_RAMP_TOLERANCE = 0.02  # fraction of the ramp's width
_CHANGE_TOLERANCE = 1e-5  # fraction of the change in the active force

_Equation = tuple[float, float, float, float]  # F, f(F), open_loop and feedback


@callback
def apply_secants(system: System, h: float, y: Floats, b: Floats) -> None:
    """Overwrite derivatives of the last evaluation, at `y`, for the Newton iteration (I - h J) z = `b`."""
    law = system.law[0]
    _, motors, _, protein = split_blocks(system, y)
    _apply_protein_secants(system, protein)
    if law.is_learning and not law.learns_stiffness:
        _apply_threshold_secants(system, h, motors, b)


@subroutine
def _apply_protein_secants(system: System, protein: Floats) -> None:
    """Linearise the protein law between the current iterate and the expected solution.

    With stiff springs, a small error in a predicted position gives a strain rate r far above the true one.
    The secant ends at the steady state of n or, for the cubic protein, at r = 0.
    """
    law, derivatives = system.law[0], system.derivatives
    if law.is_dynamic:
        # dn/dt = kun (1 - a), and ln a is linear in r. The secant is the logarithmic mean of a and 1.
        kun = law.protein_unbinding
        for e in range(len(protein)):
            a = -derivatives.protein_protein[e] * (1 + protein[e]) / kun
            secant_ratio = (1 + a + 4 * sqrt(abs(a))) / (6 * a)
            derivatives.protein_protein[e] *= secant_ratio
            derivatives.protein_rate[e] *= secant_ratio
    else:
        # (beta r - b2 r^2 + b3 r^3) / r
        beta, b2, b3 = law.mechanosensitivity, law.quadratic_sensitivity, law.cubic_sensitivity
        for e in range(len(protein)):
            r = system.strain_rate[e]
            derivatives.motors_rate[e] = system.intact[e] * (beta - r * (b2 - r * b3))


@subroutine
def _apply_threshold_secants(system: System, h: float, motors: Floats, b: Floats) -> None:
    """Linearise the learning rule across the threshold's ramp, where tangents make the iterates oscillate.

    With the nodes fixed, the change s of an edge's active force F = xi m solves

        s = open_loop - feedback [f(F + s) - f(F)],    f = dL0/dt.

    If the tangent's s does not satisfy this equation, the secant to its root replaces the tangent.
    """
    law, derivatives = system.law[0], system.derivatives
    constants, xi = compute_step_constants(system, h), law.contractility
    b_nodes, b_motors, _, b_protein = split_blocks(system, b)
    set_extensions(system, b_nodes, system.extension)

    open_loop, feedback, tangent_change = system.extension, system.load, system.unused
    for e in range(len(motors)):
        change, by_rho, _ = compute_motor_step(derivatives, e, constants, b_motors[e], b_protein[e])
        open_loop[e] = xi * (change - by_rho * system.extension[e])
        feedback[e] = system.plastic[e] * h * xi * by_rho
        tangent_change[e] = open_loop[e] / (1 + h * by_rho * derivatives.rule_motors[e])

    # The constant makes the bisection terminate when the ramp has zero width.
    min_tolerance = _RAMP_TOLERANCE * (law.ramp_end - law.ramp_start) + 1e-100
    for e in range(len(motors)):
        force = xi * motors[e]
        tolerance = min_tolerance + _CHANGE_TOLERANCE * abs(open_loop[e])
        equation = (force, compute_rest_length_rate(system, e, force), open_loop[e], feedback[e])
        if abs(_compute_residual(system, e, equation, tangent_change[e])) > tolerance and feedback[e] > 0:
            root = _find_root(system, e, equation, tolerance)
            if root != 0:
                derivatives.rule_motors[e] = xi * (open_loop[e] - root) / (feedback[e] * root)


@formula
def _compute_residual(system: System, e: int, equation: _Equation, change: float) -> float:
    """Return s - open_loop + feedback [f(F + s) - f(F)] at s = `change`."""
    force, rate, open_loop, feedback = equation
    return change - open_loop + feedback * (compute_rest_length_rate(system, e, force + change) - rate)


@subroutine
def _find_root(system: System, e: int, equation: _Equation, tolerance: float) -> float:
    """Bisect between 0 and open_loop. Return 0 if a user-defined rule has no root in that interval."""
    start, end = 0.0, equation[2]
    start_residual, end_residual = -end, _compute_residual(system, e, equation, end)
    if not start_residual * end_residual <= 0 < abs(start_residual):
        return 0.0
    while abs(end - start) > tolerance:
        middle = (start + end) / 2
        middle_residual = _compute_residual(system, e, equation, middle)
        if middle_residual * start_residual > 0:
            start, start_residual = middle, middle_residual
        else:
            end, end_residual = middle, middle_residual
    return start + (end - start) * start_residual / (start_residual - end_residual)
