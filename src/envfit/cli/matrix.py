"""`envfit matrix`."""

import importlib
from typing import Any

import click

from envfit.api.grid import grid
from envfit.cli import base, board, options, output
from envfit.cli import grid as formats
from envfit.errors import InputError


class _Group(base.Group):
    """Imports `add`, and with it the index's client, only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return ["add"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name != "add":
            hint = f"For a framework's table, run: envfit matrix --framework {cmd_name}"
            raise InputError(f"'envfit matrix' has no command {cmd_name!r}.", hint=hint)
        add: click.Command = importlib.import_module("envfit.cli.matrix_add").command
        return add


@click.group(
    "matrix",
    cls=_Group,
    invoke_without_command=True,
    subcommand_metavar="[add ...]",
    epilog=options.examples(
        "envfit matrix --framework torch  # this machine's column is marked",
        "envfit matrix -f 'tensorflow>=2.10' --gpu 3090  # some releases, for another GPU",
        "envfit matrix -f jax --format markdown  # for a wiki",
        "envfit matrix -f torch --machine envfit.toml --format html  # a team's machines",
    ),
)
@click.option(
    "--framework",
    "-f",
    metavar="SPEC",
    help="The framework to show: torch, tensorflow, 'jax>=0.5'.",
)
@options.where
@click.option("--all", "every_patch", is_flag=True, help="List every patch release.")
@click.option(
    "--format",
    "format_",
    type=click.Choice([*board.FORMATS, "csv"], case_sensitive=False),
    help="Default: text.",
)
@options.overlay
@options.as_json
@click.pass_context
def command(context: click.Context, /, format_: str | None, as_json: bool, **flags: Any) -> int:
    """Show which releases run on which GPUs, or on a team's machines."""
    if context.invoked_subcommand:
        if format_ or as_json or any(flags.values()):
            raise InputError("Flags of 'envfit matrix add' go after 'add'.")
        return 0
    if format_ and as_json:
        raise InputError("--format and --json contradict each other.")
    matrix = options.take_matrix(flags)
    if flags["framework"] is None:
        known = ", ".join(matrix.frameworks)
        raise InputError("Name a framework with --framework.", hint=f"Choose from: {known}.")
    machines = options.take_machines(flags, matrix)
    if format_ == "csv" and len({machine.platform for machine in machines}) > 1:
        raise InputError(
            "CSV can show only one platform, and these machines have several.",
            hint="Name the machines of one platform, or use --json.",
        )
    result = grid(machine=machines, board=format_ == "html", **flags, matrix=matrix)
    if as_json:
        output.json(result.to_json())
    elif result.fleet and format_ != "csv":
        board.show(result.fleet, format_)
    elif format_ == "markdown":
        output.document(formats.markdown(result))
    elif format_ == "csv":
        output.document(formats.csv(result))
    else:
        formats.show(result)
    return 0
