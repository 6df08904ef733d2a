"""A trained controller."""

from dataclasses import dataclass

import numpy as np

from solver.control.parameters import ControlParameters
from solver.control.policy import Policy
from solver.core.arrays import Arrays


@dataclass(frozen=True, eq=False)
class Controller:
    """The parameters and the results of a `control` run. `results["weights"]` has a row for each target."""

    parameters: ControlParameters
    results: Arrays

    def get_policy(self, target: float) -> Policy:
        """Return the policy for the front density `target`, from the nearest trained target."""
        if not self.parameters.supports_target(target):
            raise ValueError(
                f"this controller was trained for the targets {self.parameters.targets}, and not for {target}"
            )
        row = self.results["weights"][np.abs(np.subtract(self.parameters.targets, target)).argmin()]
        weights = row[np.isfinite(row)].astype(np.float32)  # a sweep over methods pads shorter rows with NaN
        return Policy(weights, np.array(self.parameters.loads), float(target))
