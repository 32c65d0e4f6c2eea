"""Whether the packages that a receipt records are an answer to a plan."""

from collections.abc import Iterable, Iterator
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from envfit.indexes.records import Resolution
from envfit.model.plan import Plan
from envfit.model.versions import canonical_name, minor, package_of


def answers(recorded: Resolution, plan: Plan, site: Path) -> bool:
    """Asks no index. `site` holds the packages, whose metadata tells what their extras bring."""
    python = next((package.version for package in recorded.conda if package.name == "python"), "")
    limits = (line for line in plan.constraints if _version(package_of(line), recorded))
    return (
        python.startswith(f"{minor(plan.python)}.")
        and all(_has_conda(spec, recorded) for spec in plan.conda)
        and all(_has(line, recorded, site, python) for line in (*plan.pip, *limits))
    )


def _version(name: str, recorded: Resolution) -> str | None:
    conda = {canonical_name(package.name): package.version for package in recorded.conda}
    return (conda | {package.name: package.version for package in recorded.pip}).get(name)


def _has_conda(spec: str, recorded: Resolution) -> bool:
    from rattler import BuildString, MatchSpec, PackageRecord

    return any(
        MatchSpec(spec).matches(
            PackageRecord(p.name, p.version, BuildString(p.build), p.build_number, p.subdir)
        )
        for p in recorded.conda
    )


def _has(line: str, recorded: Resolution, site: Path, python: str) -> bool:
    try:
        wanted = Requirement(line)
    except InvalidRequirement:  # a path or an address, with no name
        return line.removeprefix("-e ") in _addresses(recorded)
    if wanted.url:
        return wanted.url in _addresses(recorded)
    markers = {"python_version": python.rpartition(".")[0], "python_full_version": python}
    if wanted.marker and not wanted.marker.evaluate(markers):
        return True
    return all(
        (version := _version(canonical_name(one.name), recorded)) is not None
        and one.specifier.contains(version, prereleases=True)
        for one in (wanted, *_extras(wanted, site, markers))
    )


def _addresses(recorded: Resolution) -> Iterable[str]:
    """Each as it was resolved, and a repository also as it was asked for."""
    for package in recorded.pip:
        yield package.url
        if package.url.startswith("git+"):
            address, mark, folder = package.url.partition("#")
            asked = filter(None, (address.rpartition("@")[0], package.revision))
            yield "@".join(asked) + mark + folder


def _extras(wanted: Requirement, site: Path, markers: dict[str, str]) -> Iterator[Requirement]:
    for installed in distributions(name=wanted.name, path=[str(site)]) if wanted.extras else ():
        for one in map(Requirement, installed.requires or ()):
            asked = (markers | {"extra": extra} for extra in wanted.extras)
            if one.marker and any(map(one.marker.evaluate, asked)):
                yield one
