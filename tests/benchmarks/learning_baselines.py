"""Baselines for a learning cycle: a fused Euler kernel, and SciPy's BDF."""

import time
from itertools import pairwise

import numpy as np
from numba import njit
from scipy.integrate import solve_ivp

from solver.learning.linear.jacobian import assemble_jacobian
from solver.learning.solvers.implicit import build_absolute_tolerances
from solver.learning.solvers.tolerances import compute_error_control
from tests.benchmarks.timing import measure_cpu_seconds


@njit(fastmath=True, error_model="numpy")
def _take_euler_steps(x, y, first, second, rest, plastic, mobility, target, steps, dt):
    """Integrate the default 2D model with the instant protein. All parameters are compile-time constants."""
    edges = len(first)
    ux, uy, tension, rate, m = (
        np.zeros(edges),
        np.zeros(edges),
        np.zeros(edges),
        np.zeros(edges),
        np.zeros(edges),
    )
    vx, vy = np.zeros(len(x)), np.zeros(len(x))
    for step in range(steps):
        for e in range(edges):
            ux[e], uy[e] = x[second[e]] - x[first[e]], y[second[e]] - y[first[e]]
        for e in range(edges):
            length = np.sqrt(ux[e] ** 2 + uy[e] ** 2)
            ux[e], uy[e], tension[e] = ux[e] / length, uy[e] / length, length - rest[e] + 0.5 * m[e]
        tension[target] += 0.5 * min(step * dt / 20, 1.0) * (tension[target] - 0.5 * m[target] + 0.25)
        vx[:], vy[:] = 0, 0
        for e in range(edges):
            i, j, fx, fy = first[e], second[e], tension[e] * ux[e], tension[e] * uy[e]
            vx[i] += fx
            vy[i] += fy
            vx[j] -= fx
            vy[j] -= fy
        for i in range(len(x)):
            vx[i] *= mobility[i]
            vy[i] *= mobility[i]
            x[i] += dt * vx[i]
            y[i] += dt * vy[i]
        for e in range(edges):
            rate[e] = ux[e] * (vx[second[e]] - vx[first[e]]) + uy[e] * (vy[second[e]] - vy[first[e]])
        for e in range(edges):
            learning = plastic[e] * 2.5 * m[e] * (abs(0.5 * m[e]) >= 1e-6)
            m[e] += dt * (0.1 * (rate[e] - learning) - 0.5 * m[e])
            rest[e] += dt * learning


def time_euler_step(state):
    """Return the CPU seconds of one Euler step, averaged over many. Every step has the same cost."""
    system = state.system
    first, second, plastic, mobility = system.first, system.second, system.plastic, 1.0 - system.is_pinned
    steps = max(10**7 // len(first), 100)

    def run_steps():
        x, y = state.springs.position.T.copy()
        _take_euler_steps(
            x,
            y,
            first,
            second,
            state.springs.rest_length.copy(),
            plastic,
            mobility,
            system.targets[0],
            steps,
            0.01,
        )

    return measure_cpu_seconds(run_steps) / steps


def time_scipy_cycle(run):
    """Return the CPU seconds of one cycle with our kernel and tolerances, excluding Jacobian assembly."""
    parameters, drive = run.parameters, run.parameters.drive
    state = run.build_network_state()
    threshold = parameters.model.threshold
    control = compute_error_control(parameters, state, threshold, parameters.integrator.accuracy)
    state.law["is_learning"] = 1
    # SciPy uses no secants, so it is faster with a wider ramp than ours.
    state.law["ramp_start"], state.law["ramp_end"] = 0.95 * threshold, 1.05 * threshold
    assembly_seconds = 0.0

    def compute_rates(t, y, linearise=False):
        out = np.empty(len(y))
        state.evaluate_rates(state.system, t, np.ascontiguousarray(y), out, linearise)
        return out

    def compute_jacobian(t, y):
        nonlocal assembly_seconds
        start = time.process_time()
        matrix = assemble_jacobian(state.system, compute_rates(t, y, True))
        assembly_seconds += time.process_time() - start
        return matrix

    y, start = state.y.copy(), time.process_time()
    for span in pairwise([0, drive.rise_time, drive.rise_time + control.transient_duration, drive.period]):
        saw = (drive.period / drive.fall_time, -1 / drive.fall_time) if span[0] else (0, 1 / drive.rise_time)
        state.law["drive_level"], state.law["drive_slope"] = saw
        tolerances = control.steady_tolerances if span[1] == drive.period else control.transient_tolerances
        atol = build_absolute_tolerances(state, tolerances)
        y = solve_ivp(
            compute_rates, span, y, "BDF", jac=compute_jacobian, rtol=tolerances.relative, atol=atol
        ).y[:, -1]
    return time.process_time() - start - assembly_seconds
