"""A result is reused exactly when the user's function, and all that it reads, is unchanged."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import solver

CHANGE = "return trial.learned * 0 + {}\n"


@pytest.fixture(autouse=True)
def user_directory(tmp_path, monkeypatch):
    """A working directory on `sys.path`, whose modules are unloaded after the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in repr(vars(module).get("__spec__")):
            del sys.modules[name]


def write_files(**sources):
    """Write each source to the Python file that its keyword names, with `__` for a path separator."""
    for name, source in sources.items():
        path = Path(name.replace("__", "/") + ".py")
        path.parent.mkdir(exist_ok=True)
        path.write_text(source)
    importlib.invalidate_caches()


def build_study(protocol, **parameters):
    return {
        "train": {"kind": "learn", "network": {"size": 20}, "cycles": 1, "protocol": protocol} | parameters
    }


def run_protocol(protocol, workers=1, **parameters):
    """Run into the same result file, and return the change of the rest lengths that it then holds."""
    stage = solver.run(build_study(protocol, **parameters), "out.h5", overwrite=True, workers=workers)[
        "train"
    ]
    return round(float((stage.rest_length - stage.initial_rest_length).max()), 9)


def define_protocol(header, body, expression):
    source = f"{header}\ndef protocol(trial):\n    {body}\n    {CHANGE.format(expression)}"
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["protocol"]


SETTINGS = """
scale = 0.01
class Base:
    inherited = 0.01
class Settings(Base):
    scale = 0.01
    @classmethod
    def get_scale(cls):
        return scale
instance = Settings()
"""


@pytest.mark.parametrize(
    ("header", "body", "expression", "attribute"),
    [
        ("from settings import Settings", "pass", "Settings.scale", "Settings.scale"),
        ("from settings import Settings", "pass", "Settings.inherited", "Base.inherited"),
        ("from settings import Settings", "pass", "Settings.get_scale()", "scale"),
        ("from settings import instance", "pass", "instance.scale", "Settings.scale"),
        ("import settings", "pass", "getattr(settings, 'scale')", "scale"),
        ("", "import settings", "settings.scale", "scale"),
        ("", "from settings import Settings", "Settings.scale", "Settings.scale"),
        ("import importlib", "pass", "importlib.import_module('settings').scale", "scale"),
    ],
)
def test_changed_value_is_recomputed(header, body, expression, attribute):
    write_files(settings=SETTINGS)
    protocol = define_protocol(header, body, expression)
    assert run_protocol(protocol) == 0.01
    exec(f"import settings; settings.{attribute} = 0.02")
    assert run_protocol(protocol) == 0.02


@pytest.mark.slow
def test_workers_see_values_that_were_changed_at_run_time():
    write_files(settings=SETTINGS)
    protocol = define_protocol(
        "from settings import Base", "import settings", "Base.inherited + settings.scale"
    )
    exec("import settings; settings.Base.inherited = settings.scale = 0.02")
    study = build_study(protocol, replicas=6)
    stage = solver.run(study, workers=2)["train"]
    changes = (stage.rest_length - stage.initial_rest_length).values.round(9)
    assert set(changes) == {0, 0.04}


@pytest.mark.parametrize(
    ("header", "body", "edited"),
    [
        ("from helper import scale", "pass", "helper"),
        ("", "from helper import scale", "helper"),
        ("from forwarder import scale", "pass", "helper"),
        ("from package.forwarder import scale", "pass", "package__helper"),
        ("import sys; sys.path.append('package')\nfrom hidden import scale", "pass", "package__hidden"),
    ],
)
def test_edit_of_an_imported_file_is_recomputed(header, body, edited):
    write_files(forwarder="from helper import scale", package__forwarder="from .helper import scale")
    write_files(law=f"{header}\ndef protocol(trial):\n    {body}\n    {CHANGE.format('scale')}")
    for scale in (0.01, 0.02):
        write_files(**{edited: f"scale = {scale}"})
        assert run_protocol("law.py:protocol") == scale


def test_law_file_imports_from_its_own_directory():
    source = "from helper import scale\ndef protocol(trial):\n    " + CHANGE.format("scale")
    write_files(a__law=source, a__helper="scale = 0.01", b__law=source, b__helper="scale = 0.02")
    assert (run_protocol("a/law.py:protocol"), run_protocol("b/law.py:protocol")) == (0.01, 0.02)


def test_module_that_cannot_be_hashed_is_rejected():
    header = "import importlib\nhelper = importlib.import_module('HELPER'.lower())"
    write_files(
        helper="scale = 0.01", law=f"{header}\ndef protocol(trial):\n    {CHANGE.format('helper.scale')}"
    )
    with pytest.raises(solver.RunError, match=r"the module helper .* is found only at run time"):
        solver.train(network={"size": 20}, cycles=1, protocol="law.py:protocol")


@pytest.mark.parametrize("is_in_file", [False, True])
def test_changed_data_file_or_environment_variable_is_recomputed(monkeypatch, is_in_file):
    header, expression = "import os, numpy", "numpy.loadtxt('scale.txt') * float(os.environ['FACTOR'])"
    write_files(law=f"{header}\ndef protocol(trial):\n    {CHANGE.format(expression)}")
    protocol = "law.py:protocol" if is_in_file else define_protocol(header, "pass", expression)
    for scale, factor in ((0.01, 1), (0.02, 1), (0.02, 2)):
        Path("scale.txt").write_text(str(scale))
        monkeypatch.setenv("FACTOR", str(factor))
        assert run_protocol(protocol) == scale * factor


def test_protocol_that_appends_to_a_log_is_reused():
    protocol = define_protocol("", "with open('log.txt', 'a') as file: print('called', file=file)", "0.01")
    assert run_protocol(protocol) == run_protocol(protocol) == 0.01
    assert Path("log.txt").read_text() == "called\n"


SCRIPT = """
import collections, dataclasses, enum, functools, typing
import pandas, installed
from solver.config.user_functions import PythonFunction

class Mode(enum.Enum):
    SLOW = 0.01
    FAST = 0.02

@dataclasses.dataclass(frozen=True)
class Options:
    mode: Mode
    tags: frozenset = frozenset({"a", "b", "c"})
    history: list = dataclasses.field(default_factory=list)

class Pair(typing.NamedTuple):
    first: float

@functools.cache
def get_one():
    return 1

OPTIONS, PAIR, TABLE = Options(Mode.SLOW), Pair(1), pandas.DataFrame({"x": [1.0], "name": ["a"]})
COUNTS = collections.Counter("ab")

def protocol(trial):
    ones = PAIR.first * TABLE.x[0] * COUNTS["a"] * get_one() * installed.one
    return trial.learned * 0 + (OPTIONS.mode.value * ones if OPTIONS.mode is Mode.SLOW else 0)

print(PythonFunction.from_callable(protocol))
"""


def test_function_id_is_the_same_in_every_process_until_an_installed_package_changes(tmp_path):
    packages = tmp_path / "site-packages"
    (packages / "installed-1.dist-info").mkdir(parents=True)
    (packages / "installed.py").write_text("one = 1")
    write_files(script=SCRIPT)

    def run_script(version, hash_seed):
        (packages / "installed-1.dist-info/METADATA").write_text(f"Name: installed\nVersion: {version}\n")
        search_path = os.pathsep.join([str(packages), *sys.path])
        environment = os.environ | {"PYTHONPATH": search_path, "PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "script.py"], env=environment)

    first = run_script("1.0", "1")
    assert run_script("1.0", "2") == first
    assert run_script("1.1", "1") != first
