"""Where envfit's own data and a user's settings are."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds the data inside the package; a checkout, at its root.
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent.parent

MATRICES = _ROOT / "matrices"
TEMPLATES = _ROOT / "templates"


def default_overlay() -> Path:
    """The folder whose rows are laid over the matrices when no other is named."""
    if named := os.environ.get("ENVFIT_OVERLAY"):
        return Path(named)
    config = os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or "~/.config"
    return Path(config).expanduser() / "envfit" / "matrices"
