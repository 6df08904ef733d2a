"""Train a network of your own with the motors and with coupled learning, and compare their errors."""

import matplotlib.pyplot as plt
import numpy as np

import solver

lattice = [(column + row % 2 / 2, 0.87 * row) for row in range(6) for column in range(6)]
positions = 2.5 * np.array(lattice) + np.random.default_rng(0).uniform(-0.4, 0.4, (36, 2))
edges = [(a, b) for a in range(36) for b in range(a) if np.hypot(*np.subtract(lattice[a], lattice[b])) < 1.1]
network = solver.SpringNetwork(positions, edges)

source, target = [7, 8], [27, 28]
task = {"sources": [source], "targets": [target], "source_stretch": 0.3, "target_strain": -0.1}

figure, (network_axes, error_axes) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
network_axes.plot(*positions[np.array(edges)].T, color="0.75")
network_axes.plot(*positions[source].T, "o-", color="C2", lw=3, label="Source: stretched by 0.3")
network_axes.plot(*positions[target].T, "o-", color="C3", lw=3, label="Target: must shorten by 0.1")
network_axes.set_aspect("equal")
network_axes.set_axis_off()
network_axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), frameon=False)

for protocol, name in {"sawtooth": "Motors", "coupled": "Coupled learning"}.items():
    run = solver.train(network, task=task, protocol=protocol, cycles=300)
    error_axes.semilogy(run["cycle"], run["error"], label=name)
error_axes.set(xlabel="Training cycle", ylabel="Relative error of the target")
error_axes.legend(frameon=False)
figure.savefig("two_protocols.png")
