import numpy as np
import pytest

from solver.network.cell_list import find_close_pairs


@pytest.mark.parametrize("dimension", [2, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("box", [9.0, 31.0], ids=["three cells", "dilute"])
def test_close_pairs_match_brute_force(dimension, box):
    rng = np.random.default_rng(0)
    positions, radii, gap = rng.uniform(0, box, (300, dimension)), rng.uniform(0.3, 1.2, 300), 0.5
    offsets = positions[:, None] - positions
    distances = np.linalg.norm(offsets - box * np.rint(offsets / box), axis=2)
    expected = np.argwhere(np.triu(distances < radii[:, None] + radii + gap, 1))
    assert len(expected) > 10
    assert sorted(np.sort(find_close_pairs(positions, radii, gap, box)).tolist()) == expected.tolist()
