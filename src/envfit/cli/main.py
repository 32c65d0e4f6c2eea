"""The `envfit` command: finds the subcommand, and turns errors into exit codes."""

import importlib
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from envfit import tracing
from envfit.cli import base, output
from envfit.errors import EnvfitError, InputError, did_you_mean

# In the order of `--help`. Each is `command` in the module of its name, imported when used.
COMMANDS = (
    "detect",
    "solve",
    "install",
    "verify",
    "run",
    "doctor",
    "inspect",
    "check",
    "matrix",
    "init",
    "machines",
    "lock",
    "add",
    "remove",
    "export",
    "onboard",
    "pack",
    "cache",
)
INTERRUPTED = 130


class _Commands(base.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing or cmd_name.startswith("-"):
                return None
            hint = did_you_mean(cmd_name, COMMANDS)
            raise InputError(f"Unknown command {cmd_name!r}.", hint=hint)
        command: click.Command = importlib.import_module(f"envfit.cli.{cmd_name}").command
        return command


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="""\b
Examples:
  envfit                                  this machine, and what fits on it
  envfit install --framework tensorflow   build an environment and test it
  envfit doctor error.txt                 the cause of an error, and the fix""",
)
@click.version_option(package_name="envfit")
@click.pass_context
def envfit(context: click.Context) -> None:
    """Get a GPU framework working at the first try."""
    if context.invoked_subcommand is None:
        from envfit.cli.overview import show

        show()


def run(arguments: Sequence[str]) -> int:
    """Run a command line and give its exit code."""
    output.warned.clear()
    try:
        return envfit.main(list(arguments), "envfit", standalone_mode=False) or 0
    except click.Abort:
        output.line("Interrupted.", err=True)
        return INTERRUPTED
    except click.UsageError as usage:
        command = usage.ctx.command_path if usage.ctx else "envfit"
        problem: EnvfitError = InputError(usage.format_message(), hint=f"See '{command} --help'.")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        problem = InputError(f"{place}{error.strerror or error}.")
    except EnvfitError as error:
        problem = error
    finally:
        tracing.listen(None)
    output.error(problem)
    if "--json" in arguments:
        fields = {name: getattr(problem, name) for name in ("cause", "message", "detail", "hint")}
        output.json({"schema": 1, "error": fields})
    return problem.exit_code


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A Windows code page lacks most of what a pasted report may hold.
            stream.reconfigure(errors="replace")
    sys.exit(run(sys.argv[1:]))
