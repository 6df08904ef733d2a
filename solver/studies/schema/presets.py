"""The studies that ship with the package."""

import tomllib
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[2]
# `data/` is inside the package in a wheel, and next to it in a clone.
_DATA_PARENT = _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "data").is_dir() else _PACKAGE_DIRECTORY.parent
PRESET_DIRECTORY = _DATA_PARENT / "data" / "studies"


def get_preset_paths() -> dict[str, Path]:
    """Return the TOML file of each preset, sorted by preset name."""
    return {path.stem: path for path in sorted(PRESET_DIRECTORY.glob("*.toml"), key=lambda path: path.stem)}


def read_preset_titles() -> dict[str, str]:
    """Return the title of each preset by name."""
    return {
        name: tomllib.loads(path.read_text("utf-8"))["title"] for name, path in get_preset_paths().items()
    }
