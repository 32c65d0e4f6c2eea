"""`envfit pack`."""

from __future__ import annotations

from typing import Any

import click

from envfit.api.pack import pack
from envfit.cli import base, network, options, output
from envfit.cli.machines import described
from envfit.environments.space import size
from envfit.explain.commands import command_line


@click.command(
    "pack",
    cls=base.Command,
    epilog=options.examples(
        "envfit pack --machine gpu01 -o lab.sh", "sh lab.sh  # there, with no network"
    ),
)
@click.option("--output", "-o", "path", metavar="FILE", required=True, help="Write this file.")
@click.option(
    "--stack",
    "stacks",
    metavar="NAME",
    multiple=True,
    help="Which set of packages in envfit.lock, by its name or a machine's. Repeatable. Default: "
    "this machine's.",
)
@options.where
@options.force
@network.flags
@options.overlay
@options.as_json
def command(as_json: bool, **flags: Any) -> None:
    """Make one file that installs on a machine with no network.

    The file contains envfit, that machine's packages from envfit.lock, and the project's files.
    """
    matrix = options.take_matrix(flags)
    machines = described(flags, matrix)
    with network.progress() as progress:
        result = pack(machines=machines, progress=progress, matrix=matrix, **flags)
    if as_json:
        output.json(result.to_json())
        return
    output.paragraph(
        f"Wrote {result.path} ({size(result.size)}): envfit, {', '.join(result.stacks)}, and "
        f"{result.project_files} of this folder's files.",
        bold=True,
    )
    output.line(
        "Copy it to the other machine, and run this in the project's folder or in an empty one:"
    )
    output.line(f"  {command_line(('sh', result.path.name), 'linux-64')}", fg="cyan")
