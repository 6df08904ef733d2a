"""The overhead of a job beyond its simulations, through Python, the command line and MPI."""

import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py

import solver
from solver.cli import main
from solver.core.random_streams import Streams
from solver.core.simulation import run_to_completion
from solver.report.page import write_report
from solver.studies.kinds.base import RunInputs
from solver.studies.schema.study_file import format_toml, read_study
from tests.benchmarks.timing import Row, measure_cpu_seconds

CYTOMECH = [str(Path(sys.executable).with_name("cytomech"))]
DRIVER = [sys.executable, "-m", "mpi_drivers.ensemble"]


def measure_wall_time(directory, *command, repeats=2):
    """Return the minimum wall time (s) of a command that starts without a result file."""
    times = []
    for _ in range(repeats):
        (directory / "timed.h5").unlink(missing_ok=True)
        start = time.perf_counter()
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def run_bare_loop(study):
    """Simulate the runs of a study without any storage."""
    for stage in read_study(study).stages.values():
        parameters = stage.build_parameters(0)
        for replica in range(stage.replication.replicas):
            run_to_completion(stage.kind.create_simulation(parameters, RunInputs(Streams(0, replica))))


def measure_start_up(directory):
    import_seconds = measure_wall_time(
        directory, sys.executable, "-c", "import numba, scipy.sparse, h5py, xarray, matplotlib.figure"
    )
    (directory / "one.toml").write_text(format_toml({"train": {"kind": "learn", "cycles": 20}}))
    for case, arguments in {
        "--help": ["--help"],
        "list": ["list"],
        "check tour": ["check", "tour"],
        "one run of 20 cycles": ["run", "one.toml", "-o", "timed.h5", "--no-report"],
        "the same, with its report": ["run", "one.toml", "-o", "timed.h5"],
        "one run of 700 cycles": [
            "run",
            "one.toml",
            "-o",
            "timed.h5",
            "--no-report",
            "--set=train.cycles=700",
        ],
    }.items():
        yield Row(
            "command line",
            case,
            measure_wall_time(directory, *CYTOMECH, *arguments),
            "importing the libraries",
            import_seconds,
        )


def measure_two_cores(directory, large):
    uneven = {
        "kind": "grow",
        "replicas": 300 if large else 20,
        "duration": 4000,
        "sweep": {"load": [18, 1, 10, 2, 14]},
    }
    (directory / "uneven.toml").write_text(format_toml({"g": uneven | {"sample_interval": 10}}))
    for case, arguments in {"uneven runs": ["uneven.toml", "--no-report"], "the tour": ["tour"]}.items():
        time_command = partial(measure_wall_time, directory, repeats=1)
        arguments += ["-o", "timed.h5"]
        serial_seconds = time_command(*CYTOMECH, "run", *arguments)
        yield Row(
            "2 workers",
            case,
            time_command(*CYTOMECH, "run", *arguments, "--workers=2"),
            "1 process",
            serial_seconds,
        )
        if shutil.which("mpirun"):
            yield Row(
                "2 MPI ranks",
                case,
                time_command("mpirun", "-n", "2", *DRIVER, *arguments),
                "1 process",
                serial_seconds,
            )


def measure_storage(directory, run_count):
    study, result = (
        {"g": {"kind": "grow", "replicas": run_count, "duration": 1}},
        directory / f"{run_count}.h5",
    )
    case = f"{run_count:,} tiny runs"
    bare_seconds = measure_cpu_seconds(lambda: run_bare_loop(study), repeats=1)
    yield Row(
        "job, with journals and merge",
        case,
        measure_cpu_seconds(lambda: solver.run(study, result), 1),
        "a bare loop",
        bare_seconds,
    )

    def read_all():
        with h5py.File(result, locking=False) as file:
            return {name: dataset[()] for name, dataset in file["g"].items()}

    h5py_seconds = measure_cpu_seconds(read_all)
    yield Row(
        "solver.load", case, measure_cpu_seconds(lambda: solver.load(result)), "h5py alone", h5py_seconds
    )
    yield Row(
        "status",
        case,
        measure_wall_time(directory, *CYTOMECH, "status", result),
        "the bare loop",
        bare_seconds,
    )
    yield Row(
        "report",
        case,
        measure_cpu_seconds(lambda: write_report(result, result.with_suffix(".html")), 1),
        "the bare loop",
        bare_seconds,
    )


def measure_export(directory):
    stage = solver.run({"g": {"kind": "grow", "replicas": 100, "duration": 900}}, directory / "e.h5")["g"]
    export_seconds = measure_cpu_seconds(lambda: main(["export", str(directory / "e.h5")]), 1)

    def export_with_xarray():
        for axes in (("run", "time"), ("filament",)):
            names = [name for name, variable in stage.items() if variable.dims == axes]
            stage[names].to_dataframe().to_csv(directory / "plain.csv")

    yield Row(
        "export to CSV",
        "100 growth runs",
        export_seconds,
        "xarray and pandas",
        measure_cpu_seconds(export_with_xarray, 1),
    )


def measure_rows(large):
    run_bare_loop({"g": {"kind": "grow"}, "t": {"kind": "learn", "cycles": 1}})  # compiles
    with TemporaryDirectory() as scratch:
        directory = Path(scratch)
        yield from measure_start_up(directory)
        yield from measure_two_cores(directory, large)
        yield from measure_export(directory)
        for size in (10_000, 100_000)[: 1 + large]:
            yield from measure_storage(directory, size)
