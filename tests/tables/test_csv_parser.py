import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from solver import StudyError
from solver.config.parameters import InputTable
from solver.tables.schema import TableSchema
from solver.tables.table import Table

POINTS = [[0.5, -1.25], [2.0, 3.5], [1e-3, 7.0]]

POINT_TABLE_VARIANTS = {
    "clean": "x,y\n0.5,-1.25\n2,3.5\n1e-3,7\n",
    "no header": "0.5 -1.25\n  2.0   3.5\n0.001 7",
    "other order and case": "Y,X\n-1.25,0.5\n3.5,2\n7,0.001\n",
    "decimal commas": "x;y\r\n0,5;-1,25\r\n2;3,5\r\n1,0E-03;7\r\n;\r\n",
    "decimal commas and spaces": "0,5 -1,25\n2,0 3,5\n0,001 7,0\n",
    "decimal commas in quotes": 'x,y\n"0,5","-1,25"\n2,"3,5"\n"0,001",7\n',
    "tabs with units": "x (µm)\ty [µm]\n0.5\t-1.25\n2\t3.5\n0.001\t7\n",
    "row of units": "x,y\num,um\n0.5,-1.25\n2,3.5\n0.001,7\n",
    "title": "Nodes, sample 3,\n2026\n\nx,y\n0.5,-1.25\n\n2,3.5\n0.001,7\n",
    "title and no header": "Node positions\n0.5 -1.25\n2 3.5\n0.001 7\n",
    "header in a comment": "# made by savetxt\n# y x\n-1.25 0.5\n3.5 2 # a note\n# gap\n7 1D-3\n",
    "pandas index": ",x,y\n0,0.5,-1.25\n1,2,3.5\n2,0.001,7\n",
    "R index": '"x" "y"\n"1" 0.5 -1.25\n"2" 2 3.5\n"3" 0.001 7\n',
    "R write.csv": '"","x","y"\n"1",0.5,-1.25\n"2",2,3.5\n"3",0.001,7\n',
    "R write.csv of a matrix": '"","V1","V2"\n"1",0.5,-1.25\n"2",2,3.5\n"3",0.001,7\n',
    "R write.csv2": '"";"x";"y"\n"1";0,5;-1,25\n"2";2;3,5\n"3";0,001;7\n',
    "R write.table of a matrix": '"V1" "V2"\n"1" 0.5 -1.25\n"2" 2 3.5\n"3" 0.001 7\n',
    "R write.table without quotes": "x\ty\n1\t0.5\t-1.25\n2\t2\t3.5\n3\t0.001\t7\n",
    "R row names": '"","x","y"\n"left",0.5,-1.25\n"top",2,3.5\n"right",0.001,7\n',
    "pandas, a bare matrix": ",0,1\n0,0.5,-1.25\n1,2.0,3.5\n2,0.001,7.0\n",
    "pandas, saved twice": ",Unnamed: 0,x,y\n0,0,0.5,-1.25\n1,1,2,3.5\n2,2,0.001,7\n",
    "MATLAB writetable": "Var1,Var2\n0.5,-1.25\n2,3.5\n0.001,7\n",
    "MATLAB save -ascii": "   5.0000000e-01  -1.2500000e+00\n   2.0e+00   3.5e+00\n   1.0e-03   7.0e+00\n",
    "MATLAB save -ascii -tabs": "   5.0e-01\t  -1.25e+00\t\n   2.0e+00\t   3.5e+00\t\n  1e-03\t  7\t\n",
    "ImageJ": " ,X,Y\n1,0.500,-1.250\n2,2,3.500\n3,0.001,7\n",
    "names after a colon": "# columns: y x\n-1.25 0.5\n3.5 2\n7 0.001\n",
    "comments and no header": "# sample 3\n# x and y of the nodes\n0.5 -1.25\n2 3.5\n0.001 7\n",
    "a semicolon in a note": 'x,y,note\n0.5,-1.25,a;b\n2,3.5,\n0.001,7,"c; d"\n',
    "Markdown": "| x | y |\n|---|---|\n| 0.5 | -1.25 |\n| 2 | 3.5 |\n| 0.001 | 7 |\n",
    "sorted in a spreadsheet": "node,x,y\n2,0.001,7\n0,0.5,-1.25\n1,2,3.5\n",
    "a line break in a note": 'x,y,note\n0.5,-1.25,"left\n\n2 cm long"\n2,3.5,"a ""b""\nc"\n0.001,7,\n',
    "an inch mark in a note": 'x,y,note\n0.5,-1.25,5" wide\n2,3.5,\n0.001,7,3" wide\n',
    "comments after complete rows": "x,y\n0.5,-1.25 # first\n2,3.5\t#second\n0.001,7\n",
    "notes and spare separators": "x,y,note,\n0.5,-1.25,left end,\n2,3.5,,\n0.001,7,top,\n",
}


def read_points(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "points.csv"
    path.write_bytes(text.encode(encoding))
    return Table(
        InputTable.model_validate(path), TableSchema("nodes", ("x", "y"), is_indexed=True)
    ).stack_columns("x", "y")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("variant", POINT_TABLE_VARIANTS)
def test_every_variant_gives_the_same_points(tmp_path, variant, encoding):
    assert read_points(tmp_path, POINT_TABLE_VARIANTS[variant], encoding).tolist() == POINTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n3,\n5,6\n", r"line 3: column 2 \(y\) has no value"),
        ("1 2\n3\n5 6\n", "line 2: column 2 has no value"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "line 3: a column too many"),
        ("1 2\n3 4 5\n6 7\n", "line 2: a column too many"),
        ("x,y,w\n1,2,3\n", "line 1: w is a column too many"),
        ("1,2o\n3,4\n", "line 1: .*'2o'"),
        ("nan nan\n3 4\n", "line 1: .*'nan'"),
        ("x,y\n#DIV/0!,2\n3,4\n", "line 2: .*'#DIV/0!'"),
        ("x,y\n1,2\nTotal,2\n", "line 3: .*'Total'"),
        ("x;y\n500;1\n1.000;2\n", "line 3: 1.000 .* thousands"),
        ("up,across\n1,2\n", "line 1: no column named x"),
        ("x,y,X\n1,2,3\n", "two columns are named x"),
        ("id,x,y\n0,1,2\n5,3,4\n", "line 3: the index column"),
        ("# r theta\n1 2\n3 4\n", "line 1: no column named x holds values under r, theta"),
        ("across up\n1 2\n3 4\n", "line 1: no column named x"),
        ("# y and x of the nodes\n1 2\n3 4\n", "line 1"),
        ("1,0.5,-1.25\n2,2,3.5\n", "line 1: a column too many.*add a header"),
        ("x,y\n1,0.5,1\n2,2,3\n3,1,1\n", "line 2: a column too many"),
        ("x,y,n\n1,2,3\n2,2,3\n", "line 1: n is a column too many"),
        ("id,x,y\n0.5,1,2\n1,3,4\n", "line 2: .*named as an index"),
        ("id,x,y\n1,1,2\n1,3,4\n", "line 3: this index repeats"),
        ('x,y\n0,0\n1,"-1,255"\n2,0\n', "line 3: -1,255 .* thousands"),
        ("x\ty\n0\t0\n1\t1,255\n", "line 3: 1,255 .* thousands"),
        ("x;y\n0,5;0\n1;1.255\n", "line 3: 1.255 .* thousands"),
        ('x,y\n0.5,0\n1,"1,255.5"\n', "line 3: .*'1,255.5'"),
        ('x,y,note\n1,2,"a\n3,4,b\n5,6,c"\n', "line 2: a quotation mark"),
        ('x,y,note\n1,2,"a\nb"\n3,,c\n', "line 4: column 2"),
        ("x,y\n1,2\n3 # 4\n", "line 3: .*'3 # 4'"),
        ("x,y\n1,2\n3,inf\n", "line 3: .*'inf'"),
        pytest.param("x,y\n" + "1,2\n# note\n\n" * 200 + "3,\n", "line 602", id="far down"),
        pytest.param("x,y\n" + "1,2\n" * 300 + "3,4,5\n", "line 302: a column too many", id="wide, far down"),
        pytest.param("1 2\n \t\n" * 300 + "3 4 5\n  ", "line 601: a column too many", id="spaced, far down"),
        ("# y coordinates, x coordinates\n1,2\n3,4\n", "line 1: no column named x"),
        ("# length in um, angle in degrees\n1,2\n3,4\n", "line 1: no column named x"),
        ("x,y\n1.5um,2um\n3,4\n", "line 2: .*'1.5um'"),
        ("x,y\n1.5,2\n3,yes\n", "line 3: .*'yes'"),
        pytest.param("1,2\n" * 300 + "1," * 60_000, "line 301: longer than the limit", id="long, far down"),
        ("x,y\n", "no row of numbers"),
        ("\n\n", "empty"),
        pytest.param("x,y\n" + "1," * 60_000, "line 2: longer than the limit", id="long line"),
    ],
)
def test_an_error_names_its_file_and_line(tmp_path, text, message):
    with pytest.raises(StudyError, match=f"points.csv.*{message}"):
        read_points(tmp_path, text)


@pytest.mark.parametrize("row_count", [11, 900])
def test_the_error_for_too_many_rows_gives_their_count(tmp_path, row_count):
    (tmp_path / "long.csv").write_text("x,y\n" + "1,2\n\n" * row_count)
    with pytest.raises(StudyError, match=f": {row_count} rows exceed the limit of 10 rows"):
        Table(InputTable.model_validate(tmp_path / "long.csv"), TableSchema("nodes", ("x", "y"), max_rows=10))


@given(
    rows=st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=8),
    marks=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), (" ", ".")]),
    header=st.booleans(),
)
def test_numbers_round_trip_exactly(tmp_path_factory, rows, marks, header):
    separator, decimal = marks
    assume(all(len(repr(value).partition(".")[2]) != 3 for row in rows for value in row))  # as in 1.250
    lines = [separator.join(repr(value).replace(".", decimal) for value in row) for row in rows]
    text = "\n".join([f"x{separator}y"] * header + lines)
    np.testing.assert_array_equal(read_points(tmp_path_factory.mktemp("table"), text), rows)


@pytest.mark.parametrize("digits", ["%.17g", "%.18e"])
def test_a_long_export_round_trips_bit_for_bit(tmp_path, digits):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3000, 2)) * 10.0 ** rng.integers(-30, 30, (3000, 2))
    assert (
        read_points(tmp_path, "\n".join(f"{digits},{digits}" % tuple(row) for row in values)).tobytes()
        == values.tobytes()
    )
