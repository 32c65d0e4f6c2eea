"""`envfit doctor`."""

import sys
from dataclasses import replace
from functools import partial

import click

from envfit import files
from envfit.api.doctor import diagnose
from envfit.cli import base, options, output
from envfit.cli.diagnosis import show
from envfit.doctor.wording import reply
from envfit.errors import InputError
from envfit.matrices import Matrix, load_matrix
from envfit.model.diagnosis import Diagnosis


@click.command(
    "doctor",
    cls=base.Command,
    epilog=options.examples(
        "python train.py 2>&1 | envfit doctor - --here",
        "envfit doctor  # the active environment, on this host",
        "envfit doctor --fix  # and mend it; a fix that does not work is undone",
        "envfit doctor error.txt  # a traceback, a log or a whole bug report",
        "envfit doctor issue.txt --format markdown  # a reply to paste into a thread",
        exits="0 no fault in the environment, 1 a fault, 3 too few facts to tell",
    ),
)
@click.argument("file", required=False)
@click.option("--prefix", metavar="DIR", help="The environment to examine, or that FILE is from.")
@click.option("--here", is_flag=True, help="FILE is from this host: use its GPUs and driver.")
@click.option(
    "--fix", is_flag=True, help="Apply the first fix to an environment of envfit's, and verify it."
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown"], case_sensitive=False),
    default="text",
    help="markdown leaves out user and host names.",
)
@options.overlay
@options.as_json
def command(
    file: str | None,
    prefix: str | None,
    here: bool,
    fix: bool,
    form: str,
    overlay: str | None,
    as_json: bool,
) -> int:
    """Find the cause of a GPU error, and the smallest fix.

    FILE is any text with the error in it, or - for standard input. With no FILE, the installed
    packages and their kernels are held against this host.
    """
    if as_json and form != "text":
        raise InputError(f"--json and --format {form} contradict each other.")
    if fix and form != "text":
        raise InputError(f"--fix and --format {form} contradict each other.")
    matrix = load_matrix(overlay)
    if file == "-" and sys.stdin.isatty():
        end = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
        output.line(f"Paste the report, then press {end}.", err=True)
    text = None if file is None else files.read_text(file, log=True)
    progress = partial(output.line, err=True)
    if fix:  # then FILE is an error of the environment that is to be mended
        from envfit.environments.find import find_environment

        prefix = prefix or str(find_environment().python)
    found = diagnose(text, prefix=prefix, here=here, progress=progress, matrix=matrix)
    if fix:
        return _fix(found, as_json, matrix)
    if as_json:
        output.json(found.to_json())
    elif form == "markdown":
        output.document(output.safe(reply(found, matrix)))
    else:
        show(found, matrix)
        if file and found.questions:
            shortcut = "" if here or prefix else " If the error is from this machine, add --here."
            output.paragraph(f"Put the answer in the report, and run doctor again.{shortcut}")
    return found.exit_code


def _fix(found: Diagnosis, as_json: bool, matrix: Matrix) -> int:
    from envfit.cli import verify
    from envfit.installer.repair import carry_out

    if not as_json:
        first = [replace(one, fixes=one.fixes[:1]) for one in found.findings[:1]]
        show(replace(found, findings=tuple(first)), matrix)
        output.line()
    done = carry_out(found, partial(output.line, err=True), matrix)
    if as_json:
        output.json(done.to_json())
        return done.exit_code
    if done.verification:
        verify.show(done.verification)
    for line in done.detail.splitlines():
        output.line(f"  {line}", dim=True)
    words = {
        "applied": "The fix is applied. Run your program again.",
        "undone": f"{done.reason} The fix is undone; 'envfit doctor' lists the others.",
        "shown": done.reason,
        "none": "Nothing was changed.",
    }
    output.paragraph(words[done.action], bold=True)
    return done.exit_code
