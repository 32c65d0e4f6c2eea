"""`envfit export`."""

from pathlib import Path
from typing import Any

import click

from envfit import files
from envfit.api.export import export
from envfit.cli import base, network, options, output
from envfit.cli.machines import described
from envfit.formats import checksums
from envfit.formats.export import FORMATS


@click.command(
    "export",
    cls=base.Command,
    epilog=options.examples(
        "envfit export --format requirements -o requirements.lock.txt",
        "envfit export --format pylock --stack win-64-cpu -o pylock.toml",
        "envfit export --format explicit --machine node.json -o node.txt",
        "envfit export --format uv -o pyproject.toml  # every stack",
        "envfit export --format docker --stack gpu01 -o Dockerfile",
        "envfit export --format conda-lock -o conda-lock.yml",
    ),
)
@click.option(
    "--format",
    "format_",
    type=click.Choice(FORMATS, case_sensitive=False),
    required=True,
    help="conda-lock needs envfit installed with its conda-lock extra.",
)
@click.option(
    "--output",
    "-o",
    "path",
    metavar="FILE",
    help="Write this file. The explicit format also writes NAME.requirements.txt next to NAME.txt.",
)
@click.option(
    "--stack",
    "stacks",
    metavar="NAME",
    multiple=True,
    help="Which set of packages in envfit.lock, by its name or a machine's. Default: this "
    "machine's.",
)
@options.where
@options.force
@network.flags
@options.overlay
@options.as_json
def command(format_: str, path: str | None, force: bool, as_json: bool, **flags: Any) -> None:
    """Print the packages of envfit.lock in another tool's format."""
    matrix = options.take_matrix(flags)
    machines = described(flags, matrix)
    target = None if path in (None, "-") else Path(str(path))
    beside = target and target.parent / f"{target.stem}.requirements.txt"
    flags["companion"] = beside.name if beside else ""
    with network.progress() as progress:
        result = export(format_, machines=machines, progress=progress, matrix=matrix, **flags)

    texts = {target: result.text, beside: result.requirements}
    written = {file: text for file, text in texts.items() if file and text}
    files.write_all(checksums.replacements(written, force=force))
    if as_json:
        output.json(result.to_json())
        return
    if written:
        names = " and ".join(map(str, written))
        output.paragraph(
            f"Wrote {names}, for {', '.join(result.stacks)}. Its first lines say how to use it."
        )
    else:
        output.document(result.text)
    for warning in result.warnings:
        output.warn(warning)
