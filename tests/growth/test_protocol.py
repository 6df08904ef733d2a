import numpy as np
import pytest

from solver.errors import StudyError
from solver.growth.load_curves import load_curves
from solver.growth.protocol import LoadProtocol, average_protocols, get_recorded_protocol
from solver.growth.simulation import grow


def test_staircase_steps_at_its_times():
    run = grow(load={"start": 2, "step": 3, "every": 0.3}, duration=0.9, sample_interval=0.1)
    assert run["time"].tolist() == [tenths / 10 for tenths in range(10)]
    assert run["applied_load"].tolist() == [2, 2, 2, 5, 5, 5, 8, 8, 8, 8]


def test_final_time_is_sampled_despite_rounding():
    assert len(grow(duration=2 / 3, sample_interval=1 / 3)["time"]) == 3


def test_table_equals_equivalent_staircase(tmp_path):
    table = tmp_path / "load.csv"
    table.write_text("Load;Time\n1;0\n3,5;2,5\n6;5\n")
    tabled, stepped = grow(load=table, duration=7), grow(load={"step": 2.5, "every": 2.5}, duration=7)
    np.testing.assert_array_equal(tabled["y1"], stepped["y1"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("5,1\n", "line 2: the first time"),
        ("0,1\n4,2\n4,3\n", "line 4: each time"),
        ("0,1\n1,-2\n", "line 3: a load"),
    ],
)
def test_invalid_table_is_rejected_with_line_number(tmp_path, rows, message):
    table = tmp_path / "load.csv"
    table.write_text(f"time,load\n{rows}")
    with pytest.raises(StudyError, match=message):
        grow(load=table)


def test_mean_protocol_ends_with_median_run():
    recorded = [([0, 1, 2], [1, 2, 2]), ([0, 0.5, 3], [2, 4, 4]), ([0, 9], [6, 6])]
    time, load = average_protocols([LoadProtocol(*np.array(rows, dtype=float)) for rows in recorded])
    assert time.tolist() == [0, 0.5, 1, 2, 3]
    assert load == pytest.approx([3, 11 / 3, 4, 5, 5])


def test_recorded_protocol_includes_steps_between_samples():
    run = grow(load={"every": 0.3}, duration=1, sample_interval=1)
    assert [column.tolist() for column in get_recorded_protocol(run)] == [
        [0, 0.3, 0.6, 0.9, 1],
        [1, 2, 3, 4, 4],
    ]


def test_result_without_protocol_gives_sampled_loads():
    run = {"time": np.arange(4.0), "applied_load": np.array([2, 5, 5, np.nan])}
    assert [column.tolist() for column in get_recorded_protocol(run)] == [[0, 1, 2], [2, 5, 5]]


@pytest.mark.parametrize(("last", "duration"), [(350, 350), (100, 200)])
def test_default_duration_does_not_truncate_table(tmp_path, last, duration):
    (tmp_path / "load.csv").write_text(f"time,load\n0,1\n{last},2\n")
    assert grow(load=tmp_path / "load.csv")["final_time"] == duration


def test_load_curves_average_second_half_of_each_step():
    time = np.arange(9.0)
    loads = np.array([1, 1, 1, 1, 2, 2, 2, 2, 2.0])
    curves = load_curves(time, loads, time[None] ** 2, {"clock": time[None]})
    assert curves["load"].tolist() == [1, 2]
    assert curves["velocity"].tolist() == [[6, 14]]
    assert curves["clock"].tolist() == [[3.5, 7.5]]
