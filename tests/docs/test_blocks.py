"""The code blocks of the manual, run as they are written."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import solver
from tests.support import OPEN_MPI_ENVIRONMENT

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
# These are read from top to bottom. Elsewhere each block stands alone, and test_api.py runs those of api.md.
WALKTHROUGHS = {
    "README.md": ["tour.h5", "tour.html"],
    "docs/tutorial.md": [
        "first.html",
        "errors.png",
        "tables/train-runs.csv",
        "train-sweep-map.png",
        "layers.png",
        "design.png",
    ],
}
PAGES = [page for page in sorted(DOCS.glob("*.md")) if page.name not in ("tutorial.md", "api.md")]
REQUIRED_PACKAGES = {
    "networkx": "networkx",
    "gymnasium": "gymnasium",
    '"mechanics"': "petsc4py",
    "analyse(": "petsc4py",
}
REQUIRED_PACKAGES |= {'"design"': "petsc4py", "solver.mechanics": "petsc4py"}
SLOW_MARKERS = (
    'kind = "design"',
    "mpirun -n 64",
    "mpi_drivers.reproduce",
    "size=100000",
    "size = 150",
    "[100, 600]",
)
# These install software, time it, or start the tests again.
NOT_RUN = re.compile(r"pip install|micromamba create|\./run pytest|tests\.benchmarks")


def read_blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def get_file_name(block):
    """A block whose first line names a file is one that the reader saves."""
    return (match := re.match(r"# (\S+\.(?:py|toml))\n", block)) and match[1]


def collect_blocks(language):
    return [
        pytest.param(
            page,
            text,
            id=f"{page.stem}-{index}",
            marks=[pytest.mark.slow] if any(marker in text for marker in SLOW_MARKERS) else [],
        )
        for page in PAGES
        for index, (block_language, text) in enumerate(read_blocks(page))
        if block_language == language and not NOT_RUN.search(text)
    ]


def require_packages(text):
    for package in (package for marker, package in REQUIRED_PACKAGES.items() if marker in text):
        pytest.importorskip(package)


def run_program(language, text, working_directory):
    # The tests are already inside the environment, and have no scheduler.
    stubs = {"run": 'exec "$@"', "srun": 'shift; exec "$@"', "sbatch": 'exec bash "$@"'}  # srun has an option
    for name, body in stubs.items():
        (working_directory / name).write_text(f"#!/bin/sh\n{body}\n")
        (working_directory / name).chmod(0o755)
    environment = {
        **os.environ,
        **OPEN_MPI_ENVIRONMENT,
        "MPLBACKEND": "agg",
        "PATH": f"{working_directory}:{os.environ['PATH']}",
    }
    program = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}[language]
    process = subprocess.run(
        [*program, text], cwd=working_directory, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, text + process.stdout + process.stderr


@pytest.fixture
def working_directory(page, tmp_path, monkeypatch):
    """The current directory, with the files that the page asks for."""
    monkeypatch.chdir(tmp_path)
    for _, text in read_blocks(page):
        if name := get_file_name(text):
            (tmp_path / name).write_text(text, "utf-8")
    shutil.copy(ROOT / "data" / "studies" / "synthetic-force-velocity.csv", "force-velocity.csv")
    return tmp_path


def test_every_block_has_a_language_that_is_run_or_is_only_shown():
    assert {language for page in PAGES for language, _ in read_blocks(page)} == {
        "toml",
        "python",
        "sh",
        "text",
    }


@pytest.mark.parametrize("page", WALKTHROUGHS)
def test_a_walkthrough_runs_in_order(tmp_path, page):
    require_packages((ROOT / page).read_text("utf-8"))
    for language, group in groupby(read_blocks(ROOT / page), key=lambda block: block[0]):
        texts = [text for _, text in group]
        if language == "toml":
            for text in texts:
                (tmp_path / get_file_name(text)).write_text(text, "utf-8")
        else:  # Python blocks that follow each other are the cells of one notebook
            lines = (line for line in "".join(texts).splitlines() if not NOT_RUN.match(line))
            run_program(language, "\n".join(lines), tmp_path)
    assert [name for name in WALKTHROUGHS[page] if not (tmp_path / name).exists()] == []


@pytest.mark.parametrize(("page", "text"), [pytest.param(*p.values, id=p.id) for p in collect_blocks("toml")])
def test_a_study_checks_with_no_warning(working_directory, text):
    require_packages(text)
    (working_directory / "study.toml").write_text(text, "utf-8")
    assert solver.check("study.toml").warnings == []


@pytest.mark.parametrize(("page", "text"), collect_blocks("toml"))
def test_every_run_of_a_study_succeeds(working_directory, text):
    require_packages(text)
    (working_directory / "study.toml").write_text(text, "utf-8")
    results = solver.run("study.toml")
    assert [stage for stage in results if results[stage].status.any()] == []


@pytest.mark.parametrize(("page", "text"), collect_blocks("python"))
def test_a_python_block_runs(working_directory, text):
    require_packages(text)
    plt.switch_backend("agg")
    (working_directory / "block.py").write_text(text, "utf-8")
    try:
        runpy.run_path("block.py", run_name="__main__")
    finally:
        plt.close("all")


@pytest.mark.parametrize(("page", "text"), collect_blocks("sh"))
def test_a_command_writes_a_result_file(working_directory, text):
    (working_directory / "study.toml").write_text('[grown]\nkind = "grow"\nreplicas = 8\n')
    shutil.copy(DOCS / "ensemble.sbatch", working_directory)
    run_program("sh", text, working_directory)
    assert list(working_directory.rglob("*.h5"))
