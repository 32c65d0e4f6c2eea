"""`onboard`."""

from pathlib import Path

from envfit.api.arguments import top
from envfit.formats.onboard import Onboarding, own_source, write_scripts
from envfit.workspace import DEFAULT_PREFIX


def onboard(
    folder: str | Path | None = None,
    *,
    prefix: str | Path = DEFAULT_PREFIX,
    source: str | None = None,
    force: bool = False,
) -> Onboarding:
    """Write the scripts beside the lock. `source` defaults to where this envfit came from."""
    source = own_source() if source is None else source.strip()
    return write_scripts(top(folder), str(prefix), source, force=force)
