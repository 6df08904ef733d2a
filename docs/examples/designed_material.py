"""Design a stiff layer between two soft ones, grow it, and compare its moduli with the targets."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection

import solver

layers = [{"modulus": modulus, "thickness": 3} for modulus in (10, 30, 10)]
plan = solver.design(layers, networks=8, rounds=3, test_networks=12)
network = solver.grow(design=plan).network

figure, (network_axes, moduli) = plt.subplots(2, sharex=True, figsize=(9, 4.6), height_ratios=[3, 2])
bounds = plan["layer_bottom"].values[0] + np.array([0, 3, 6, 9])
colours = np.array(["0.7", "#1f77b4", "#d1401f", "#1f77b4", "0.7"])  # the base, the layers and the cover
filaments = network.segments.reshape(-1, 2, 2)[..., ::-1].copy()  # the height runs to the right
filaments[..., 1] -= filaments[:, :1, 1] // network.box_width * network.box_width
layer = np.digitize(filaments[..., 0].mean(axis=1), bounds)
for shift in (-network.box_width, 0, network.box_width):  # the box is periodic
    network_axes.add_collection(
        LineCollection(filaments + np.array([0, shift]), colors=colours[layer], lw=0.6)
    )
network_axes.set(xlim=(0, 10.5), ylim=(0, network.box_width), ylabel="Width (µm)")

middles = bounds[:-1] + 1.5
loads = plan["layer_load"].values * plan.parameters.unit_force
for middle, name, load in zip(middles, ["Soft", "Stiff", "Soft"], loads, strict=True):
    network_axes.text(middle, 2.8, f"{name}: grown under {load:.0f} pN", ha="center", size=11)
moduli.stairs(plan["layer_target"], bounds, baseline=None, color="black", label="Target")
heights, tick_colours = np.tile(middles, 12), np.tile(colours[1:4], 12)
moduli.scatter(heights, plan["tested"], s=300, c=tick_colours, marker="_", lw=1, label="12 fresh networks")
moduli.plot(middles, plan["achieved"], "D", color="black", mfc="white", label="Their median")
moduli.set(xlabel="Height (µm), in the direction of growth", ylabel="Modulus\n(model units)", ylim=(0, 42))
moduli.set_yticks([0, 10, 20, 30, 40])
moduli.legend(loc="upper right", frameon=False)
figure.tight_layout()
figure.savefig("designed_material.png", dpi=120)
