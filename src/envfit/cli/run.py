"""`envfit run`."""

import os
import signal
import sys

import click

from envfit.cli import base, options, output
from envfit.installer.launch import prepare, start
from envfit.tracing import Trace


@click.command(
    "run",
    cls=base.Command,
    context_settings={"allow_interspersed_args": False},
    epilog=options.examples(
        "envfit run -- python train.py", "envfit run --prefix ~/envs/thesis -- pip list"
    ),
)
@click.option("--prefix", metavar="DIR", help="Default: .envfit, at the top of the project.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print the program and its variables; run nothing."
)
@click.argument("words", metavar="COMMAND...", nargs=-1, type=click.UNPROCESSED)
def command(prefix: str | None, as_json: bool, words: tuple[str, ...]) -> int:
    """Run a command in an environment that envfit built. The exit code is the command's."""
    launch = prepare(words, prefix)
    if as_json:
        changed = {k: v for k, v in launch.variables.items() if os.environ.get(k) != v}
        found = {"command": launch.words, "env": changed, "warnings": launch.warnings}
        output.json({"schema": 1} | found, public=False)  # the user's own words, to be run
        return 0
    for warning in launch.warnings:
        output.warn(warning)
    if sys.platform == "win32":
        # Ctrl-C reaches the command too, and how to end is its choice.
        signal.signal(signal.SIGINT, lambda *_: None)
        code = start(launch)
        # A crash's status, such as 0xC0000005, survives `sys.exit` only as a signed number.
        return code - 2**32 if code >= 2**31 else code
    # Becoming the command leaves nothing between it and a scheduler's signals. Python ignores
    # SIGPIPE, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    Trace(launch.words)
    return os.execve(launch.words[0], launch.words, launch.variables)
