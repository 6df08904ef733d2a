"""The state of a growing network: preallocated arrays that kernels fill and Python enlarges."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from solver.core.arrays import Arrays, Floats, Integers
from solver.core.state import Stateful, declare_state
from solver.errors import RunError
from solver.growth.kernels.decorators import inline_kernel
from solver.growth.kernels.rng import create_generator
from solver.growth.model import MAX_FILAMENTS, MONOMER_LENGTH

Records = NDArray[Any]

MAX_ROWS = MAX_FILAMENTS  # of any state array
CHUNK_WORK = 50_000_000  # work budget of one chunk, in units of one 2D reaction proposal: about 1 CPU-s

_INITIAL_CAPACITY = 256  # free rows of a new array


def create_record_dtype(float_fields: str, integer_fields: str = "") -> np.dtype[Any]:
    """Return a structured dtype of float64 and int64 fields, whose names are separated by spaces."""
    floats = [(name, "f8") for name in float_fields.split()]
    return np.dtype(floats + [(name, "i8") for name in integer_fields.split()])


def create_filament_dtype(float_fields: str, integer_fields: str = "") -> np.dtype[Any]:
    """Return the dtype of a filament: the common fields, and those of one dimension.

    `length` counts monomers. Monomer number `anchored_length` carries a branch, so the filament cannot shrink
    below it. Monomers up to `listed_length` have been considered for the list of branch sites.
    """
    return create_record_dtype(
        f"{float_fields} birth_time base_height rise",
        f"length listed_length capped {integer_fields} anchored_length mother",
    )


def create_front_dtype(float_fields: str, integer_fields: str) -> np.dtype[Any]:
    """Return the dtype of the scalar state of the front: the common fields, and those of one dimension.

    `min_barrier` is a lower bound of the height `barrier`. The mechanical work so far is `work_offset` +
    `load` `barrier`. `monomers` counts additions minus losses, and `budget` is the chunk's remaining work.
    """
    return create_record_dtype(
        f"time barrier min_barrier load work_offset sample_interval log_interval {float_fields}",
        "monomers events budget initial_count filament_count uncapped_count nearby_count site_count "
        f"site_limit sample_count log_count {integer_fields}",
    )


OBSERVATION_DTYPE = create_record_dtype(
    "time applied_load barrier_height front_density tirf_actin tirf_arp23 tirf_caps free_ends tirf_free_ends "
    "branching_rate capping_rate work strain_energy monomers filaments caps"
)


class InitialArrays(NamedTuple):
    """The arrays of `GrowingNetwork` whose dtypes and initial values depend on the dimension."""

    front: Records
    filaments: Records
    sites: Records
    workspace: NDArray[Any]
    npf_cells: Records
    npf_histogram: Integers


class GrowingNetwork(NamedTuple):
    """The arrays of a `NetworkState`, in the form that kernels take.

    `samples` has an observation at every `sample_interval`, with the load from that time on. `log` has one at
    every multiple of `log_interval` and at every change of the load, with the load up to that time. Averages
    and recorded protocols come from `log`, so they do not depend on `sample_interval`.
    """

    front: Records  # one record
    generator: Records  # one record
    workspace: NDArray[Any]  # 2D: a block of proposals. 3D: a histogram of tip heights
    observation: Records  # one record: the latest observation
    filaments: Records
    uncapped: Integers  # indices of the uncapped filaments
    nearby: Integers  # indices of the filaments that are not buried
    sites: Records  # candidate branch sites: a superset of the monomers at the front
    samples: Records
    log: Records
    npf_cells: Records  # one record for each pool of NPFs; empty in the models without pools
    npf_histogram: Integers  # the number of those cells with 0, 1, ... loaded NPFs


class NetworkState(Stateful):
    """The owner of a growing network's arrays, which `GrowingNetwork` describes."""

    front: Records = declare_state()
    generator: Records = declare_state()
    workspace: NDArray[Any] = declare_state()
    observation: Records = declare_state()
    filaments: Records = declare_state()
    uncapped: Integers = declare_state()
    nearby: Integers = declare_state()
    sites: Records = declare_state()
    samples: Records = declare_state()
    log: Records = declare_state()
    npf_cells: Records = declare_state()
    npf_histogram: Integers = declare_state()

    @classmethod
    def load_checkpoint(cls, checkpoint: Arrays) -> Self:
        """Return the state that `save_state` stored in `checkpoint`. The arrays are shared, not copied."""
        state = cls()
        state.restore_state(checkpoint)
        return state

    def initialise_arrays(
        self, initial: InitialArrays, sample_interval: float, log_interval: float, rng: np.random.Generator
    ) -> None:
        """Start at time 0 with the filaments of `initial`, each one monomer long. Intervals are in s."""
        count = len(initial.filaments)
        self.filaments = np.zeros(count + _INITIAL_CAPACITY, initial.filaments.dtype)
        self.filaments[:count] = initial.filaments
        self.filaments["length"][:count] = self.filaments["listed_length"][:count] = 1
        self.filaments["mother"][:count] = -1
        self.uncapped = np.arange(len(self.filaments))
        self.nearby = np.arange(len(self.filaments))

        self.front, self.sites, self.workspace = initial.front, initial.sites, initial.workspace
        self.npf_cells, self.npf_histogram = initial.npf_cells, initial.npf_histogram
        for name in ("initial_count", "filament_count", "uncapped_count", "nearby_count"):
            self.front[name] = count
        self.front["sample_interval"] = sample_interval
        self.front["log_interval"] = log_interval
        self.front["budget"] = np.iinfo(np.int64).max

        self.generator = create_generator(rng)
        self.observation = np.zeros(1, OBSERVATION_DTYPE)
        self.observation["time"] = np.nan
        self.samples = np.zeros(_INITIAL_CAPACITY, OBSERVATION_DTYPE)
        self.log = np.zeros(_INITIAL_CAPACITY, OBSERVATION_DTYPE)

    @property
    def time(self) -> float:
        """The simulated time (s)."""
        return float(self.front["time"][0])

    @property
    def barrier_height(self) -> float:
        """The height of the barrier (um)."""
        return float(self.front["barrier"][0])

    def get_filaments(self) -> Records:
        """Return the used rows of `filaments`."""
        return self.filaments[: self.front["filament_count"][0]]

    def get_samples(self) -> Records:
        """Return the used rows of `samples`."""
        return self.samples[: self.front["sample_count"][0]]

    def get_log(self) -> Records:
        """Return the used rows of `log`."""
        return self.log[: self.front["log_count"][0]]

    def compute_filament_lengths(self) -> Floats:
        """Return the length (um) of each filament, including its cap."""
        filaments = self.get_filaments()
        return MONOMER_LENGTH * (filaments["length"] + filaments["capped"])

    def run_kernel(self, kernel: Callable[[GrowingNetwork], bool]) -> bool:
        """Call `kernel` until it returns True, and enlarge any full array between calls.

        Returns False if the work budget is exhausted first.
        """
        while not kernel(GrowingNetwork(*[getattr(self, name) for name in GrowingNetwork._fields])):
            front = self.front[0]
            if front["budget"] <= 0:
                return False
            self._enlarge_if_full(front["filament_count"], "filaments", "uncapped", "nearby")
            self._enlarge_if_full(front["site_count"], "sites")
            self._enlarge_if_full(front["sample_count"], "samples")
            self._enlarge_if_full(front["log_count"], "log")
        return True

    def _enlarge_if_full(self, row_count: int, *names: str) -> None:
        """Quadruple the capacity of the equally long arrays `names`, if `row_count` rows fill them."""
        if row_count < len(getattr(self, names[0])):
            return
        if row_count >= MAX_ROWS:
            raise RunError(
                f"at {self.time:.6g} s the network exceeds the limit of {MAX_ROWS:,} {names[0]}. "
                "Reduce `duration`, or increase `kinetics.capper`."
            )
        for name in names:
            array = getattr(self, name)
            enlarged = np.zeros(min(4 * row_count, MAX_ROWS), array.dtype)
            enlarged[:row_count] = array
            setattr(self, name, enlarged)


@inline_kernel
def is_full(network: GrowingNetwork) -> bool:
    """Return whether the next reaction could overflow `filaments` or `sites`."""
    front = network.front[0]
    return front.filament_count == len(network.filaments) or front.site_count == len(network.sites)
