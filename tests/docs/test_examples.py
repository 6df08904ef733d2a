import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

DOCS = Path(__file__).parents[2] / "docs"
SCRIPTS = sorted((DOCS / "examples").glob("*.py"))
NEED_PETSC = {"buckling_network", "designed_material", "curved_fibres"}


def test_the_gallery_shows_each_script_with_its_image():
    gallery = (DOCS / "examples.md").read_text("utf-8")
    listed_scripts = re.findall(r"\]\(images/(\w+)\.png\)\s+\[\1\.py\]\(examples/\1\.py\)", gallery)
    assert listed_scripts
    assert sorted(listed_scripts) == [script.stem for script in SCRIPTS]


# A failed run only warns, and the figure would still be drawn. A few random fibres are unconnected.
@pytest.mark.filterwarnings("error::solver.StudyWarning", "ignore:.*see floating_parts")
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_script_makes_its_figure(script, tmp_path, monkeypatch):
    if script.stem in NEED_PETSC:
        pytest.importorskip("petsc4py")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    try:
        figure = runpy.run_path(str(script), run_name="__main__")["figure"]
        assert all(axes.has_data() for axes in figure.axes)
    finally:
        plt.close("all")
    name = f"{script.stem}.png"
    assert plt.imread(tmp_path / name).shape[:2] == plt.imread(DOCS / "images" / name).shape[:2]
