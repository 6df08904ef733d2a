import doctest
import inspect

import matplotlib.pyplot as plt
import pytest

import solver
from tests.docs import api

PATHS = [path for paths in api.SECTIONS.values() for path in paths]
REQUIRED_PACKAGES = {
    "SpringNetwork.from_networkx": "networkx",
    "analyse": "petsc4py",
    "Frame.from_nodes": "petsc4py",
}


def test_the_page_is_up_to_date_and_has_every_name():
    assert api.PAGE.read_text("utf-8") == api.render_page(), "run python -m tests.docs.api"
    assert {path.partition(".")[0] for path in PATHS} == set(solver.__all__) - {"errors"}


@pytest.mark.parametrize("path", [path for path in PATHS if path not in api.SECTIONS["Errors and warnings"]])
def test_a_docstring_has_its_arguments_and_an_example_that_runs(path, tmp_path, monkeypatch):
    member = api.resolve_name(path)
    text = inspect.getdoc(member)
    if path not in ("Run", "Results"):
        assert [name for name in inspect.signature(member).parameters if f"{name}:" not in text] in (
            [],
            ["self"],
        )
    if path in REQUIRED_PACKAGES:
        pytest.importorskip(REQUIRED_PACKAGES[path])
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(text, {"solver": solver}, path, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    plt.close("all")
    assert attempted and not failed
