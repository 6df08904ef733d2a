import signal
import subprocess
import sys

import pytest

from solver.storage.hdf5_stream import create_hdf5

FULL_DISK_SCRIPT = """
import pathlib, resource, sys
import h5py, numpy
from solver.storage.hdf5_stream import create_hdf5

failures = 0
for limit in range(0, 200_000, 9_973):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        with create_hdf5(pathlib.Path(f"{limit}.h5")) as (file, raise_pending):
            for number in range(10):
                file[f"text{number}"] = ["some words"] * 300
                file[f"values{number}"] = numpy.arange(2000.0)
                assert file[f"values{number}"][-1] == 1999
                raise_pending()
    except OSError as error:
        failures += error.strerror == "File too large"
print(failures, h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE))
sys.exit(74)
"""


def test_full_disk_at_any_offset_closes_the_file_and_allows_a_normal_exit(tmp_path):
    process = subprocess.run(
        [sys.executable, "-c", FULL_DISK_SCRIPT], cwd=tmp_path, capture_output=True, text=True
    )
    assert (process.returncode, process.stdout, process.stderr) == (74, "21 0\n", "")


def test_ctrl_c_is_deferred_until_raise_pending(tmp_path):
    with pytest.raises(KeyboardInterrupt), create_hdf5(tmp_path / "a.h5") as (file, raise_pending):
        signal.raise_signal(signal.SIGINT)
        file["written"] = [1]
        written_names = list(file)
        raise_pending()
        written_names = None
    assert written_names == ["written"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
