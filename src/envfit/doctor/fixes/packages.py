"""Packages that are absent, or of the wrong release."""

from collections.abc import Iterator, Sequence
from datetime import date

from packaging.version import Version

from envfit.doctor.faults import remedies
from envfit.doctor.fixes import extension, steps
from envfit.doctor.fixes.search import nearest
from envfit.doctor.problem import Hypothesis
from envfit.doctor.shell import Shell
from envfit.doctor.suspect import Suspect
from envfit.matrices.names import known_names
from envfit.matrices.tables.projects import API, Api
from envfit.model.diagnosis import Fix
from envfit.model.plan import PREFIX
from envfit.model.versions import Pin, contradictions, package_of, simplified, specifier
from envfit.solver.candidates import YEAR


def pinned(hypothesis: Hypothesis) -> Iterator[Fix]:
    """What the error's row, or the rule that is broken, says in so many words."""
    suspect, problem = hypothesis.suspect, hypothesis.problem
    row, shell = problem.row, Shell.of(suspect)
    if problem.mend == "isolation":
        return
    if row and row.uninstall:
        summary = f"Replace {row.uninstall[0]} with {' and '.join(row.pip)}."
        yield shell.fix(summary, shell.uninstall(row.uninstall), shell.install(row.pip))
    elif pins := [Pin.parse(line) for line in problem.pins]:
        yield from _limited(pins, suspect)
    if (
        row
        and (row.conda or row.env)
        and (suspect.facts.installer.has_conda or not (row.conda and row.env))
    ):
        values = {name: value for name, value in row.env if not (shell.windows and PREFIX in value)}
        parts = [f"install {' and '.join(row.conda)}"] * bool(row.conda) + [
            f"set {' and '.join(values)}"
        ] * bool(values)
        summary = f"Keep the environment, and {' and '.join(parts)}."
        yield shell.fix(summary, shell.conda(row.conda, steps.CHANNEL), shell.export(values))


def _limited(pins: Sequence[Pin], suspect: Suspect) -> Iterator[Fix]:
    """A limit on the framework, or on what is bound to it, is solved. So is one that it forbids."""
    matrix, name, facts = suspect.matrix, suspect.install.framework, suspect.facts
    pins = [
        pin
        for pin in _joined(pins, suspect)
        if not steps.is_met(str(pin), suspect) or pin.name == name
    ]
    own = [pin for pin in pins if name and matrix.family(name) == pin.name]
    bound = [pin for pin in pins if suspect.binds(pin.name)]
    builds = suspect.release_builds if suspect.install.version else ()
    is_barred = bool(builds) and all(any(contradictions(build.requires, pins)) for build in builds)
    if facts.examined and facts.examined.ours and (own or bound or is_barred):
        return
    if (
        not (own or is_barred)
        and [pin.versions for pin in bound] == [""]
        and (fits := [*extension.wheel(bound[0].name, suspect)])
    ):
        yield from fits
    elif own or is_barred or any(pin.versions for pin in bound):
        others = [pin for pin in pins if pin not in own]
        versions = own[0].specifier if own else specifier("")
        plan = nearest(suspect, versions=versions, packages=others, cpu=suspect.is_on_cpu)
        yield from [steps.moved(suspect, plan)] if plan else ()
        yield from _rewritten(suspect)
    elif lines := [str(pin) for pin in pins]:
        shell, names = Shell.of(suspect), known_names(matrix)
        # Named beside it, they are moved if they must be. Left out, they would only break.
        capped = (names.packages.get(pin.name) for pin in pins if "<" in pin.versions)
        dependents = [
            n
            for row in capped
            if row
            for n in row.dependents
            if facts.package(n) and n not in map(package_of, lines)
        ]
        summary = f"Keep the environment, and install {' and '.join(lines)}."
        summary += f" That may take {', '.join(dependents)} back with it." if dependents else ""
        yield shell.fix(summary, shell.pin([*lines, *dependents]))


def _joined(pins: Sequence[Pin], suspect: Suspect) -> list[Pin]:
    """One for each package, within the limits that the framework's known faults set."""
    names = sorted({pin.name for pin in pins})
    every = [*pins, *(Pin.parse(line) for fault in remedies(suspect) for line in fault.pip)]
    texts = (
        ",".join(pin.versions for pin in every if pin.name == name and pin.versions)
        for name in names
    )
    return [
        Pin(name, str(simplified(specifier(text)))) for name, text in zip(names, texts, strict=True)
    ]


def _rewritten(suspect: Suspect) -> Iterator[Fix]:
    if api := _api(suspect):
        yield Fix(f"Or keep this release, and change the code that uses it. {api.advice}")


def _api(suspect: Suspect) -> Api | None:
    absent = suspect.facts.failure.absent_name
    for api in suspect.matrix.rows(API) if absent else ():
        dotted = (f"{under}.{name}.".lower() for under in api.under for name in api.names)
        if absent and f"{absent.value}.".startswith(tuple(dotted)):
            return api
    return None


def for_module(hypothesis: Hypothesis) -> Iterator[Fix]:
    """An error about a package that no row knows."""
    suspect = hypothesis.suspect
    failure = suspect.facts.failure
    if hypothesis.problem.pins:
        return
    stated = [fact.value for fact in failure.limits]
    stated = [pin for pin in stated if pin.name in suspect.involved] or stated
    yield from (
        _limited([pin for pin in stated if pin.name == stated[-1].name][-1:], suspect)
        if stated
        else ()
    )
    if api := _api(suspect):
        yield from _limited([Pin(api.package, str(api.versions))], suspect)
    yield from _as_elsewhere(suspect)
    absent = failure.absent_name.value if failure.absent_name else ""
    package = suspect.provider_of(absent) if absent else next(iter(suspect.involved), None)
    if absent and "." not in absent:
        yield from _limited([Pin(package, "")], suspect) if package else ()
    elif hypothesis.cause == "dependency-drift":
        yield from _of_one_time(package, absent, suspect) if package else ()
        yield Fix(
            "For a project, let envfit take every package as of the project's own "
            "time. Run this in its folder.",
            "envfit install --project .",
        )


def _as_elsewhere(suspect: Suspect) -> Iterator[Fix]:
    """The releases of the environment in which it works."""
    facts = suspect.facts
    differing = [
        Pin(name, f"=={fact.value.public}")
        for name, fact in facts.good_packages
        if (has := facts.package(name)) and has.value != fact.value
    ]
    pins = [pin for pin in differing if pin.name in suspect.involved] or differing
    yield from _limited(pins, suspect) if pins else ()


def _of_one_time(package: str, absent: str, suspect: Suspect) -> Iterator[Fix]:
    """A package lacks what another asks of it, so one of the two moves to the other's time."""
    shell, matrix = Shell.of(suspect), suspect.matrix
    frames = (suspect.provider_of(module) for module in reversed(suspect.facts.failure.frames))
    user = next((name for name in frames if name and name != package), None)
    own, theirs = _day(package, suspect), _day(user, suspect) if user else None
    is_fixed = matrix.find_framework(package) or suspect.binds(package)
    if (
        user
        and own
        and is_fixed
        and not matrix.find_framework(user)
        and (pin := _as_of(user, own, suspect))
    ):
        yield from _limited([pin], suspect)
    if theirs and (pin := _as_of(package, theirs, suspect)):
        yield from _limited([pin], suspect)
    elif user and own and _is_current(package, own, suspect):
        summary = f"Update {user}, which is from before this {package}."
        yield shell.fix(summary, shell.pin([user], "--upgrade"))
    elif not (
        is_fixed
        or absent.rpartition(".")[2].startswith("_")
        or (own and _is_current(package, own, suspect))
    ):
        # The rows have what popular packages removed, so a name that none has is most likely new.
        yield shell.fix(
            f"Update {package}: a later release may have what the code asks for.",
            shell.pin([package], "--upgrade"),
        )


def _day(name: str, suspect: Suspect) -> date | None:
    has, days = suspect.facts.package(name), known_names(suspect.matrix).days(name)
    earlier = [day for release, day in days if has and release <= Version(has.value.public)]
    return earlier[-1] if earlier else None


def _is_current(name: str, day: date, suspect: Suspect) -> bool:
    return (known_names(suspect.matrix).days(name)[-1][1] - day).days < YEAR


def _as_of(name: str, day: date, suspect: Suspect) -> Pin | None:
    """The series that was the newest on a day, unless it is installed."""
    days, has = known_names(suspect.matrix).days(name), suspect.facts.package(name)
    last = max((release for release, out in days if out <= day), default=None)
    if last is None:
        return None
    after = min((release for release, _ in days if release > last), default=None)
    pin = Pin(name, f">={last}" + (f",<{after}" if after else ""))
    return None if has and pin.specifier.contains(has.value, prereleases=True) else pin
