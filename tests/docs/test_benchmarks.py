"""The benchmarks take too long to run here, but they must import, and write their page correctly."""

from importlib import import_module

import pytest

from tests.benchmarks import PARTS, page
from tests.benchmarks.timing import Row


@pytest.mark.parametrize("part", PARTS)
def test_a_benchmark_imports(part):
    pytest.importorskip("petsc4py")
    assert callable(import_module(f"tests.benchmarks.{part}").measure_rows)


def test_writing_a_part_separates_gains_from_costs_and_keeps_the_other_parts(tmp_path, monkeypatch):
    original = page.PAGE.read_text("utf-8")
    monkeypatch.setattr(page, "PAGE", tmp_path / "performance.md")
    page.PAGE.write_text(original, "utf-8")
    page.write_tables("new", [Row("cost", "a", 4, "b", 1), Row("gain", "a", 1, "b", 2)])
    assert page.PAGE.read_text("utf-8") == (
        f"{original}\n### `new`\n\n{page.HEADER}\n| gain | a | 1 s | b | 2 s | 2 |\n\n"
        f"{page.COST_HEADER}\n| cost | a | 4 s | b | 1 s | 4 |\n"
    )
