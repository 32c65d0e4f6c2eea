"""`envfit init`."""

from typing import Any

import click

from envfit.api.team import init
from envfit.cli import base, options, output
from envfit.cli.machines import described, name_option, switches
from envfit.explain.names import named


@click.command(
    "init",
    cls=base.Command,
    epilog=options.examples(
        "envfit init --framework torch --with pandas --machine nodes.jsonl",
        "envfit init  # from this folder's requirements, for this machine",
    ),
)
@options.what
@options.where
@switches
@name_option
@click.option("--force", is_flag=True, help="Replace an existing envfit.toml.")
@options.overlay
@options.as_json
def command(as_json: bool, **flags: Any) -> None:
    """Write envfit.toml: what a team needs, and on which machines."""
    matrix = options.take_matrix(flags)
    machines = described(flags, matrix)
    team = init(machines=machines, matrix=matrix, **flags)
    if as_json:
        output.json(team.to_json())
        return
    inputs = team.inputs
    rows = [
        ("frameworks", " ".join(inputs.frameworks)),
        ("project", inputs.project or ""),
        ("packages", " ".join(inputs.dependencies)),
        *(("machine", f"{named(m.names)}: {m.description}") for m in inputs.machines),
    ]
    output.line(f"Wrote {team.path}.", bold=True)
    output.table(row for row in rows if row[1])
    output.line()
    output.line("Next, add the other machines with 'envfit machines add', then run 'envfit lock'.")
