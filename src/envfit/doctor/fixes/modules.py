"""A module or a name that is not there, where no row says which release has it."""

from collections.abc import Iterator
from datetime import date, timedelta

from packaging.version import Version

from envfit.doctor.fixes.pins import api_of, limited
from envfit.doctor.problem import Hypothesis
from envfit.doctor.shell import Shell
from envfit.doctor.suspect import Suspect
from envfit.matrices.names import known_names
from envfit.matrices.tables.frameworks import ERA
from envfit.model.diagnosis import Fix
from envfit.model.versions import Pin
from envfit.solver.candidates import YEAR

_OF_ITS_TIME = Fix(
    "Install every package in the version that was current when the failing code was "
    "written. In a project's folder, "
    "'envfit install' does that in a new environment."
)


def provided(hypothesis: Hypothesis) -> Iterator[Fix]:
    """By the surest word first: the error's own, a row's, another environment's, and the dates."""
    suspect, failure = hypothesis.suspect, hypothesis.suspect.facts.failure
    if hypothesis.problem.pins:
        return
    stated = [fact.value for fact in failure.limits]
    yield from limited(
        ([pin for pin in stated if pin.name in suspect.involved] or stated)[-1:], suspect
    )
    if api := api_of(suspect):
        yield from limited([Pin(api.package or api.framework, str(api.versions))], suspect)
    yield from _as_elsewhere(suspect)
    absent = failure.absent_name.value if failure.absent_name else ""
    package = suspect.provider_of(absent) if absent else next(iter(suspect.involved), None)
    if absent and "." not in absent:
        if package:
            yield from limited([Pin(package, "")], suspect)
    elif hypothesis.cause == "dependency-drift":
        if package and not api:
            yield from _of_one_time(package, absent, suspect)
        yield from [] if api else [_OF_ITS_TIME]


def _as_elsewhere(suspect: Suspect) -> Iterator[Fix]:
    """The releases of the environment in which it works."""
    facts = suspect.facts
    differing = [
        Pin(name, f"=={fact.value.public}")
        for name, fact in facts.good_packages
        if (has := facts.package(name)) and has.value != fact.value
    ]
    pins = [pin for pin in differing if pin.name in suspect.involved] or differing
    yield from limited(pins, suspect)


def _of_one_time(package: str, absent: str, suspect: Suspect) -> Iterator[Fix]:
    """A package lacks what another asks of it, so one of the two moves to the other's time."""
    shell, matrix = Shell.of(suspect), suspect.matrix
    frames = (suspect.provider_of(module) for module in reversed(suspect.facts.failure.frames))
    user = next((name for name in frames if name and name != package), "")
    own, theirs = _day(package, suspect), _day(user, suspect) if user else None
    is_framework = package == suspect.install.framework
    is_fixed = is_framework or suspect.binds(package)
    if own and is_fixed and user and not matrix.find_framework(user):
        yield from limited(_as_of(user, own, suspect), suspect)
    if own and is_framework and user and suspect.build:
        # Each release of a package that keeps step with a framework says which it needs.
        users = [
            name for name in dict.fromkeys(suspect.involved) if not matrix.find_framework(name)
        ]
        held = f"{package}=={suspect.build.version.public}"
        summary = f"Update {' and '.join(users)} as far as {suspect.name} allows."
        yield shell.fix(
            summary,
            shell.pin([*users, *[held] * bool(suspect.facts.package(package))], "--upgrade"),
        )
    if pins := theirs and _as_of(package, theirs, suspect):
        yield from limited(pins, suspect)
    elif own and own >= _settled(package, suspect):
        summary = f"Update {user}, which is older than this {package}."
        if user:
            yield shell.fix(summary, shell.pin([user], "--upgrade"))
    elif absent.rpartition(".")[2].startswith("_"):
        return
    # The rows have what popular packages removed, so a name that none has is most likely new.
    elif is_framework and absent and not matrix.rows(ERA, package):
        yield from limited(
            _as_of(package, _settled(package, suspect), suspect, or_later=True), suspect
        )
    elif not is_fixed:
        summary = f"Update {package}: a later release may have what the code asks for."
        yield shell.fix(summary, shell.pin([package], "--upgrade"))


def _day(name: str, suspect: Suspect) -> date | None:
    has, days = suspect.facts.package(name), known_names(suspect.matrix).days(name)
    earlier = [day for release, day in days if has and release <= Version(has.value.public)]
    return earlier[-1] if earlier else None


def _settled(name: str, suspect: Suspect) -> date:
    """A year before its last release."""
    return known_names(suspect.matrix).days(name)[-1][1] - timedelta(days=YEAR)


def _as_of(name: str, day: date, suspect: Suspect, *, or_later: bool = False) -> list[Pin]:
    """The series that was the newest on a day, unless it is installed."""
    days, has = known_names(suspect.matrix).days(name), suspect.facts.package(name)
    last = max((release for release, out in days if out <= day), default=None)
    after = min((release for release, _ in days if last and release > last), default=None)
    pin = Pin(name, f">={last}" + (f",<{after}" if after and not or_later else ""))
    return (
        [pin] if last and not (has and pin.specifier.contains(has.value, prereleases=True)) else []
    )
