"""The fewest sets of packages that serve a group."""

import itertools
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

from packaging.version import Version

from envfit.fit import Verdict
from envfit.fit.libraries import library_reach
from envfit.matrices.tables.hardware import Library
from envfit.model.build import Build
from envfit.model.machine import Platform, wheel_platform
from envfit.solver.groups import Earlier, Group, Prospect
from envfit.solver.stacks import Stack


class Share(NamedTuple):
    """Kinds that install the packages of `model`, each with its own view of those builds."""

    model: Stack
    stacks: dict[Prospect, Stack]


def shares(group: Group, earlier: Earlier) -> Iterator[Share]:
    platforms: dict[Platform, dict[Prospect, list[Stack]]] = {}
    for prospect, stacks in group.stacks.items():
        # Compilers that know the GPU are not given up for the sake of sharing.
        known = [s for s in stacks if all(verdict.compilers_know for verdict in s.verdicts)]
        platform = wheel_platform(prospect.kind.machine.platform)
        platforms.setdefault(platform, {})[prospect] = known or stacks
    kept = set(map(_identity, earlier.builds))
    for options in platforms.values():
        yield from _fewest(options, group.python, kept)


def _fewest(
    options: dict[Prospect, list[Stack]], python: Version, kept: Collection[Hashable]
) -> list[Share]:
    """An exact set cover: a release has only a handful of builds."""
    models = {_packages(s, python): s for stacks in options.values() for s in stacks}
    offers = [
        Share(model, {p: s for p in options for s in options[p] if _serves(model, s, python)})
        for _, model in sorted(models.items())
    ]

    def regret(prospect: Prospect, share: Share) -> tuple[int, int, bool]:
        stack = share.stacks[prospect]
        moved = sum(_identity(verdict.build) not in kept for verdict in stack.verdicts)
        place = next(n for n, option in enumerate(options[prospect]) if option is stack)
        return moved, place, _packages(stack, python) != _packages(share.model, python)

    def choice(prospect: Prospect, cover: Sequence[Share]) -> Share:
        return min((s for s in cover if prospect in s.stacks), key=lambda s: regret(prospect, s))

    def total(cover: Sequence[Share]) -> list[int]:
        regrets = (regret(prospect, choice(prospect, cover)) for prospect in options)
        return [sum(column) for column in zip(*regrets, strict=True)]

    def covers(size: int) -> list[tuple[Share, ...]]:
        sets = itertools.combinations(offers, size)
        return [cover for cover in sets if all(any(p in s.stacks for s in cover) for p in options)]

    best = min(next(filter(None, map(covers, itertools.count(1)))), key=total)
    return [
        share._replace(stacks={p: s for p, s in share.stacks.items() if choice(p, best) is share})
        for share in best
    ]


def _identity(build: Build) -> tuple[str, Version, str, Platform]:
    return build.framework, build.version, build.variant, build.platform


def _remedies(verdict: Verdict, python: Version) -> set[str]:
    return {fault.id for fault in verdict.with_effect("remedy") if python in fault.python}


def _packages(stack: Stack, python: Version) -> str:
    """Equal for stacks that install the same."""
    return repr(
        [
            (_identity(v.build), [c.cap for c in v.libraries], sorted(_remedies(v, python)))
            for v in stack.verdicts
        ]
    )


def _serves(model: Stack, stack: Stack, python: Version) -> bool:
    """Whether another machine's packages do as well: the same builds, with no remedy lacking."""
    return all(
        theirs.build is own.build
        and _remedies(own, python) <= _remedies(theirs, python)
        and all(
            serves_as_well(other.row, choice.row, own)
            for other, choice in zip(theirs.libraries, own.libraries, strict=True)
        )
        for theirs, own in zip(model.verdicts, stack.verdicts, strict=True)
    )


def serves_as_well(library: Library, instead_of: Library, verdict: Verdict) -> bool:
    """An old card's cap on cuDNN is harmless only while that cuDNN knows the new card."""
    cuda, matrix = verdict.build.cuda, verdict.matrix
    return cuda is None or all(
        library_reach(library, capability, cuda, matrix).rank
        >= library_reach(instead_of, capability, cuda, matrix).rank
        for capability in verdict.host.capabilities
    )
