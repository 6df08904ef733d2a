"""A job whose user-defined function never returns ends on Ctrl-C or at the wall time, and is resumable."""

import itertools
import os
import signal

import pytest

import solver
from solver.studies.kinds.grow import GrowKind
from tests.support import DRIVER, RUN_COMMAND, finish_driver, start_driver, wait_until

# Each function marks that it has entered its loop. The compiled law can do that only through a C function.
FUNCTIONS = """
import ctypes, math, os, time

HANGS = os.path.exists("hang")
MARKER = os.open("hang", os.O_WRONLY) if HANGS else -1
ftruncate = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_long)(("ftruncate", ctypes.CDLL(None)))

def law(edge, model):
    value = edge.length
    ftruncate(MARKER, 1)
    while HANGS and value > 0:
        value = math.sqrt(value)
    return 1e-9 * value

def protocol(trial):
    ftruncate(MARKER, 1)
    while HANGS:
        try:
            time.sleep(1000)
        except BaseException:
            pass
    return trial.step_along(-trial.gradient())
"""
STUDY = """
[first]
kind = "grow"
duration = 1

[train]
kind = "learn"
replicas = 2
cycles = 1
network.size = 20
{} = "functions.py:{}"
"""
PARAMETERS = {"law": "model.rule", "protocol": "protocol"}
LAUNCHERS = {
    "command": ([], {"program": RUN_COMMAND}),
    "workers": (["--workers=2"], {"program": RUN_COMMAND}),
    "MPI": ([], {"program": DRIVER, "ranks": 2}),
    "rank group": (["--ranks-per-run=2"], {"program": DRIVER, "ranks": 2}),
    "script": ([], {"program": ("-c", "import solver; solver.run('study.toml', 'study.h5')")}),
}
MAX_STOP_SECONDS = 30  # several times the watchdog's timeouts, for a busy machine


CTRL_C_CASES = [
    pytest.param(*case, marks=() if case == ("law", "command") else pytest.mark.slow)
    for case in itertools.product(PARAMETERS, LAUNCHERS)
]


def start_job(directory, function, launcher, *arguments):
    (directory / "functions.py").write_text(FUNCTIONS)
    (directory / "study.toml").write_text(STUDY.format(PARAMETERS[function], function))
    (directory / "hang").touch()
    launcher_arguments, options = LAUNCHERS[launcher]
    return start_driver(directory, "study.toml", *launcher_arguments, *arguments, **options)


def has_entered_loop(directory):
    return (directory / "hang").stat().st_size > 0


def assert_resumable(directory, monkeypatch):
    """The job completes once the function returns, and does not repeat the run of its first stage."""
    (directory / "hang").unlink()
    monkeypatch.chdir(directory)
    monkeypatch.setattr(GrowKind, "create_simulation", None)
    results = solver.run(directory / "study.toml", directory / "study.h5")
    assert not results["first"].status.any()
    assert not results["train"].status.any(), results["train"].reason.values


@pytest.mark.parametrize(("function", "launcher"), CTRL_C_CASES)
def test_ctrl_c_ends_an_infinite_loop(tmp_path, monkeypatch, function, launcher):
    process = start_job(tmp_path, function, launcher)
    wait_until(lambda: has_entered_loop(tmp_path), process)
    os.killpg(process.pid, signal.SIGINT)
    status, output = finish_driver(process, MAX_STOP_SECONDS)
    assert status == 130, output
    assert "Interrupted" in output
    assert_resumable(tmp_path, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("function", PARAMETERS)
@pytest.mark.parametrize("launcher", ["command", "workers", "MPI", "rank group"])
def test_wall_time_ends_an_infinite_loop(tmp_path, monkeypatch, function, launcher):
    for _ in range(50):  # while kernels compile, the wall time ends before the function is called
        process = start_job(tmp_path, function, launcher, "--walltime=5s")
        wait_until(lambda job=process: job.poll() is not None or has_entered_loop(tmp_path), process)
        status, output = finish_driver(process, MAX_STOP_SECONDS)
        assert status == 75, output
        if has_entered_loop(tmp_path):
            break
    assert has_entered_loop(tmp_path)
    assert "infinite loop" in output
    assert_resumable(tmp_path, monkeypatch)


@pytest.mark.slow
def test_ctrl_c_ends_an_infinite_loop_in_a_direct_call(tmp_path):
    (tmp_path / "functions.py").write_text(FUNCTIONS)
    (tmp_path / "hang").touch()
    script = "import solver; solver.train(cycles=1, model={'rule': 'functions.py:law'})"
    process = start_driver(tmp_path, program=("-c", script))
    wait_until(lambda: has_entered_loop(tmp_path), process)
    process.send_signal(signal.SIGINT)
    assert finish_driver(process, MAX_STOP_SECONDS)[0] == 130


# `PyDLL` calls hold the GIL. The timeouts are shorter than the pause.
WATCHDOG_SCRIPT = """
import ctypes, signal, sys, time
from numba.core.compiler_lock import global_compiler_lock
from solver.studies.execution import watchdog

watchdog.SIGNAL_TIMEOUT_SECONDS = watchdog.WALLTIME_TIMEOUT_SECONDS = 0.3

def pause():
    ctypes.PyDLL(None).usleep(700_000)

def pause_after_ctrl_c():
    with watchdog.Watchdog() as monitor, monitor.watch_step():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            pass
        pause()

with watchdog.Watchdog(owns_process=False, deadline=0) as monitor, monitor.watch_step():
    pause()
print("user's process")

sys.ps1 = ">>> "
pause_after_ctrl_c()
del sys.ps1
print("interactive")

signal.signal(signal.SIGINT, lambda *_: None)
pause_after_ctrl_c()
print("user's handler")

with watchdog.Watchdog(owns_process=True, deadline=0) as monitor:
    with monitor.watch_step(), global_compiler_lock:
        pause()
    print("compilation")
    pause()
    print("between steps", flush=True)
    with monitor.watch_step():
        ctypes.PyDLL(None).sleep(300)
"""


def test_watchdog_exits_only_a_command_that_is_inside_a_step(tmp_path):
    status, output = finish_driver(start_driver(tmp_path, program=("-c", WATCHDOG_SCRIPT)), 200)
    survived = ["user's process", "interactive", "user's handler", "compilation", "between steps"]
    assert output.splitlines()[:5] == survived
    assert status == 75, output
