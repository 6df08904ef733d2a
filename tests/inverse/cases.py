"""Synthetic measurements, and independent measurements of networks grown from a design."""

import numpy as np

import solver
from solver.mechanics.plate_test import plate_tests


def simulate_steady_table(loads, duration, replicas=1, **model):
    """Return columns of steady states for `fit`, from `grow` runs."""
    stage = {"kind": "grow", "duration": duration, "sample_interval": duration / 100, "replicas": replicas}
    grown = solver.run({"seed": 99, "g": stage | model | {"sweep": {"load": loads}}})["g"]
    names = {
        "velocity": "mean_velocity",
        "density": "mean_material_density",
        "filament_length": "mean_filament_length",
    }
    means = {column: grown[name].values.reshape(-1, replicas).mean(axis=1) for column, name in names.items()}
    return {"load": np.array(loads, float)} | means


def add_noise(table, seed, noise=0.05, errors=True):
    rng, noisy = np.random.default_rng(seed), {"load": table["load"]}
    for name in list(table)[1:]:
        noisy[name] = table[name] * np.exp(rng.normal(0, noise, len(table[name])))
        if errors:
            noisy[f"{name}_error"] = noise * noisy[name]
    return noisy


def measure_median_moduli(plan, switch, count):
    """Return each layer's median modulus between its planned heights. A missing layer counts as 0."""
    networks = (solver.grow(design=plan, switch=switch, replica=replica).network for replica in range(count))
    slabs = [plate_tests(network, plan.parameters.edges) for network in networks]
    return np.median(
        np.nan_to_num([[slab.modulus for slab in network_slabs] for network_slabs in slabs]), axis=0
    )
