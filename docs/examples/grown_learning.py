"""Grow branched actin, and train the network of its bundles by the motors."""

import matplotlib.pyplot as plt

import solver

grown = solver.grow(load=10)
run = solver.train(grown)

figure, (filaments, springs, curve) = plt.subplots(1, 3, figsize=(11, 4), layout="constrained")
grown.network.plot(axes=filaments)
filaments.set_title("Grown filaments")
run.network.plot(axes=springs)
springs.set_title("Their bundles, after training")
curve.semilogy(run["cycle"], run["error"])
curve.set(xlabel="cycle", ylabel="error", title="Learning curve")
figure.savefig("grown_learning.png")
