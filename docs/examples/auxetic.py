"""Train a periodic network to a negative Poisson's ratio, and stretch it before and after training."""

import matplotlib.pyplot as plt

import solver

run = solver.train({"size": 150}, protocol="coupled", task={"type": "elasticity", "poisson_ratio": -0.5})
trained = run.network
untrained = solver.SpringNetwork(trained.positions, trained.edges, box=trained.box)

figure, panels = plt.subplots(1, 2, figsize=(10, 4.2), sharex=True, sharey=True, layout="constrained")
for axes, network, name in zip(panels, [untrained, trained], ["Before", "After"], strict=True):
    stretched = network.relax(strain=[[0.05, 0], [0, None]])  # None leaves the height free
    stretched.plot(axes=axes)
    height_strain = stretched.box[1, 1] / network.box[1, 1] - 1
    axes.set_title(f"{name} training: a stretch of 5% changes the height by {height_strain:+.1%}", size=10)
figure.savefig("auxetic.png")
