"""`envfit verify`."""

from typing import Any

import click

from envfit.api.verify import verify
from envfit.cli import base, options, output
from envfit.verifier.result import Check, Verification
from envfit.verifier.verify import TIMEOUT

_COLOURS = {"passed": "green", "failed": "red", "unverified": "yellow"}
_LOG_LINES, _LOG_WIDTH = 15, 300


@click.command(
    "verify",
    cls=base.Command,
    epilog=options.examples(
        "envfit verify  # the active environment, on each GPU",
        "envfit verify --prefix ~/envs/thesis  # any other, whoever built it",
        "envfit verify --cpu  # the same checks with no GPU",
        exits="0 passed, 1 failed, 3 unverified (there is no GPU to verify on)",
    ),
)
@click.option(
    "--prefix",
    metavar="DIR",
    help="The environment to test. Default: the active one, else .envfit.",
)
@click.option(
    "--framework",
    "-f",
    "frameworks",
    metavar="NAME",
    multiple=True,
    help="Check only this framework. Repeatable. Default: all.",
)
@click.option("--cpu", is_flag=True, help="Run the checks on the CPU.")
@click.option(
    "--timeout",
    type=float,
    default=TIMEOUT,
    metavar="SECONDS",
    help=f"How long one stage may take. Default: {TIMEOUT:g}.",
)
@options.overlay
@options.as_json
def command(as_json: bool, **flags: Any) -> int:
    """Test that an environment computes correctly on each GPU.

    Runs a matmul, a convolution, the build's own kernels, a few training steps and a kernel
    compiled at run time, and checks the numbers.
    """
    matrix = options.take_matrix(flags)
    result = verify(**flags, progress=progress, matrix=matrix)
    if as_json:
        output.json(result.to_json())
    else:
        show(result)
    return result.exit_code


def progress(text: str) -> None:
    output.paragraph(text, err=True)


def show(result: Verification) -> None:
    """The checks under their framework and GPU, then the verdict."""
    frameworks = {framework.name: framework for framework in result.frameworks}
    groups: dict[tuple[str | None, int | None], list[Check]] = {}
    for check in result.checks:
        groups.setdefault((check.framework, check.gpu), []).append(check)
    for (name, gpu), checks in groups.items():
        if name is None:
            output.line("The project" if checks[-1].name.startswith("import:") else "This machine")
        elif gpu is None:
            output.line(f"{frameworks[name].label}, Python {result.python}")
        else:
            output.line(f"{frameworks[name].label} on {frameworks[name].gpu_label(gpu)}")
        for check in checks:
            _row(check)
    if lines := [line for line in result.log.splitlines() if line.strip()][-_LOG_LINES:]:
        output.line("\nThe end of its output (--json has all of it):", err=True)
        for line in lines:
            output.line(f"  {line[:_LOG_WIDTH]}", err=True, dim=True)
    output.line()
    for note in result.notes:
        output.warn(note)
    output.paragraph(f"{result.status.capitalize()}: {result.summary}", fg=_COLOURS[result.status])
    if result.status == "unverified":
        output.line("To finish the test, run 'envfit verify' on a machine with a GPU.")
    if result.diagnosis and result.diagnosis.findings:
        from envfit.cli import diagnosis

        output.line()
        diagnosis.show(result.diagnosis)


def _row(check: Check) -> None:
    lead = f"  {check.name:12} {check.status:12}"
    if check.detail:
        output.paragraph(check.detail, lead)
    else:
        output.line(f"{lead}{check.seconds:.1f} s")
