"""Laws that raise. They are not in a test module, where pytest would rewrite their `assert` statements."""

import numpy as np

import solver

RATES = np.zeros(2)


def check_strain(strain):
    """Raise for a compressed edge."""
    if strain < -0.002:
        raise ValueError("too compressed")


def compute_failing_rate(edge, model):
    """The built-in rule, with the failure that `model.mode` selects on compressed edges."""
    rate = model.learning_rate * solver.gate(edge.active_force, model)
    if model.mode == 1:
        check_strain(edge.strain)
    elif model.mode == 2:
        assert edge.strain > -0.002
    elif model.mode == 3 and edge.strain < -0.002:
        return None
    elif model.mode == 4 and edge.strain < -0.002:
        return RATES[int(model.mode)]
    elif model.mode == 5:
        assert edge.strain > -100
    elif model.mode == 6:
        if edge.strain > -0.002:
            factor = 1.0
        return factor * rate
    return rate


def compute_limited_tension(edge, model):
    """A linear spring that fails above a strain of 0.05."""
    assert edge.strain < 0.05
    return edge.stiffness * edge.strain
