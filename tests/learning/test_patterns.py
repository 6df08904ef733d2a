"""Users' tables of labelled strain patterns."""

import numpy as np
import pytest

from solver.config.parameters import InputTable
from solver.errors import StudyError
from solver.learning import train
from solver.learning.tasks.datasets.patterns import read_patterns, split_patterns


def read_text(tmp_path, text):
    (tmp_path / "patterns.csv").write_text(text)
    return read_patterns(InputTable.model_validate(tmp_path / "patterns.csv"))


@pytest.mark.parametrize(
    "text",
    [
        "s1,s2,label\n0.1,0.2,a\n0.3,0.4,b\n0.5,0.6,a\n0.7,0.8,b\n",
        "My patterns\nLabel;S2;S1\na;0,2;0,1\nb;0,4;0,3\nA;0,6;0,5\nb;0,8;0,7\n",
        ",left,right,class\n0,0.1,0.2,0\n1,0.3,0.4,1\n2,0.5,0.6,0\n3,0.7,0.8,1\n",
        "n,m,label\n0.1,0.2,a\n0.3,0.4,b\n0.5,0.6,a\n0.7,0.8,b\n",
        "y=0.5,y=1,label\n0.1,0.2,a\n0.3,0.4,b\n0.5,0.6,a\n0.7,0.8,b\n",
        "y=1,y=-2,label\n0.2,0.1,a\n0.4,0.3,b\n0.6,0.5,a\n0.8,0.7,b\n",
        "s-1,s-2,who,label\n0.1,0.2,me,True\n0.3,0.4,me,x\n0.5,0.6,,true\n0.7,0.8,me,x\n",
        "0,1,label\n0.1,0.2,0\n0.3,0.4,1\n0.5,0.6,0\n0.7,0.8,1\n",
        "0.1,0.2,a\n0.3,0.4,b\n0.5,0.6,a\n0.7,0.8,b\n",
        "0.1 0.2 -1\n0.3 0.4 1\n0.5 0.6 -1\n0.7 0.8 1\n",
    ],
)
def test_all_formats_of_a_table_give_the_same_patterns(tmp_path, text):
    patterns = read_text(tmp_path, text)
    assert patterns.strains.tolist() == [[0.1, 0.2], [0.3, 0.4], [0.5, 0.6], [0.7, 0.8]]
    assert patterns.classes.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s1,s2,label\n0.1,,a\n0.3,0.4,a\n0.1,0.2,b\n0.3,0.4,b\n", "line 2"),
        ("s1,label\n0.1,a\n0.3,a\n0.1,b\n", "line 4: no other pattern has this label"),
        ("s1,label\n0.1,a\n0.3,a\n", "2 to 32 different labels"),
        ("left,right,label\n0.1,NA,a\n0.3,NA,a\n", r"line 2: column 2 \(right\) holds 'NA'"),
        ("left,right,label\n0.1,,a\n0.3,,a\n", r"line 2: column 2 \(right\) has no value"),
        ("left,right,label\n0.1,5%,a\n0.3,6%,a\n", "line 2: .*'5%'"),
        ("0,0.1,a\n1,0.3,a\n2,0.1,b\n3,0.3,b\n", "an index or a strain"),
        ("0,1,2\n0.1,0.2,a\n0.3,0.4,a\n", "pandas"),
        ("sample,s1,label\n1,0.1,a\n2,0.3,a\n", "an index or a strain"),
        ("s1,label\n0.1,a\n0.3,NA\n", "line 3: this pattern has no label"),
        ("s1,s2\n0.1,0\n0.3,1\n", "named label"),
    ],
)
def test_invalid_tables_are_rejected(tmp_path, text, message):
    with pytest.raises(StudyError, match=message):
        read_text(tmp_path, text)


def test_no_pattern_is_both_trained_and_tested_on(tmp_path):
    table = read_text(tmp_path, "s1,label\n" + "".join(f"{row + 0.5},{row % 3}\n" for row in range(24)))
    training, tests = split_patterns(table, 0.25, np.random.default_rng(0))
    assert sorted([*training.strains[:, 0], *tests.strains[:, 0]]) == list(table.strains[:, 0])
    assert np.bincount(tests.classes).tolist() == [2, 2, 2]


def test_three_classes_from_a_table_are_learned(tmp_path):
    rng = np.random.default_rng(0)
    shapes = {"low": [1, 1, 0, 0, 0, 0], "middle": [0, 0, 1, 1, 0, 0], "high": [0, 0, 0, 0, 1, 1]}
    rows = [
        ",".join(map(str, [*(np.array(shape) + rng.uniform(0, 0.1, 6)), name]))
        for name, shape in shapes.items()
        for _ in range(20)
    ]
    (tmp_path / "three.csv").write_text("\n".join(["s1,s2,s3,s4,s5,s6,label", *rows]))
    results = train(cycles=500, task={"type": "classification", "patterns": tmp_path / "three.csv"})
    assert results["class_name"].tolist() == ["high", "low", "middle"]
    assert results["accuracy"] >= 0.9
