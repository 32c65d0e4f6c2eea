"""Write the parts of the manual that come from envfit itself: flags, GPUs and the README's picture.

scripts/refresh manual
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from html import escape
from itertools import groupby

import click
from rich.text import Text

from envfit.cli.main import envfit
from envfit.fit import host_of
from envfit.matrices import Matrix
from envfit.model.machine import Gpu, Machine
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.versions import minor
from envfit.solver.candidates import Tier, fitting, tier
from plumbing.checkout import ROOT

NOTE = "<!-- Written by scripts/refresh manual. -->"
FRAMEWORKS = ("torch", "tensorflow", "jax", "cupy", "onnxruntime")
SHOWN = "solve --framework tensorflow==2.2 --gpu 3090 --driver 535.161.08"
COLOURS = {"red": "#ff7b72", "green": "#7ee787", "yellow": "#e3b341", "cyan": "#79c0ff"}
# Pixels of a character, of a line, and around them.
WIDE, HIGH, MARGIN = 8.43, 19, 16


def commands() -> Iterator[str]:
    yield f"# Commands and flags\n\n{NOTE}\n"
    yield (
        "This is what `envfit COMMAND --help` prints. [Output and exit codes](output.md) are apart."
    )
    for path, command in _commands(envfit, "envfit"):
        context = click.Context(command, info_name=path)
        yield f"\n## {path}\n\n`{path} {' '.join(command.collect_usage_pieces(context))}`\n"
        yield "\n\n".join(" ".join(part.split()) for part in (command.help or "").split("\n\n"))
        options = (one for one in command.params if isinstance(one, click.Option))
        records = [one.get_help_record(context) for one in options if one.name != "verbose"]
        if rows := [
            [f"`{flag}`", escape(text, quote=False)] for flag, text in filter(None, records)
        ]:
            yield ""
            yield from _table(["Flag", "Meaning"], rows)


def _commands(group: click.Group, path: str) -> Iterator[tuple[str, click.Command]]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield f"{path} {name}", command
        if isinstance(command, click.Group):
            yield from _commands(command, f"{path} {name}")


def _table(heads: list[str], rows: list[list[str]]) -> Iterator[str]:
    for cells in (heads, ["---"] * len(heads), *rows):
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def gpus() -> Iterator[str]:
    matrix = Matrix()
    titles = [matrix.framework(name).title for name in FRAMEWORKS]
    yield f"# Which releases run on which GPUs\n\n{NOTE}\n"
    yield (
        "Each cell has the releases of which some build has kernels for the "
        "GPU, on Linux (for Apple,\n"
        "macOS) with a driver that is new enough. A plain `pip install` "
        "often gives another build.\n"
        "`envfit matrix --framework NAME` lists each build, with its CUDA "
        "and the driver that it needs."
    )
    rows = [
        [f"{row.name} {row.capability}", row.examples, *_cells(Machine(gpus=(gpu,)), matrix)]
        for row in matrix.architectures.values()
        for gpu in [Gpu("GPU", (row.capability,))]
        if row.examples and not row.jetson and "Spark" not in row.examples
    ]
    yield "\n## NVIDIA\n"
    yield from _table(["Generation", "For example", *titles], [r for r in rows if any(r[2:])])
    rows = []
    for arch in matrix.archs.values():
        gpu = Gpu("GPU", (), vendor=arch.vendor, arch=arch.name)
        platform = "osx-arm64" if arch.vendor == "apple" else "linux-64"
        cells = _cells(Machine(platform=platform, others=(gpu,)), matrix)
        rows += [[arch.generation, arch.name, *cells]] * any(cells)
    yield "\n## AMD, Intel and Apple\n\n`envfit detect` prints your GPU's target.\n"
    yield from _table(["Generation", "Target", *titles], rows)


def _cells(machine: Machine, matrix: Matrix) -> list[str]:
    return [_releases(name, machine, matrix) for name in FRAMEWORKS]


def _releases(name: str, machine: Machine, matrix: Matrix) -> str:
    """`1.7 to 2.16`, in several runs if some between them do not serve."""
    wanted = Requirement(name)
    request = Request((wanted,), require_gpu=True)
    parts = fitting(wanted, request, host_of(machine, matrix), matrix)
    served = {minor(part.artifact.version) for part in parts if tier(part) <= Tier.UNOFFICIAL}
    builds = sorted(matrix.builds(name), key=lambda build: build.version)
    known = dict.fromkeys(minor(build.version) for build in builds if build.uses_gpu)
    runs = (list(run) for is_served, run in groupby(known, served.__contains__) if is_served)
    return ", ".join(" to ".join(dict.fromkeys((run[0], run[-1]))) for run in runs)


def picture() -> Iterator[str]:
    """What a terminal shows, as SVG."""
    program = (
        "import sys; from envfit.cli import main; sys.stdout.isatty = lambda: "
        "True; main.run(sys.argv[1:])"
    )
    variables = {"COLUMNS": "96", "NO_COLOR": "", "PYTHONUTF8": "1"}
    command = [sys.executable, "-c", program, *SHOWN.split()]
    printed = subprocess.check_output(command, env=os.environ | variables, text=True)
    lines = Text.from_ansi(f"$ \x1b[1menvfit {SHOWN}\x1b[0m\n{printed}".rstrip()).split()
    width = round(max(map(len, lines)) * WIDE) + 2 * MARGIN
    height = len(lines) * HIGH + 2 * MARGIN
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}">'
    yield f'{NOTE}\n<rect width="100%" height="100%" rx="8" fill="#0d1117"/>'
    yield (
        "<g font-family=\"Menlo, Consolas, 'DejaVu Sans Mono', monospace\" "
        'font-size="14" fill="#e6edf3">'
    )
    for number, line in enumerate(lines, 1):
        style = line.spans[0].style if line.spans else None
        colour = COLOURS.get(_colour(style)) if style else None
        look = f' fill="{colour}"' * bool(colour) + (' font-weight="bold"') * bool(
            style and style.bold
        )
        place = f'x="{MARGIN}" y="{MARGIN + number * HIGH - 5}"'
        yield f'<text {place}{look} xml:space="preserve">{escape(line.plain)}</text>'
    yield "</g>\n</svg>"


def _colour(style) -> str:
    names = {1: "red", 2: "green", 3: "yellow", 6: "cyan"}
    return names.get(style.color.number, "") if style.color else ""


PARTS = {"reference/commands.md": commands, "reference/gpus.md": gpus, "picture.svg": picture}


def text(name: str) -> str:
    return "\n".join(PARTS[name]()) + "\n"


def main(_arguments: list[str]) -> None:
    for name in PARTS:
        (ROOT / "docs" / name).write_text(text(name), "utf-8")
