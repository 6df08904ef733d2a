"""Reproducible random generators, by seed, replica and purpose."""

import zlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Streams:
    """Independent random generators for one replica, by purpose: `streams("dynamics", chunk)`.

    Equal arguments always return a generator in the same state. Sweep points therefore share their networks,
    and a simulation that creates one generator per chunk has no random state to checkpoint.
    `purpose` is hashed into the seed, so renaming a purpose changes seeded results.
    """

    seed: int = 0
    replica: int = 0

    def __call__(self, purpose: str, *index: int) -> np.random.Generator:
        spawn_key = (self.replica, zlib.crc32(purpose.encode()), *index)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=spawn_key))
