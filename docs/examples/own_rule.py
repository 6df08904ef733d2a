"""Write a learning rule in which rest lengths also creep, and find how much creep learning can bear."""

import matplotlib.pyplot as plt

import solver


def creeping(edge, model):
    """dL0/dt: the built-in rule, plus a drift of the rest length towards the present length."""
    return model.learning_rate * solver.gate(edge.active_force, model) + model.creep * edge.strain


stage = {
    "kind": "learn",
    "replicas": 3,
    "cycles": 200,
    "network": {"size": 30},
    "model": {"rule": creeping},
    "sweep": {"model.constants.creep": [0, 1e-5, 1e-4]},
}
train = solver.run({"train": stage})["train"]

figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
for creep, error in train.error.groupby("model.constants.creep"):
    axes.semilogy(error["cycle"], error.median("run"), label=f"{creep:.0e}" if creep else "No creep")
axes.set(xlabel="Training cycle", ylabel="Relative error, median of 3 networks")
figure.legend(title="Creep rate\n(1/time)", loc="outside right upper", frameon=False)
figure.savefig("own_rule.png")
