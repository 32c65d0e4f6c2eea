"""`envfit matrix add`."""

from typing import Any

import click

from envfit.api.add_release import add_release
from envfit.cli import base, options, output
from envfit.cli.inspect import bars
from envfit.measure.add import AddedBuild, Addition
from envfit.model.platforms import PLATFORMS


@click.command(
    "add",
    cls=base.Command,
    epilog=options.examples(
        "envfit matrix add torch==2.17.0+cu134 --platform win-64",
        "envfit matrix add tensorflow==2.23.0 --overlay team/matrices",
        "envfit matrix add jax  # the newest release on the index",
        "envfit matrix add torch==2.17.0  # the builds on PyPI, for this machine's platform",
    ),
)
@click.argument("release", metavar="NAME==VERSION")
@click.option(
    "--platform",
    "platforms",
    type=click.Choice(PLATFORMS, case_sensitive=False),
    metavar="PLATFORM",
    multiple=True,
    help=f"One of {', '.join(PLATFORMS)}. Repeatable. Default: this machine's.",
)
@options.mirror
@options.overlay
@options.as_json
def command(as_json: bool, **flags: Any) -> int:
    """Add a new release to your copy of envfit's data, from its wheels.

    The wheels are downloaded, read and deleted. None of their code is run.
    """
    with bars() as progress:
        result = add_release(**flags, progress=progress)
    for added in result.builds:
        if added.written and (keys := ", ".join(added.build.unverified)):
            output.warn(
                f"The wheel of {_name(added)} does not confirm these values in its row: {keys}."
            )
    if as_json:
        output.json(result.to_json())
    else:
        _show(result)
    return 0


def _name(added: AddedBuild) -> str:
    return f"{added.build.variant} for {added.build.platform}"


def _show(result: Addition) -> None:
    release = f"{result.framework} {result.version}"
    if result.file:
        output.line(f"Added {release} to {result.file}", bold=True)
    else:
        output.line(f"envfit already knows {release}.", bold=True)
    output.table(
        (added.build.platform, added.build.variant, " ".join(map(str, added.build.targets)))
        for added in result.builds
    )
    for added in result.builds:
        for difference in added.differences:
            output.paragraph(f"{_name(added)}, {difference}.", "corrected: ")
    for note in result.notes:
        output.line(note)
    output.line(f"Next: {result.command}")
