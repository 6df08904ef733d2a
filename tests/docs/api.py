"""Writes docs/api.md from the docstrings of what `solver` exports: python -m tests.docs.api"""

import inspect
import re
import textwrap
from pathlib import Path

import solver

PAGE = Path(__file__).parents[2] / "docs" / "api.md"

SECTIONS = {
    "One run": ["train", "evaluate_task", "grow", "train_controller", "analyse", "fit", "design", "Run"],
    "Studies": [
        "run",
        "check",
        "load",
        "Results",
        "Results.run",
        "Results.network",
        "Results.parameters",
        "Results.plot",
    ],
    "Networks": [
        "SpringNetwork",
        *(
            f"SpringNetwork.{name}"
            for name in ("from_networkx", "relax", "tensions", "hessian", "modes", "plot")
        ),
        "Filaments",
        "read_filaments",
        *(f"Filaments.{name}" for name in ("crop", "measure_structure", "plot")),
        "Frame.from_nodes",
    ],
    "Laws": ["gate"],
    "Errors and warnings": ["StudyError", "RunError", "OutputError", "StudyWarning"],
}

_INTRODUCTION = """\
# Python interface

All of this comes with `import solver`. The [tutorial](tutorial.md#in-a-notebook) shows it in use, and the
[reference](reference.md) lists the parameters and the result variables.
`python -m tests.docs.api` writes this page from the code.

A direct call is a study of one run: it has the same checks, warnings and numbers. It writes no file.
Bad input raises `StudyError`, and a run that fails raises `RunError`.
"""


def resolve_name(path):
    member = solver
    for name in path.split("."):
        member = getattr(member, name)
    return member


def _format_signature(path):
    member = resolve_name(path)
    if isinstance(member, type) and (issubclass(member, Exception) or path in ("Run", "Results")):
        return f"solver.{path}"
    signature = inspect.signature(member)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    owner = "solver." if inspect.ismethod(member) or "." not in path else ""
    return f"{owner}{path}{signature.replace(parameters=parameters, return_annotation=signature.empty)}"


def _format_paragraph(text):
    title, _, body = text.partition("\n")
    body = textwrap.dedent(body)
    if title == "Example:":
        return f"```pycon\n{body}\n```"
    if title not in ("Args:", "Attributes:", "Raises:"):
        return text
    entries = (entry.partition(": ") for entry in re.sub(r"\n +", " ", body).splitlines())
    rows = [f"| `{name.replace(', ', '`, `')}` | {meaning} |" for name, _, meaning in entries]
    headers = {
        "Args:": "Argument | Meaning",
        "Attributes:": "Attribute | Meaning",
        "Raises:": "Raises | When",
    }
    return "\n".join([f"| {headers[title]} |", "|---|---|", *rows])


def render_page():
    parts = [_INTRODUCTION.rstrip()]
    for section, paths in SECTIONS.items():
        parts.append(f"## {section}")
        for path in paths:
            parts += [
                f"### `{_format_signature(path)}`",
                *map(_format_paragraph, inspect.getdoc(resolve_name(path)).split("\n\n")),
            ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
