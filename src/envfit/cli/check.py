"""`envfit check`."""

from __future__ import annotations

from typing import Any

import click

from envfit.api.check import check
from envfit.cli import base, board, options, output, report
from envfit.errors import InputError


@click.command(
    "check",
    cls=base.Command,
    epilog=options.examples(
        "envfit check uv.lock --gpu V100 --driver 535.161.08",
        "envfit check --machine envfit.toml  # this project's lock, for the whole team",
        "envfit check pytorch/pytorch:2.7.1-cuda12.8-cudnn9-runtime",
        "envfit check Dockerfile --machine nodes.jsonl --format markdown",
        exits="0 it fits every machine, 1 it does not fit one, 2 bad input, 3 envfit cannot tell",
    ),
)
@click.argument("target", required=False)
@options.where
@click.option(
    "--python", metavar="X.Y", help="The Python version. Default: each that the target allows."
)
@click.option(
    "--extra", "extras", metavar="NAME", multiple=True, help="Check with this extra installed."
)
@click.option(
    "--group",
    "groups",
    metavar="NAME",
    multiple=True,
    help="Check with this dependency group, or this pixi environment.",
)
@options.how
@click.option(
    "--format",
    "format_",
    type=click.Choice(board.FORMATS, case_sensitive=False),
    help="Default: text.",
)
@options.overlay
@options.as_json
def command(format_: str | None, as_json: bool, **flags: Any) -> int:
    """Check on which machines another tool's pinned packages will run.

    TARGET is a lock of uv, Poetry, pixi, conda-lock or envfit, a pylock.toml, a requirements file,
    an environment.yml, a Dockerfile, an image's name, an environment, or a folder. The check
    works offline, and runs nothing.
    """
    if format_ and as_json:
        raise InputError("--format and --json contradict each other.")
    matrix = options.take_matrix(flags)
    machines = options.take_machines(flags, matrix)
    report.unread_keys(machines)
    result = check(machines=machines, matrix=matrix, **flags)
    if as_json:
        output.json(result.to_json())
        return result.exit_code
    board.show(result.board, format_)
    for warning in result.warnings:
        output.warn(warning)
    return result.exit_code
