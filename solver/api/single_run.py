"""Execution of a direct call: a study of one run, planned like any other and then run in memory."""

import sys
import time
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field
from threadpoolctl import ThreadpoolController

from solver.api.results import Run
from solver.config.parameters import Parameters
from solver.config.validation import STAGE_PARAMETER_NAMES
from solver.core.arrays import Arrays
from solver.core.random_streams import Streams
from solver.core.simulation import Simulation, Variable, run_to_completion
from solver.errors import RunError, StudyError, StudyWarning
from solver.storage.merge import convert_to_stored_variables
from solver.storage.record import Record, Status
from solver.studies.execution.watchdog import Watchdog
from solver.studies.execution.worker import check_results_declared, describe_failure
from solver.studies.kinds.base import RunInputs
from solver.studies.planning.plan import Plan, plan_study
from solver.studies.planning.upstream import StageRuns
from solver.studies.results.datasets import build_dataset
from solver.studies.results.run import RunOrigin
from solver.studies.schema.study import MAX_FIRST_REPLICA, parse_study, validate_strictly
from solver.studies.schema.study_file import normalise_document

_UPSTREAM_STAGE_NAME = "the given run"  # the stage that represents a `Run` argument, as messages name it


class _CallArguments(Parameters):
    """The argument that a stage calls `first_replica`, under the name that the caller used."""

    replica: int = Field(ge=0, le=MAX_FIRST_REPLICA)


def run_in_memory(
    kind: str,
    seed: int,
    replica: int,
    parameters: Mapping[str, Any],
    network_tables: Mapping[str, Any] = {},
    labels: list[Hashable] | None = None,
) -> Run:
    """Validate and simulate one run, without writing a file.

    Args:
        kind: The kind of stage.
        seed: The seed of the study.
        replica: The replica index.
        parameters: The parameters of the stage. A `Run` among the values is its upstream stage.
        network_tables: Further parameters that describe a network object. They are not copied.
        labels: The node labels that the run's `network` will have.
    """
    if study_only := sorted(parameters.keys() & STAGE_PARAMETER_NAMES):
        raise StudyError(f"{study_only[0]}: a direct call does one run. For more, give solver.run a study.")
    if conflicts := sorted(network_tables.keys() & parameters.keys()):
        raise StudyError(f"{conflicts[0]}: the network object already defines this parameter.")
    validate_strictly(_CallArguments, normalise_document({"replica": replica}))

    run_arguments = {name: value for name, value in parameters.items() if isinstance(value, Run)}
    section = {"kind": kind, "first_replica": replica, **parameters}
    section |= dict.fromkeys(run_arguments, _UPSTREAM_STAGE_NAME)
    document = normalise_document({"seed": seed, kind: section})
    document[kind] |= network_tables
    upstream_run = next(iter(run_arguments.values()), None)
    finished_stages = {} if upstream_run is None else {_UPSTREAM_STAGE_NAME: _wrap_as_stage(upstream_run)}
    plan = plan_study(parse_study(document, Path.cwd(), origin=None), finished_stages)
    for _, text in plan.warnings:
        warnings.warn(text, StudyWarning, stacklevel=3)

    planned, start_time = plan.stages[kind], time.process_time()
    if planned.upstream and upstream_run is None:
        name = planned.upstream.dependency.parameter_name
        raise StudyError(f"{name}: a direct call takes a Run, such as solver.load(file).run(stage, 0).")
    try:
        with Watchdog() as watchdog, watchdog.watch_step():
            results = _simulate_stage(plan, kind, upstream_run)
    except RunError:
        raise
    except Exception as error:
        raise RunError(describe_failure(error)) from error
    if text := str(results.get("warning", "")):
        warnings.warn(text, StudyWarning, stacklevel=3)

    record = Record(Status.DONE, planned.identities[0], time.process_time() - start_time, results)
    stored = convert_to_stored_variables(record, planned.variables, planned.coordinates)
    dataset = build_dataset(kind, stored, planned.coordinates)
    return Run.from_stage_dataset(dataset, RunOrigin(planned.stage, 0, 0, labels))


def _wrap_as_stage(run: Run) -> StageRuns:
    run.require_done()
    replica = Variable((), "1", "replica"), np.array([int(run["replica"])])
    identity = bytes.fromhex(run["identity"].item())
    return StageRuns(run.origin.select_stage_point(), [identity], {"replica": replica})


def _simulate_stage(plan: Plan, name: str, upstream_run: Run | None) -> Arrays:
    """Run the subrun rounds of a stage that has one run, and then the run itself."""
    planned = plan.stages[name]
    kind, parameters = planned.stage.kind, planned.stage.build_parameters(0)
    inputs = RunInputs(Streams(plan.study.header.seed, int(planned.coordinates["replica"][1][0])))
    if planned.upstream and upstream_run is not None:
        selected = planned.upstream.dependency.select_variables(upstream_run.get_arrays())
        copies = {name: values.copy() for name, values in selected.items()}
        inputs = replace(inputs, upstream_parameters=upstream_run.parameters, upstream_results=[copies])
    for size in planned.round_sizes[0]:
        subruns = [
            _run_single_threaded(kind.create_simulation(parameters, replace(inputs, subrun=subrun)))
            for subrun in range(size)
        ]
        inputs = replace(inputs, rounds=[*inputs.rounds, subruns])
    results = _run_single_threaded(kind.create_simulation(parameters, inputs))
    check_results_declared(results, kind.variables)
    return results


def _run_single_threaded(simulation: Simulation) -> Arrays:
    """Use one BLAS thread, as a job does, since the thread count changes the rounding."""
    with _get_threadpool_controller(len(sys.modules)).limit(limits=1):
        return run_to_completion(simulation)


@lru_cache(maxsize=1)
def _get_threadpool_controller(_module_count: int) -> ThreadpoolController:
    """Finding the thread pools takes milliseconds, and only an import can add one."""
    return ThreadpoolController()
