import pytest

from tests.learning.cases import USER_LAWS


@pytest.fixture(scope="session")
def laws(tmp_path_factory):
    """The path of a file with user-defined laws."""
    path = tmp_path_factory.mktemp("user") / "laws.py"
    path.write_text(USER_LAWS)
    return path
