"""Fit the three-dimensional growth model to a force-velocity table. The data are synthetic."""

import matplotlib.pyplot as plt

import solver

data = {  # made up for this example; `solver.fit` takes the name of a CSV file too
    "load": [50, 100, 250, 500, 1000],  # Pa
    "velocity": [0.057, 0.046, 0.037, 0.025, 0.018],  # µm/s
    "velocity_error": [0.003, 0.003, 0.002, 0.002, 0.001],
}
fitted = solver.fit(data, free=["kinetics.on_rate"], dimension=3, box_width=0.5, duration=40)
on_rate, error = fitted["fitted_value"].item(), fitted["fitted_error"].item()

figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
axes.errorbar("load", "velocity", "velocity_error", fmt="ko", capsize=3, data=data, label="Synthetic data")
label = f"Model, with an on-rate of {on_rate:.1f} ± {error:.1f} /(µM s)"
axes.plot(fitted["curve_load"], fitted["curve_velocity"], label=label)
axes.set(xlabel="Load (Pa)", ylabel="Growth velocity (µm/s)", xlim=(0, None), ylim=(0, None))
axes.legend(frameon=False)
figure.savefig("force_velocity_fit.png")
