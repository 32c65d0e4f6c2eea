"""`envfit add`, and what `envfit remove` shares with it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from envfit.api.change import add
from envfit.cli import base, install, lock, network, options, output, report
from envfit.cli.options import F
from envfit.installer.change import Change


def flags(command: F) -> F:
    for option in (
        options.as_json,
        options.overlay,
        network.flags,
        click.option("--no-verify", is_flag=True, help="Skip the checks after installing."),
        click.option("--no-install", is_flag=True, help="Leave the environment as it is."),
        click.argument("packages", metavar="PACKAGE...", nargs=-1, required=True),
    ):
        command = option(command)
    return command


def carry_out(
    change: Callable[..., Change], no_install: bool, no_verify: bool, as_json: bool, **given: Any
) -> int:
    matrix = options.take_matrix(given)
    with network.progress() as progress:
        result = change(
            install=not no_install, verify=not no_verify, progress=progress, matrix=matrix, **given
        )
    if as_json:
        output.json(result.to_json())
        return result.exit_code
    if result.locking:
        lock.show(result.locking)
    elif result.refusal:
        report.refusal(result.refusal)
        output.line(f"\n{result.config} is left as it was.", bold=True)
    else:
        output.line(f"Updated {result.config}." if result.changes else "Nothing had to change.")
        for line in result.changes:
            output.line(f"  {line}")
        if not result.installations:
            output.line("Next, run 'envfit lock', then 'envfit install'.", bold=True)
    for one in result.installations:
        report.refusal(one.solution)
        install.show(one)
    return result.exit_code


@click.command(
    "add",
    cls=base.Command,
    epilog=options.examples(
        "envfit add pandas 'numpy<2'", "envfit add labtools --index lab=https://lab.example/simple"
    ),
)
@flags
@options.index
def command(**given: Any) -> int:
    """Add packages to envfit.toml, the lock and the environment.

    Other pins stay. If nothing fits some machine, no file changes.
    """
    return carry_out(add, **given)
