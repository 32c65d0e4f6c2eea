"""`envfit machines`, and the flags that the commands for teams share."""

from typing import Any

import click

from envfit.api.team import add_machines, list_machines, remove_machines
from envfit.cli import base, options, output, report
from envfit.cli.options import F, Flags
from envfit.explain.names import named
from envfit.hardware.describe import overridden
from envfit.locks.members import listed_machine, team_inputs
from envfit.locks.team import Team
from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.workspace import LOCK, root

name_option = click.option(
    "--name", metavar="NAME", help="What to call the machine. Default: its hostname or file name."
)
_WHERE = ("gpus", "driver", "platform", "glibc", "macos", "machine_files")


def switches(command: F) -> F:
    """The flags of `options.how` that mean the same on every machine."""
    command = options.how(command)
    parameters = command.__click_params__  # type: ignore[attr-defined]
    parameters[:] = [parameter for parameter in parameters if parameter.name != "hide_gpus"]
    return command


def described(flags: Flags, matrix: Matrix, name: str | None = None) -> tuple[Machine, ...] | None:
    """Remove the `where` flags, and give the machines that they name; None if there are none.

    Those that name no GPU are about the listed machine of this `name`, if there is one.
    """
    parts = {key: flags[key] for key in ("driver", "platform", "glibc", "macos")}
    if name and any(parts.values()) and not (flags["gpus"] or flags["machine_files"]):
        found = team_inputs(root())
        if found and name in found.inputs.names:
            for key in _WHERE:
                del flags[key]
            return (overridden(listed_machine(name, found.inputs, matrix), **parts),)
    if any(flags[key] for key in _WHERE):
        machines = options.take_machines(flags, matrix)
        report.unread_keys(machines)
        return machines
    for key in _WHERE:
        del flags[key]
    return None


def show(team: Team, as_json: bool) -> None:
    if as_json:
        output.json(team.to_json())
        return
    output.line(f"Machines in {team.path}:", bold=True)
    rows = [(named(member.names), member.description) for member in team.inputs.machines]
    output.table(rows or [("none", "")])
    for change in team.changes:
        output.line(change)
    if team.changes:
        verb = "update" if team.path.with_name(LOCK).exists() else "write"
        output.line(f"'envfit lock' will {verb} {LOCK}.")


@click.group(
    "machines",
    cls=base.Group,
    invoke_without_command=True,
    epilog=options.examples(
        "envfit machines add --machine nodes.jsonl",
        "envfit machines remove old-node",
        "envfit machines add  # this machine",
    ),
)
@options.as_json
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Keep the list of a team's machines in envfit.toml."""
    if context.invoked_subcommand is None:
        show(list_machines(), as_json)


@command.command(
    "add",
    epilog=options.examples(
        "envfit machines add",
        "envfit machines add --name v100 --gpu 4xV100 --driver 535.161.08",
        "envfit machines add --name v100 --driver 580.65.06  # only the driver changes",
        "envfit machines add --name laptop --cpu  # give it the CPU build",
        "envfit machines add --name macs --gpu none --platform osx-arm64",
        "srun -N 8 envfit detect --json | envfit machines add --machine -",
    ),
)
@options.where
@name_option
@click.option("--cpu/--no-cpu", default=None, help="Whether the machine gets the CPU build.")
@options.overlay
@options.as_json
def add(name: str | None, cpu: bool | None, as_json: bool, **flags: Any) -> None:
    """Add this machine, or those named, or update one that is listed."""
    matrix = options.take_matrix(flags)
    machines = described(flags, matrix, name)
    show(add_machines(machines, name=name, cpu=cpu, matrix=matrix), as_json)


@command.command("list", epilog=options.examples("envfit machines list --json"))
@options.as_json
def list_(as_json: bool) -> None:
    """Show the list."""
    show(list_machines(), as_json)


@command.command("remove", epilog=options.examples("envfit machines remove gpu01 gpu02"))
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@options.as_json
def remove(names: tuple[str, ...], as_json: bool) -> None:
    """Take machines off the list."""
    show(remove_machines(names), as_json)
