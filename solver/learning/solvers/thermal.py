"""Euler-Maruyama steps with thermal forces on the nodes: dx = F dt + sqrt(2 kT) dW.

Each step uses the mean of its own normal variate and the previous step's (the Leimkuhler-Matthews scheme).
Linear springs then have exactly kT / 2 in each mode at any stable step. With one variate per step, a mode of
rate lambda would have 1 / (1 - lambda dt / 2) times that energy, which is up to twice at the default step.

The protein's law is linearised. The strain rate of white noise is unbounded, so the nonlinear terms would
make the result depend on the step.
"""

from math import sqrt

import numpy as np

from solver.core.arrays import Floats
from solver.core.heartbeat import send_heartbeat
from solver.learning.model.equations import evaluate_rates
from solver.learning.model.kernel_decorators import callback, get_entry_point, subroutine
from solver.learning.model.system import System, split_blocks

_NORMALS_PER_BATCH = 100_000


class ThermalSteps:
    """A replacement for `take_euler_steps` that adds noise at the temperature kT (force length).

    `last_normals` holds the previous step's variates, and is updated in place.
    """

    def __init__(self, temperature: float, rng: np.random.Generator, last_normals: Floats) -> None:
        self._temperature, self._rng, self._last_normals = temperature, rng, last_normals

    def __call__(
        self, system: System, time: float, step: float, count: int, y: Floats, rates: Floats
    ) -> bool:
        amplitude, dof_count = sqrt(self._temperature * step / 2), len(self._last_normals)
        batch_size = max(_NORMALS_PER_BATCH // dof_count, 1)
        for first_step in range(0, count, batch_size):
            send_heartbeat()
            normals = self._rng.standard_normal((min(batch_size, count - first_step), dof_count))
            start_time = time + first_step * step
            arguments = (system, start_time, step, amplitude, normals, self._last_normals, y, rates)
            get_entry_point(_take_thermal_steps, len(system.direction), *arguments)(*arguments)
            if not (system.rest_length[system.intact > 0] > 0).all():
                return False
        return True


@callback
def _take_thermal_steps(
    system: System,
    time: float,
    step: float,
    amplitude: float,
    normals: Floats,
    last_normals: Floats,
    y: Floats,
    rates: Floats,
) -> None:
    """Take one step for each row of `normals`, which is overwritten with the thermal displacements."""
    law = system.law[0]
    beta = law.mechanosensitivity
    kun = law.protein_unbinding
    kn = law.motor_binding
    ku = law.motor_unbinding
    extension = system.extension
    _, motors, _, protein = split_blocks(system, y)
    velocity, motor_rates, _, protein_rates = split_blocks(system, rates)
    linearise = len(normals) < 0  # always false; a literal would compile a second version of `evaluate_rates`
    for step_index in range(len(normals)):
        evaluate_rates(system, time + (step_index + 0.5) * step, y, rates, linearise)

        # noise = sqrt(kT dt / 2) (N_now + N_previous)
        noise = normals[step_index]
        for dof in range(len(noise)):
            normal = noise[dof]
            noise[dof] = amplitude * (normal + last_normals[dof])
            last_normals[dof] = normal
        for dof in system.pinned:
            noise[dof] = 0.0
        _set_thermal_extensions(system, step, velocity, noise)

        # dm/dt = beta r - ku m; or dn/dt = kun (beta r - n), by backward Euler, and dm/dt = kn n - ku m
        for e in range(len(motors)):
            binding = beta * (system.strain_rate[e] + system.intact[e] * extension[e] / step)
            if law.is_dynamic:
                protein_rates[e] = kun * (binding - protein[e]) / (1 + step * kun)
                binding = kn * (protein[e] + step * protein_rates[e])
            motor_rates[e] = binding - ku * motors[e]
        for index in range(len(y)):
            y[index] += step * rates[index]
        for dof in range(len(noise)):
            y[dof] += noise[dof]


@subroutine
def _set_thermal_extensions(system: System, step: float, velocity: Floats, noise: Floats) -> None:
    """Set `system.extension` to each edge's change of length in one step, minus its linear drift."""
    dimension = len(system.direction)
    # dL = u.dx + (|dx|^2 - (u.dx)^2) / (2 L). The second term averages 2 kT dt / L for each transverse axis.
    for e in range(len(system.length)):
        i = dimension * system.first[e]
        j = dimension * system.second[e]
        axial_motion = 0.0
        axial_drift = 0.0
        squared_motion = 0.0
        for axis in range(dimension):
            drift = step * (velocity[j + axis] - velocity[i + axis])
            motion = drift + noise[j + axis] - noise[i + axis]
            axial_motion += system.direction[axis][e] * motion
            axial_drift += system.direction[axis][e] * drift
            squared_motion += motion**2
        transverse_term = (squared_motion - axial_motion**2) / (2 * system.length[e])
        system.extension[e] = axial_motion - axial_drift + transverse_term
