"""Bulk moduli and peak strains of 3D designs."""

import numpy as np
import pytest

import solver
from solver.inverse.design.parameters import DesignParameters
from solver.inverse.design.strain import generate_strain_warnings, validate_strains

# Short filaments with pinned contacts have a bulk modulus in a small sample.
SMALL = {
    "dimension": 3,
    "box_width": 0.3,
    "kinetics": {"capper": 0.4},
    "joints": {"contact": "pinned"},
    "loads": [25, 400],
    "cover_thickness": 0.3,
    "rounds": 1,
    "networks": 2,
    "test_networks": 3,
}
SOFT_BELOW_DENSE = [{"density": 130, "thickness": 2}, {"density": 220, "thickness": 2}]


def test_design_records_and_plots_peak_strain_from_bulk_moduli():
    with pytest.warns(solver.StudyWarning, match="`box_width` of 0.3 um lowers"):
        plan = solver.design(SOFT_BELOW_DENSE, max_layer_strain=100, **SMALL | {"test_networks": 2})
    analysis = solver.analyse(plan.network, profile_edges=[0.5, 2.5, 4.5], joints=SMALL["joints"])
    assert plan.layer_load[1] > 2 * plan.layer_load[0]
    expected = plan.layer_load.values[1] / analysis.profile_modulus.values  # from one of the two networks
    assert plan.peak_strain.values == pytest.approx(expected, rel=0.6)
    assert "peak strain (%)" in [axes.get_xlabel() for axes in plan.plot()["design"].axes]


def test_max_layer_strain_fails_the_design():
    with pytest.raises(solver.RunError, match=r"layers\[0\].* over the `max_layer_strain` of 1%"):
        solver.design(SOFT_BELOW_DENSE, max_layer_strain=0.01, **SMALL)


def test_increasing_load_on_a_layer_of_unknown_modulus_warns():
    with pytest.warns(solver.StudyWarning, match=r"layers\[0\] grows under .* in the order 1, 0"):
        plan = solver.design(SOFT_BELOW_DENSE, **SMALL)
    assert np.isnan(plan.peak_strain).all()


def test_warning_names_the_strain_and_the_order_that_avoids_it():
    loads, moduli = np.array([90.0, 259, 100]), np.array([400.0, 1300, 450])
    strain, hint = generate_strain_warnings(loads, moduli)
    assert "layers[0]" in strain and "259 Pa, a linear strain of 65%" in strain
    assert "outside the range of the model" in hint and "order 1, 2, 0" in hint
    assert not list(generate_strain_warnings(loads[[1, 2, 0]], moduli[[1, 2, 0]]))


def test_strain_from_a_layers_growth_load_is_not_blamed_on_the_order():
    design = DesignParameters(dimension=3, layers=SOFT_BELOW_DENSE, max_layer_strain=0.2)
    with pytest.raises(solver.RunError, match=r"No order of the layers avoids that, since layers\[1\]"):
        validate_strains(design, np.array([259.0, 100]), np.array([2000.0, 400]))
