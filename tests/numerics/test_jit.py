import errno
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.caching import IndexDataCacheFile

from solver.numerics import jit

DIGEST_PROGRAM = """
import hashlib
from solver.learning import train

results = train(cycles=5, network={"size": 600})
print(hashlib.sha256(b"".join(results[name].tobytes() for name in sorted(results))).hexdigest())
"""


@pytest.mark.slow
def test_results_do_not_depend_on_the_compilation_target(tmp_path):
    """A generic CPU has neither fused multiply-adds nor wide vectors."""

    def compute_digest(**environment):
        command = [sys.executable, "-c", DIGEST_PROGRAM]
        return subprocess.check_output(command, env=os.environ | environment)

    assert compute_digest() == compute_digest(NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME="generic")


# A toy package with the real cache. `kernels` imports each of `DEPENDENCIES` with a different syntax.
DEPENDENCIES = ["first", "second", "absolute", "guarded", "relative", "eager/values", "lazy/values"]
NON_DEPENDENCIES = ["late", "annotated", "other/unused"]
TOY_SOURCES = {
    "__init__": "def run():\n    import solver.late",
    "numerics/__init__": "",
    "eager/__init__": "from solver.eager.values import value",
    "lazy/__init__": "def __getattr__(name):\n    import solver.lazy.values as v\n    return vars(v)[name]",
    "other/__init__": "import solver.other.unused",
    "other/used": "",
    "kernels": """
from typing import TYPE_CHECKING
import solver.absolute
from solver import (
    first,
    second,
)
from solver.eager import value as eager
from solver.lazy import value as lazy
from solver.numerics.jit import kernel
from solver.other import used
from . import relative
try:
    from solver import guarded
except ImportError:
    pass
if TYPE_CHECKING:
    import solver.annotated

def late():
    import solver.late

@kernel
def total():
    return second.value() + eager() + lazy()
""",
} | dict.fromkeys(
    DEPENDENCIES + NON_DEPENDENCIES,
    "from solver.numerics.jit import kernel\n@kernel\ndef value():\n    return 1\n",
)


@pytest.fixture
def run_toy_program(tmp_path):
    """A function that runs a program with the toy package on its path, and returns the printed words."""
    for name, source in TOY_SOURCES.items():
        path = tmp_path / "solver" / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
    for name in ("jit.py", "source_digest.py"):
        shutil.copy(Path(jit.__file__).with_name(name), tmp_path / "solver/numerics")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    return lambda program: subprocess.check_output(
        [sys.executable, "-Bc", program], cwd=tmp_path, env=environment, text=True
    ).split()


def test_source_digest_covers_exactly_the_global_imports(run_toy_program):
    changed = run_toy_program(f"""
import importlib, pathlib, solver.kernels
from solver.numerics import source_digest as module
key = lambda: importlib.reload(module).compute_source_digest("solver.kernels")
for name in {DEPENDENCIES + NON_DEPENDENCIES}:
    before, path = key(), pathlib.Path("solver", name + ".py")
    path.write_text(path.read_text() + "# edited")
    if key() != before:
        print(name)
""")
    assert changed == DEPENDENCIES


def test_editing_a_reexported_callee_triggers_recompilation(run_toy_program, tmp_path):
    program = "from solver.kernels import total; print(total(), len(total.stats.cache_hits))"
    assert run_toy_program(program) == ["3", "0"]
    assert run_toy_program(program) == ["3", "1"]
    module_path = tmp_path / "solver/eager/values.py"
    module_path.write_text(module_path.read_text().replace("return 1", "return 5"))
    assert run_toy_program(program) == ["7", "0"]


def double_value(x):
    return 2 * x


@pytest.fixture
def create_kernel(tmp_path, monkeypatch):
    """A function that returns `double_value` as a new process would have it, with the cache in `tmp_path`."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    yield lambda: jit.kernel(double_value)
    jit._get_cache_directory.cache_clear()
    jit._get_temporary_cache_directory.cache_clear()


def create_failing_function(error_number):
    def raise_error(*_):
        raise OSError(error_number, os.strerror(error_number))

    return raise_error


@pytest.mark.parametrize("error_number", [37, 38, 524], ids=["NFS", "Lustre", "Cray"])
def test_cache_works_without_file_locks(create_kernel, monkeypatch, error_number):
    monkeypatch.setattr(fcntl, "flock", create_failing_function(error_number))
    cold, warm = create_kernel(), create_kernel()
    assert cold(2) == warm(2) == 4
    assert not cold.stats.cache_hits
    assert warm.stats.cache_hits


def test_concurrent_writers_do_not_mix_up_signatures(create_kernel, monkeypatch):
    """Both writers read an empty index. One writes the index last, and the other writes its data last."""
    delayed = []
    with monkeypatch.context() as race:
        race.setattr(IndexDataCacheFile, "_load_index", lambda _: {})
        race.setattr(IndexDataCacheFile, "_save_data", lambda *arguments: delayed.append(arguments))
        create_kernel()(1)
        create_kernel()(0.5)
    for arguments in reversed(delayed):
        IndexDataCacheFile._save_data(*arguments)
    assert create_kernel()(0.25) == 0.5


def test_cache_write_error_is_ignored(create_kernel, monkeypatch):
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", create_failing_function(errno.EDQUOT))
    assert create_kernel()(2) == 4


@pytest.mark.parametrize("mode", [0o700, 0o777])
def test_unwritable_cache_falls_back_to_a_private_directory(create_kernel, tmp_path, monkeypatch, mode):
    (tmp_path / "cytomech").touch()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    shared_directory = tmp_path / f"cytomech-cache-{os.getuid()}"
    shared_directory.mkdir()
    shared_directory.chmod(mode)
    assert create_kernel()(2) == 4
    assert any(shared_directory.rglob("*.nbc")) == (mode == 0o700)
