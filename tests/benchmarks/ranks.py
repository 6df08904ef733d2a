"""The iterative plate test of one 3D network on two MPI ranks, against one rank.

With --large, the rows of the partition's balance in docs/clusters.md are printed to stderr.
"""

import json
import subprocess
import sys
import time

import numpy as np

import solver
from solver.core.rank_group import RankGroup, use_rank_group
from solver.mechanics.crosslinking import crosslink
from solver.mechanics.iterative.partition import assign_nodes
from solver.mechanics.iterative.schur import solve_iteratively
from solver.mechanics.parameters import ACTIN_BEAM
from solver.mechanics.slab.cutting import cut_slab
from tests.benchmarks.timing import Row

LOAD = 1020  # Pa
SLAB_HEIGHTS = (0.5, 5.5)  # um
BALANCE_RANK_COUNTS = (4, 8, 16, 32, 64)
BALANCE_CASES = ((1.0, 255), (2.0, 25), (2.0, 255), (2.0, LOAD), (3.5, LOAD))  # box width (um) and load


def grow_slab(box_width, load=LOAD):
    """Return the load path of a slab of a network that is grown under `load` (Pa)."""
    layers = [{"load": load, "thickness": SLAB_HEIGHTS[1] + 0.2}]
    network = solver.grow(dimension=3, box_width=box_width, layers=layers).network
    return cut_slab(crosslink(network)[0], *SLAB_HEIGHTS, 0).select_load_path()


def print_balance(box_width, load):
    """Print, for each rank count, the number of nodes on the fullest rank over the mean."""
    slab = grow_slab(box_width, load)
    node_count = len(slab.position)
    ratios = [np.bincount(assign_nodes(slab, n)).max() * n / node_count for n in BALANCE_RANK_COUNTS]
    cells = [f"{box_width:g} µm", f"{load:,} Pa", f"{node_count:,}", *(f"{ratio:.2f}" for ratio in ratios)]
    print(f"| {' | '.join(cells)} |", file=sys.stderr)


def time_solve(slab, group):
    """Return the wall time (s) of both moduli on `group`, including the partition and its transfer."""
    start = time.perf_counter()
    with use_rank_group(group):
        solve_iteratively(slab, ACTIN_BEAM)
    return time.perf_counter() - start


def run_on_ranks(box_width):
    """Print the minimum times on one rank and on all ranks as JSON. Run this under mpirun."""
    from mpi4py import MPI

    from mpi_drivers.rank_group import MpiRankGroup

    group = MpiRankGroup(MPI.COMM_WORLD)
    if group.rank > 0:
        group.serve_calls()
        return
    time_solve(grow_slab(0.3, load=100), group)  # loads the kernels on every rank
    slab = grow_slab(box_width)
    times = [[time_solve(slab, RankGroup()), time_solve(slab, group)] for _ in range(2)]
    print(json.dumps(np.min(times, axis=0).tolist()))
    group.release_followers(0)


def measure_rows(large):
    for box_width, load in BALANCE_CASES if large else ():
        print_balance(box_width, load)
    for box_width in (2.0, 3.5) if large else (2.0,):
        command = ["mpirun", "-n", "2", sys.executable, "-m", "mpi4py", "-m", __name__, str(box_width)]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        one_rank_seconds, two_rank_seconds = json.loads(output)
        case = f"both moduli of {box_width:g} x {box_width:g} x 5 µm at {LOAD:,} Pa, wall time"
        yield Row("iterative solve on 2 MPI ranks", case, two_rank_seconds, "1 rank", one_rank_seconds)


if __name__ == "__main__":
    run_on_ranks(float(sys.argv[1]))
