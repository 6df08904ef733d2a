"""Train a network so that pushing one node moves a distant one sideways, and draw how it moves."""

import matplotlib.pyplot as plt

import solver

task = {
    "input_nodes": [{"node": [-9, 0], "displacement": [0.5, 0]}],  # a point names the nearest node
    "output_nodes": [{"node": [9, 0], "direction": [0, 1], "goal": -0.2}],
    "fixed_nodes": [[0, 9], [0, -9]],
}
run = solver.train({"size": 50}, task=task, model={"rule": "stiffness"})
trained = run.network
untrained = solver.SpringNetwork(trained.positions, trained.edges, stiffnesses=run.parameters.model.stiffness)
pushed, output, fixed = run["input_node"].item(), run["output_node"].item(), run["fixed_node"].values

figure, panels = plt.subplots(1, 2, figsize=(9, 4.8), layout="constrained")
for axes, network, name in zip(panels, [untrained, trained], ["Before", "After"], strict=True):
    rest = network.positions
    motion = network.relax(fixed={pushed: [0.5, 0]} | {node: [0, 0] for node in fixed}).positions - rest
    for edge, width in zip(network.edges, network.stiffnesses / untrained.stiffnesses, strict=True):
        axes.plot(*rest[edge].T, color="0.75", lw=1.2 * width, zorder=0)
    colours = [{pushed: "C0", output: "C3"}.get(node, "0.2") for node in range(len(rest))]
    axes.quiver(*rest.T, *motion.T, color=colours, angles="xy", scale_units="xy", scale=1 / 8, width=0.006)
    axes.plot(*rest[pushed], "o", color="C0", label="Input: pushed 0.5 to the right")
    axes.plot(*rest[output], "o", color="C3", label="Output: must move 0.2 down")
    axes.plot(*rest[fixed].T, "ks", label="Fixed")
    axes.set(title=f"{name} training: the output moves {-motion[output, 1]:.2f} down", aspect="equal")
    axes.set(xlim=(-10, 12))
    axes.set_axis_off()
note = "Arrows show 8 times the motion. Thicker springs are stiffer."
figure.legend(*axes.get_legend_handles_labels(), title=note, loc="outside lower center", ncols=3)
figure.savefig("allostery.png")
