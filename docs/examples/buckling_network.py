"""Compress a 2D network of slender filaments through buckling, and unload it."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection

import solver

network = solver.grow(load=10, duration=120).network
beam = {"bending_stiffness": 1e-4}
run = solver.analyse(network, beam=beam, max_strain=0.2, compression_model="corotational", unloads=True)
strain, stress = run["strain"].values, run["stress"].values
peak = int(strain.argmax())

figure, (*network_panels, curve_axes) = plt.subplots(1, 3, figsize=(10, 3), layout="constrained")
endpoints = np.stack([run[f"snapshot_{name}"].values for name in ("x0", "y0", "x1", "y1")], axis=-1)
for axes, step in zip(network_panels, (0, peak), strict=True):
    colours = np.where(run["snapshot_tension"].values[:, step] < -1e-9, "#0072B2", "0.6")
    axes.add_collection(LineCollection(endpoints[:, step].reshape(-1, 2, 2), colors=colours, lw=0.7))
    axes.set(xlim=(0, network.box_width), ylim=(0.4, endpoints[..., 1].max() + 0.1), aspect="equal")
    axes.set(xlabel="x (µm)", ylabel="y (µm)", title=f"Strain {strain[step]:.0%}")

curve_axes.plot(strain[: peak + 1], stress[: peak + 1], ".-", label="Loading")
curve_axes.plot(strain[peak:], stress[peak:], "--", label="Unloading")
curve_axes.plot(strain[:4], float(run["modulus"]) * strain[:4], ":", color="black", label="Linear modulus")
curve_axes.set(xlabel="Strain", ylabel="Stress (model units)")
curve_axes.legend(frameon=False)
figure.savefig("buckling_network.png", dpi=110)
