"""The flags that commands share, and the values that they stand for."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from envfit.matrices import Matrix, load_matrix
from envfit.model.machine import Machine
from envfit.model.platforms import PLATFORMS

F = TypeVar("F", bound=Callable[..., Any])
Flags = dict[str, Any]


def _group(*options: Callable[[F], F]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def examples(*lines: str, exits: str = "") -> str:
    """The end of a command's `--help`. A line's `  # comment` goes above it, to fit 80 columns."""
    parts = (part for line in lines for part in reversed(re.split(r"  (?=# )", line)))
    listed = "".join(f"\n  {part}" for part in parts)
    return f"\b\nExamples:{listed}" + (f"\n\nExit codes: {exits}." if exits else "")


def _frameworks(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    return [name for name in load_matrix().frameworks if name.startswith(typed)]


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

overlay = click.option(
    "--overlay", metavar="DIR", help="A folder of TOML files that add to or override envfit's data."
)

mirror = click.option(
    "--mirror",
    "mirrors",
    metavar="NAME=URL",
    multiple=True,
    help="Use this URL in place of an index, such as pypi, conda-forge or pytorch. Repeatable.",
)

index = click.option(
    "--index",
    "indexes",
    metavar="NAME=URL",
    multiple=True,
    help="An extra index. Packages that it has come from there, not from PyPI. Repeatable.",
)
force = click.option("--force", is_flag=True, help="Replace a file that you wrote or edited.")

what = _group(
    click.option(
        "--framework",
        "-f",
        "frameworks",
        metavar="SPEC",
        multiple=True,
        shell_complete=_frameworks,
        help="A framework: tensorflow, 'torch<2', jax==0.4.30, torch==2.7.1+cu118. Repeatable.",
    ),
    click.option("--python", metavar="X.Y", help="The Python to use. Default: envfit chooses."),
    click.option(
        "--with",
        "packages",
        metavar="PACKAGE",
        multiple=True,
        help="Also install this package. Repeatable.",
    ),
    click.option(
        "--without",
        metavar="PACKAGE",
        multiple=True,
        help="Do not install this package. Repeatable.",
    ),
    click.option(
        "--toolchain", is_flag=True, help="Add nvcc and a compiler, for code that compiles kernels."
    ),
    click.option("--project", metavar="PATH", help="A project's folder or its dependency file."),
    click.option(
        "--extra",
        "extras",
        metavar="NAME",
        multiple=True,
        help="Also install this extra of the project.",
    ),
    click.option(
        "--group",
        "groups",
        metavar="NAME",
        multiple=True,
        help="Also install this dependency group or requirements file.",
    ),
    click.option(
        "--no-self", is_flag=True, help="Install the project's dependencies, but not the project."
    ),
    index,
    click.option(
        "--relax",
        is_flag=True,
        help="Change the project's pinned versions, as little as possible, so that it fits.",
    ),
    click.option(
        "--as-of",
        metavar="DATE",
        help="Give unpinned packages the versions of this date, or 'today'.",
    ),
)

where = _group(
    click.option(
        "--gpu",
        "gpus",
        metavar="NAME",
        multiple=True,
        help="A GPU by name or architecture: 3090, 8.6, 'RX 7900 XTX', gfx1100, 'Arc B580', "
        "'Apple M4'. Repeatable. Default: this machine's.",
    ),
    click.option("--driver", metavar="VERSION", help="The NVIDIA driver's version, or 'none'."),
    click.option(
        "--platform",
        type=click.Choice(PLATFORMS, case_sensitive=False),
        metavar="PLATFORM",
        help=f"One of {', '.join(PLATFORMS)}.",
    ),
    click.option("--glibc", metavar="X.Y", help="The version of Linux's C library."),
    click.option("--macos", metavar="X.Y", help="A Mac's version of macOS."),
    click.option(
        "--machine",
        "machine_files",
        metavar="FILE",
        multiple=True,
        help="A file with the output of nvidia-smi or 'envfit detect --json'; or envfit.toml, or "
        "a machine that it lists. Repeatable.",
    ),
)

how = _group(
    click.option("--cpu", is_flag=True, help="Use the CPU build."),
    click.option("--require-gpu", is_flag=True, help="Fail rather than use the CPU build."),
    click.option("--all-gpus", is_flag=True, help="Support every GPU; never hide an old one."),
    click.option(
        "--hide-gpu",
        "hide_gpus",
        type=click.IntRange(0),
        metavar="N",
        multiple=True,
        help="Do not use GPU N, as 'envfit detect' numbers them. Repeatable.",
    ),
    click.option(
        "--strict-driver",
        is_flag=True,
        help="Use no CUDA newer than the version that nvidia-smi shows.",
    ),
    click.option(
        "--allow-jit",
        is_flag=True,
        help="Let the driver compile missing kernels, even where that is known to fail.",
    ),
)


def take_matrix(flags: Flags) -> Matrix:
    """Remove `overlay` from a command's flags, and load it."""
    return load_matrix(flags.pop("overlay"))


def take_machines(flags: Flags, matrix: Matrix) -> tuple[Machine, ...]:
    """Remove the `where` flags from a command's flags, and give the machines that they name."""
    from envfit.api.machines import machines

    names = ("gpus", "driver", "platform", "glibc", "macos")
    described = {name: flags.pop(name) for name in names}
    return machines(files=flags.pop("machine_files"), **described, matrix=matrix)
