"""Writes docs/reference.md from the parameter classes: python -m tests.docs.reference"""

import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic_core import to_jsonable_python

from solver.config.dotted_names import get_field_units, get_fields, iter_section_classes
from solver.learning.tasks import TASKS
from solver.learning.tasks.parameters import TaskParameters
from solver.storage.result_file import BOOKKEEPING
from solver.studies.kinds import KIND_NAMES, get_kind
from solver.studies.schema.study import Replication, StudyHeader
from solver.studies.schema.study_file import format_toml_value

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"

_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤", "min_length": "length ≥", "max_length": "length ≤"}

_INTRODUCTION = """\
# Reference

Every parameter of a study and every variable of a result. [Studies](studies.md) explains sweeps and chained
stages. `python -m tests.docs.reference` writes this page from the code.
"""


def _format_table(header, rows):
    lines = [header, ["---"] * len(header), *([cell.replace("|", r"\|") for cell in row] for row in rows)]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines) + "\n"


def _describe_allowed_values(annotation, metadata=()):
    """Yield the choices and bounds of a parameter, at any depth of its type."""
    for limit in metadata:
        yield from _describe_allowed_values(None, getattr(limit, "metadata", ()))
        for name, sign in _BOUNDS.items():
            if (bound := getattr(limit, name, None)) is not None:
                yield f"{sign} {bound:,}" if isinstance(bound, int) else f"{sign} {bound:g}"
    if get_origin(annotation) is Literal:
        yield from (f"`{format_toml_value(choice)}`" for choice in get_args(annotation))
    else:
        for argument in get_args(annotation):
            yield from _describe_allowed_values(argument, getattr(argument, "__metadata__", ()))


def _format_default(field):
    if field.is_required():
        return "required"
    if field.default is None or (isinstance(field.default, tuple(iter_section_classes(field.annotation)))):
        return ""
    return f"`{format_toml_value(to_jsonable_python(field.default))}`"


def _format_parameters(fields):
    rows = [
        [
            f"`{name}`",
            field.description or "",
            _format_default(field),
            get_field_units(field),
            ", ".join(dict.fromkeys(_describe_allowed_values(field.annotation, field.metadata))),
        ]
        for name, field in fields.items()
    ]
    return _format_table(["Parameter", "Meaning", "Default", "Units", "Allowed"], rows)


def _format_parameters_by_task(fields):
    """Return one table of parameters and, if there are tasks, one more for each task's specific ones."""
    if "task" not in fields:
        return [_format_parameters(fields)]
    common_fields = {f"task.{name}": field for name, field in get_fields(TaskParameters).items()}
    tables = [
        _format_parameters(
            {name: field for name, field in fields.items() if not re.match(r"task$|tasks?\.", name)}
            | common_fields
        )
    ]
    for task_type, task in TASKS.items():
        task_fields = {
            f"task.{name}": field
            for name, field in get_fields(task.parameter_class).items()
            if f"task.{name}" not in common_fields
        }
        tables += [f'With `task.type = "{task_type}"`:\n', _format_parameters(task_fields)]
    return tables


def _format_variables(variables):
    rows = [
        [f"`{name}`", ", ".join(variable.axes), variable.units, variable.long_name]
        for name, variable in variables.items()
    ]
    return _format_table(["Variable", "Axes of one run", "Units", "Meaning"], rows)


def render_page():
    parts = [
        _INTRODUCTION,
        "## At the top of a study\n",
        _format_parameters(get_fields(StudyHeader)),
        "## In every stage\n",
    ]
    parts += [_format_parameters(get_fields(Replication)), _format_variables(BOOKKEEPING)]
    for name in KIND_NAMES:
        kind = get_kind(name)
        unsweepable = ", ".join(f"`{name}`" for name in kind.unsweepable)
        parts += [f'## `kind = "{name}"`\n', *_format_parameters_by_task(get_fields(kind.parameters))]
        if unsweepable:
            parts.append(f"These cannot be swept: {unsweepable}.\n")
        parts += [f"### Results of `{name}`\n", _format_variables(kind.variables)]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
