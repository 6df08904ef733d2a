"""Checkpoint files, each of which holds the state of one unfinished run."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from solver.storage.atomic_write import replace_atomically
from solver.storage.record import Record, encode_record, read_layout, read_record, skip_record

CHECKPOINT_NAME = re.compile(r"[0-9a-f]{32}\.checkpoint")

# The first array of every checkpoint, so that it can be read without the rest.
_PROGRESS_ARRAY = "checkpoint progress"


def get_checkpoint_path(directory: Path, identity: bytes) -> Path:
    """Return the checkpoint path of the run with this `identity`."""
    return directory / f"{identity.hex()}.checkpoint"


def list_checkpointed_runs(directory: Path) -> frozenset[bytes]:
    """Return the identities of the runs that have a checkpoint in `directory`."""
    paths = directory.glob("*.checkpoint")
    return frozenset(bytes.fromhex(path.stem) for path in paths if CHECKPOINT_NAME.fullmatch(path.name))


def save_checkpoint(directory: Path, state: Record, progress: float) -> None:
    """Atomically replace a run's checkpoint. `progress` is the completed fraction of the run."""
    arrays = {_PROGRESS_ARRAY: np.array(progress, dtype=float), **state.arrays}
    with replace_atomically(get_checkpoint_path(directory, state.identity), directory) as temporary_path:
        temporary_path.write_bytes(encode_record(state._replace(arrays=arrays)))


def load_checkpoint(directory: Path, identity: bytes) -> Record | None:
    """Return a run's saved state, or None if the file is missing or corrupt and the run must restart."""
    with suppress(FileNotFoundError), get_checkpoint_path(directory, identity).open("rb") as file:
        if _is_valid_checkpoint(file, identity):
            state = read_record(file)
            del state.arrays[_PROGRESS_ARRAY]
            return state
    return None


def read_checkpoint_progress(directory: Path, identity: bytes) -> tuple[float, float]:
    """Return a run's completed fraction and CPU time (s), or zeros if it has no valid checkpoint."""
    with suppress(FileNotFoundError), get_checkpoint_path(directory, identity).open("rb") as file:
        if _is_valid_checkpoint(file, identity):
            header, _ = read_layout(file)
            return float(np.frombuffer(file.read(8))[0]), header.cpu_seconds
    return 0.0, 0.0


def _is_valid_checkpoint(file: IO[bytes], identity: bytes) -> bool:
    """Verify the checksum and the identity, and rewind `file`."""
    header = skip_record(file, os.fstat(file.fileno()).st_size, verify=True)
    file.seek(0)
    return header is not None and header.identity == identity
