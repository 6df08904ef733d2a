"""Size limits and the wall time of `design`."""

import pytest

import solver
from solver.core.heartbeat import register_heartbeat_listener
from solver.core.random_streams import Streams
from solver.errors import WalltimeExceededError
from solver.growth import simulation
from solver.inverse.design.parameters import DesignParameters
from solver.inverse.design.rounds import grow_subrun

LAYERS = [{"density": 4, "thickness": 1}]


def test_study_with_too_many_subruns_is_rejected():
    stage = {"kind": "design", "layers": LAYERS, "rounds": 50, "networks": 1000, "replicas": 100_000}
    with pytest.raises(solver.StudyError, match=r"5,179,000,000 subruns, over the limit"):
        solver.check({"plan": stage})


def test_wall_time_interrupts_the_growth_of_a_trial_stack(monkeypatch):
    heartbeats = []

    def expire_at_third_heartbeat():
        heartbeats.append(None)
        if len(heartbeats) == 3:
            raise WalltimeExceededError

    monkeypatch.setattr(simulation, "CHUNK_WORK", 1000)
    with register_heartbeat_listener(expire_at_third_heartbeat), pytest.raises(WalltimeExceededError):
        grow_subrun(DesignParameters(layers=LAYERS), Streams(), [], 0)
