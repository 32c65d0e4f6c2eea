"""Adds a project's packages to a plan, and names what was moved or left out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import reduce
from operator import and_

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.fit.platforms import choose_python
from envfit.matrices import Matrix
from envfit.model.indexes import merged
from envfit.model.plan import Plan
from envfit.model.project import Change, Dependency, LeftOut
from envfit.model.request import Request
from envfit.model.versions import package_of
from envfit.solver.assemble import fill
from envfit.solver.projects import code, companions, dates, pages
from envfit.solver.projects.clashes import Clash, clashes, costs, followed, needs
from envfit.solver.projects.demands import FLAG, Demands, applies, demands_of, family
from envfit.solver.projects.frameworks import pins_on, simplified
from envfit.solver.stacks import Stack


def best_python(stack: Stack, request: Request, matrix: Matrix) -> Version:
    """Of those that move the fewest pins, the one that packages of the day have wheels for."""
    cost = costs(stack, request)
    day = min(verdict.build.released for verdict in stack.verdicts)
    day = min(day, request.as_of) if isinstance(request.as_of, date) else day
    return choose_python((p for p in cost if cost[p] == min(cost.values())), day, matrix)


def completed(plan: Plan, stack: Stack, request: Request, matrix: Matrix) -> Plan:
    demands = demands_of(request, matrix)
    found = {clash.line: clash for clash in clashes(stack.verdicts, plan.python, request)}
    carrier = _Carrier(plan, stack, demands, matrix)
    carrier.changes += _stack_changes(plan, demands, found, matrix)
    for name in sorted(demands.packages):
        for line in demands.packages[name]:
            carrier.add(line, found.get(line))
    # `--with` is passed on as it was typed, unless it names a companion.
    typed = [text for text in request.packages if package_of(text) not in carrier.followers]
    hinted = [f"{api.package}{api.versions}" for api in demands.uses if api.id in request.hints]
    further, unfit = pages.serving(request.project, plan)
    left_out = sorted({*demands.left_out, *carrier.left_out, *unfit})
    plan = replace(
        plan,
        pip=(*plan.pip, *carrier.pip, *hinted, *typed),
        conda=(*plan.conda, *dict.fromkeys(carrier.conda)),
        constraints=tuple(dict.fromkeys(carrier.constraints)),
        indexes=tuple(
            index._replace(pages=tuple(dict.fromkeys([*index.pages, *carrier.pages[index.name]])))
            for index in plan.indexes
        ),
        further=merged([*request.indexes, *further]),
        excluded=_excluded(plan, matrix) if carrier.pip or typed else (),
        changes=tuple(sorted(set(carrier.changes))),
        left_out=tuple(left_out),
        reasons=(*code.reasons(plan, request, demands, matrix), *plan.reasons),
        warnings=(
            *plan.warnings,
            *code.warnings(plan, request, demands, matrix),
            *dict.fromkeys(carrier.warnings),
            *_not_carried(left_out),
        ),
    )
    return dates.dated(plan, request, demands, matrix)


class _Carrier:
    def __init__(self, plan: Plan, stack: Stack, demands: Demands, matrix: Matrix) -> None:
        self.plan, self.stack, self.demands, self.matrix = plan, stack, demands, matrix
        self.pip: list[str] = []
        self.conda: list[str] = []
        self.constraints: list[str] = []
        self.pages: dict[str | None, list[str]] = defaultdict(list)
        self.followers: set[str] = set()
        self.changes: list[Change] = []
        self.left_out: list[LeftOut] = []
        self.warnings: list[str] = []

    def add(self, line: Dependency, clash: Clash | None) -> None:
        if not applies(line.marker, self.plan.platform, self.plan.python):
            if line.place != FLAG:
                self._leave(line, "it is for another platform or Python")
            return
        line = line._replace(marker="")
        if clash:
            line = line._replace(versions=_nearest(clash))
            self.changes.append(Change(line.place, line.written, str(line)))
        elif package_of(line.written) in self.demands.names.replaced:
            self.changes.append(Change(line.place, line.written, str(line)))
        if (known := self.demands.names.packages.get(line.name)) and known.note:
            self.warnings.append(f"{line.name}: {known.note}")
        if line.constraint:
            self.constraints.append(str(line._replace(extras=())))
        elif not self._add_companion(line) and line.place != FLAG:
            (self.conda if line.conda else self.pip).append(str(line))
            if line.local and not line.url:
                why = f"PyPI has no labelled builds, so its plain {line.name} is taken"
                self.left_out.append(LeftOut(line.place, f"+{line.local}", why))

    def _add_companion(self, line: Dependency) -> bool:
        found = followed(line, self.stack.verdicts, self.demands)
        if found is None:
            return False
        companion, build = found
        self.followers.add(line.name)
        if companions.on_platform(companion, build) is None:
            self._leave(line, f"it has no wheels for {self.plan.platform}")
            return True
        # Every line on it must agree on one release, so the tightest decides.
        ranges = companions.matching(companion, build, self.plan.python)
        lines = (line, *self.demands.packages[line.name])
        for other in lines:
            ranges = [r for r in ranges if not r.is_disjoint(other.versions)] or ranges
        exact = not line.versions.is_superset(ranges[0])
        line = line._replace(versions=simplified(ranges[0] & line.versions) if exact else ranges[0])
        text, pages = companions.requirement(companion, line, build, self.plan.python)
        self.pip.append(fill(text, build, self.plan.python, self.matrix))
        self.pages[build.index] += [fill(p, build, self.plan.python, self.matrix) for p in pages]
        if companions.may_be_another_variant(companion, line, build):
            self.warnings.append(
                f"envfit could not check that {line} has a {build.variant} build. If it has none, "
                "PyPI's is installed, and its kernels may not load."
            )
        return True

    def _leave(self, line: Dependency, why: str) -> None:
        self.left_out.append(LeftOut(line.place, line.written, why))


def _nearest(clash: Clash) -> SpecifierSet:
    """The allowed releases closest to a pin: the oldest series above it, or those below."""
    allowed = reduce(and_, (limit.versions for limit in clash.limits))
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
    return simplified(allowed)


def _stack_changes(
    plan: Plan, demands: Demands, found: Iterable[Dependency], matrix: Matrix
) -> Iterator[Change]:
    """The pins on Python and on the frameworks that the plan does not keep."""
    for line in found:
        if line.name == "python":
            yield Change(line.place, line.written, f"python=={plan.python}.*")
    for build in plan.builds:
        parts = {pin.name for pin in needs(build, plan.python, matrix)}
        for framework in {build.framework, family(build.framework, matrix)}:
            for line in pins_on(framework, demands):
                name = line.name if line.name in parts else build.framework
                is_labelled = line.local and name == build.framework and not build.version.local
                holds = build.version in line.versions and framework == build.framework
                if holds and not (is_labelled and line.local != build.variant):
                    continue
                if applies(line.marker, plan.platform, plan.python):
                    label = f"+{build.variant}" if is_labelled else ""
                    yield Change(line.place, line.written, f"{name}=={build.version}{label}")


def _excluded(plan: Plan, matrix: Matrix) -> tuple[str, ...]:
    """A framework's own name, where its build goes by another: `tensorflow` beside the `-gpu`."""
    installed = set(map(package_of, plan.pip))
    return tuple(kin for b in plan.builds if (kin := family(b.framework, matrix)) not in installed)


def _not_carried(left_out: Sequence[LeftOut]) -> Iterator[str]:
    by_reason: dict[str, dict[str, list[LeftOut]]] = {}
    for line in left_out:
        by_reason.setdefault(line.why, {}).setdefault(line.place.file, []).append(line)
    for why, files in by_reason.items():
        yield f"Not carried, because {why}: {'; '.join(map(_listed, files.values()))}."


def _listed(lines: Sequence[LeftOut]) -> str:
    first = lines[0]
    if not first.written:
        return str(first.place)
    texts = ", ".join(dict.fromkeys(line.written for line in lines))
    return f"{texts} ({first.place if len(lines) == 1 else first.place.file})"
