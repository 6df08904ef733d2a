"""`--only STAGE:RUN`: the reduction of a study to one run and its upstream runs."""

from dataclasses import replace

from solver.errors import StudyError
from solver.studies.planning.plan import Plan
from solver.studies.schema.study import Replication, Stage, Study


def extract_single_run_study(plan: Plan, selector: str) -> Study:
    """Return the smallest study that contains the run `selector`, which has the form STAGE:RUN."""
    name, _, index = selector.rpartition(":")
    if name not in plan.stages or not index.isdecimal() or int(index) >= len(plan.stages[name]):
        choices = ", ".join(f"{name}:0 to {name}:{len(runs) - 1}" for name, runs in plan.stages.items())
        raise StudyError(f"--only {selector}: no such run. The runs are {choices}.")
    arguments = [*plan.study.arguments, "--only", selector]
    return replace(plan.study, stages=_collect_required_stages(plan, name, int(index)), arguments=arguments)


def _collect_required_stages(plan: Plan, name: str, run: int | None) -> dict[str, Stage]:
    """Return the upstream stages and then the stage `name`, restricted to `run` unless that is None."""
    planned = plan.stages[name]
    stage, upstream = planned.stage, planned.upstream
    upstream_run = None
    if run is not None:
        stage = stage.select_point(planned.get_point_index(run))
        if upstream and upstream.dependency.mode == "each":
            upstream_run = planned.get_upstream_runs(run)[0]
        else:
            replica = planned.coordinates["replica"][1][run]
            stage = replace(stage, replication=Replication(first_replica=replica))

    if upstream is None:
        return {name: stage}
    if upstream.file is None:
        return _collect_required_stages(plan, upstream.runs.stage.name, upstream_run) | {name: stage}
    if upstream_run is not None:
        reference = f"{upstream.file}:{upstream.runs.stage.name}:{upstream_run}"
        stage = replace(
            stage, fixed_values=stage.fixed_values | {upstream.dependency.parameter_name: reference}
        )
    return {name: stage}
