import pytest

from solver.control.training import train


@pytest.fixture(scope="package")
def controller():
    """Trained for a fifth of the default time, on few loads."""
    return train(
        observes="front", targets=[1, 3], loads=[1, 4, 8, 12, 18, 26], episodes=400, test_episodes=20
    )
