"""Grow actin in three dimensions under several loads, and draw its velocity and its density."""

import matplotlib.pyplot as plt

import solver

loads = [25, 100, 250, 500, 750, 1000, 1250]  # Pa
stage = {"kind": "grow", "dimension": 3, "duration": 80, "replicas": 3, "sweep": {"load": loads}}
actin = solver.run({"actin": stage})["actin"]

curves = {
    "Growth velocity (µm/min)": 60 * actin.mean_velocity,
    "Actin in the material (µM)": actin.mean_material_density,
}
figure, panels = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for axes, (label, values) in zip(panels, curves.items(), strict=True):
    axes.plot(loads, values.groupby("load").mean(), label="Mean of 3 networks")
    axes.plot(values["load"], values, "k.", label="Each network")
    axes.set(xlabel="Load (Pa)", ylabel=label, xlim=(0, None), ylim=(0, None))
panels[0].legend(frameon=False)
figure.savefig("load_curves.png")
