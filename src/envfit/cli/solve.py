"""`envfit solve`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from envfit import files
from envfit.api.solve import solve
from envfit.cli import base, options, output, report
from envfit.errors import InputError
from envfit.explain.commands import command_line, runnable
from envfit.explain.solution import Solution
from envfit.formats import checksums
from envfit.formats.plans import FORMATS, format_of, generate
from envfit.model.platforms import wheel_platform


@click.command(
    "solve",
    cls=base.Command,
    epilog=options.examples(
        "envfit solve --framework tensorflow",
        "envfit solve --framework 'torch<2' --gpu 3090 --driver 535.161.08",
        "envfit solve --framework jax --machine nvidia-smi.txt -o environment.yml",
    ),
)
@options.what
@options.where
@options.how
@click.option(
    "--format",
    "format_",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    help="Print the file that builds the plan.",
)
@click.option("--output", "-o", "path", metavar="FILE", help="Write that file.")
@options.force
@click.option("--explain", is_flag=True, help="Also show every warning, and the builds not chosen.")
@options.overlay
@options.as_json
def command(format_: str | None, path: str | None, force: bool, as_json: bool, **flags: Any) -> int:
    """Choose the framework, CUDA and Python that fit, and say why."""
    if path is not None:
        format_ = format_ or format_of(Path(path).name)
    target = None if path in (None, "-") else Path(str(path))
    matrix = options.take_matrix(flags)
    sources = flags["machine_files"]
    machines = options.take_machines(flags, matrix)
    report.unread_keys(machines)
    solution = solve(machines=machines, matrix=matrix, **flags)

    text = _file(solution, format_) if format_ and solution.fits else None
    if text and target:
        files.write_all(checksums.replacements({target: text}, force=force))
    if as_json:
        output.json(solution.to_json() | ({"file": text} if text else {}))
    elif text and not target:
        output.document(text)
        report.warnings(solution)
    else:
        # A refusal must not land in the file that stdout was sent to.
        report.solution(solution, err=bool(format_ and not target))
        _next_step(solution, target, sources)
    return solution.exit_code


def _file(solution: Solution, format_: str) -> str:
    if len(solution.plans) > 1:
        raise InputError(
            f"These machines need {len(solution.plans)} different environments, and this format "
            "describes only one.",
            hint="To get one file for all of them, run 'envfit lock'.",
        )
    return generate(solution.plans[0], format_)


def _next_step(solution: Solution, written: Path | None, sources: Sequence[str]) -> None:
    from envfit.hardware.probes.system import ROOT, host_platform

    if not solution.fits:
        return
    if written:
        output.line()
        output.line(f"Wrote {written}; its first lines say how to use it.")
        return
    arguments, (first, *others) = solution.arguments, solution.plans
    # A lock is for every machine, so it has no one card to hide.
    if arguments is None or (others and "--hide-gpu" in arguments):
        return
    if sources:  # as they were typed: a team's file stands for many names
        start = arguments.index("--machine") if "--machine" in arguments else len(arguments)
        end = start + 2 * arguments.count("--machine")
        typed = (word for source in sources for word in ("--machine", source))
        arguments = (*arguments[:start], *(typed if end > start else ()), *arguments[end:])
    own = host_platform(ROOT) or first.platform
    here = others or wheel_platform(first.platform) == wheel_platform(own)
    words = ("envfit", "lock" if others else "install", *arguments)
    output.line()
    output.line("Next:" if here else f"Next, on {first.platform}:", bold=True)
    output.line(f"  {runnable(command_line(words, own if here else first.platform))}", fg="cyan")
