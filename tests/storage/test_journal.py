import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from solver.storage.checkpoint import (
    get_checkpoint_path,
    load_checkpoint,
    read_checkpoint_progress,
    save_checkpoint,
)
from solver.storage.journal import JournalIndex
from solver.storage.reader import open_reader
from solver.storage.record import Record, Status, encode_record

JOURNAL_FILE_NAME = f"1.0-{32 * 'a'}.journal"
RECORDS = [Record(Status.DONE, bytes([run]) * 16, 0.5, {"x": np.arange(3.0) + run}) for run in range(3)]
JOURNAL = b"".join(map(encode_record, RECORDS))
RECORD_BYTES = len(JOURNAL) // 3


@given(
    arrays.arrays(
        st.sampled_from([np.float64, np.int32, np.uint64, np.bool_, np.dtype("U3")]),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_arrays_round_trip_bitwise(tmp_path_factory, values):
    directory = tmp_path_factory.mktemp("journal")
    (directory / JOURNAL_FILE_NAME).write_bytes(
        encode_record(Record(Status.DONE, bytes(16), 1.0, {"v": values.T}))
    )
    with open_reader() as reader:
        restored = reader.read_record(JournalIndex(directory).entries[bytes(16)].location).arrays["v"]
    assert (restored.dtype, restored.shape, restored.tobytes()) == (
        values.dtype,
        values.T.shape,
        values.T.tobytes(),
    )


def test_truncated_journal_keeps_its_complete_records(tmp_path):
    for length in range(len(JOURNAL) + 1):
        (tmp_path / JOURNAL_FILE_NAME).write_bytes(JOURNAL[:length])
        assert len(JournalIndex(tmp_path).entries) == length // RECORD_BYTES


def test_corrupt_journal_is_read_up_to_the_corruption(tmp_path):
    for offset in range(len(JOURNAL)):
        corrupted = bytearray(JOURNAL)
        corrupted[offset] ^= 0x10
        (tmp_path / JOURNAL_FILE_NAME).write_bytes(corrupted)
        assert len(JournalIndex(tmp_path).entries) == offset // RECORD_BYTES


def test_corrupt_checkpoint_is_ignored(tmp_path):
    state = RECORDS[1]
    save_checkpoint(tmp_path, state, 0.25)
    assert read_checkpoint_progress(tmp_path, state.identity) == (0.25, 0.5)
    assert list(load_checkpoint(tmp_path, state.identity).arrays) == ["x"]
    path = get_checkpoint_path(tmp_path, state.identity)
    path.write_bytes(path.read_bytes()[:-9] + bytes(9))
    assert load_checkpoint(tmp_path, state.identity) is None
