"""Builds the environment that replaces another, with all that is the user's in the old one.

Whatever cannot be kept raises an error, and the old environment has not been touched.
"""

import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path

from packaging.requirements import Requirement

from envfit.environments import integrity, user_files
from envfit.environments.additions import Added, Additions, Change, sort_out
from envfit.environments.build import Job
from envfit.environments.previous import Previous
from envfit.environments.user_files import Passage
from envfit.errors import EnvfitError
from envfit.indexes import inventory
from envfit.indexes.backend import Step, interpreter
from envfit.indexes.holding import NO_ANSWER
from envfit.indexes.packages import Packages
from envfit.indexes.preferences import CHANNEL
from envfit.indexes.records import File, PipPackage, Resolution
from envfit.indexes.routes import Routes
from envfit.matrices import Matrix
from envfit.matrices.names import Names
from envfit.model.plan import Plan
from envfit.model.versions import package_of
from envfit.paths import unlimited
from envfit.workspace import LOCK

DISCARD = "--discard-additions"
_SHOWN = 8
# Gives a plan with these companions of its frameworks too, or None if no release of one fits.
FitCompanions = Callable[[Plan, Sequence[str]], Plan | None]


def cannot_keep(prefix: Path, reasons: Sequence[str]) -> EnvfitError:
    more = [f"And {len(reasons) - _SHOWN} more."] if len(reasons) > _SHOWN else []
    return EnvfitError(
        f"Rebuilding {prefix} would lose what you added to it, so nothing was changed.",
        detail="\n".join([*reasons[:_SHOWN], *more]),
        hint=f"Move or remove what is listed, use another --prefix, or add {DISCARD} to drop it.",
        cause="would-lose-work",
    )


@dataclass
class Replacement:
    job: Job
    previous: Previous
    matrix: Matrix
    fit_companions: FitCompanions
    discard: bool = False
    # Whether files that were edited are to come afresh.
    afresh: bool = False
    # The names of the packages that are in the new one only because the user put them there.
    kept: set[str] = field(default_factory=set)
    _additions: Additions = field(default_factory=Additions)

    def resolve(self, packages: Packages) -> Resolution:
        """The job's packages, and those that the additions need beside them."""
        first: EnvfitError | None = None
        for afresh in (False, True):
            self._additions = self._sorted(packages, afresh)
            if self._additions.lost:
                raise cannot_keep(self.job.prefix, self._additions.lost)
            try:
                return self._resolve(packages)
            except EnvfitError as error:
                if error.cause not in NO_ANSWER or not (self._wanted or self._conda):
                    raise
                first = first or error
        self.job.resolve(packages)  # if the plan itself has no answer, that is the error
        assert first
        names = ", ".join([one.name for one in self._wanted] + [one.name for one in self._conda])
        reasons = [f"These conflict with the new packages: {names}.", *first.detail.splitlines()]
        raise cannot_keep(self.job.prefix, reasons)

    @cached_property
    def _names(self) -> Names:
        return Names(self.matrix)

    def _packages_of(self, frameworks: Iterable[str]) -> set[str]:
        abouts = [self.matrix.find_framework(name) for name in frameworks]
        modules = {about.module for about in abouts if about}
        kin = (a for a in self.matrix.frameworks.values() if a.module in modules)
        return {name for about in kin for name in (about.framework, *about.packages)}

    @cached_property
    def _frameworks(self) -> set[str]:
        return self._packages_of(build.name for build in self.job.plan.builds)

    @cached_property
    def _settled(self) -> set[str]:
        """The packages that the lock or the request itself decides."""
        lock = self.job.resolution
        named = {p.name for p in lock.pip} if lock else set(map(package_of, self.job.plan.pip))
        return named | self._frameworks

    @cached_property
    def _wanted(self) -> list[Added]:
        if self.discard:
            return []
        old = self._packages_of(self.previous.receipt.frameworks)
        found = self.previous.wanted(
            old | self._frameworks, locked=bool(self.job.resolution), removed=self.job.removed
        )
        ours = {package.name for package in self.previous.resolution.pip}
        # The plan chooses the GPU libraries, whatever was put in their place.
        return [
            one
            for one in found
            if one.name not in self._settled
            and not (one.name in ours and self._names.is_stack(one.name))
        ]

    @cached_property
    def _conda(self) -> list[inventory.Installed]:
        ours = {package.name for package in self.previous.resolution.conda}
        ours |= {package.name for package in (self.job.resolution or Resolution()).conda}
        ours -= set(self.previous.receipt.kept)
        by_hand = (package for package in self.previous.by_hand if package.kind == "conda")
        return [] if self.discard else [package for package in by_hand if package.name not in ours]

    def _sorted(self, packages: Packages, afresh: bool) -> Additions:
        previous, plan = self.previous, self.job.plan
        public = {p.name: p.version for p in previous.resolution.pip if not (p.url or p.index)}

        def is_on_index(one: Added) -> bool:
            """By its metadata, and not by its name alone."""
            if public.get(one.name) == one.package.version:
                return True
            release = f"{one.name}=={one.package.version}"
            found = packages.metadata(release, plan, interpreter(previous.folder))
            return found == (one.record / "METADATA").read_bytes()

        old = self._packages_of(previous.receipt.frameworks)
        same = previous.has(self.job.plan.builds)
        change = Change(
            str(plan.python),
            same_python=str(plan.python) == previous.python,
            moved=() if same else old,
            gone=old - self._frameworks,
            companions=self._names.companions,
            is_on_index=is_on_index,
            mirror=self.job.settings.address(CHANNEL, ""),
        )
        versions = {name: one.package.version for name, one in previous.pip.items()}
        return sort_out(self._wanted, self._conda, versions, change, afresh=afresh)

    def _resolve(self, packages: Packages) -> Resolution:
        job, more = self.job, self._additions
        fixed = job.fixed()
        if fixed and not (more.pip or more.conda or more.companions) and _keeps(fixed, more.limits):
            return fixed
        plan = job.plan
        if lock := job.resolution:
            pinned = tuple(f"{p.name}=={p.version}={p.build}" for p in lock.conda)
            further = Routes.for_resolution(lock, job.settings).indexes
            pip_lines = tuple(package.requirement for package in lock.pip)
            plan = replace(plan, pip=pip_lines, conda=pinned, further=further)
        if more.companions:
            if (fitted := self.fit_companions(plan, more.companions)) is None:
                listed = " and ".join(more.companions)
                raise cannot_keep(job.prefix, [f"No release of {listed} works with {plan.title}."])
            plan = fitted
        names = [one.name for one in self._wanted]
        plan = replace(
            plan,
            pip=(*plan.pip, *more.pip),
            conda=(*plan.conda, *more.conda),
            constraints=(*plan.constraints, *more.limits),
            as_of_exempt=(*plan.as_of_exempt, *names),
            excluded=(*plan.excluded, *self._other_names(plan)) if more.pip else plan.excluded,
        )
        found = packages.resolve(plan, self._preferred(), job.glibc)
        if lock is None:
            return found
        # The lock's own records hold, hashes and all.
        pip = {p.name: p for p in (*found.pip, *lock.pip)}
        conda = {p.name: p for p in (*found.conda, *lock.conda)}
        by_name = attrgetter("name")
        return replace(
            found,
            pip=tuple(sorted(pip.values(), key=by_name)),
            conda=tuple(sorted(conda.values(), key=by_name)),
        )

    def _other_names(self, plan: Plan) -> list[str]:
        """A framework's own name, where its build goes by another, and would be overwritten."""
        installed = set(map(package_of, plan.pip))
        return sorted((self._frameworks & self.matrix.frameworks.keys()) - installed)

    @cached_property
    def _chosen(self) -> set[str]:
        by_hand = {package.name for package in self.previous.by_hand}
        return by_hand | set(map(package_of, self.previous.receipt.packages))

    def _preferred(self) -> Resolution:
        """The user's own choices. What those need comes as it would in a new environment."""
        file = File("installed", "0" * 64)
        pip = (
            PipPackage(one.name, one.package.version, (file,))
            for one in self._wanted
            if one.name in self._chosen
        )
        return Resolution(pip=tuple(pip))

    def carry(self, folder: Path, site: str) -> None:
        """Bring the user's packages into `folder`, which has been filled."""
        previous = self.previous
        passage = Passage(previous.folder, folder, previous.receipt.site, site)
        resolved = {p.name: p for p in inventory.read(folder, site) if p.kind == "pip"}
        guarded = {
            path
            for package in resolved.values()
            if package.name in self._frameworks or self._names.is_stack(package.name)
            for path in package.files
        }
        for one in self._additions.copied:
            # What the user built from their own source stands, whoever else needs that name.
            if one.name in resolved and not (one.origin and one.package in previous.by_hand):
                continue
            if any(passage.path(p) in guarded and passage.is_blocked(p) for p in one.package.files):
                continue
            if one.name in resolved:
                _uninstall(resolved[one.name], folder, site)
            one.copy(passage)
            self.kept.add(one.name)
        anew = {one.name for one in self._wanted if one not in self._additions.copied}
        self.kept |= (anew & self._chosen) | set(self._additions.conda)
        self._report({package.name: package for package in inventory.read(folder, site)})

    def _report(self, now: dict[str, inventory.Installed]) -> None:
        previous, changes = self.previous, []
        for old in previous.by_hand:
            new = now.get(old.name)
            if new is None:
                changes.append(f"{old.name} {old.version} is left out")
            elif new.version != old.version:
                changes.append(f"{old.name} {old.version} becomes {new.version}")
        if changes:
            why = LOCK if self.job.resolution else "the plan"
            why = f"as {DISCARD} asks" if self.discard else f"since {why} decides"
            self._warn(f"Among the packages that you added, {', '.join(changes)}, {why}.")
        if kept := sorted(self._chosen & self.kept):
            self.job.progress(Step(f"Keeping what you added: {', '.join(kept)}"))
        if gone := set(previous.receipt.frameworks) - {b.name for b in self.job.plan.builds}:
            self._warn(f"This replaces {', '.join(sorted(gone))}. To have both, name both.")

    def share(self, folder: Path, site: str) -> None:
        """Bring the user's files into `folder`, which is about to take the prefix."""
        previous = self.previous
        passage = Passage(previous.folder, folder, previous.receipt.site, site)
        files = user_files.find(previous.folder, previous.packages)
        lost = [
            f"{path} is in the way of a new file." for path in files if passage.is_blocked(path)
        ]
        if previous.python != str(self.job.plan.python):
            compiled = (p for p in files if integrity.NATIVE.search(p) and passage.path(p) != p)
            lost += [f"{path} was compiled for Python {previous.python}." for path in compiled]
        edited = {} if self.discard else previous.condition.edited
        for path, originals in edited.items():
            target = passage.target(path)
            if self.afresh:
                passage.copy(path, ".edited")
                self._warn(f"Your edit of {path} is saved beside it, as {target.name}.edited.")
            elif target.is_file() and inventory.sha256(target) in originals:
                passage.copy(path).touch()  # so that it is known as an edit there too
            else:
                lost.append(f"{path} was edited, and its package has changed.")
        if previous.has_changed():
            raise cannot_keep(
                previous.folder, ["The environment's packages changed during this install."]
            )
        if lost and not self.discard:
            raise cannot_keep(previous.folder, lost)
        passage.share(files)

    def _warn(self, text: str) -> None:
        self.job.progress(Step(text, warning=True))


def _keeps(resolution: Resolution, limits: Iterable[str]) -> bool:
    versions = {package.name: package.version for package in resolution.pip if package.version}
    return all(
        limit.specifier.contains(versions[limit.name], prereleases=True)
        for limit in map(Requirement, limits)
        if limit.name in versions
    )


def _uninstall(package: inventory.Installed, folder: Path, site: str) -> None:
    for path in package.files:
        unlimited(folder / path).unlink(missing_ok=True)
    shutil.rmtree(folder / site / package.record, ignore_errors=True)
