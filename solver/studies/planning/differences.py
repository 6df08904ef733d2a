"""The differences between a planned study and the study that an output already holds."""

import json
from collections.abc import Collection, Iterator, Mapping
from hashlib import sha256
from typing import Any

from solver.config.dotted_names import flatten_sections
from solver.studies.planning.code_version import get_code_version
from solver.studies.planning.plan import Plan, compute_upstream_digest

_MAX_VALUE_LENGTH = 80
_MAX_LISTED_DIFFERENCES = 5

StudyOutline = dict[str, dict[str, str]]  # abbreviated values, by stage and dotted name; "" has the seed


def outline_study(document: Mapping[str, Any]) -> StudyOutline:
    """Return the values of a stored study as short strings, which are equal only for equal values."""
    sections = {"": {"seed": document.get("seed")}}
    sections |= {name: section for name, section in document.items() if isinstance(section, dict)}
    return {
        stage: {name: _abbreviate_value(value) for name, value in flatten_sections(section).items()}
        for stage, section in sections.items()
    }


def describe_differences(plan: Plan, outline: StudyOutline, input_digests: Collection[str]) -> str:
    """Name the parameters, input files and upstream results that differ from a previous job's.

    `outline` and `input_digests` describe that job.
    """
    differences = [
        *_compare_parameters(outline_study(plan.document), outline),
        *_compare_inputs(plan, input_digests),
    ]
    if not differences:
        return "a package version or an environment variable that a user-defined function reads has changed"
    if (omitted_count := len(differences) - _MAX_LISTED_DIFFERENCES) > 0:
        differences[_MAX_LISTED_DIFFERENCES:] = [f"and {omitted_count:,} more"]
    return "; ".join(differences)


def _compare_parameters(current: StudyOutline, previous: StudyOutline) -> Iterator[str]:
    for stage, previous_values in previous.items():
        if stage not in current:
            yield f"the stage [{stage}] is not in this study"
            continue
        values = current[stage]
        names = ["kind"] if values.get("kind") != previous_values.get("kind") else values | previous_values
        for name in names:
            old, new = previous_values.get(name, "unset"), values.get(name, "unset")
            if old != new:
                label = f"[{stage}] {name}" if stage else name
                yield f"{label} was {old} and is now {new}"


def _compare_inputs(plan: Plan, previous_digests: Collection[str]) -> Iterator[str]:
    for path, digest in plan.files.items():
        if digest not in previous_digests:
            yield f"the input file {path} is new or has changed"
    for upstream in (stage.upstream for stage in plan.stages.values() if stage.upstream):
        if upstream.file and compute_upstream_digest(upstream, get_code_version()) not in previous_digests:
            yield f"the upstream result {upstream.dependency.reference} is new or has changed"


def _abbreviate_value(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    if len(text) <= _MAX_VALUE_LENGTH:
        return text
    return f"{text[: _MAX_VALUE_LENGTH // 2]}... (hash {sha256(text.encode()).hexdigest()[:8]})"
