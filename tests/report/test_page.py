import warnings
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import solver
from solver.report.ensembles import compute_quartiles
from solver.report.page import write_report
from solver.report.sweeps import generate_sweep_figures


def parse_tags(page):
    elements, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: elements.append((tag, dict(attributes)))
    parser.feed(page.read_text(encoding="utf-8"))
    return elements


def test_the_page_stands_alone_and_users_text_stays_text(tmp_path):
    names = [tmp_path / "<b>$\\x$.csv", tmp_path / "b.csv"]
    for load, name in enumerate(names, 5):
        name.write_text(f"0,{load}\n")
    study = {
        "title": "<script>alert(1)</script>",
        "train": {"kind": "learn", "cycles": 3, "snapshots": 2, "network": {"size": 30}},
        "grown": {"kind": "grow", "duration": 60, "snapshots": 2, "sweep": {"load": names}},
        "beams": {"kind": "mechanics", "from": "grown"},
    }
    solver.run(study, tmp_path / "r.h5")
    page, *figures = write_report(tmp_path / "r.h5", tmp_path / "r.html", "svg")
    elements = parse_tags(page)
    assert not {"script", "b"} & {tag for tag, _ in elements}
    images = [attributes["src"] for tag, attributes in elements if tag == "img"]
    assert all(source.startswith("data:image/") for source in images)
    assert sum(source.startswith("data:image/gif") for source in images) == 2
    assert len(set(figures)) == len(images)
    assert {path.name.split("-")[0] for path in figures} >= {"train", "grown", "beams"}


def test_one_swept_parameter_gives_a_curve_and_two_a_map():
    grow = {"kind": "grow", "duration": 20, "replicas": 3}
    sweep = {"load": [8, 2], "kinetics.actin": [3, 5, 7]}
    results = solver.run({"one": grow | {"sweep": {"load": [8, 2]}}, "two": grow | {"sweep": sweep}})

    (curve,) = generate_sweep_figures("one", results["one"])
    expected = results["one"].mean_front_density.groupby("load").median()
    np.testing.assert_allclose(curve.figure.axes[0].lines[0].get_xydata().T, [expected["load"], expected])

    (chart,) = generate_sweep_figures("two", results["two"])
    expected = results["two"].mean_front_density.groupby(["kinetics.actin", "load"]).median()
    np.testing.assert_allclose(chart.figure.axes[0].images[0].get_array(), expected)


@given(arrays(float, (7, 3), elements=st.floats(-1e6, 1e6) | st.just(np.nan)))
def test_quartiles_agree_with_numpy(values):
    with warnings.catch_warnings(action="ignore"):
        expected = np.nanquantile(values, [0.25, 0.5, 0.75], axis=0)
    np.testing.assert_allclose(compute_quartiles(values), expected, atol=1e-6)


def test_the_design_figure_shows_one_box_and_no_false_profile():
    layers = [{"density": 4, "thickness": 3}, {"density": 6, "thickness": 3}]
    design = solver.design(layers, box_width=1, rounds=1, networks=2, test_networks=4)
    network_axes, profile_axes, _ = design.plot()["design"].axes
    plt.close("all")
    assert network_axes.get_xlim() == (0, 1)
    assert "stretched" in network_axes.get_xlabel()
    assert [len(set(line.get_ydata())) for line in profile_axes.lines[:2]] == [1, 1]
    assert profile_axes.get_xlim()[0] == 0
