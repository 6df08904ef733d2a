"""A report can be made for a sweep of any parameter."""

from typing import Literal, get_args, get_origin

import pytest

import solver
from solver.config.dotted_names import get_fields, iter_section_classes, nest_sections
from solver.report.figure_registry import generate_report_figures
from solver.studies.kinds import KIND_NAMES, get_kind

NODE_TASK = {
    "task.input_nodes": [{"node": [-5, 0], "displacement": [0.1, 0]}],
    "task.output_nodes": [{"node": [5, 0], "direction": [1, 0], "goal": 0.01}],
    "task.fixed_nodes": [[0, 5], [0, -5]],
}
CURVE = {"load": [2, 6, 12], "velocity": [0.031, 0.023, 0.020]}
SMALL_STAGES = {
    "learn": {"cycles": 2, "network.size": 30},
    "grow": {"duration": 20},
    "control": {"method": "pi", "observes": "front", "targets": [2], "test_episodes": 2},
    "mechanics": {"from": "grown"},
    "fit": {"data": CURVE, "free": ["kinetics.on_rate"], "duration": 20, "rounds": 1},
    "design": {"layers": [{"density": 4, "thickness": 1}], "rounds": 1, "networks": 2, "test_networks": 2},
}
# Parameters whose values cannot be derived from a default: the two values, and what the stage needs besides.
STRUCTURED_SWEEPS = {
    ("learn", "task.input_nodes"): (
        [[{"node": [-5, 0], "displacement": [size, 0]}] for size in (0.1, 0.2)],
        NODE_TASK,
    ),
    ("learn", "task.output_nodes"): (
        [[{"node": [5, 0], "direction": direction, "goal": 0.01}] for direction in ([1, 0], [0, 1])],
        NODE_TASK,
    ),
    ("learn", "task.fixed_nodes"): ([[[0, 5], [0, -5]], [[1, 5], [-3, -4]]], NODE_TASK),
    ("learn", "task.target_strain"): ([-0.1, [-0.1, 0.1]], {}),
    ("learn", "task.target_count"): ([1, 2], {}),
    ("learn", "task.source_count"): ([1, 2], {}),
    ("learn", "task.source_strain"): ([0.1, 0.2], {}),
    ("learn", "task.target_gain"): ([0.5, 2], {}),
    ("learn", "tasks"): ([[{}], [{}, {"target_count": 2}]], {"switch_period": 1}),
    ("learn", "switch_period"): ([1, 2], {"tasks": [{}, {"target_strain": 0.1}]}),
    ("learn", "network.coordination"): ([4.5, 5], {}),
    ("learn", "model"): ([{"rule": "stiffness"}, {"stiffness": 2}], {}),
    ("learn", "drive"): ([{"amplitude": 0.2}, {"rise_time": 10}], {}),
    ("learn", "turnover"): ([{"sever_time": 50}, {"sever_time": 100}], {}),
    ("learn", "noise"): ([{"temperature": 0}, {"temperature": 1e-12}], {}),
    ("learn", "trace"): ([{"cycle": 1}, {"cycle": 2, "samples": 5}], {}),
    ("learn", "modes"): ([0, 2], {}),
    ("learn", "snapshots"): ([0, 2], {}),
    ("grow", "load"): ([4, {"start": 1, "step": 1, "every": 5}, {"stiffness": 2}], {}),
    ("grow", "kinetics"): ([{"actin": 3}, {"capper": 0.2}], {}),
    ("grow", "layers"): ([[{"load": load, "duration": 10}] for load in (2, 8)], {"duration": None}),
    ("mechanics", "modes"): ([0, 2], {}),
    ("mechanics", "max_strain"): ([0.02, 0.05], {}),
    ("mechanics", "clamp_height"): ([0.4, 0.6], {}),
    ("fit", "data"): ([CURVE, CURVE | {"velocity": [0.04, 0.03, 0.025]}], {}),
    ("design", "loads"): ([[2, 30], [1, 25]], {}),
}
# What a stage needs for these parameters to apply
CONTEXTS = {
    **{
        f"task.{name}": {"task.type": "classification", "network.size": 108}
        for name in ("tests", "inputs", "readout", "labels", "loss")
    },
    **{f"task.{name}": {"task.type": "pulses"} for name in ("feedback", "pulse_ratio")},
    "unloads": {"max_strain": 0.02, "compression_model": "corotational"},
}
QUICK_CASES = {("learn", "task.input_nodes"), ("learn", "snapshots"), ("grow", "load")}


def get_choices(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for argument in get_args(annotation) for choice in get_choices(argument)]


def derive_values(name, field, stage):
    """Return the choices of a parameter, or its value and a similar one. Empty if it has no default."""
    value = stage.get(name, field.default)
    if isinstance(value, bool):
        return [False, True]
    if isinstance(value, str):
        return get_choices(field.annotation)
    if isinstance(value, int):
        return [value, value + 1]
    return [value, 0.9 * value or 0.01] if isinstance(value, float) else []


def collect_cases():
    for kind_name in KIND_NAMES:
        kind = get_kind(kind_name)
        fields = get_fields(kind.parameters)
        for name, field in fields.items():
            section = fields.get(name.rpartition(".")[0])
            is_list_item = section is not None and "tuple[" in str(section.annotation)
            if name in kind.unsweepable or is_list_item:
                continue
            values, extra = STRUCTURED_SWEEPS.get((kind_name, name), (None, {}))
            if values is None and not any(iter_section_classes(field.annotation)):
                values = derive_values(name, field, SMALL_STAGES[kind_name])
            if values:
                marks = [] if (kind_name, name) in QUICK_CASES else [pytest.mark.slow]
                yield pytest.param(kind_name, name, values, extra, id=f"{kind_name}-{name}", marks=marks)


CASES = list(collect_cases())


def test_the_cases_cover_every_kind_and_every_structured_sweep():
    covered = {case.values[:2] for case in CASES}
    assert {kind_name for kind_name, _ in covered} == set(KIND_NAMES)
    assert covered >= STRUCTURED_SWEEPS.keys()


@pytest.mark.parametrize(("kind_name", "name", "values", "extra"), CASES)
def test_a_sweep_has_a_report(kind_name, name, values, extra):
    parameters = SMALL_STAGES[kind_name] | CONTEXTS.get(name, {}) | extra | {name: None}
    stage = nest_sections({key: value for key, value in parameters.items() if value is not None})
    study = {"swept": stage | {"kind": kind_name, "sweep": {name: values}}}
    if kind_name == "mechanics":
        pytest.importorskip("petsc4py")
        study = {"grown": {"kind": "grow", "duration": 100, "load": 10}} | study
    try:
        solver.check(study)
    except solver.StudyError as error:
        if (kind_name, name) in STRUCTURED_SWEEPS:
            raise
        pytest.skip(f"the derived values do not apply to this stage: {error}")
    results = solver.run(study)
    figures = [figure for figure in generate_report_figures(results) if figure.stage == "swept"]
    assert len(figures) > 1
    for report_figure in figures:
        report_figure.figure.draw_without_rendering()
