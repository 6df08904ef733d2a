from types import SimpleNamespace

import pytest

from solver.studies.execution import progress


@pytest.mark.parametrize(
    ("run_count", "samples", "estimate"),
    [
        (8, [(6, 0, 0.01), (12, 0, 0.02), (24, 2, 0), (30, 5, 0)], "0:00:06"),  # 20 s of compilation
        (1, [(30, 0, 0.01), (55, 0, 0.1), (155, 0, 0.2)], "0:13:20"),
    ],
)
def test_time_estimate_excludes_compilation(monkeypatch, capsys, run_count, samples, estimate):
    job = SimpleNamespace(now=0, ended=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: job.now))
    display = progress.Progress("train", run_count, lambda: job.ended, on_terminal=False)
    for job.now, job.ended, fraction in samples:
        display.show(0, fraction)
    *previous_lines, last_line = capsys.readouterr().err.splitlines()
    assert last_line.endswith(f"about {estimate} to go") and "to go" not in "".join(previous_lines)
