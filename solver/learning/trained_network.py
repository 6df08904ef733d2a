"""Rebuilds the trained network from the results of a run."""

from solver.core.arrays import Arrays
from solver.network.springs import SpringNetworkData


def build_trained_network(results: Arrays, include_severed_edges: bool = False) -> SpringNetworkData:
    """Return the network in a run's `results`: after training, with its sources released."""
    is_included = (results["intact"] > 0) | include_severed_edges
    edges, rest_lengths, stiffnesses = (
        results[name][is_included] for name in ("edge_nodes", "rest_length", "stiffness")
    )
    # In a sweep, a run that lacks the variable has NaN.
    trainable = results["trainable"][is_included] != 0 if "trainable" in results else None
    box, images = (results["box"], results["edge_image"][is_included]) if "box" in results else (None, None)
    return SpringNetworkData(results["position"], edges, rest_lengths, stiffnesses, trainable, box, images)
