"""`envfit remove`."""

from __future__ import annotations

from typing import Any

import click

from envfit.api.change import remove
from envfit.cli import add, base, options


@click.command("remove", cls=base.Command, epilog=options.examples("envfit remove pandas"))
@add.flags
def command(**given: Any) -> int:
    """Remove packages from envfit.toml, the lock and the environment."""
    return add.carry_out(remove, **given)
