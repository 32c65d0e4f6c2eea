"""`envfit onboard`."""

import click

from envfit.api.onboard import onboard
from envfit.cli import base, options, output
from envfit.workspace import DEFAULT_PREFIX


@click.command(
    "onboard",
    cls=base.Command,
    epilog=options.examples(
        "envfit onboard", "envfit onboard --source git+https://git.example/lab/envfit@v0.2.0"
    ),
)
@click.option(
    "--prefix",
    metavar="DIR",
    default=DEFAULT_PREFIX,
    help="Where the scripts install. Default: .envfit.",
)
@click.option(
    "--source",
    metavar="REQUIREMENT",
    help="Where the scripts get envfit: a URL, a wheel or a folder. Default: where this envfit "
    "came from.",
)
@options.force
@options.as_json
def command(prefix: str, source: str | None, force: bool, as_json: bool) -> None:
    """Write the scripts that set up a new machine from envfit.lock.

    They need only Python or uv. They fetch envfit, install, verify, and on failure save a report.
    """
    result = onboard(prefix=prefix, source=source, force=force)
    if as_json:
        output.json(result.to_json())
        return
    *names, last = map(str, (*result.paths, *result.extended))
    output.line(f"Wrote {', '.join(names)} and {last}. Commit them.", bold=True)
    output.line("On a new machine, run one of these in their folder:")
    output.line("  sh setup.sh", fg="cyan")
    output.line("  powershell -ExecutionPolicy Bypass -File setup.ps1", fg="cyan")
    for warning in result.warnings:
        output.warn(warning)
