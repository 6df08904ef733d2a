"""The iterative plate test on groups of ranks, through the ensemble driver."""

import numpy as np
import pytest

import solver
from solver.studies.schema.study_file import format_toml
from tests.support import find_differences, run_driver, run_reference_job

RANK_TOLERANCE = 1e-3  # relative difference of a modulus from that on one rank
PLATE_MODULI = ["plate_modulus", "plate_shear_modulus"]


def build_study(**growth):
    beams = {"kind": "mechanics", "from": "grown", "linear_solver": "iterative"}
    beams["sweep"] = {"joints.contact": ["sliding", "pinned"]}
    return format_toml({"grown": {"kind": "grow", "dimension": 3} | growth, "beams": beams})


@pytest.fixture(scope="module")
def small_job(tmp_path_factory):
    return run_reference_job(
        tmp_path_factory.mktemp("small"), build_study(box_width=0.3, load=100, duration=60)
    )


@pytest.fixture(scope="module")
def bulk_job(tmp_path_factory):
    study = build_study(box_width=0.7, layers=[{"load": 255, "thickness": 6}])
    return run_reference_job(tmp_path_factory.mktemp("bulk"), study)


def assert_moduli_agree(reference_job, directory, names, ranks, ranks_per_run):
    status, output = run_driver(
        directory, reference_job.study, f"--ranks-per-run={ranks_per_run}", ranks=ranks
    )
    assert status == 0, output
    expected, actual = (solver.load(path)["beams"] for path in (reference_job.result, directory / "study.h5"))
    assert (actual.solver_iterations > 0).all()
    np.testing.assert_array_equal(actual.identity, expected.identity)
    for name in names:
        assert (expected[name] > 0).all()
        np.testing.assert_allclose(actual[name], expected[name], rtol=RANK_TOLERANCE)
        assert (actual[name] != expected[name]).all()  # the control: equal bits would mean one rank


def test_plate_moduli_on_two_ranks_match_one_rank(small_job, tmp_path):
    assert_moduli_agree(small_job, tmp_path, PLATE_MODULI, ranks=2, ranks_per_run=2)


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "ranks_per_run"), [(4, 2), *((count, count) for count in range(2, 9))])
def test_bulk_moduli_are_independent_of_the_rank_count(bulk_job, tmp_path, ranks, ranks_per_run):
    assert_moduli_agree(bulk_job, tmp_path, [*PLATE_MODULI, "modulus", "shear_modulus"], ranks, ranks_per_run)


@pytest.mark.slow
def test_group_may_have_more_ranks_than_the_network_has_trees(tmp_path_factory, tmp_path):
    study = build_study(box_width=0.3, load=100, duration=60, initial_filaments=2)
    reference_job = run_reference_job(tmp_path_factory.mktemp("sparse"), study)
    assert_moduli_agree(reference_job, tmp_path, PLATE_MODULI, ranks=6, ranks_per_run=6)


@pytest.mark.slow
def test_one_rank_per_run_is_bitwise_identical_to_one_process(small_job, tmp_path):
    status, output = run_driver(tmp_path, small_job.study, ranks=2)
    assert status == 0, output
    assert not find_differences(tmp_path / "study.h5", small_job.result)


# A driver whose follower has too little memory, or is slow in each iteration.
FAULTY_FOLLOWER_SCRIPT = """
import os, time
import mpi_drivers.launch, mpi_drivers.rank_group
from solver.mechanics.iterative.forest import Forest

serve_calls, relax_half_springs = mpi_drivers.rank_group.MpiRankGroup.serve_calls, Forest.relax_half_springs

def serve_with_fault(group):
    if os.environ["FAULT"] == "memory":
        os.environ["SLURM_MEM_PER_NODE"] = "1"
    else:
        Forest.relax_half_springs = lambda *arguments: time.sleep(0.5) or relax_half_springs(*arguments)
    return serve_calls(group)

mpi_drivers.rank_group.MpiRankGroup.serve_calls = serve_with_fault
mpi_drivers.launch.launch_command("run", "driver")
"""


def run_with_faulty_follower(reference_job, directory, fault, *arguments):
    options = {"ranks": 2, "program": ("-c", FAULTY_FOLLOWER_SCRIPT), "environment": {"FAULT": fault}}
    return run_driver(directory, reference_job.study, "--ranks-per-run=2", *arguments, **options)


@pytest.mark.slow
def test_memory_limit_of_a_follower_fails_the_run(small_job, tmp_path):
    status, output = run_with_faulty_follower(small_job, tmp_path, "memory")
    assert status == 1, output
    reasons = solver.load(tmp_path / "study.h5")["beams"].reason.values
    assert all("rank 1" in reason and "GB of memory" in reason for reason in reasons)


@pytest.mark.slow
def test_wall_time_stops_the_iteration_on_all_ranks(small_job, tmp_path):
    status, output = run_with_faulty_follower(small_job, tmp_path, "slow", "--walltime=40s")
    assert (status, output.count("Stopped at the wall time")) == (75, 1), output
    assert "beams" in output and "Traceback" not in output
    solver.run(small_job.study, tmp_path / "study.h5")
    assert not find_differences(tmp_path / "study.h5", small_job.result)
