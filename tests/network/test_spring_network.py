"""Construction of a `SpringNetwork` from Python values."""

import numpy as np
import pytest

from solver import SpringNetwork, StudyError

TRIANGLE = {"positions": [[0, 0], [3, 0], [0, 4]], "edges": [[0, 1], [1, 2], [2, 0]]}


def test_constructor_accepts_lists_and_a_scalar_stiffness():
    network = SpringNetwork(**TRIANGLE, stiffnesses=2)
    assert (network.rest_lengths.tolist(), network.stiffnesses.tolist()) == ([3, 5, 4], [2, 2, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stiffnesses": [1, 1]}, "stiffnesses: there are 2 values for 3 edges"),
        ({"stiffnesses": [1, -1, 1]}, "edge 1 is -1"),
        ({"rest_lengths": [1, np.nan, 1]}, r"rest_lengths: the entry at \[1\] is nan"),
        ({"edges": [[0, 1], [1, 2], [1, 0]]}, r"edge 2, \[1, 0\], repeats"),
        ({"edges": [[0, 1], [1, 3]]}, "nodes 0 to 2"),
        ({"edges": [[0, 1], [1, 1.5]]}, "nodes 0 to 2"),
        ({"edges": [[1, 1]]}, "has no length"),
        ({"edges": [0, 1]}, "a pair of nodes in each row"),
        ({"positions": [[0, 0], [1, 1], [2, 2]]}, "one line"),
        ({"positions": [[0, 0], [1, 1], [2]]}, "array of numbers"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(StudyError, match=message):
        SpringNetwork(**TRIANGLE | arguments)


@pytest.mark.parametrize("decimals", [17, 6, 3, 2])
@pytest.mark.parametrize("angle", [0, 0.3, 1.1, 2.9])
def test_rotated_grid_has_no_slivers_on_its_boundary(angle, decimals):
    grid = np.indices((6, 6)).reshape(2, -1).T
    rotation = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    network = SpringNetwork(np.round(grid @ rotation, decimals))
    assert (len(network.edges), len(network.find_hull_edges())) == (85, 20)
