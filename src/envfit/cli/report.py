"""Plans, refusals and alternatives, as text."""

import itertools
from collections.abc import Iterator, Sequence

from envfit.cli import output
from envfit.explain.commands import runnable
from envfit.explain.names import named
from envfit.explain.solution import Alternative, Rejection, Solution
from envfit.model.machine import UNKNOWN_KEYS, Machine
from envfit.model.plan import GpuFit, Plan
from envfit.model.stack import UNVERSIONED
from envfit.model.versions import minor, package_of

_LIMITS_SHOWN = 12
_SUPPORT = {
    "native": "native kernels",
    "jit": "no native kernels; the driver compiles them at first use",
    "none": "not used",
}


def solution(found: Solution, *, err: bool = False) -> None:
    """All of an answer. With `err`, on stderr, for when stdout is taken by a file."""
    for number, one in enumerate(found.plans):
        if number:
            output.line(err=err)
        plan(one, err=err, name_machines=len(found.plans) + len(found.rejections) > 1)
    if found.plans and (found.rejections or found.alternatives):
        output.line(err=err)
    refusal(found, err=err)
    if found.passed_over:
        output.line(err=err)
        output.line("Not chosen:", err=err, bold=True)
        for rejection in found.passed_over:
            output.paragraph(rejection.message, "  - ", err=err)
    warnings(found)


def unread_keys(machines: Sequence[Machine]) -> None:
    notes = (note for machine in machines for note in machine.notes)
    for note in dict.fromkeys(note for note in notes if note.startswith(UNKNOWN_KEYS)):
        output.warn(note)


def warnings(found: Solution) -> None:
    said = [w for one in found.plans for w in one.brief or one.warnings if w not in one.idle]
    for warning in dict.fromkeys([*said, *found.notes]):
        output.warn(warning)


def plan(one: Plan, *, err: bool = False, name_machines: bool = False) -> None:
    """What a plan installs, and why. `warnings` prints its warnings."""
    served = list(dict.fromkeys(fit.gpu.name for fit in one.gpus if not fit.hidden))
    if not one.uses_gpu:
        headline = f"CPU plan: {one.title}."
    elif len(served) == 1 and len(one.machines) == 1:
        headline = f"{one.title} fits this {served[0]}."
    else:
        headline = f"{one.title} fits."
    output.paragraph(" ".join((headline, *one.idle)), err=err, bold=True)
    machines = [("for", named(one.machines))] if name_machines or len(one.machines) > 1 else []
    output.table([*machines, *_rows(one)], err=err)
    if one.unresolved:
        count = len(one.unresolved)
        others = one.unresolved[0] if count == 1 else f"the {count} other packages"
        output.paragraph(f"envfit checks {others} only when it installs.", err=err)
    _changes(one, err)
    if one.reasons:
        output.line(err=err)
        output.line("Why:", err=err, bold=True)
        for reason in one.reasons:
            output.paragraph(reason, "  - ", err=err)


def _changes(one: Plan, err: bool) -> None:
    """The pins that moved, as a diff of each file."""
    if one.changes:
        output.line(err=err)
        output.line(
            "This plan changes these pins (the project's files are not edited):", err=err, bold=True
        )
    for file, changes in itertools.groupby(one.changes, key=lambda change: change.place.file):
        output.line(f"--- {file}", err=err)
        output.line(f"+++ {file}, in this plan", err=err)
        for place, old, new in changes:
            output.line(f"@@ -{place.line} +{place.line} @@", err=err, fg="cyan")
            output.line(f"-{old}", err=err, fg="red")
            output.line(f"+{new}", err=err, fg="green")


def _rows(one: Plan) -> Iterator[tuple[str, str]]:
    for text in dict.fromkeys(map(_gpu, one.gpus)):
        yield "GPU", text
    if one.min_driver:
        yield "driver", f"{one.min_driver} or later"
    if one.cuda:
        yield "CUDA", minor(one.cuda) + (f", with cuDNN {minor(one.cudnn)}" if one.cudnn else "")
    if one.macos:
        yield "macOS", f"{one.macos} or later"
    yield "Python", f"{one.python}, on {one.platform}"
    for package in one.compiled:
        version = "" if package.version == UNVERSIONED else f" {package.version}"
        yield package.origin or "", package.name + version
    yield from _packages(one)


def _packages(one: Plan) -> Iterator[tuple[str, str]]:
    if one.conda:
        yield "conda", " ".join(one.conda)
    listed = {package.name for package in one.compiled}
    listed |= {package_of(build.pip[0]) for build in one.builds if build.from_conda}
    own = [package_of(line) for line in one.pip if line.startswith("-e ")]
    if lines := [line for line in one.pip if package_of(line) not in (*listed, *own)]:
        yield "pip", " ".join(lines)
    if own:
        yield "editable", " ".join(own)
    if len(one.constraints) > _LIMITS_SHOWN:
        yield "limits", f"on {len(one.constraints)} packages, which --json lists"
    elif one.constraints:
        yield "limits", " ".join(one.constraints)
    for index in one.indexes:
        yield (
            "from",
            " ".join(index.links if 0 < len(index.links) <= _LIMITS_SHOWN else [index.url]),
        )
    for further in one.further:
        tied = f", for {', '.join(further.packages)}" if further.packages else ""
        yield "index", f"{further.name} {further.url}".strip() + tied
    for name, value in one.env:
        yield "sets", f"{name}={value}"


def _gpu(fit: GpuFit) -> str:
    capability = " or ".join(fit.gpu.chip) or "unknown"
    name = fit.gpu.name.removesuffix(f" ({capability})")
    return f"{name} ({capability}): {'hidden' if fit.hidden else _SUPPORT[fit.support]}"


def refusal(found: Solution, *, err: bool = False) -> None:
    """Why nothing fits, where that is so, and then the alternatives."""
    several = len(found.plans) + sum(len(r.machines) for r in found.rejections) > 1
    for rejection in found.rejections:
        _rejection(rejection, several, err)
        if found.alternatives or rejection is not found.rejections[-1]:
            output.line(err=err)
    here = [one for one in found.alternatives if not one.changes_machine]
    elsewhere = [one for one in found.alternatives if one.changes_machine]
    _alternatives("What works:" if found.rejections else "Also possible:", here, err)
    if here and elsewhere:
        output.line(err=err)
    _alternatives("With a change to the machine:", elsewhere, err)


def _rejection(rejection: Rejection, name_machines: bool, err: bool) -> None:
    where = f"{named(rejection.machines)}: " if name_machines else ""
    output.paragraph(where + rejection.headline, err=err, bold=True)
    for reason in rejection.reasons:
        item = reason.removeprefix("- ")
        output.paragraph(item, "  " if item == reason else "    - ", err=err)


def _alternatives(heading: str, alternatives: Sequence[Alternative], err: bool) -> None:
    if not alternatives:
        return
    output.line(heading, err=err, bold=True)
    width = max(len(one.kind) for one in alternatives)
    for one in alternatives:
        output.paragraph(one.summary, f"  {one.kind:{width}}  ", err=err)
        if command := one.command("install"):
            output.line(f"  {'':{width}}  {runnable(command)}", err=err, fg="cyan")
