"""`kind = "learn"`: train spring networks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from solver.config.dotted_names import FlatParameters
from solver.core.arrays import Arrays
from solver.core.simulation import Simulation
from solver.errors import RunError, StudyError
from solver.learning.calibration import apply_calibration
from solver.learning.continuation import INHERITED_VARIABLES, UpstreamRun
from solver.learning.inheritance import compute_inherited_values, export_values
from solver.learning.parameters import LearnParameters
from solver.learning.training_state import VARIABLES
from solver.learning.validation import collect_parameter_warnings, validate_periodicity, validate_training
from solver.network.filaments import ENDPOINT_COLUMNS_3D, Filaments
from solver.network.springs import SpringNetworkData
from solver.studies.kinds.base import Dependency, Kind, RunInputs

_UPSTREAM_KINDS = ("learn", "grow", "mechanics")
_UPSTREAM_VARIABLES = (*INHERITED_VARIABLES, *ENDPOINT_COLUMNS_3D, "beam_nodes", "beam_vector")
_DEFAULT_COARSE_NODES = 108


class LearnKind(Kind[LearnParameters]):
    """The adapter between a `learn` stage and `NetworkTraining`."""

    parameters = LearnParameters
    variables: ClassVar = VARIABLES
    summary_variables = ("final_error", "accuracy", "bias_only_accuracy", "length_change", "poisson_ratio")
    unsweepable = ("task.type", "task.probes", "network.dimension", "network.periodic")
    continuation_parameter = "from"

    def get_dependency(self, parameters: LearnParameters) -> Dependency | None:
        """Return the stage that `from` names, if any."""
        if parameters.upstream is None:
            return None
        return Dependency("from", parameters.upstream, _UPSTREAM_KINDS, "each", _UPSTREAM_VARIABLES)

    def compute_continued_values(
        self, explicit: FlatParameters, upstream_parameters: Any, base_directory: Path
    ) -> FlatParameters:
        """Return the upstream run's model, protocol and task, where they are not `explicit`."""
        if not isinstance(upstream_parameters, LearnParameters):
            return {}
        return compute_inherited_values(explicit, upstream_parameters, base_directory)

    def validate_inputs(self, parameters: LearnParameters, upstream_parameters: Any) -> list[str]:
        """Raise `StudyError` if the run cannot start, and return the warnings about its parameters."""
        validate_training(parameters)
        warnings = collect_parameter_warnings(parameters)
        is_continuation = isinstance(upstream_parameters, LearnParameters)
        if parameters.coarse_nodes and (is_continuation or not upstream_parameters):
            raise StudyError("coarse_nodes: it needs from, with a grow or mechanics stage.")
        if upstream_parameters:
            try:
                validate_periodicity(parameters, is_continuation and upstream_parameters.strains_box)
            except RunError as error:
                raise StudyError(f"from: {error}") from None
        if not is_continuation:
            return warnings
        if parameters.turnover and upstream_parameters.protocol == "pruning":
            raise StudyError("turnover: it cannot continue a pruned run, whose edges it would reconnect.")
        if upstream_parameters.model.stiffness != parameters.model.stiffness:
            warnings.append(
                "With from, the edges keep their trained stiffnesses, whatever model.stiffness is."
            )
        if _has_new_node_indices(parameters, upstream_parameters) and _may_count_from_one(
            upstream_parameters
        ):
            warnings.append(
                "With from, nodes count from 0, whatever that stage's network.first_index or ids are."
            )
        return warnings

    def create_simulation(self, parameters: LearnParameters, inputs: RunInputs) -> Simulation:
        """Create the training run, which continues the upstream run if there is one."""
        from solver.learning.training import NetworkTraining
        from solver.learning.user_law_guard import guard_user_laws

        runs = inputs.upstream_results
        if runs and not isinstance(inputs.upstream_parameters, LearnParameters):
            network = _coarse_grain_upstream(parameters, inputs)
            return guard_user_laws(NetworkTraining, parameters, inputs.streams, network)
        upstream = UpstreamRun(inputs.upstream_parameters, runs[0]) if runs else None
        return guard_user_laws(NetworkTraining, parameters, inputs.streams, upstream=upstream)

    def get_effective_parameters(
        self, parameters: LearnParameters, results: Mapping[str, Any]
    ) -> LearnParameters:
        """Return `parameters` with the values that the run calibrated."""
        return apply_calibration(parameters, results)

    def build_network(self, parameters: LearnParameters, results: Arrays) -> Any:
        """Return the trained network, with its tension law and its fixed nodes."""
        from solver.learning.trained_network import build_trained_network

        network = build_trained_network(results)
        network.spring_law = parameters.model.spring_law
        if "fixed_node" in results:
            network.fixed = np.unique(results["fixed_node"][results["fixed_node"] >= 0].astype(int))
        return network


def _coarse_grain_upstream(parameters: LearnParameters, inputs: RunInputs) -> SpringNetworkData:
    """Return the springs for the filaments of a `grow` run, or for the beams of a `mechanics` run."""
    from solver.network.coarse_graining import coarse_grain_filaments

    results, model = inputs.upstream_results[0], parameters.model
    if "beam_nodes" in results:
        starts = results["position"][results["beam_nodes"][:, 0].astype(np.int64)]
        filaments = Filaments(np.hstack([starts, starts + results["beam_vector"]]))
    else:
        filaments = Filaments.from_columns(results, inputs.upstream_parameters.box_width)
    node_count = parameters.coarse_nodes or _DEFAULT_COARSE_NODES
    network = coarse_grain_filaments(filaments, node_count, inputs.streams("network"))
    assert network.stiffnesses is not None
    network.stiffnesses *= model.stiffness
    if model.learns_stiffness:
        network.stiffnesses.clip(*model.stiffness_bounds, out=network.stiffnesses)
    return network


def _has_new_node_indices(parameters: LearnParameters, upstream: LearnParameters) -> bool:
    values, upstream_values = (export_values(stage, Path()) for stage in (parameters, upstream))
    names = {name for task in parameters.split_tasks() for name in task.explicit_node_indices}
    return bool(names) and any(values.get(name) != upstream_values.get(name) for name in (*names, "tasks"))


def _may_count_from_one(upstream: LearnParameters) -> bool:
    if upstream.network is None or upstream.network.nodes is None:
        return upstream.network is None or upstream.first_index == 1
    from solver.tables.spring_reader import get_first_node_id

    try:
        return 1 in (upstream.first_index, get_first_node_id(upstream.network))
    except StudyError:  # the tables of an upstream result file may no longer exist
        return True


KIND = LearnKind()
