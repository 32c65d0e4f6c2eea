"""The fewest sets of packages that serve a group."""

import itertools
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

from packaging.version import Version

from envfit.fit import Fit, LibraryChoice, Part
from envfit.model.platforms import Platform, wheel_platform
from envfit.model.stack import Artifact
from envfit.solver.fleet.groups import Earlier, Group, Prospect


class Share(NamedTuple):
    """Kinds that install the packages of `model`, each with its own view of those builds."""

    model: Fit
    stacks: dict[Prospect, Fit]


def shares(group: Group, earlier: Earlier) -> Iterator[Share]:
    platforms: dict[Platform, dict[Prospect, list[Fit]]] = {}
    for prospect, stacks in group.stacks.items():
        # Compilers that know the GPU are not given up for the sake of sharing.
        known = [s for s in stacks if s.compilers_know]
        platform = wheel_platform(prospect.kind.machine.platform)
        platforms.setdefault(platform, {})[prospect] = known or stacks
    kept = set(map(_identity, earlier.builds))
    for options in platforms.values():
        yield from _fewest(options, group.python, kept)


def _fewest(
    options: dict[Prospect, list[Fit]], python: Version, kept: Collection[Hashable]
) -> list[Share]:
    """An exact set cover: a release has only a handful of builds."""
    models = {_packages(s, python): s for stacks in options.values() for s in stacks}
    offers = [
        Share(model, {p: s for p in options for s in options[p] if _serves(model, s, python)})
        for _, model in sorted(models.items())
    ]

    def regret(prospect: Prospect, share: Share) -> tuple[int, int, bool]:
        stack = share.stacks[prospect]
        moved = sum(_identity(part.artifact) not in kept for part in stack.parts)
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


def _identity(build: Artifact) -> tuple[str, Version, str, Platform]:
    return build.name, build.version, build.variant, build.platform


def _remedies(part: Part, python: Version) -> set[str]:
    return {fault.id for fault in part.remedies(python)}


def _compiled(part: Part, python: Version) -> list[tuple[object, ...]]:
    return [(one.pip, one.origin) for one in part.compiled(python)]


def _packages(stack: Fit, python: Version) -> str:
    """Equal for stacks that install the same."""
    return repr(
        [
            (
                _identity(v.artifact),
                v.installed.archs,
                [c.cap for c in v.libraries],
                sorted(_remedies(v, python)),
                _compiled(v, python),
            )
            for v in stack.parts
        ]
    )


def _serves(model: Fit, stack: Fit, python: Version) -> bool:
    """Whether another machine's packages do as well: the same builds, with no remedy lacking."""
    return all(
        theirs.artifact is own.artifact
        and theirs.installed.archs == own.installed.archs
        and _compiled(own, python) == _compiled(theirs, python)
        and _remedies(own, python) <= _remedies(theirs, python)
        and all(
            serves_as_well(other, choice, own)
            for other, choice in zip(theirs.libraries, own.libraries, strict=True)
        )
        for theirs, own in zip(model.parts, stack.parts, strict=True)
    )


def serves_as_well(library: LibraryChoice, instead_of: LibraryChoice, part: Part) -> bool:
    """An old card's cap on cuDNN is harmless only while that cuDNN knows the new card."""
    return all(
        library.reach(capability, part.matrix).rank
        >= instead_of.reach(capability, part.matrix).rank
        for capability in part.host.capabilities
    )
