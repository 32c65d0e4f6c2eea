"""Find new releases, measure their wheels, and rewrite the measured rows in matrices/.

    scripts/refresh wheels [FRAMEWORK|libraries]...     default: all
      --list              name the wheels that are due, and stop
      --index NAME        search this index too: pytorch
      --mirror NAME=URL   ask this address in place of an index
      --matrices DIR      rewrite these, in place of the checkout's

Every row is written as soon as its wheel is read: stop it at any time, and run it again.
To measure a wheel anew, delete its row. Prints each disagreement with the rows as they were.
Exits with 3 if a wheel or an index could not be read.
"""

import sys
from datetime import date
from itertools import chain
from pathlib import Path

import click

from envfit import resources
from envfit.cli import output
from envfit.errors import EnvfitError, UndecidedError
from envfit.indexes.settings import Settings
from envfit.matrices import Matrix
from envfit.measure import checkout
from envfit.measure.downloads import Downloads

LIBRARIES = "libraries"


@click.command()
@click.argument("names", metavar=f"[FRAMEWORK|{LIBRARIES}]...", nargs=-1)
@click.option("--index", "indexes", multiple=True)
@click.option("--mirror", "mirrors", metavar="NAME=URL", multiple=True)
@click.option("--list", "only_list", is_flag=True)
@click.option(
    "--matrices",
    "root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=resources.MATRICES,
)
def refresh(names, indexes, mirrors, only_list, root):
    matrix = Matrix(root)
    indexes = [matrix.index(name).name for name in indexes]
    downloads = Downloads(matrix, Settings.load(mirrors, indexes=matrix.index_urls))
    jobs = [
        checkout.library_jobs(root, downloads)
        if name == LIBRARIES
        else checkout.framework_jobs(root, matrix.framework(name).framework, downloads, indexes)
        for name in names or (*matrix.frameworks, LIBRARIES)
    ]
    failed = False
    for job in chain.from_iterable(jobs):
        output.line(job.file, err=not only_list)
        if not only_list:
            outcome = checkout.carry_out(job, root, downloads)
            for difference in outcome.differences:
                output.line(f"{job.file}: {difference}")
            if outcome.error:
                output.error(outcome.error)
                failed = True
    if not (names or only_list or failed):
        checkout.mark_refreshed(root, date.today())
    sys.exit(UndecidedError.exit_code if failed else 0)


def main(arguments: list[str]) -> None:
    try:
        refresh(arguments, "scripts/refresh wheels")
    except EnvfitError as error:
        output.error(error)
        sys.exit(error.exit_code)
