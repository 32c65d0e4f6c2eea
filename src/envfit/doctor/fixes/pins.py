"""A limit on a package, from an error's row or from a rule that is broken."""

from collections.abc import Iterator, Sequence

from packaging.specifiers import SpecifierSet

from envfit.doctor.faults import remedies
from envfit.doctor.fixes import extension, steps
from envfit.doctor.fixes.search import nearest
from envfit.doctor.problem import Hypothesis
from envfit.doctor.shell import Shell
from envfit.doctor.suspect import Suspect
from envfit.matrices.compiled import conflicts
from envfit.matrices.names import known_names
from envfit.matrices.tables.projects import API, Api
from envfit.matrices.tables.signatures import Signature
from envfit.model.diagnosis import Fix
from envfit.model.requirement import Requirement
from envfit.model.versions import Pin, contradictions, simplified, specifier
from envfit.solver.history import era_of


def as_stated(hypothesis: Hypothesis) -> Iterator[Fix]:
    suspect, problem = hypothesis.suspect, hypothesis.problem
    row, shell = problem.row, Shell.of(suspect)
    if row and row.uninstall:
        summary = f"Replace {row.uninstall[0]} with {' and '.join(row.pip)}."
        yield shell.fix(summary, shell.uninstall(row.uninstall), shell.install(row.pip))
    elif problem.pins and problem.mend != "isolation":  # there they are the build's tools
        yield from limited([Pin.parse(line) for line in problem.pins], suspect)
    if row and (row.conda or row.env):
        yield from _settings(row, suspect)


def _settings(row: Signature, suspect: Suspect) -> Iterator[Fix]:
    """An error that conda's packages alone mend is conda's. With a variable, it may be anyone's."""
    shell, values = Shell.of(suspect), dict(row.env)
    if suspect.facts.installer.has_conda or not (row.conda and values):
        parts = [f"install {spec}" for spec in row.conda] + [f"set {name}" for name in values]
        summary = f"Keep the environment, and {' and '.join(parts)}."
        yield shell.fix(summary, shell.conda(row.conda, steps.CHANNEL), shell.export(values))


def limited(pins: Sequence[Pin], suspect: Suspect) -> Iterator[Fix]:
    """A limit on the framework, on what is bound to it, or that it forbids, is solved."""
    name = suspect.install.framework
    pins = [pin for pin in _joined(pins, suspect) if not steps.is_met(str(pin), suspect)]
    own = [pin for pin in pins if name and suspect.matrix.family(name) == pin.name]
    bound = [pin for pin in pins if suspect.binds(pin.name)]
    builds = suspect.release_builds if suspect.install.version else ()
    is_barred = bool(builds) and all(any(contradictions(build.requires, pins)) for build in builds)
    if not (own or bound or is_barred):
        yield from _plain(pins, suspect)
    elif suspect.is_ours:
        return
    elif pins == bound[:1] and (fits := [*extension.within(bound[0], suspect)]):
        yield from fits
    else:
        versions = own[0].specifier if own else SpecifierSet()
        yield from _with_framework(versions, [pin for pin in pins if pin not in own], suspect)


def _joined(pins: Sequence[Pin], suspect: Suspect) -> Iterator[Pin]:
    """One for each package, within the limits that the framework's known faults set."""
    every = [*pins, *(Pin.parse(line) for fault in remedies(suspect) for line in fault.pip)]
    for name in sorted({pin.name for pin in pins}):
        together = ",".join(pin.versions for pin in every if pin.name == name and pin.versions)
        yield Pin(name, str(simplified(specifier(together))))


def _plain(pins: Sequence[Pin], suspect: Suspect) -> Iterator[Fix]:
    shell, rows = Shell.of(suspect), known_names(suspect.matrix).packages
    # Named beside it, they are moved if they must be. Left out, they would only break.
    capped = [rows[pin.name] for pin in pins if "<" in pin.versions and pin.name in rows]
    later = {name for row in capped for name in row.dependents if suspect.facts.package(name)}
    others, lines = sorted(later - {pin.name for pin in pins}), [*map(str, pins)]
    summary = f"Keep the environment, and install {' and '.join(lines)}."
    summary += f" That may also downgrade {', '.join(others)}." if others else ""
    if lines:
        yield shell.fix(summary, shell.pin([*lines, *others]))


def _with_framework(versions: SpecifierSet, pins: Sequence[Pin], suspect: Suspect) -> Iterator[Fix]:
    """Another release of the package that uses a name, or an edit, may spare the framework."""
    matrix, absent, api = suspect.matrix, suspect.facts.failure.absent_name, api_of(suspect)
    rows = (
        row
        for name in suspect.involved
        for row in conflicts(suspect.install.framework, matrix).get(name, ())
    )
    known = next((row for row in rows if absent and absent.value in row.summary.lower()), None)
    if known and not known.patch:
        yield from _plain([Pin(known.package, str(known.works))], suspect)
    edit = known.patch if known and known.patch else api.advice if api and not api.rewrite else ""
    edits = [Fix(f"Keep this release, and change the code that fails. {edit}")] if edit else []
    plan = nearest(suspect, versions=versions, packages=pins, cpu=suspect.is_on_cpu)
    moves = [steps.moved(suspect, plan)] if plan else []
    # An earlier era seldom has a wheel for their Python.
    is_far = (
        era_of(Requirement(suspect.install.framework, versions), matrix)
        and not suspect.facts.python
    )
    yield from (*edits, *moves) if versions and is_far else (*moves, *edits)


def api_of(suspect: Suspect) -> Api | None:
    """The row of the name that the error misses."""
    absent = suspect.facts.failure.absent_name
    if absent is None:
        return None
    for api in suspect.matrix.rows(API):
        if any(f"{absent.value}.".startswith(f"{one.lower()}.") for one in api.watched):
            return api
    return None
