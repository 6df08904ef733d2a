"""Read a table of curved fibres, and find how their network's stiffness changes with height."""

import matplotlib.pyplot as plt
import numpy as np

import solver

# Synthetic arcs, 1 µm long, replace a tracing. Their density decreases with height.
rng = np.random.default_rng(0)
starts = np.column_stack([rng.uniform(0, 6, 700), rng.triangular(0, 0, 14, 700)])
starts = starts[starts[:, 1] < 7.5]
angles = rng.uniform(0, 2 * np.pi, (len(starts), 1)) + rng.normal(0, 0.2, (len(starts), 1)) * np.arange(9)
fibres = starts[:, None] + np.cumsum(np.stack([np.cos(angles), np.sin(angles)], axis=-1) / 8, axis=1)
rows = [(number, x, y) for number, points in enumerate(fibres) for x, y in points]
np.savetxt("fibres.csv", rows, delimiter=",", header="id,x,y", comments="")

heights = [0.5, 2.6, 4.7, 6.8]  # µm, the bounds of three slabs
actin = {"axial_stiffness": 44_000, "bending_stiffness": 0.07}  # pN and pN µm²
stage = {"kind": "mechanics", "points": "fibres.csv", "beam": actin, "profile_edges": heights}
run = solver.run({"fibres": stage | {"clamp_height": 0.5, "load_depth": 1}}).run("fibres")

figure, (network_axes, moduli) = plt.subplots(1, 2, sharey=True, figsize=(8, 4.6), layout="constrained")
solver.read_filaments("fibres.csv").plot(axes=network_axes)
network_axes.hlines(heights, -1, 7, color="C3", linestyle="--")
network_axes.set(ylabel="Height (µm)", xlim=(-1, 7), title=f"{len(fibres)} fibres, in 3 slabs")
for name, label in {"profile_modulus": "Compression", "profile_shear_modulus": "Shear"}.items():
    moduli.stairs(run[name], heights, orientation="horizontal", baseline=None, lw=2, label=label)
# In 2D a modulus is a force. Divide it by the width to compare samples.
moduli.set(xlabel="Modulus of the slab (pN)", xlim=(0, None))
moduli.legend(frameon=False)
figure.savefig("curved_fibres.png")
