"""Direct calls. Each runs a study of one run, with the keyword arguments as its parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

from solver.api.results import Run
from solver.api.single_run import run_in_memory
from solver.api.spring_network import SpringNetwork
from solver.api.tables import convert_filaments, convert_frame
from solver.config.parameters import Parameters
from solver.errors import StudyError
from solver.growth.model import GrowthModel
from solver.learning.inheritance import add_spring_law
from solver.network.filaments import Filaments
from solver.network.frames import Frame


def train(
    network: SpringNetwork | Run | Mapping[str, Any] | Parameters | None = None,
    seed: int = 0,
    replica: int = 0,
    **parameters: Any,
) -> Run:
    """Train one spring network.

    Args:
        network: A `SpringNetwork`, or the `network` section of a stage. By default, a generated network.
            A trained run, or its unmodified `network`, is continued as with `from`: it keeps its model,
            protocol and task, except for the parameters of this call. Any other network keeps its tension
            law. The fixed nodes and forces of `relax` are not part of a task. A run from `grow` or
            `analyse` is coarse-grained to springs.
        seed: The seed that, with `replica`, determines all random numbers, as in a study.
        replica: The index of this run among the independent runs of that seed.
        **parameters: The parameters of a `learn` stage. `model["rule"]`, `model["tension"]` and `protocol`
            may be functions.

    Example:
        >>> run = solver.train(cycles=300, task={"target_strain": 0.1})
        >>> bool(run["final_error"] < 0.1 * run["initial_error"])
        True
        >>> int(solver.train(run.network, cycles=50)["earlier_cycles"])
        300
    """
    labels = getattr(network.origin if isinstance(network, Run) else network, "labels", None)
    if isinstance(network, SpringNetwork):
        is_continued = _is_unmodified_since_training(network)
        if not is_continued or network.spring_law != network.training_run.network.spring_law:
            parameters["model"] = add_spring_law(parameters.get("model"), network.spring_law)
        if is_continued:
            network = network.training_run
    if isinstance(network, SpringNetwork):
        return run_in_memory("learn", seed, replica, parameters, {"network": network.as_tables()}, labels)
    if network is not None:
        parameters["from" if isinstance(network, Run) else "network"] = network
    return run_in_memory("learn", seed, replica, parameters, labels=labels)


def evaluate_task(
    network: SpringNetwork | Run, task: Mapping[str, Any] | Parameters | None = None, **parameters: Any
) -> float:
    """Return the error of a network on a task, at equilibrium and with no training.

    Args:
        network: A `SpringNetwork` or a trained run. A trained one keeps its tension law, and `target_gain`
            refers to its untrained response.
        task: The `task` section. As in a continuation, a network that was trained on one task of the same
            type supplies the parameters that are omitted. By default, the task that it was trained on.
        **parameters: Further arguments of `train`, such as `model`, or the `seed` that samples the edges.

    Example:
        >>> run = solver.train(protocol="coupled", task={"target_strain": 0.1})
        >>> solver.evaluate_task(run.network) < 1e-6
        True
        >>> round(solver.evaluate_task(run.network, {"target_strain": 0.2}), 3)
        0.5
    """
    if "cycles" in parameters:
        raise StudyError("cycles: evaluate_task does not train. Use solver.train.")
    if task is not None:
        parameters["task"] = task
    if "protocol" not in parameters:  # this protocol accepts any task and rule, and then simulates nothing
        parameters = {"protocol": "sawtooth", "drive": {"warmup_cycles": 0}, "noise": False} | parameters
    run = train(network, cycles=0, **parameters)
    if "final_error" not in run:
        raise StudyError(f'task.type = "{run.parameters.task.type}" has no goal, and so no error.')
    return float(run["final_error"])


def _is_unmodified_since_training(network: SpringNetwork) -> bool:
    return (
        network.training_run is not None and network.as_tables() == network.training_run.network.as_tables()
    )


def grow(seed: int = 0, replica: int = 0, **parameters: Any) -> Run:
    """Grow one branched actin network, under a prescribed load or under feedback control.

    Args:
        seed: The seed that, with `replica`, determines all random numbers, as in a study.
        replica: The index of this run among the independent runs of that seed.
        **parameters: The parameters of a `grow` stage. `load` may be an array of times and loads.
            `controller` is a run from `train_controller`, whose kinetics are inherited. `replay` is a grown
            run. `design` and `calibration` are runs from `design` and `fit`.

    Example:
        >>> grown = solver.grow(load=[[0, 4], [100, 18]], duration=300)
        >>> float(grown["applied_load"][-1])
        18.0
    """
    if isinstance(controller := parameters.get("controller"), Run) and not controller.parameters.calibrated:
        parameters = {
            name: value
            for name, value in controller.parameters.get_explicit_values().items()
            if name in GrowthModel.model_fields
        } | parameters
    return run_in_memory("grow", seed, replica, parameters)


def train_controller(seed: int = 0, replica: int = 0, **parameters: Any) -> Run:
    """Train a controller that tracks target front densities by changing the load, and evaluate it.

    Args:
        seed: The seed that, with `replica`, determines all random numbers, as in a study.
        replica: The index of this run among the independent runs of that seed.
        **parameters: The parameters of a `control` stage.

    Example:
        >>> controller = solver.train_controller(targets=[1, 3], method="constant", test_episodes=5)
        >>> layers = [{"target": 3, "thickness": 1}, {"target": 1, "thickness": 1}]
        >>> solver.grow(controller=controller, layers=layers)["layer_density"].shape
        (2,)
    """
    return run_in_memory("control", seed, replica, parameters)


def fit(data: Any, free: Sequence[str], seed: int = 0, replica: int = 0, **parameters: Any) -> Run:
    """Fit parameters of the growth model to steady states measured under several loads.

    Args:
        data: A table file, a DataFrame or a dict of columns, with `load` and the measured quantities.
        free: The names of the parameters to fit. Each starts from its value in `parameters`, or its default.
        seed: The seed that, with `replica`, determines all random numbers, as in a study.
        replica: The index of this run among the independent runs of that seed.
        **parameters: The parameters of a `fit` stage.

    Example:
        >>> data = {"load": [2, 6, 12], "velocity": [0.033, 0.028, 0.019], "velocity_error": [0.002] * 3}
        >>> fitted = solver.fit(data, ["kinetics.on_rate"], duration=200)
        >>> bool(solver.grow(calibration=fitted).parameters.kinetics.on_rate == fitted["fitted_value"][0])
        True
    """
    return run_in_memory("fit", seed, replica, parameters | {"data": data, "free": free})


def design(layers: Sequence[Mapping[str, float]], seed: int = 0, replica: int = 0, **parameters: Any) -> Run:
    """Find the loads that grow a stack of layers, and test them on independent networks.

    Args:
        layers: The layers from the bottom up, each with a `thickness`, and a `modulus` or a `density`.
        seed: The seed that, with `replica`, determines all random numbers, as in a study.
        replica: The index of this run among the independent runs of that seed.
        **parameters: The parameters of a `design` stage. `calibration` is a run from `fit`.

    Raises:
        RunError: If a target is unreachable, or a layer is too thin for it. The message gives the feasible
            range.

    Example:
        >>> plan = solver.design([{"density": 3, "thickness": 2}, {"density": 6, "thickness": 2}], networks=8)
        >>> plan["achieved"].values.round()
        array([3., 6.])
        >>> solver.grow(design=plan)["layer_bottom"].values
        array([0.5, 2.5])
    """
    return run_in_memory("design", seed, replica, parameters | {"layers": layers})


def analyse(network: Filaments | Frame | Run | None = None, **parameters: Any) -> Run:
    """Compute the stiffness of one beam network and, if requested, its modes and its response.

    Args:
        network: `Filaments` or a grown run, which are crosslinked and compressed, or a `Frame` with its
            supports and loads. Omit it to pass a table as `points` or `filaments`.
        **parameters: The parameters of a `mechanics` stage.

    Example:
        >>> beams = solver.analyse(solver.grow(load=10).network, modes=20)
        >>> bool(beams["modulus"] > 0), beams["eigenvalue"].shape
        (True, (20,))
    """
    if network is None:
        return run_in_memory("mechanics", 0, 0, parameters)
    if isinstance(network, Run):
        return run_in_memory("mechanics", 0, 0, parameters | {"from": network})
    if isinstance(network, Filaments):
        return run_in_memory("mechanics", 0, 0, parameters, convert_filaments(network))
    if isinstance(network, Frame):
        return run_in_memory("mechanics", 0, 0, parameters, convert_frame(network))
    if isinstance(network, SpringNetwork):
        hint = "For springs, use network.relax() and network.modes()."
    else:
        hint = "Pass a table as `points=` or `filaments=`."
    raise StudyError(
        f"network: should be Filaments, a Frame or a grown run, not a {type(network).__name__}. {hint}"
    )
