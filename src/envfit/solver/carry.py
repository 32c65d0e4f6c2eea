"""Adds a request's other packages to a plan, and notes what was moved or left out."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.fit import Clash, Fit
from envfit.matrices import Matrix, companions
from envfit.matrices.names import known_names
from envfit.matrices.tables.frameworks import PYTHON
from envfit.model.indexes import merged
from envfit.model.plan import Plan
from envfit.model.platforms import applies
from envfit.model.project import Change, IndexLine, Project
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.requirement import TYPED, Requirement
from envfit.model.stack import Artifact
from envfit.model.versions import allows, package_of, simplified, specifier
from envfit.solver import code, compiled, dates
from envfit.solver.candidates import effort
from envfit.solver.demands import Demands, day_of, demands_of, pins_on

# By this age, other packages have wheels for a Python.
_SETTLED = timedelta(days=183)


def best_python(fit: Fit, request: Request, matrix: Matrix) -> Version:
    """Of those that move fewest pins, the newest that was settled by then, or the oldest."""
    cost = costs(fit)
    day = min(build.released for build in fit.artifacts)
    day = min(day, day_of(request) or day)
    settled = {row.version for row in matrix.rows(PYTHON) if row.released + _SETTLED <= day}
    choices = {python for python in cost if cost[python] == min(cost.values())}
    return max(choices & settled, default=min(choices))


def costs(fit: Fit) -> dict[Version, tuple[int, ...]]:
    """For each Python: the pins that move, the builds, and how far it is from the pins' own."""
    found: dict[Version, tuple[int, ...]] = {}
    for python in fit.pythons:
        gaps = [_python_gap(c.line, python, fit.parts[0].matrix) for c in fit.clashes(python)]
        found[python] = len(gaps), *effort(fit.parts, python), max(gaps, default=0)
    return found


def _python_gap(line: Requirement, python: Version, matrix: Matrix) -> int:
    """In minor releases, from the nearest Python that the line is at home on."""
    package = known_names(matrix).packages.get(line.name)
    if line.name == "python":
        homes = [row.version for row in matrix.rows(PYTHON) if allows(line.versions, row.version)]
    else:
        wheels = package.wheels if package else ()
        homes = [home for home, versions in wheels if not versions.is_disjoint(line.versions)]
    return min((abs(home.minor - python.minor) for home in homes), default=0)


def with_packages(plan: Plan, fit: Fit, request: Request, matrix: Matrix) -> Plan:
    demands = demands_of(request, matrix)
    found = {clash.line: clash for clash in fit.clashes(plan.python)}
    plan = compiled.with_compiled(plan, fit, request, matrix)
    carrier = _Carrier(plan, demands, matrix)
    carrier.changes += _stack_changes(plan, demands, found, matrix)
    for name in sorted(demands.packages):
        for line in demands.packages[name]:
            carrier.add(line, found.get(line))
    asked = {*map(package_of, carrier.pip), *(line.name for line in request.packages)}
    for pin in dict.fromkeys(fit.unstated(plan.python)):
        (carrier.pip if pin.name in asked else carrier.constraints).append(str(pin))
    # What was typed is passed on as it is, unless it names a companion.
    typed = [line.written for line in request.packages if _is_passed_on(line, carrier)]
    hinted = [f"{api.package}{api.versions}" for api in demands.uses if api.id in request.hints]
    project = request.project or Project("")
    further = [line.further for line in project.index_lines if carrier.can_use(line)]
    left_out = (*demands.left_out, *carrier.left_out)
    plan = replace(
        plan,
        pip=(*plan.pip, *carrier.pip, *hinted, *typed),
        missing_imports=tuple(demands.missing),
        overrides=tuple(_overrides(plan, carrier.pip, demands)),
        unresolved=tuple(sorted(set(carrier.unresolved))),
        conda=(*plan.conda, *dict.fromkeys(carrier.conda)),
        constraints=tuple(dict.fromkeys(carrier.constraints)),
        indexes=tuple(
            index._replace(pages=tuple(dict.fromkeys([*index.pages, *carrier.pages[index.name]])))
            for index in plan.indexes
        ),
        further=merged([*request.indexes, *further]),
        excluded=(*(_excluded(plan, matrix) if carrier.pip or typed else ()), *request.without),
        changes=tuple(sorted(set(carrier.changes))),
        notes=(
            *code.reasons(plan, request, demands, matrix),
            *plan.notes,
            *code.warnings(plan, request, demands, matrix),
            *carrier.warnings,
            Reason("warning.left-out", found=project.left_out, because=left_out),
        ),
    )
    return dates.dated(plan, request, demands, matrix)


def _overrides(plan: Plan, lines: Sequence[str], demands: Demands) -> Iterator[str]:
    """Of a package whose build the plan chooses, the plan's own line takes the override's place."""
    for override in demands.overrides:
        own = (line for line in (*plan.pip, *lines) if package_of(line) == override.name)
        yield next(own, str(override)) if demands.names.is_fitted(override.name) else str(override)


def _is_passed_on(line: Requirement, carrier: "_Carrier") -> bool:
    name = carrier.demands.names.replaced.get(line.name, "")
    name = name if name in carrier.followers else line.name
    return name in carrier.demands.packages and name not in carrier.followers


class _Carrier:
    def __init__(self, plan: Plan, demands: Demands, matrix: Matrix) -> None:
        self.plan, self.demands, self.matrix = plan, demands, matrix
        self.pip: list[str] = []
        self.conda: list[str] = []
        self.constraints: list[str] = []
        self.pages: dict[str | None, list[str]] = defaultdict(list)
        self.followers: set[str] = set()
        self.unresolved: list[str] = []
        self.changes: list[Change] = []
        self.left_out: list[Reason] = []
        self.warnings: list[Reason] = []

    def add(self, line: Requirement, clash: Clash | None) -> None:
        if not applies(line.marker, self.plan.platform, self.plan.python):
            if line.place != TYPED and not line.basis:
                self.left_out.append(Reason("left-out.marker", found=line))
            return
        line = line._replace(marker="")
        rows = (
            [limit.found for limit in clash.limits if limit.kind == "limit.conflict"]
            if clash
            else []
        )
        if patched := next((row for row in rows if row.patch), None):
            self.warnings.append(Reason("warning.patch", found=patched))
        elif clash:
            line = line._replace(versions=_nearest(clash))
            self.changes.append(Change(line.place, line.written, str(line)))
        elif package_of(line.written) in self.demands.names.replaced and line.place != TYPED:
            self.changes.append(Change(line.place, line.written, str(line)))
        if (known := self.demands.names.packages.get(line.name)) and known.note:
            self.warnings.append(Reason("warning.package", found=known))
        if line.constraint:
            self.constraints.append(str(line._replace(extras=())))
        elif not (self._add_compiled(line) or self._add_companion(line)):
            self._add_plain(line)

    def _add_plain(self, line: Requirement) -> None:
        self.unresolved += [] if line.editable else [line.name or line.url]
        if line.place != TYPED:
            (self.conda if line.conda else self.pip).append(str(line))
            if line.variant and not line.url:
                label = line._replace(written=f"+{line.variant}")
                self.left_out.append(Reason("left-out.label", found=label))

    def _add_compiled(self, line: Requirement) -> bool:
        one = next((one for one in self.plan.compiled if one.name == line.name), None)
        if one is None:
            return False
        self.followers.add(line.name)
        if not self._add_companion(line._replace(versions=specifier(f"=={one.version}"))):
            named = str(Requirement(line.name, extras=line.extras))
            self.pip.append(one.pip[0] if line.url else one.pip[0].replace(line.name, named, 1))
        return True

    def _add_companion(self, line: Requirement) -> bool:
        found = companions.followed(line, self.plan.builds, self.matrix)
        if found is None:
            return False
        (companion, build), python = found, self.plan.python
        self.followers.add(line.name)
        if companions.on_platform(companion, build) is None:
            self.left_out.append(
                Reason("left-out.no-wheels", needed=self.plan.platform, found=line)
            )
            return True
        # Every line on it must agree on one release, so the tightest decides.
        ranges = companions.matching(companion, build, python) or [line.versions]
        for other in (line, *self.demands.packages[line.name]):
            ranges = [r for r in ranges if not r.is_disjoint(other.versions)] or ranges
        exact = not line.versions.is_superset(ranges[0])
        line = line._replace(versions=simplified(ranges[0] & line.versions) if exact else ranges[0])
        text, pages = companions.requirement(companion, line, build, python)
        self.pip.append(self.matrix.filled(text, build, python))
        self.pages[build.index] += self.matrix.pages(pages, build, python)
        if companions.may_be_another_variant(companion, line, build):
            self.warnings.append(Reason("warning.variant", artifact=build, found=line))
        return True

    def can_use(self, line: IndexLine) -> bool:
        """Not a page whose wheels were compiled against another build, as its address says."""
        index = line.further
        is_page = index.flat and index.url.startswith("http") and not index.packages
        path = index.url.lower().split("/", 3)[-1].replace("%2b", "+") if is_page else ""
        other = next((build for build in self.plan.builds if _is_for_another(path, build)), None)
        self.left_out += [Reason("left-out.page", artifact=other, found=line)] if other else []
        return other is None


def _is_for_another(path: str, build: Artifact) -> bool:
    """As `torch-1.13.0+cu117.html` or `cu111/torch1.9/index.html`."""
    release = re.search(rf"\b{re.escape(build.name)}-?(\d+)\.(\d+)", path)
    if not release:
        return False
    cuda = re.search(r"\bcu(\d+)\d\b", path)
    other_cuda = cuda is not None and int(cuda[1]) != (build.cuda and build.cuda.major)
    return other_cuda or (int(release[1]), int(release[2])) != build.version.release[:2]


def _nearest(clash: Clash) -> SpecifierSet:
    """The allowed releases closest to a pin: the oldest series above it, or those below."""
    allowed = clash.allowed
    floors = [
        Version(part.version.removesuffix(".*"))
        for part in allowed
        if part.operator in ("==", ">=", "~=")
    ]
    floor = max(floors, default=None)
    is_above = floor is not None and clash.line.versions.is_disjoint(SpecifierSet(f">={floor}"))
    if floor and is_above and not allowed.is_subset(SpecifierSet(f"=={floor.public}")):
        series = SpecifierSet(f"~={floor.major}.{floor.minor}.{floor.micro}")
        if not (floor.is_prerelease or series.is_disjoint(allowed)):
            allowed &= series
    elif floor and (later := _next_series(clash.line.versions, allowed)):
        allowed &= later
    return simplified(allowed)


def _next_series(pinned: SpecifierSet, allowed: SpecifierSet) -> SpecifierSet | None:
    """For a pin that falls into a gap of what is allowed."""
    exact = (Version(p.version.removesuffix(".*")) for p in pinned if p.operator in ("==", "~="))
    gaps = sum(part.operator == "!=" for part in allowed)
    later = (specifier(f"=={v.major}.{v.minor + n + 1}.*") for v in exact for n in range(gaps))
    return next((series for series in later if not series.is_disjoint(allowed)), None)


def _stack_changes(
    plan: Plan, demands: Demands, found: Iterable[Requirement], matrix: Matrix
) -> Iterator[Change]:
    """The pins on Python and on the frameworks that the plan does not keep."""
    for line in found:
        if line.name == "python":
            yield Change(line.place, line.written, f"python=={plan.python}.*")
    for build in plan.builds if demands.frameworks else ():
        parts = {pin.name for pin in companions.needs(build, plan.python, matrix)}
        for framework in {build.name, matrix.family(build.name)}:
            for line in pins_on(framework, demands):
                name = line.name if line.name in parts else build.name
                is_labelled = line.variant and name == build.name and not build.version.local
                holds = build.version in line.versions and framework == build.name
                if holds and not (is_labelled and line.variant != build.variant):
                    continue
                if applies(line.marker, plan.platform, plan.python):
                    label = f"+{build.variant}" if is_labelled else ""
                    name = package_of(build.pip[0]) if name == build.name else name
                    yield Change(line.place, line.written, f"{name}=={build.version}{label}")


def _excluded(plan: Plan, matrix: Matrix) -> tuple[str, ...]:
    """A framework's own name, where its build goes by another: `tensorflow` beside the `-gpu`."""
    installed = set(map(package_of, plan.pip))
    return tuple(kin for b in plan.builds if (kin := matrix.family(b.name)) not in installed)
