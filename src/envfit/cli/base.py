"""What every command has: `--verbose`, and a `--help` that sorts many flags under headings."""

from typing import Any

import click

from envfit import tracing
from envfit.errors import InputError

# A flag has the same heading on every command. One that is not listed goes under the last.
_HEADINGS = {
    "What": "framework python with without toolchain index stack all",
    "Project": "project extra group no-self relax as-of",
    "Where": "gpu driver platform glibc macos machine name add",
    "How": "cpu require-gpu all-gpus hide-gpu strict-driver allow-jit upgrade check",
    "Environment": "prefix no-lock no-install no-verify dry-run reinstall discard-additions kernel",
    "Downloads": "mirror without-index offline cache-dir",
    "Output": "format output force explain groups json verbose",
    "Other": "",
}
# Up to so many flags read well in one list.
_FEW = 8
# Characters of a flag and its value. A longer one has its help on the next line.
_COLUMN = 22


def _be_verbose(_context: click.Context, _option: click.Parameter, given: bool) -> None:
    if given:
        from envfit.cli.verbose import Printer

        tracing.listen(Printer())


def _heading(option: click.Parameter) -> str:
    names = {name.removeprefix("--") for name in option.opts}
    return next((h for h, flags in _HEADINGS.items() if names & {*flags.split()}), "Other")


class Command(click.Command):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.params.append(
            click.Option(
                ["--verbose"],
                is_flag=True,
                expose_value=False,
                callback=_be_verbose,
                help="Show each outside command and its output on stderr.",
            )
        )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """People type 'envfit install torch', as they would for pip."""
        takes_stack = {"frameworks", "packages"} <= {option.name for option in self.params}
        if not takes_stack or ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        ctx.allow_extra_args = True
        if extra := super().parse_args(ctx, args):
            raise InputError(
                f"{extra[0]!r} needs an option in front of it: --framework for a framework, --with "
                "for any other package, or --project for a folder or a requirements file.",
                hint=f"For example: {ctx.command_path} --framework torch --with pandas",
            )
        return []

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [
            (_heading(option), *record)
            for option in self.get_params(ctx)
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx))
        ]
        if len(options) <= _FEW:
            click.Command.format_options(self, ctx, formatter)
            return
        for heading in _HEADINGS:
            if rows := [(flag.ljust(_COLUMN), text) for h, flag, text in options if h == heading]:
                with formatter.section(heading):
                    formatter.write_dl(rows, col_max=_COLUMN)


class Group(click.Group, Command):
    command_class = Command
