"""A proposal in the terms of the tool that made the target."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from envfit.checker.advice import Case, Move, Proposal
from envfit.checker.targets.docker import image_row
from envfit.checker.targets.pinned import Base, Target
from envfit.explain.commands import command_line
from envfit.explain.names import named, stack_title
from envfit.formats import uv_tables
from envfit.formats.uv_tables import Dependency, Fork
from envfit.matrices import Matrix
from envfit.matrices.companions import needs
from envfit.matrices.tables.builds import CONDA
from envfit.model.board import Item
from envfit.model.machine import Json
from envfit.model.platforms import marker, wheel_platform
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.versions import canonical_name, minor, package_of
from envfit.solver.assemble import assemble

_RELOCK = {"uv": "uv lock", "poetry": "poetry lock", "pixi": "pixi lock"}


class _Change(NamedTuple):
    """A move, with what it installs."""

    move: Move
    pip: Sequence[Dependency]
    conda: Sequence[str]

    @property
    def platform(self) -> str:
        return wheel_platform(self.move.build.platform)

    @property
    def marker(self) -> str:
        return marker(self.move.build.platform)


def fixes(proposal: Proposal, target: Target, matrix: Matrix) -> Iterator[Item]:
    changes = [_change(move, proposal, target, matrix) for move in proposal.moves]
    failing = [c for c in changes if any(case.outcome.fits is False for case in c.move.cases)]
    if target.tool not in _RELOCK:  # where one file is for one platform, the others stay
        changes = [c for c in changes if any(c.platform == one.platform for one in failing)]
    is_split = len({change.platform for change in changes}) < len(changes)
    together = target.tool == "uv" or (target.tool in _RELOCK and not is_split)
    for group in ([changes] if together else [[one] for one in failing]) if failing else ():
        summary = " ".join(_sentence(one, matrix) for one in group if one in failing or is_split)
        if proposal.dropped:
            summary += (
                f" Remove {', '.join(proposal.dropped)}, which cannot run on all the machines."
            )
        if is_split and together:
            summary += (
                " No single build runs on all the machines, so each one syncs with its own --extra."
            )
        elif is_split:
            summary += " No single build runs on all the machines, so keep this in a separate file."
        yield _written(summary, group, proposal, target, matrix)
    if unserved := [n for c in proposal.unserved if c.outcome.fits is False for n in c.names]:
        title = matrix.framework(proposal.old.pin.name).title
        yield Item(
            f"envfit knows no build of {title} from the same source that runs on "
            f"{named(unserved)}. If the CPU is enough there, set cpu = true for it in envfit.toml."
        )


def _sentence(change: _Change, matrix: Matrix) -> str:
    names = change.move.names
    take = "Use" if names == ["host"] else f"For {named(names)}, use"
    return f"{take} {stack_title(change.move.fit, matrix)}."


def _change(move: Move, proposal: Proposal, target: Target, matrix: Matrix) -> _Change:
    build = move.build
    if proposal.old.pin.is_conda:
        package = next(iter(matrix.rows(CONDA, build.name))).package
        kind, cuda = (
            ("cuda*", [f"cuda-version={minor(build.cuda)}"]) if build.cuda else ("cpu*", [])
        )
        return _Change(move, (), [f"{package}={build.version}={kind}", *cuda])
    request = Request((Requirement(build.name),), move.fit.parts[0].stack.python, proposal.packages)
    plan = assemble(move.fit, replace(request, as_of="today"), matrix)
    # A maker's wheel is for one Python, so a compiled package goes by its release alone.
    compiled = {one.name: f"{one.name}=={one.version}" for one in plan.compiled}
    lines = [compiled.get(package_of(x), x) if " @ " in x else x for x in plan.pip]
    asked = {line.name for line in proposal.packages}
    pinned = {pin.name for case in move.cases for pin in _packages(case)}
    lines += [x for x in plan.constraints if package_of(x) in pinned - {*map(package_of, lines)}]
    found = [Dependency(line, uv_tables.index_of(line, plan.indexes)) for line in lines]
    if target.tool in _RELOCK:  # the index settles the build, and one line suits every platform
        found = [one._replace(line=re.sub(r"\+[\w.]+$", "", one.line)) for one in found]
    # What stays as it is, and what the framework brings by itself, need no line.
    idle = {pin.name for pin in needs(build, plan.python, matrix)} & asked
    kept = {str(line) for case in move.cases for line in _packages(case)}
    found = [one for one in found if one.source or not (one.line in kept or one.name in idle)]
    return _Change(move, found, plan.conda if target.tool in ("conda", "pixi") else ())


def _packages(case: Case) -> Sequence[Requirement]:
    contents = case.outcome.contents
    return contents.requirements if contents else ()


def _written(
    summary: str, changes: Sequence[_Change], proposal: Proposal, target: Target, matrix: Matrix
) -> Item:
    first, pin = changes[0], proposal.old.pin
    install = ("python", "-m", "pip", "install", *_pip_words(first))
    if target.tool == "environment":
        conda = ("conda", "install", "--channel", "conda-forge", *first.conda)
        words = conda if pin.is_conda else install
        return Item(
            f"{summary} In that environment:", "", command_line(words, first.move.build.platform)
        )
    base = first.move.cases[0].outcome.contents
    if pin.build == "image" and base and base.selection.base:
        image = _successor(base.selection.base, first.move, matrix)
        return Item(f"{summary} If there is an official image of it, that is:", f"FROM {image}")
    if target.tool == "docker":
        words = ("conda", "install", "--yes", *first.conda) if pin.is_conda else install
        line = f"RUN {command_line(words, 'linux-64')}"
        return Item(f"{summary} Replace the install command at {pin.place} with:", line)
    where = f"In {target.manifest}, replace the lines for these packages with the following:"
    if target.tool == "pip":
        where = f"{where[:-1]}, and delete any nvidia-* or triton line:"
    lines = _WRITERS[target.tool](changes, target)
    return Item(f"{summary} {where}", lines.strip(), _RELOCK.get(target.tool))


def _successor(base: Base, move: Move, matrix: Matrix) -> str:
    row, build = image_row(base.name, matrix), move.build
    assert row
    tag = row.successor.format(
        version=build.version,
        cuda=build.cuda and minor(build.cuda),
        cudnn=build.cudnn and build.cudnn.major,
        last="devel" if "devel" in base.name else "runtime",
    )
    return f"{row.name}:{tag}"


def older_base(cases: Sequence[Case], matrix: Matrix) -> Iterator[Item]:
    """For the machines whose driver is too old for an image of NVIDIA's."""
    reasons = [(c, r) for c in cases for r in c.outcome.reasons if r.kind == "pinned.image-driver"]
    row = image_row(reasons[0][1].found.name, matrix) if reasons else None
    if row and row.toolkit:
        ceiling = min(
            reason.host.ceiling for _, reason in reasons if reason.host and reason.host.ceiling
        )
        names = named([name for case, _ in reasons for name in case.names])
        yield Item(
            f"For {names}, use a tag of {row.name} for CUDA {minor(ceiling)} as the base image."
        )


def _pip_words(change: _Change) -> list[str]:
    rows = {one.source["url"]: one.source for one in change.pip if one.source}
    options = (
        ("--find-links" if "format" in row else "--extra-index-url", url)
        for url, row in rows.items()
    )
    return [*(word for option in options for word in option), *(one.line for one in change.pip)]


def _pip_lines(change: _Change) -> list[str]:
    return re.sub(r"(?m)^(--\S+)\n", r"\1 ", "\n".join(_pip_words(change))).splitlines()


def _for_pip(changes: Sequence[_Change], target: Target) -> str:
    return "\n".join(_pip_lines(changes[0]))


def _for_conda(changes: Sequence[_Change], target: Target) -> str:
    (change,) = changes
    lines = ["channels:", "  - conda-forge"] if change.conda else []
    lines += ["dependencies:", *(f"  - {spec}" for spec in change.conda)]
    lines += ["  - pip:", *(f"      - {x}" for x in _pip_lines(change))] if change.pip else []
    return "\n".join(lines)


def _for_uv(changes: Sequence[_Change], target: Target) -> str:
    shared = Counter(change.platform for change in changes)
    variants = Counter(change.move.build.variant for change in changes)
    forks = []
    for change in changes:
        build = change.move.build
        extra = build.variant + f"-{build.version}" * (variants[build.variant] > 1)
        forks.append(
            Fork(change.marker, canonical_name(extra) * (shared[change.platform] > 1), change.pip)
        )
    return uv_tables.dumps(uv_tables.tables(forks))


def _versions(line: str) -> Json:
    """A requirement as a table, as Poetry and pixi write it."""
    _, extras, url, versions = re.findall(r"([\w.-]+)(?:\[(.*)\])?(?: @ (.*))?(.*)", line)[0]
    table = {"url": url} if url else {"version": versions or "*"}
    return table | ({"extras": extras.split(",")} if extras else {})


def _for_poetry(changes: Sequence[_Change], target: Target) -> str:
    dependencies: dict[str, list[Json]] = {}
    sources = {}
    for change in changes:
        for one in change.pip:
            row = _versions(one.line) | ({"source": one.source["name"]} if one.source else {})
            row |= {"markers": change.marker} if changes[1:] or one.source else {}
            dependencies.setdefault(one.name, []).append(row)
            if one.source:
                name, url = one.source["name"], one.source["url"]
                sources[name] = {"name": name, "url": url, "priority": "explicit"}
    tables = {"dependencies": dependencies} | ({"source": [*sources.values()]} if sources else {})
    return uv_tables.dumps({"tool": {"poetry": tables}})


def _for_pixi(changes: Sequence[_Change], target: Target) -> str:
    tables: Json = {"target": {}}
    for change in changes:
        specs = (spec.split("=") for spec in change.conda)
        conda = {
            name: {"version": f"{version}.*"} | ({"build": build[0]} if build else {})
            for name, version, *build in specs
        }
        pip = {
            one.name: _versions(one.line) | ({"index": one.source["url"]} if one.source else {})
            for one in change.pip
        }
        tables["target"][change.platform] = {"dependencies": conda, "pypi-dependencies": pip}
        if change.conda and (cuda := change.move.build.cuda):
            tables["system-requirements"] = {"cuda": minor(cuda)}
    is_own = target.manifest.lower().endswith("pixi.toml")
    return uv_tables.dumps(tables if is_own else {"tool": {"pixi": tables}})


_WRITERS: dict[str, Callable[[Sequence[_Change], Target], str]] = {
    "uv": _for_uv,
    "poetry": _for_poetry,
    "pixi": _for_pixi,
    "conda": _for_conda,
    "pip": _for_pip,
}
