"""A target on one machine: `fit.check` on the builds that its pins stand for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.checker import extensions
from envfit.checker.identify import UNKNOWN, Identity, identify
from envfit.checker.targets.docker import image_row
from envfit.checker.targets.pinned import Base, Pinned, Selection, Target
from envfit.fit import Fit, check, insists, unusable
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.model.machine import Host, Machine
from envfit.model.platforms import Platform, glibc_of
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.stack import Artifact, Pins, Stack
from envfit.model.versions import specifier
from envfit.solver.candidates import has_build, options_of
from envfit.solver.choice import wanted_host

_IN_A_CONTAINER: dict[Platform, Platform] = {"win-64": "wsl", "osx-arm64": "linux-aarch64"}
_DOUBTS = (UNKNOWN, "unknown-gpu")
# All that a build's CUDA alone decides.
_CERTAIN = ("driver-too-old", "gpu-too-old", "driver-broken", "wrong-vendor-build")


class Outcome(NamedTuple):
    """One choice of a target on one machine. A reason with no cause is only a warning."""

    host: Host
    said: tuple[Reason, ...]
    contents: Contents | None = None

    @property
    def reasons(self) -> list[Reason]:
        """What rules it out, then what leaves it open."""
        return sorted((one for one in self.said if one.cause), key=lambda one: one.cause in _DOUBTS)

    @property
    def fits(self) -> bool | None:
        reasons = self.reasons
        return True if not reasons else None if reasons[0].cause in _DOUBTS else False

    @property
    def rank(self) -> tuple[int, bool]:
        """The best last. A GPU build that fails says more than a CPU build that is no answer."""
        is_answer = all(r.kind not in ("pinned.cpu", "pinned.nothing") for r in self.said)
        is_empty = any(r.kind == "pinned.nothing" for r in self.said)
        return -1 if is_empty else (False, None, True).index(self.fits), is_answer


@dataclass(eq=False)
class Contents:
    """A selection on one platform: all that is the same on every machine."""

    selection: Selection
    platform: Platform
    matrix: Matrix

    @cached_property
    def frameworks(self) -> list[Identity]:
        return identify(self.selection, self.platform, self.matrix)

    @cached_property
    def pins(self) -> list[Pinned]:
        """Those that are neither a framework nor one of NVIDIA's libraries, by PyPI's names."""
        names, found = known_names(self.matrix), self.selection.packages
        named = (
            p._replace(name=names.from_conda(p.name) or p.name) if p.is_conda else p for p in found
        )
        return [
            pin
            for pin in named
            if not (names.is_stack(pin.name) or self.matrix.find_framework(pin.name))
            and pin.name != "python"
        ]

    @cached_property
    def wheeled(self) -> list[Pinned]:
        """Those that can be had only as one of the wheels that are listed."""
        chosen = [one.pin for one in self.frameworks]
        return [
            pin
            for pin in self.selection.packages
            if pin.wheels is not None and not pin.buildable
            if pin in chosen or not self.matrix.find_framework(pin.name)
        ]

    @cached_property
    def pythons(self) -> list[Version]:
        """An installer is taken to use one for which there are wheels."""
        pythons = self.selection.pythons
        return [p for p in pythons if all(w.wheels_for(self.platform, p) for w in self.wheeled)]

    @cached_property
    def reasons(self) -> list[Reason]:
        found = [reason for one in self.frameworks for reason in one.reasons]
        found = [*self._lacking_wheels(), *found, *extensions.strangers(self.pins, self.matrix)]
        base = self.selection.base
        if not (self.frameworks or (base and base.demands)):
            kind = "pinned.image" if base and not base.known else "pinned.nothing"
            found.append(Reason(kind, UNKNOWN, needed=self.platform, found=base))
        return found

    def _lacking_wheels(self) -> Iterator[Reason]:
        lacking = [pin for pin in self.wheeled if not pin.wheels_for(self.platform)]
        if self.platform == "osx-arm64":  # what `pip freeze` wrote on Linux
            nvidias = (p for p in self.selection.packages if p.name.startswith("nvidia-cu"))
            lacking += [pin for pin in nvidias if pin.wheels is None]
        if lacking:
            first = min(lacking, key=lambda pin: not self.matrix.find_framework(pin.name))
            yield Reason("pinned.no-wheel", "unsupported-platform", None, self.platform, first)
        elif not self.pythons:
            pythons = self.selection.pythons
            first = min(
                self.wheeled,
                key=lambda w: sum(bool(w.wheels_for(self.platform, p)) for p in pythons),
            )
            yield Reason("pinned.no-python", "unsupported-python", None, pythons, first)

    @cached_property
    def glibcs(self) -> list[tuple[Version, Pinned]]:
        """What each package asks at the least, the most first."""
        each = ((p, p.wheels_for(self.platform)) for p in self.wheeled)
        needs = ((min(map(glibc_of, wheels)), pin) for pin, wheels in each if wheels)
        return sorted(needs, key=lambda pair: pair[0], reverse=True)

    @cached_property
    def requirements(self) -> tuple[Requirement, ...]:
        """conda's solver has matched its own packages already."""
        exact = ((p, f"=={p.version.public}") for p in self.pins if p.version and not p.is_conda)
        return tuple(
            Requirement(pin.name, specifier(versions), "", pin.place, pin.name + versions)
            for pin, versions in exact
        )

    @cached_property
    def stacks(self) -> list[tuple[Identity, Stack, list[Reason]]]:
        """Each framework with what is built against it, and what stands against those."""
        names, found = known_names(self.matrix), []
        pythons = self.pythons or self.selection.pythons
        allowed = SpecifierSet(f">={pythons[0]},<3.{pythons[-1].minor + 1}")
        for one in self.frameworks:
            if (build := one.build) is None:
                continue
            settled: list[Artifact | Reason] = []
            for pin in self.pins if one.known else ():
                if (row := names.compiled.get(pin.name)) and row.framework == build.name:
                    settled += extensions.settle(pin, build, pythons[-1], self.matrix)
                elif (kin := names.companions.get(pin.name)) and kin.framework == build.name:
                    settled += extensions.other_variant(pin, build, self.matrix)
            compiled = tuple(item for item in settled if isinstance(item, Artifact))
            lines = (
                line
                for line in self.requirements
                if line.name not in names.compiled or not build.cuda
            )
            pins = Pins(packages=tuple(lines) if one.known else (), compiled=compiled)
            reasons = [item for item in settled if isinstance(item, Reason)]
            found.append((one, Stack((build,), allowed, pins), reasons))
        return found


@dataclass
class Judge:
    target: Target
    # The switches.
    terms: Request
    matrix: Matrix
    _contents: dict[Platform, list[Contents]] = field(default_factory=dict)

    def host(self, machine: Machine) -> Host:
        if self.target.contained:
            inside = _IN_A_CONTAINER.get(machine.platform, machine.platform)
            machine = replace(machine, platform=inside, glibc=None)
        if machine.cpu or self.terms.cpu:
            machine = machine.without_gpus()
        elif self.target.contained:  # a Mac's GPU is not passed to Linux
            machine = replace(
                machine, others=tuple(g for g in machine.others if g.vendor != "apple")
            )
        wanted = replace(self.terms, frameworks=(Requirement(""),), cpu=False, require_gpu=True)
        return wanted_host(wanted, machine, self.matrix)

    def choices(self, machine: Machine) -> list[Outcome]:
        """One for each way to install it, the default first."""
        host = self.host(machine)
        platform = host.machine.platform
        if platform not in self._contents:
            selections = self.target.select(platform)
            self._contents[platform] = [Contents(one, platform, self.matrix) for one in selections]
        choices: dict[str, list[Outcome]] = {}
        for contents in self._contents[platform]:
            outcome = Outcome(host, tuple(self._said(contents, host)), contents)
            choices.setdefault(contents.selection.choice, []).append(outcome)
        absent = Reason("pinned.platform", "unsupported-platform", needed=platform)
        return list(map(_on_any_python, choices.values())) or [Outcome(host, (absent,))]

    def best(self, machine: Machine) -> Outcome:
        return max(self.choices(machine), key=lambda outcome: outcome.rank)

    def _said(self, contents: Contents, host: Host) -> Iterator[Reason]:
        machine, base = host.machine, contents.selection.base
        yield from contents.reasons
        if contents.glibcs and machine.glibc and contents.glibcs[0][0] > machine.glibc:
            needed, pin = contents.glibcs[0]
            yield Reason("pinned.glibc", "unsupported-platform", None, needed, pin, host=host)
        options = options_of(self.terms)._replace(any_gpu=True)
        fits = [check(stack, host, self.matrix, options) for _, stack, _ in contents.stacks]
        uses_gpu = any(fit.uses_gpu for fit in fits)
        for (one, _, reasons), fit in zip(contents.stacks, fits, strict=True):
            yield from reasons if host.cards else (r for r in reasons if r.kind != "pinned.unknown")
            yield from _against(one, fit, contents)
            if host.cards and not fit.uses_gpu and not (uses_gpu and one.meant_for_cpu):
                yield self._on_the_cpu(fit.artifacts[0], host)
            elif fit.parts[0].is_makeshift:
                value = dict(fit.variables)["HSA_OVERRIDE_GFX_VERSION"]
                yield Reason("pinned.stand-in", "gpu-too-new", one.build, value, host=host)
        if host.cards and base and base.demands and not (host.archs and fits):
            yield from self._of_image(base, base.demands, host, alone=not fits)
        if machine.lacks_gpu and self.terms.require_gpu:
            yield Reason("refusal.require-gpu", "no-gpu")
        elif machine.lacks_gpu:
            yield from (Reason("idle.unknown", gpu=g) for g in machine.others if not g.integrated)

    def _on_the_cpu(self, build: Artifact, host: Host) -> Reason:
        """A fault, unless the GPU is an integrated one or the framework has no build for it."""
        is_card = not all(card.gpu.integrated for card in host.cards)
        could = is_card and has_build(build.name, host, self.matrix)
        fault = insists(host) or could or self.terms.require_gpu
        return Reason("pinned.cpu", "cpu-only-build" if fault else "", build, host=host)

    def _of_image(self, base: Base, cuda: Version, host: Host, *, alone: bool) -> Iterator[Reason]:
        matrix = self.matrix
        if reason := unusable(host):
            yield reason
            return
        if alone:
            toolkit = Artifact("cuda", cuda, "cuda", host.machine.platform, cuda=cuda)
            stack = Stack((replace(toolkit, title="CUDA", faults=(), libraries=()),))
            yield from (r for r in check(stack, host, matrix).reasons if r.rule != "driver")
        if host.ceiling and host.ceiling.release < cuda.release[:2]:
            row = image_row("nvidia/cuda", matrix)
            driver = matrix.toolkit(cuda).driver(host.windows)
            reason = Reason("pinned.image-driver", "driver-too-old", found=base, driver=driver)
            in_data_centre = all(card.gpu.data_centre for card in host.cards)
            if row and in_data_centre and host.branch in row.exempt_branches:
                reason = reason._replace(kind="pinned.image-exempt", cause=UNKNOWN)
            yield reason._replace(host=host)


def _against(one: Identity, fit: Fit, contents: Contents) -> Iterator[Reason]:
    (part,), host = fit.parts, fit.host
    build = part.artifact
    if not host.cards and fit.uses_gpu:  # then it computes on the CPU
        rules = ("glibc", "python", "packages", *([] if build.cuda else ["compiled"]))
        reasons = [reason for reason in part.reasons if reason.rule in rules]
    else:
        reasons = fit.reasons
    for reason in reasons:
        is_built = reason.because and all(r.kind == "limit.wheels" for r in reason.because)
        is_told = reason.rule == "glibc" and one.pin in contents.wheeled
        if (one.known or reason.cause in _CERTAIN) and not (is_built or is_told):
            yield reason._replace(artifact=reason.artifact or build)
    if not (host.cards and one.known):
        return
    yield from one.on_gpu
    for choice in (choice for choice in part.libraries if choice.cap and choice.floats):
        if all(pin.name != choice.package for pin in contents.selection.packages):
            gpu = min(host.cards, key=lambda card: card.capabilities).gpu
            yield Reason("libraries.newest", "gpu-too-old", build, found=choice, gpu=gpu)
    if reasons:
        return
    yield from (c._replace(cause="") for c in part.caveats() if c.kind != "caveat.stand-in")
    yield from (Reason("fault.known", found=fault) for fault in part.with_effect("warn", "avoid"))
    remedies = part.with_effect("remedy")
    yield from (Reason("pinned.remedy", "", build, found=f) for f in remedies if not f.pip)
    if host.assumed and part.min_driver:
        yield Reason("pinned.assumed", driver=part.min_driver)


def _on_any_python(outcomes: Sequence[Outcome]) -> Outcome:
    """The one for the newest Python that has wheels; in doubt, if another Python differs."""

    def lacks_python(outcome: Outcome) -> bool:
        return any(reason.cause == "unsupported-python" for reason in outcome.said)

    usable = [outcome for outcome in outcomes if not lacks_python(outcome)] or list(outcomes)
    ranked = sorted(usable, key=lambda one: (one.rank, -usable.index(one)))
    worst, best = ranked[0], ranked[-1]
    if worst.fits is not False or best.fits is False or worst.contents is None:
        return worst
    pythons = worst.contents.pythons
    doubt = Reason("pinned.by-python", UNKNOWN, needed=pythons, because=tuple(worst.reasons))
    return worst._replace(said=(doubt,))
