import re
import subprocess
import sys
import tomllib

import numpy as np
import pytest

from solver import StudyError
from solver.config.dotted_names import get_fields
from solver.storage.result_file import BOOKKEEPING
from solver.studies.kinds import KIND_NAMES, get_kind
from solver.studies.planning.plan import plan_study
from solver.studies.schema.presets import PRESET_DIRECTORY, get_preset_paths
from solver.studies.schema.study import parse_study
from solver.studies.schema.study_file import format_toml, read_study

GROW = '[g]\nkind = "grow"\n'
ACTIN = get_kind("grow").parameters().kinetics.actin
LEARN = '[t]\nkind = "learn"\n'


def plan_toml(tmp_path, text, *overrides, encoding="utf-8"):
    (tmp_path / "study.toml").write_bytes(text.encode(encoding))
    return plan_study(read_study(tmp_path / "study.toml", overrides))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GROW + "duraton = 5", "[g] duraton: unknown parameter. Did you mean duration?"),
        (GROW + "actin = 5", "Did you mean kinetics.actin?"),
        (GROW + "replica = 5", "Did you mean replicas?"),
        (GROW + "load = { strat = 1 }", "load.strat: unknown parameter. Did you mean load.start?"),
        (GROW + 'duration = "5"', "duration: should be a number"),
        (GROW + "duration = true", "duration: should be a number"),
        (GROW + "duration = nan", "duration: should be a finite number"),
        (GROW + "duration = 1979-05-27", "is not a valid value in a study"),
        (GROW + "load = -1", "load: should be greater than or equal to 0"),
        (GROW + "duration = 0,5", "line 3"),
        (GROW + 'load = "missing.csv"', "missing.csv: there is no such file"),
        (GROW + "sweep.duration = [5, -1]", "This is at duration = -1"),
        (GROW + "sweep.duration = [0,1, 0,2]", "a value is repeated"),
        (GROW + "sweep.load = [4, 4.0, 18]", "a value is repeated, since load = 4 gives"),
        (GROW + "sweep.load = [0.0, -0.0]", "a value is repeated"),
        (GROW + "sweep.kinetics = [{ actin = 3 }, { actin = 3.0 }]", "a value is repeated"),
        (GROW + f"sweep.kinetics = [{{}}, {{ actin = {ACTIN} }}]", "a value is repeated"),
        (GROW + "sweep.duration = 5", "should be a list"),
        (GROW + "sweep.sample_interval = [1, 2]", "cannot be swept"),
        (GROW + "load = 2\nsweep.load = [1, 2]", "both set and swept"),
        (GROW + "replicas = 0", "replicas: should be greater"),
        (GROW + "replicas = 2000000\nsweep.load = [1, 2]", "The limit is 2,000,000"),
        (GROW + "seed = 3", "belongs at the top"),
        ("sede = 3\n" + GROW, "sede: unknown parameter"),
        ('[g]\nkind = "Grow"', "Did you mean grow?"),
        ("[g]\nduration = 5", "kind: is missing"),
        ('["a/b"]\nkind = "grow"', "a stage's name"),
        ('title = "nothing"', "1 to 1000 stages"),
        ('[m]\nkind = "mechanics"\nfrom = "g"\n' + GROW, "no stage above this one is named 'g'"),
        (LEARN + '[m]\nkind = "mechanics"\nfrom = "t"', "a grow stage is needed"),
        (GROW + '[m]\nkind = "mechanics"\nfrom = "g"\nreplicas = 2', "Set the replicas there"),
    ],
)
def test_invalid_study_is_rejected_with_the_parameter_name(tmp_path, text, message):
    with pytest.raises(StudyError, match=f"study.toml.*{re.escape(message)}"):
        plan_toml(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_encodings_and_line_endings_give_the_same_study(tmp_path, encoding):
    text = 'title = "2 µm"\n' + GROW
    assert (
        plan_toml(tmp_path, text.replace("\n", "\r\n"), encoding=encoding).document
        == plan_toml(tmp_path, text).document
    )


def test_runs_are_ordered_by_sweep_point_and_then_replica(tmp_path):
    runs = plan_toml(
        tmp_path, GROW + "replicas = 2\nsweep.load = [1, 2]\nsweep.kinetics.actin = [3, 4]"
    ).stages["g"]
    assert runs.coordinates["load"][1].tolist() == [1, 1, 1, 1, 2, 2, 2, 2]
    assert runs.coordinates["kinetics.actin"][1].tolist() == [3, 3, 4, 4] * 2
    assert runs.coordinates["replica"][1].tolist() == [0, 1] * 4
    assert runs.stage.build_parameters(runs.get_point_index(3)).kinetics.actin == 4
    assert len(set(runs.identities)) == 8


def test_identity_depends_on_values_and_file_contents_only(tmp_path):
    def compute_identity(text):
        return next(iter(plan_toml(tmp_path, text).stages.values())).identities[0]

    assert compute_identity(GROW) == compute_identity(
        '[other]\nkind = "grow"\nsweep.load = [4, 5]\nduration = 200.0'
    )
    assert compute_identity(GROW) != compute_identity("seed = 1\n" + GROW)
    for name, load in (("a", 3), ("b", 3), ("c", 4)):
        (tmp_path / f"{name}.csv").write_text(f"0,{load}\n")
    a, b, c = (compute_identity(f'{GROW}load = "{name}.csv"') for name in "abc")
    assert a == b != c


def test_override_replaces_a_value_a_section_or_a_sweep(tmp_path):
    text = GROW + 'load = { start = 1 }\nsweep."kinetics.actin" = [1, 2]\nduration = 9'
    overrides = ("g.load=7", "g.kinetics.actin=3", 'g.sweep."duration"=[4, 5]', "seed=8", "g.scheme=frozen")
    document = plan_toml(tmp_path, text, *overrides).document
    stage = document["g"]
    assert document["seed"] == 8
    assert (stage["load"], stage["kinetics"]["actin"], stage["scheme"]) == (7, 3, "frozen")
    assert stage["sweep"] == {"duration": [4, 5]}
    with pytest.raises(StudyError, match="no stage h"):
        plan_toml(tmp_path, text, "h.load=1")


def test_dict_study_accepts_numpy_values():
    study = read_study(
        {"g": {"kind": "grow", "replicas": np.int64(2), "sweep": {"load": np.linspace(1, 2, 3)}}}
    )
    assert len(plan_study(study).stages["g"]) == 6


@pytest.mark.parametrize("preset", get_preset_paths())
def test_stored_study_gives_the_same_run_identities(preset):
    original = plan_study(read_study(preset))
    restored = plan_study(parse_study(tomllib.loads(format_toml(original.document)), PRESET_DIRECTORY))
    assert [s.identities for s in restored.stages.values()] == [
        s.identities for s in original.stages.values()
    ]


@pytest.mark.parametrize("name", KIND_NAMES)
def test_sweepable_parameter_names_do_not_collide_with_variables(name):
    kind = get_kind(name)
    reserved_names = {
        *kind.variables,
        *BOOKKEEPING,
        *(axis for v in kind.variables.values() for axis in v.axes),
    }
    for swept in [kind, get_kind("grow")] if name == "mechanics" else [kind]:  # coordinates are inherited
        assert not reserved_names & (get_fields(swept.parameters).keys() - set(swept.unsweepable) - {"beam"})


@pytest.mark.parametrize("name", KIND_NAMES)
def test_summary_variables_are_declared_and_no_variable_has_a_reserved_name(name):
    kind = get_kind(name)
    assert set(kind.summary_variables) <= kind.variables.keys()
    assert not kind.variables.keys() & BOOKKEEPING.keys()


def test_check_does_not_import_numba_mpi_petsc_xarray_or_matplotlib():
    program = (
        "import sys; from solver.cli import main; main(['check', 'tour']); main(['check', 'metamaterials']);"
        "print({'numba', 'mpi4py', 'petsc4py', 'xarray', 'matplotlib'} & sys.modules.keys())"
    )
    output = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert output.count("is ready to run") == 2
    assert output.endswith("set()\n")
