"""The constitutive laws of an edge: its tension, its learning rule, and its motor and protein kinetics.

The unit of time is the friction coefficient divided by the default stiffness. The strain e = L - L0 is a
length, and r = de/dt. If `linearise` is true, a function also stores its entries of `system.derivatives`.
"""

from math import copysign, expm1
from typing import Any

from solver.core.arrays import Floats
from solver.learning.model.kernel_decorators import formula, subroutine
from solver.learning.model.system import System
from solver.learning.model.user_calls import call_user_law, differentiate_user_law

_MAX_SERIES_ARGUMENT = 0.01  # up to this |x|, six Taylor terms give exp(x) - 1 to machine precision


@formula
def gate(signal: float, model: Any) -> float:
    """Apply the learning threshold: g(x) is x if |x| exceeds the threshold, and 0 otherwise.

    Args:
        signal: The value x, such as an edge's active force.
        model: The rule's second argument, which holds the threshold.

    Example:
        >>> def creeping(edge, model):
        ...     return model.learning_rate * solver.gate(edge.active_force, model) + 1e-6 * edge.strain
        >>> run = solver.train(cycles=5, model={"rule": creeping})
    """
    return _evaluate_gate(signal, model.ramp_start, model.ramp_end)[0]


@formula
def _evaluate_gate(signal: float, ramp_start: float, ramp_end: float) -> tuple[float, float]:
    """Return g(signal) and its derivative.

    A linear ramp joins (ramp_start, 0) to (ramp_end, ramp_end). The two are equal for a hard threshold.
    """
    magnitude = abs(signal)
    ramp_slope = ramp_end / max(ramp_end - ramp_start, 1e-300)
    if magnitude >= ramp_end:
        return signal, 1.0
    if magnitude > ramp_start:
        return copysign(ramp_slope * (magnitude - ramp_start), signal), ramp_slope
    return 0.0, 0.0


@subroutine
def set_tensions(system: System, motors: Floats, linearise: bool) -> None:
    """Set the tension of each edge: T = k e + k2 e^2 + k3 e^3 + xi m, or a user-defined law plus xi m."""
    law = system.law[0]
    derivatives = system.derivatives
    xi = law.contractility
    if law.user_tension:
        for e in range(len(motors)):
            if not system.intact[e]:  # a severed edge may have any length, at which the law could raise
                system.tension[e] = 0.0
                derivatives.tension_length[e] = 0.0
                derivatives.tension_learned[e] = 0.0
                continue
            active_force = xi * motors[e]
            spring_force = call_user_law(law.user_tension, system, e, active_force)
            system.tension[e] = spring_force + active_force
            if linearise:
                by_length, _, by_learned = differentiate_user_law(
                    law.user_tension, system, e, active_force, spring_force
                )
                derivatives.tension_length[e] = by_length
                derivatives.tension_learned[e] = by_learned
        return

    k2 = law.quadratic_stiffness
    k3 = law.cubic_stiffness
    learns_stiffness = law.learns_stiffness
    for e in range(len(motors)):
        strain = system.length[e] - system.rest_length[e]
        spring_force = strain * (system.stiffness[e] + strain * (k2 + strain * k3))
        system.tension[e] = system.intact[e] * (spring_force + xi * motors[e])
        if linearise:
            tangent = system.stiffness[e] + strain * (2 * k2 + 3 * strain * k3)
            derivatives.tension_length[e] = system.intact[e] * tangent
            derivatives.tension_learned[e] = system.intact[e] * (strain if learns_stiffness else -tangent)


@subroutine
def set_learning_rates(system: System, motors: Floats, rates: Floats, linearise: bool) -> None:
    """Write dL0/dt or dk/dt of each edge to `rates`, using the model's learning rule."""
    if system.law[0].user_rule:
        _apply_user_rule(system, motors, rates, linearise)
    elif system.law[0].learns_stiffness:
        _apply_stiffness_rule(system, motors, rates, linearise)
    else:
        _apply_rest_length_rule(system, motors, rates, linearise)


@formula
def _apply_rest_length_rule(system: System, motors: Floats, rates: Floats, linearise: bool) -> None:
    law = system.law[0]
    alpha = law.is_learning * law.learning_rate
    xi = law.contractility
    ramp_start = law.ramp_start
    ramp_end = law.ramp_end
    # dL0/dt = alpha g(xi m)
    for e in range(len(motors)):
        gated, gate_derivative = _evaluate_gate(xi * motors[e], ramp_start, ramp_end)
        rates[e] = system.plastic[e] * alpha * gated
        if linearise:
            system.derivatives.rule_motors[e] = system.plastic[e] * alpha * gate_derivative * xi


@formula
def compute_rest_length_rate(system: System, e: int, force: float) -> float:
    """Return dL0/dt of the trainable edge `e` for the active force xi m = `force`."""
    law = system.law[0]
    if law.user_rule:
        return call_user_law(law.user_rule, system, e, force) if system.plastic[e] else 0.0
    return law.learning_rate * gate(force, law)


@formula
def _apply_stiffness_rule(system: System, motors: Floats, rates: Floats, linearise: bool) -> None:
    law = system.law[0]
    derivatives = system.derivatives
    alpha = law.is_learning * law.stiffness_sign * law.learning_rate
    xi = law.contractility
    c = 2 * law.learning_rate * xi * law.mechanosensitivity / law.motor_unbinding
    c *= law.motor_binding if law.is_dynamic else 1.0
    ramp_start = law.ramp_start
    ramp_end = law.ramp_end
    min_stiffness = law.min_stiffness
    max_stiffness = law.max_stiffness
    # dk/dt = -alpha g(e xi m) k / (k + c e^2), with c = 2 alpha xi beta kn / ku.
    # Without the limiter k / (k + c e^2), an edge is unstable when c e^2 / 2 > k.
    for e in range(len(motors)):
        k = system.stiffness[e]
        strain = system.length[e] - system.rest_length[e]
        gated, gate_derivative = _evaluate_gate(strain * xi * motors[e], ramp_start, ramp_end)
        reciprocal = 1 / (k + c * strain**2)
        gain = system.plastic[e] * alpha * reciprocal
        gain *= _is_rate_feasible(k, gain * gated, min_stiffness, max_stiffness)
        rates[e] = gain * k * gated
        if linearise:
            by_strain = gate_derivative * xi * motors[e] - 2 * c * strain * gated * reciprocal
            derivatives.rule_motors[e] = gain * k * gate_derivative * strain * xi
            derivatives.rule_length[e] = gain * k * by_strain
            derivatives.rule_learned[e] = gain * gated * (1 - k * reciprocal)


@formula
def _apply_user_rule(system: System, motors: Floats, rates: Floats, linearise: bool) -> None:
    law = system.law[0]
    derivatives = system.derivatives
    for e in range(len(motors)):
        force = law.contractility * motors[e]
        is_active = law.is_learning * system.plastic[e]
        rate = call_user_law(law.user_rule, system, e, force) if is_active else 0.0
        if law.learns_stiffness:
            is_active *= _is_rate_feasible(system.stiffness[e], rate, law.min_stiffness, law.max_stiffness)
        rates[e] = rate if is_active else 0.0
        if linearise and is_active:
            by_length, by_force, by_learned = differentiate_user_law(law.user_rule, system, e, force, rate)
            derivatives.rule_length[e] = by_length
            derivatives.rule_motors[e] = by_force * law.contractility
            derivatives.rule_learned[e] = by_learned
        elif linearise:
            derivatives.rule_length[e] = 0.0
            derivatives.rule_motors[e] = 0.0
            derivatives.rule_learned[e] = 0.0


@formula
def _is_rate_feasible(value: float, rate: float, lower_bound: float, upper_bound: float) -> bool:
    """Return False if `value` is at a bound and `rate` points outwards."""
    return ((value > lower_bound) | (rate >= 0)) & ((value < upper_bound) | (rate <= 0))


@subroutine
def set_instant_motor_rates(system: System, motors: Floats, motor_rates: Floats, linearise: bool) -> None:
    """Write dm/dt to `motor_rates`, for a protein that follows the strain rate instantaneously."""
    law = system.law[0]
    beta = law.mechanosensitivity
    b2 = law.quadratic_sensitivity
    b3 = law.cubic_sensitivity
    ku = law.motor_unbinding
    # dm/dt = beta r - b2 r^2 + b3 r^3 - ku m
    for e in range(len(motors)):
        r = system.strain_rate[e]
        motor_rates[e] = r * (beta - r * (b2 - r * b3)) - ku * motors[e]
        if linearise:
            system.derivatives.motors_rate[e] = system.intact[e] * (beta - r * (2 * b2 - 3 * r * b3))


@subroutine
def set_dynamic_rates(
    system: System, motors: Floats, protein: Floats, motor_rates: Floats, protein_rates: Floats
) -> None:
    """Write dm/dt and dn/dt for the dynamic protein. Derivatives are always stored: Euler needs them too."""
    law = system.law[0]
    derivatives = system.derivatives
    beta = law.mechanosensitivity
    kun = law.protein_unbinding
    kn = law.motor_binding
    ku = law.motor_unbinding

    # excess = exp(-beta r) - 1. The Taylor series vectorises, and a call to expm1 does not.
    excess = system.load
    large_argument_count = 0
    for e in range(len(motors)):
        x = -beta * system.strain_rate[e]
        excess[e] = x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
        large_argument_count += abs(x) > _MAX_SERIES_ARGUMENT
    if large_argument_count:
        for e in range(len(motors)):
            excess[e] = expm1(-beta * system.strain_rate[e])

    # dn/dt = kun [1 - exp(-beta r) (1 + n)] and dm/dt = kn n - ku m
    for e in range(len(motors)):
        protein_rates[e] = -kun * (protein[e] + excess[e] * (1 + protein[e]))
        motor_rates[e] = kn * protein[e] - ku * motors[e]
    for e in range(len(motors)):
        derivatives.protein_protein[e] = -kun * (1 + excess[e])
        derivatives.protein_rate[e] = system.intact[e] * kun * beta * (1 + excess[e]) * (1 + protein[e])
