"""`envfit install`."""

from pathlib import Path
from typing import Any

import click

from envfit.cli import base, network, options, output, report
from envfit.environments.space import size
from envfit.explain.commands import command_line
from envfit.hardware.probes.system import native_platform
from envfit.indexes.backend import interpreter
from envfit.indexes.records import Resolution
from envfit.installer.choice import choose
from envfit.installer.install import Installation, install_choice, prefix_flag


@click.command(
    "install",
    cls=base.Command,
    epilog=options.examples(
        "envfit install --framework tensorflow",
        "envfit install -f 'torch<2' --with pandas --prefix ~/thesis --kernel thesis",
        "envfit install  # what envfit.lock has for this machine",
        "envfit install --machine gpu01  # on a login node, for a compute node",
        exits="0 installed and verified, or built from a lock for another machine, "
        "1 nothing fits or something failed, 2 bad input, "
        "3 installed with no GPU to verify on, or an index is out of reach",
    ),
)
@click.option(
    "--prefix", metavar="DIR", help="Where to install. Default: .envfit, at the top of the project."
)
@options.what
@options.where
@options.how
@click.option("--no-lock", is_flag=True, help="Ignore envfit.lock, and follow the flags.")
@click.option("--no-verify", is_flag=True, help="Skip the checks after installing.")
@click.option("--dry-run", is_flag=True, help="List the packages, and install nothing.")
@click.option("--reinstall", is_flag=True, help="Rebuild even if nothing has changed.")
@click.option(
    "--discard-additions", is_flag=True, help="Drop the packages and edits that you added by hand."
)
@click.option("--kernel", metavar="NAME", help="Register it with Jupyter under this name.")
@click.option("--explain", is_flag=True, help="Also show every warning, and the builds not chosen.")
@network.flags
@options.overlay
@options.as_json
def command(prefix: str | None, no_verify: bool, as_json: bool, **flags: Any) -> int:
    """Build the environment that fits, then test it on the GPU.

    Needs no conda, CUDA toolkit or root. An environment that envfit built earlier keeps working
    until the new one has been checked, and what you added to it is kept.
    """
    matrix = options.take_matrix(flags)
    settings = network.take_settings(flags, matrix)
    machines = options.take_machines(flags, matrix)
    how = {
        name: flags.pop(name) for name in ("dry_run", "reinstall", "discard_additions", "kernel")
    }
    choice = choose(machines=machines, settings=settings, matrix=matrix, **flags)
    if not as_json:
        report.unread_keys(machines)
        report.solution(choice.solution)
    with network.progress() as progress:
        result = install_choice(
            choice, prefix, settings, verify=not no_verify, progress=progress, matrix=matrix, **how
        )
    if as_json:
        output.json(result.to_json())
    else:
        show(result)
    return result.exit_code


def show(result: Installation) -> None:
    if result.action == "planned" and result.resolution:
        _packages(result.resolution, result.prefix)
    elif result.action != "refused":
        _verdict(result)
        (_failure if result.status == "failed" else _next_step)(result)


def _packages(resolution: Resolution, prefix: Path) -> None:
    rows = [(p.name, p.version, "conda-forge") for p in resolution.conda]
    rows += [(p.name, p.version, p.url or p.files[0].name) for p in resolution.pip]
    output.line()
    output.table(rows)
    total = size(sum(count for _, count in resolution.downloads()))
    output.line(f"\nWould install {len(rows)} packages in {prefix}: up to {total} to download.")


def _verdict(result: Installation) -> None:
    if result.verify_on and result.status == "unverified":
        output.line(
            "\nThe packages import on this machine. Nothing was computed, because the GPU is "
            "elsewhere."
        )
    elif result.verification:
        from envfit.cli import verify

        output.line()
        verify.show(result.verification)
    elif result.status == "passed":
        output.line(
            "\nThe environment passed its checks here before. To repeat them, run 'envfit verify'."
        )


def _failure(result: Installation) -> None:
    """What to try; then, as the last line, that it failed."""
    output.line()
    if result.unproven:
        output.line("These packages are newer than the versions that envfit tested:", bold=True)
        output.table((one.name, one.version, f"tested: {one.proven}") for one in result.unproven)
        output.line()
    output.line("What to try:", bold=True)
    for fix in result.fixes:
        output.paragraph(fix.summary, "  - ")
        if fix.command:
            output.line(f"    {fix.command}", fg="cyan")
    output.line()
    if result.verification and result.verification.is_the_projects_fault:
        output.line(
            f"Installed in {result.prefix}, but the project does not start.", fg="red", bold=True
        )
        return
    if result.action == "undone":
        output.line("To keep the new environment in spite of the failure, add --no-verify.")
        state = f"{result.prefix} still has the previous environment"
    else:
        state = f"the environment in {result.prefix} does not work"
    output.line(f"The install failed: {state}.", fg="red", bold=True)


def _next_step(result: Installation) -> None:
    output.line()
    done = "Installed in {}." if result.action == "installed" else "{} is up to date."
    output.line(done.format(result.prefix), bold=True)
    if result.kernel:
        output.line(f"In Jupyter, choose the kernel {result.kernel.parent.name}.")
    project = result.solution.project
    entry = project.command if project else ()
    elsewhere = project and entry and Path(project.root) != Path.cwd().resolve()
    what = "the project" if entry else "a program"
    where = f", in {project.root}" if project and elsewhere else ""
    output.line(f"Its Python is {interpreter(result.prefix)}. To run {what}{where}:")
    flags = ("--prefix", str(result.prefix)) if elsewhere else prefix_flag(result.prefix)
    words = ("envfit", "run", *flags, "--", *(entry or ("python", "YOUR_SCRIPT.py")))
    output.line(f"  {command_line(words, native_platform() or 'linux-64')}", fg="cyan")
    if result.verify_on:
        output.line(
            f"The environment was built for {result.verify_on}. To test it on the GPU, run this "
            "there:"
        )
        words = ("envfit", "verify", *prefix_flag(result.prefix))
        output.line(f"  {command_line(words, native_platform() or 'linux-64')}", fg="cyan")
