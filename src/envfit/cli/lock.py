"""`envfit lock`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import click

from envfit.api.lock import lock
from envfit.cli import base, network, options, output, report
from envfit.cli.machines import described, name_option, switches
from envfit.explain.names import named
from envfit.locks.update import Locking
from envfit.model.plan import Plan

_EVERYTHING = "*"
_CHANGES_SHOWN = 40


@click.command(
    "lock",
    cls=base.Command,
    epilog=options.examples(
        "envfit lock --framework torch --machine nodes.jsonl --machine laptop.json",
        "envfit lock --upgrade numpy",
        "envfit lock  # for envfit.toml",
        "envfit lock --add  # put this machine on the list, and lock",
        "envfit lock --check  # in CI",
        exits="0 the lock is up to date, 1 it is stale or nothing fits some machine, "
        "2 bad input, 3 an index is out of reach",
    ),
)
@options.what
@options.where
@switches
@click.option("--add", is_flag=True, help="Add this machine to the team's list.")
@name_option
@click.option(
    "--upgrade",
    metavar="[NAME]",
    is_flag=False,
    flag_value=_EVERYTHING,
    multiple=True,
    help="Upgrade everything, or one package, framework or 'python'. Repeatable.",
)
@click.option(
    "--check", is_flag=True, help="Only check that the lock is up to date. Works offline."
)
@network.flags
@options.overlay
@options.as_json
def command(upgrade: tuple[str, ...], as_json: bool, **flags: Any) -> int:
    """Pin the packages for all of a team's machines in envfit.lock.

    Machines that can share a set of packages get the same one, which is called a stack.
    Flags are saved in envfit.toml. Pinned versions that still fit are kept.
    """
    matrix = options.take_matrix(flags)
    machines = described(flags, matrix, flags["name"])
    moved = True if _EVERYTHING in upgrade else upgrade or False
    with network.progress() as progress:
        result = lock(machines=machines, upgrade=moved, progress=progress, matrix=matrix, **flags)
    if as_json:
        output.json(result.to_json())
    else:
        show(result)
    return result.exit_code


def show(result: Locking) -> None:
    (_refused if result.status == "refused" else _written)(result)


def _refused(result: Locking) -> None:
    solution = result.solution
    unfit = [name for rejection in solution.rejections for name in rejection.machines]
    alternatives = tuple(one for one in solution.alternatives if one.plan.machines[0] in unfit)
    report.refusal(replace(solution, alternatives=alternatives))
    output.line()
    output.paragraph(f"Nothing was written, because nothing fits {named(unfit)}.", bold=True)
    if solution.plans:
        output.paragraph(
            "To lock for the others, drop it from the list with 'envfit machines remove NAME'. To "
            "give it the CPU build, run 'envfit machines add --name NAME --cpu'."
        )


def _written(result: Locking) -> None:
    if result.status != "stale" and result.lock:
        output.table(
            (s.name, f"{s.plan.title}, Python {s.plan.python}, for {named(s.plan.machines)}")
            for s in result.lock.stacks
        )
    if result.status == "written":
        for reason in dict.fromkeys(_news(result.solution.plans)):
            output.paragraph(reason, "  - ")
        report.warnings(result.solution)
    for warning in result.warnings:
        output.warn(warning)
    if result.config:
        output.line(f"Updated {result.config}.")
    if result.changes:
        output.line("Changes:", bold=True)
        for change in result.changes[:_CHANGES_SHOWN]:
            output.line(f"  {change}")
        if (more := len(result.changes) - _CHANGES_SHOWN) > 0:
            output.line(f"  and {more} more")
    verdicts = {
        "written": "Wrote {}. Commit it, then run 'envfit install' on each machine.",
        "unchanged": "{} is up to date.",
        "stale": "{} is out of date. Run 'envfit lock'.",
    }
    output.line(verdicts[result.status].format(result.path), bold=True)


def _news(plans: Sequence[Plan]) -> Iterator[str]:
    """Why the release is not the newest, and which of the project's pins were moved."""
    yield from (reason for reason in plans[0].reasons if reason.startswith(("Not ", "Held back ")))
    yield from (f"{place}: {old} -> {new}" for plan in plans for place, old, new in plan.changes)
