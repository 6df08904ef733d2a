"""Only unmodified files of cytomech are replaced or deleted, and two outputs share no derived file."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import h5py
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

import solver
from solver.cli import main
from solver.report.figure import ReportFigure
from solver.storage.derived_files import REGISTRY_NAME
from solver.studies.kinds.grow import GrowKind
from tests.studies.scripted import ScriptedSimulation
from tests.support import find_differences

STUDY = '[g]\nkind = "grow"\nduration = 3\nreplicas = 3\nsnapshots = 2\n'
FORMAT_1 = Path(__file__).parents[1] / "storage" / "format-1.h5"


@pytest.fixture(autouse=True)
def _study_with_small_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.toml").write_text(STUDY)
    monkeypatch.setattr("solver.report.page.generate_report_figures", generate_small_figure)


def generate_small_figure(results):
    """Yield a figure that is quick to draw, and that depends on the results."""
    figure = Figure((0.2, 0.2))
    figure.text(0, 0, results["g"].identity.values[0])
    yield ReportFigure(name="plot", stage="g", caption="", figure=figure)


def run_cli(command_line):
    return main(command_line.split())


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write_file(name, text="user data"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.mark.parametrize(
    ("foreign_path", "command_line"),
    [
        ("s.toml", "run s.toml -o s.toml --overwrite"),
        ("new.h5", "run s.toml -o new.h5 --overwrite"),
        ("new.html", "run s.toml -o new.h5 --overwrite"),
        ("new.h5.lock", "run s.toml -o new.h5 --overwrite"),
        ("new.h5.parts", "run s.toml -o new.h5 --overwrite"),
        ("new.h5.parts/manifest.json", "run s.toml -o new.h5 --overwrite"),
        ("s.html", "report s.h5 --overwrite"),
        ("s-figures", "report s.h5 --figures png"),
        ("s-figures/g-plot.pdf", "report s.h5 --figures pdf --overwrite"),
        ("s-export/g-time.csv", "export s.h5 --overwrite"),
        ("s-export/g-2/00001.vtu", "export s.h5 --format vtk"),
        ("g-1-filaments.csv", "export s.h5 --format network -o ."),
        ("g-load.csv", "export s.h5 --format protocol -o ."),
        ("tour.toml", "init tour"),
        ("reproduction/claims.md", "reproduce actin-frozen"),
        ("reproduction/claims.csv", "reproduce actin-frozen --overwrite"),
        ("reproduction/actin-frozen.html", "reproduce actin-frozen"),
    ],
)
def test_foreign_file_is_reported_and_nothing_is_written(foreign_path, command_line, capsys):
    solver.run("s.toml", "s.h5")
    write_file(foreign_path, STUDY)
    before = read_all_files()
    assert run_cli(command_line) == 2
    assert f"{foreign_path}: " in capsys.readouterr().err
    assert read_all_files() == before


def test_foreign_hdf5_file_survives_overwrite():
    with h5py.File("s.h5", "w") as file:
        file["data"] = [1]
    before = read_all_files()
    assert run_cli("run s.toml --overwrite") == 2
    assert read_all_files() == before


@pytest.mark.parametrize("name", ["analysis/fit", "g/my_fit"])
def test_dropping_user_additions_to_a_result_requires_overwrite(name, capsys):
    solver.run("s.toml", "s.h5")
    with h5py.File("s.h5", "r+") as file:
        file[name] = [1]
    assert run_cli("run s.toml --no-report") == 0
    assert run_cli("run s.toml --set g.replicas=4") == 2
    assert "which cytomech did not write" in capsys.readouterr().err
    assert run_cli("run s.toml --set g.replicas=4 --overwrite") == 0


def test_file_created_at_the_output_path_during_the_job_is_kept(monkeypatch):
    monkeypatch.setattr(
        GrowKind, "create_simulation", lambda *_: ScriptedSimulation(lambda: write_file("s.h5"))
    )
    assert run_cli("run s.toml") == 74
    assert Path("s.h5").read_text() == "user data"


def test_foreign_files_in_the_journal_directory_are_neither_read_nor_deleted():
    assert run_cli("run s.toml --walltime 0") == 75
    (journal,) = Path("s.h5.parts").glob("*.journal")
    names = [f"._{journal.name}", f"{journal.stem} (conflicted copy).journal", "._a.checkpoint", "a.draft"]
    foreign_paths = [Path("s.h5.parts", name) for name in (*names, "notes/a.txt")]
    for path in (*foreign_paths, "s.h5.lock"):
        write_file(path, "" if path == "s.h5.lock" else "user data")
    assert run_cli("status s.h5") == run_cli("run s.toml") == 0
    assert run_cli("run s.toml --set g.replicas=4") == 0
    assert {path for path in Path("s.h5.parts").rglob("*") if path.is_file()} == set(foreign_paths)
    assert Path("s.h5.lock").read_bytes() == b""


@pytest.mark.parametrize(
    ("command_line", "derived_path"),
    [
        ("report s.h5", "s.html"),
        ("report s.h5 --figures pdf", "s-figures/g-plot.pdf"),
        ("export s.h5", "s-export/g-runs.csv"),
        ("export s.h5 --format vtk", "s-export/g-0/00001.vtu"),
    ],
)
def test_derived_files_are_replaced_unless_edited(command_line, derived_path, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")  # a PDF would otherwise differ by its creation date alone
    solver.run("s.toml", "s.h5")
    assert run_cli(command_line) == 0
    first = Path(derived_path).read_bytes()
    assert run_cli(command_line) == 0
    assert Path(derived_path).read_bytes() == first
    Path(derived_path).chmod(0o600)
    assert run_cli("run s.toml --set seed=1 --overwrite --no-report") == run_cli(command_line) == 0
    assert Path(derived_path).read_bytes() != first
    assert stat.S_IMODE(Path(derived_path).stat().st_mode) == 0o600

    Path(derived_path).write_bytes(b" " + Path(derived_path).read_bytes())
    before = read_all_files()
    assert run_cli(command_line) == 2
    assert read_all_files() == before


def test_unregistered_export_is_replaced_only_if_identical():
    solver.run("s.toml", "s.h5")
    assert run_cli("export s.h5") == 0
    Path("s-export", REGISTRY_NAME).unlink()
    assert run_cli("export s.h5") == 0
    Path("s-export", REGISTRY_NAME).unlink()
    assert run_cli("run s.toml --set seed=1 --overwrite --no-report") == 0
    assert run_cli("export s.h5 --overwrite") == 2


def test_two_results_share_no_report_or_export_directory():
    for name in ("a.h5", "a.hdf5", "a.1"):
        assert run_cli(f"run s.toml -o {name}") == run_cli(f"export {name}") == 0
    assert {path.name for path in Path().glob("*.html")} == {"a.html", "a.hdf5.html", "a.1.html"}
    assert len(list(Path().glob("*-export"))) == 3
    before = read_all_files()
    assert run_cli("run s.toml -o a") == run_cli("export a.1 -o a-export") == 2
    assert read_all_files() == before
    assert run_cli("export a.1 -o a-export --overwrite") == 0


def test_colliding_export_names_are_rejected(capsys):
    grow = {"kind": "grow", "duration": 3, "snapshots": 2}
    solver.run({"g": grow, "g-filament": grow}, "s.h5")
    assert run_cli("export s.h5") == 2
    assert "g-filament-snapshot.csv" in capsys.readouterr().err
    assert not list(Path("s-export").iterdir())
    assert run_cli("export s.h5 --stage g") == 0
    assert run_cli("export s.h5 --stage g-filament") == 2


def test_symlink_and_permissions_are_preserved():
    solver.run("s.toml", "far/real.h5")
    Path("far/real.h5").chmod(0o600)
    Path("s.h5").symlink_to("far/real.h5")
    assert run_cli("run s.toml --set g.replicas=5 --walltime 0") == 75
    assert stat.S_IMODE(Path("far/real.h5.parts").stat().st_mode) == 0o700
    assert run_cli("run s.toml --set g.replicas=5") == 0
    assert Path("s.h5").is_symlink()
    assert solver.load("far/real.h5")["g"].sizes["run"] == 5
    assert stat.S_IMODE(Path("far/real.h5").stat().st_mode) == 0o600
    Path("far/real.h5").chmod(0o400)
    assert run_cli("run s.toml --set g.replicas=6") == 2


def test_named_pipe_is_rejected_as_output():
    os.mkfifo("s.h5")
    assert run_cli("run s.toml --overwrite") == 2
    assert Path("s.h5").is_fifo()


def test_result_open_in_xarray_can_be_loaded_and_extended():
    solver.run("s.toml", "s.h5")
    with xr.open_dataset("s.h5", group="g", engine="h5netcdf") as opened:
        assert (solver.load("s.h5")["g"].final_height == opened.final_height).all()
        assert run_cli("run s.toml --set g.replicas=4") == 0
        assert opened.mean_velocity.values.shape == (3,)


@pytest.mark.parametrize("damage", [b'{"code_ver', b"\xff" * 99, b"[]", None])
@pytest.mark.parametrize("pattern", ["manifest.json", "*.checkpoint"])
def test_corrupt_or_deleted_manifest_or_checkpoint_is_resumable(pattern, damage, monkeypatch):
    monkeypatch.setattr(GrowKind, "create_simulation", lambda *_: ScriptedSimulation())
    assert run_cli("run s.toml --walltime 0") == 75
    (path,) = Path("s.h5.parts").glob(pattern)
    path.unlink() if damage is None else path.write_bytes(damage)
    assert run_cli("status s.h5") == run_cli("run s.toml --no-report") == 0
    solver.run("s.toml", "intact.h5")
    assert not find_differences("s.h5", "intact.h5")
    assert not Path("s.h5.parts").exists()


@pytest.mark.parametrize("damage", ["truncated", "first bytes", "text heap", "middle"])
def test_corrupt_result_is_reported_and_overwrite_restarts(damage, capsys):
    solver.run("s.toml", "intact.h5")
    intact = Path("intact.h5").read_bytes()
    damaged = {
        "truncated": intact[: len(intact) // 2],
        "first bytes": bytes(8) + intact[8:],
        "text heap": b"????".join(intact.rsplit(b"GCOL", 1)),
        "middle": intact[:9000] + bytes(9000) + intact[18000:],
    }[damage]
    Path("s.h5").write_bytes(damaged)
    for command_line in ("run s.toml", "report s.h5", "export s.h5"):
        assert run_cli(command_line) == 2
        assert "s.h5: this result file is damaged" in capsys.readouterr().err
    assert Path("s.h5").read_bytes() == damaged
    assert run_cli("run s.toml --overwrite") == 0
    assert not find_differences("s.h5", "intact.h5")


def test_file_names_need_not_be_utf_8():
    name = os.fsdecode(b"caf\xe9")
    write_file(f"{name}/{name}.toml", f'title = "a\\u0000b"\n{STUDY}load = "load.csv"')
    write_file(f"{name}/load.csv", "0,4\n")
    for command_line in (f"check {name}/{name}.toml", *[f"run {name}/{name}.toml"] * 2):
        assert run_cli(command_line) == 0
    for command in ("status", "report", "export", "export"):
        assert run_cli(f"{command} {name}.h5") == 0


def test_closed_pipe_does_not_stop_a_job():
    reader, writer = os.pipe()
    os.close(reader)
    program = "import sys, solver.cli; sys.exit(solver.cli.main(sys.argv[1:]))"
    for command_line in ("list", "--help", "run s.toml --set g.duration=2.5 --no-report"):
        command = [sys.executable, "-c", program, *command_line.split()]
        assert subprocess.run(command, stdout=writer, stderr=writer).returncode == 0
    os.close(writer)
    assert not solver.load("s.h5")["g"].status.any()


def test_failed_runs_and_padding_are_empty_cells():
    assert run_cli(f"export {FORMAT_1} -o old") == 0
    runs = pd.read_csv("old/beams-runs.csv", dtype=str, keep_default_na=False)
    assert runs.status.tolist() == ["1", "0"]
    assert runs.loc[0, ["crossings", "node_count", "modulus"]].tolist() == ["", "", ""]
    assert runs.loc[1, "crossings"] == str(solver.load(FORMAT_1)["beams"].crossings[1].item())


def test_coordinate_of_minus_one_is_not_padding():
    solver.run({"g": {"kind": "grow", "duration": 1}}, "s.h5")
    with h5py.File("s.h5", "r+") as file:
        file["g/replica"][0] = file["g/capped"][0] = -1
    assert run_cli("export s.h5") == 0
    filaments = pd.read_csv("s-export/g-filament.csv")
    assert (filaments.replica == -1).all()
    assert filaments.capped.isna().tolist() == [True] + [False] * (len(filaments) - 1)
