import numpy as np


class ScriptedSimulation:
    """A simulation of three chunks, each of which calls `step`. Its results include `results`."""

    def __init__(self, step=lambda: None, **results):
        self.step, self.results = step, results

    def create_state(self):
        return {"chunks": np.array(0)}

    def advance_chunk(self, state):
        self.step()
        state["chunks"] = state["chunks"] + 1

    def get_progress(self, state):
        return state["chunks"] / 3

    def collect_results(self, state):
        return {"events": state["chunks"], **self.results}
