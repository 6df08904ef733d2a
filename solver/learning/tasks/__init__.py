"""The training tasks. A new task is a module in this package and an entry in `TASKS`."""

from typing import Any

from solver.learning.tasks import adaptation, classification, elasticity, pulses, regression, response
from solver.learning.tasks.base import Task

TASKS: dict[str, type[Task[Any]]] = {
    "response": response.Response,
    "classification": classification.Classification,
    "regression": regression.Regression,
    "pulses": pulses.Pulses,
    "adaptation": adaptation.Adaptation,
    "elasticity": elasticity.Elasticity,
}
