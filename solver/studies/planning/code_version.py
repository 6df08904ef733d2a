"""The code version that is stored with a result."""

from functools import cache
from hashlib import sha256
from pathlib import Path

import solver

# These cannot affect a result. All other modules are hashed, so a new package needs no registration.
_PRESENTATION_MODULES = ("cli", "commands", "report", "reproduction")


@cache
def get_code_version() -> str:
    """Return the release number plus a hash of the source, since a clone changes between releases."""
    return f"{solver.__version__}+{compute_package_digest(Path(solver.__file__).parent)[:8]}"


def compute_package_digest(root: Path) -> str:
    """Return the SHA-256 of all modules under `root` that can affect a result."""
    digest = sha256()
    for path in sorted(root.rglob("*.py")):
        module = path.relative_to(root).with_suffix("").parts
        is_importable = all(map(str.isidentifier, module))  # false for an editor's backup file
        if is_importable and module[0] not in _PRESENTATION_MODULES:
            digest.update(path.read_bytes())
    return digest.hexdigest()
