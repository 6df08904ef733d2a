"""A column's unit is converted or rejected, and never ignored."""

import numpy as np
import pytest

import solver
from solver.config.parameters import InputTable
from solver.growth.parameters import GrowParameters
from solver.growth.protocol import build_protocol
from solver.inverse.fit.data import read_measurements
from solver.inverse.fit.parameters import FitParameters
from solver.network.parameters import NetworkParameters
from solver.tables.frame_reader import read_frame, read_segments
from solver.tables.spring_reader import read_network
from solver.tables.units import compute_conversion_factor


@pytest.fixture
def save_table(tmp_path):
    def save_text(text):
        (tmp_path / "table.csv").write_text(text, "utf-8")
        return tmp_path / "table.csv"

    return save_text


def read_protocol(load, **overrides):
    parameters = GrowParameters(load=load, **overrides)
    return np.array(build_protocol(parameters.load, parameters))


@pytest.mark.parametrize(
    ("unit", "target_unit", "factor"),
    [
        *[(unit, "um/s", 1 / 60) for unit in ("µm/min", "UM MIN^-1", "μm·min⁻¹", "microns per minute")],
        (r"$\mu$m min$^{-1}$", "um/s", 1 / 60),
        ("MPa", "Pa", 1e6),
        ("mPa", "Pa", 1e-3),
        ("mN", "pN", 1e9),
        *[(unit, "um", 1e-3) for unit in ("nanometers", "Nanometre", "in nm")],
        *[(unit, "um", 1e-4) for unit in ("Å", "\N{ANGSTROM SIGN}", "Angstroms")],
        ("cm", "um", 1e4),
        ("inch", "um", 25400),
        ("nm/sec", "um/s", 1e-3),
        *[(unit, "Pa", 1) for unit in ("pN/µm²", "N m-2", "pN/um**2")],
        *[(unit, "Pa", 1e3) for unit in ("kPa", "nN/um^2")],
        ("1/um^2/min", "1/(um^2 s)", 1 / 60),
        ("mM", "uM", 1e3),
        ("1/um^2", "1000/um^2", 1e-3),
        ("f₀", "f0", 1),
        *[(unit, "Pa", None) for unit in ("pN", "mpa", "psi", "a.u.", "%", "10 Pa", "10^3 Pa", "x1000 Pa")],
    ],
)
def test_conversion_factors_are_correct(unit, target_unit, factor):
    assert compute_conversion_factor(unit, target_unit) == (factor and pytest.approx(factor, rel=1e-12))


@pytest.mark.parametrize(
    "header",
    [
        "time (min),load (kPa)",
        "TIME [MIN],LOAD [KPA]",
        "t/min,Force / kPa",
        "# time (min), load (nN/(um um))",
        "Sample 3 (day two)\ntime,load\nmin,kPa",
        "time,load\n(min),[kPa]",
        "time,load (kPa)\nmin,",
        "# time,load\n# min,kPa",
        "# time load\n# units: min kPa",
        "time_min,load in kPa",
        '"time\n(min)",load (kPa)',
    ],
)
def test_a_load_table_is_converted(save_table, header):
    read = read_protocol(save_table(f"{header}\n0,0.25\n2,1.5\n"), dimension=3)
    np.testing.assert_allclose(read, [[0, 120], [250, 1500]])


def test_a_converted_time_falls_on_its_sample():
    assert read_protocol({"time (h)": [0, 0.07], "load": [6, 12]})[0, 1] == 252


def test_piconewtons_are_converted_by_unit_force_in_2d():
    table = {"time (ms)": [0, 500], "load (pN)": [6, 12]}
    np.testing.assert_allclose(read_protocol(table), [[0, 0.5], [4, 8]])
    np.testing.assert_allclose(read_protocol(table, unit_force=3), [[0, 0.5], [2, 4]])


@pytest.mark.parametrize(
    ("header", "dimension", "cause"),
    [
        ("time (frames),load", 2, "time is in 'frames', which cannot be converted to s"),
        ("time,load (Pa)", 2, "load is in 'Pa', which cannot be converted to f0"),
        ("time,load (pN)", 3, "load is in 'pN', which cannot be converted to Pa"),
    ],
)
def test_an_incompatible_unit_is_rejected(save_table, header, dimension, cause):
    with pytest.raises(solver.StudyError, match=cause):
        read_protocol(save_table(f"{header}\n0,4\n2,8\n"), dimension=dimension)


def test_measurements_and_their_errors_are_converted(save_table):
    header = "load (kPa),velocity (um/min),velocity error,density (a.u.),density error (a.u.),"
    header += "filament length (nm),filament length error (um),branching rate (1/(um^2 min))"
    fit = FitParameters(
        data=save_table(f"{header}\n0.1,6,0.6,7,0.7,300,0.02,120\n"),
        dimension=3,
        free=["kinetics.npf"],
        relative=["density"],
    )
    load, value, error, _ = read_measurements(fit)
    np.testing.assert_allclose(load, [100])
    np.testing.assert_allclose(value[:5, 0], [0.1, 7, np.nan, 2, 0.3])
    np.testing.assert_allclose(error[:5, 0], [0.01, 0.7, np.nan, np.nan, 0.02])


@pytest.mark.parametrize("missing", ["NA", "NaN", "#N/A", "n/a", ""])
def test_percent_errors_and_missing_measurements_are_read(save_table, missing):
    text = "load (mN),velocity (nm/s),velocity_error (%),density\n"
    text += f"3e-9,30,10,{missing}\n6e-9,20,{missing},{missing}\n"
    load, value, error, _ = read_measurements(FitParameters(data=save_table(text), free=["kinetics.on_rate"]))
    np.testing.assert_allclose([load, value[0], error[0]], [[2, 4], [0.03, 0.02], [0.003, np.nan]])
    assert np.isnan(value[1:]).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,load\nmin\n0,4\n2,8\n", "line 2: this line states units, but has 1 cells for 2 columns"),
        ("# times in min\ntime,load\n0,4\n2,8\n", "line 1 mentions the unit 'min'"),
        ("time,load,unit\n0,4,min\n2,8,min\n", r"column 3 \(unit\) mentions the unit 'min'"),
        ("time,load,time unit\n0,4,frames\n2,8,frames\n", "mentions the unit 'frames'"),
        ("time (s),load\nmin,\n0,4\n2,8\n", "time is in 's, min'"),
    ],
)
def test_a_unit_that_belongs_to_no_column_is_rejected(save_table, text, cause):
    with pytest.raises(solver.StudyError, match=cause):
        read_protocol(save_table(text))


def test_a_title_with_a_concentration_or_the_default_unit_is_not_a_unit(save_table):
    text = "Growth in 50 nM capper (nM), times in s\ntime,load,unit\n0,4,s\n2,8,s\n"
    assert read_protocol(save_table(text)).tolist() == [[0, 2], [4, 8]]


def test_the_unit_row_of_savetxt_is_converted(tmp_path):
    np.savetxt(tmp_path / "load.txt", [[0, 6], [2, 27]], header="time load\nmin pN")
    np.testing.assert_allclose(read_protocol(tmp_path / "load.txt"), [[0, 120], [4, 18]])


DURATIONS = np.array([0, 100_000_000], "timedelta64[ns]")


@pytest.mark.parametrize(
    "table",
    [
        {"time": DURATIONS, "load": [4, 8]},
        [[duration, 4] for duration in DURATIONS],
        np.rec.fromarrays([DURATIONS, [4, 8]], names="time,load"),
        {"time": np.datetime64("2020-01-01") + DURATIONS, "load": [4, 8]},
    ],
)
def test_numpy_durations_are_rejected(table):
    with pytest.raises(solver.StudyError, match="Convert times to seconds"):
        solver.check({"actin": {"kind": "grow", "load": table}})


POINTS = np.array([[0, 1, 2, 0], [0, 3, 2.5, 9], [1, 7, 2, 1], [1, 3, 2.5, 9]])


def read_points(save_table, header, **options):
    rows = "".join(f"{row[0]:.0f},{row[1]},{row[2]},{row[3]}\n" for row in POINTS)
    return solver.read_filaments(save_table(f"{header}\n{rows}"), **options).segments


@pytest.mark.parametrize(
    ("header", "scale", "factors"),
    [
        ("id,x (nanometers),y (nanometers),z (nanometers)", None, 1e-3),
        ("id,x (in nm),y [nm],z/nm", None, 1e-3),
        ("id,x_nm,y_nm,z_nm", None, 1e-3),
        ("id,x,y,z\n,Å,Å,Å", None, 1e-4),
        ("id,x (cm),y (inch),z (µm)", None, [1e4, 25400, 1]),
        ("id,x,y,z (um)", None, 1),
        ("id,x (nm),y (nm),z (nm)", 1e-3, 1e-3),
        ("id,x (nm),y (nm),z (nm)", 1, 1),
        ("id,x (px),y (px),z (slice)", [0.1, 0.1, 0.3], [0.1, 0.1, 0.3]),
        ("# all in nm\nid,x,y,z", 1e-3, 1e-3),
    ],
)
def test_coordinates_are_converted_to_micrometres(save_table, header, scale, factors):
    expected = (POINTS[:, 1:] * factors).reshape(2, 6)
    np.testing.assert_allclose(read_points(save_table, header, scale=scale), expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("header", "scale", "cause"),
    [
        ("id,x,y,z (nm)", None, "x has no unit, y has no unit, z is in nm"),
        ("id,x (px),y (px),z (px)", None, "x is in px. Set `scale`"),
        ("id,x,y,z (slice)", None, "z is in slice"),
        ("id,x,y,z (slice)", 0.1, "one `scale` cannot serve all axes"),
        ("id,x (um),y (um),z (nm)", 1, "one `scale` cannot serve all axes"),
        ("id,x (across),y (along),z (up)", None, "the unknown unit 'across'"),
        ("id,x (um) (binned),y,z", None, "the unknown unit 'um, binned'"),
        ("id,x,y,z,nm", None, "the header mentions the unit 'nm'"),
        ("id,x,y,z # in nm", None, "too many"),
        ("# units: pixels\nid,x,y,z", None, "line 1 mentions the unit 'pixels'"),
        ("id,x,y,z", [0.1, 0.1], "`scale` has 2 values"),
    ],
)
def test_coordinates_in_an_unclear_unit_are_rejected(save_table, header, scale, cause):
    with pytest.raises(solver.StudyError, match=cause):
        read_points(save_table, header, scale=scale)


def test_straight_filaments_are_converted_like_points():
    rows = [["x0 (nm)", "y0 (nm)", "x1 (nm)", "y1 (nm)"], [0, 0, 2000, 3000]]
    assert read_segments(InputTable.model_validate(rows), None).segments.tolist() == [[0, 0, 2, 3]]


def test_a_frame_in_another_unit_is_rejected():
    nodes = InputTable.model_validate([["x (m)", "y (m)", "fixed"], [0, 0, 1], [1, 0, 0]])
    with pytest.raises(solver.StudyError, match="x, y are in m, but"):
        read_frame(nodes, InputTable.model_validate([[0, 1]]), 0)


def test_rest_lengths_are_converted_to_the_unit_of_the_nodes():
    nodes = [["x (nm)", "y (nm)"], [0, 0], [1000, 0], [0, 1000]]
    edges = [["a", "b", "rest_length (um)"], [0, 1, 1], [1, 2, 1.5], [2, 0, 1]]
    network = read_network(NetworkParameters(nodes=nodes, edges=edges))
    np.testing.assert_allclose(network.rest_lengths, [1000, 1500, 1000])
