"""What people type after `--framework`, `--python` and `--with`."""

import re
from collections.abc import Iterable
from datetime import date
from typing import Literal

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envfit.credentials import redact
from envfit.errors import InputError, did_you_mean
from envfit.explain.commands import spec
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.model.indexes import FLAG, FurtherIndex
from envfit.model.requirement import TYPED, Requirement
from envfit.model.versions import canonical_name, package_of

_SPEC = re.compile(r"([a-z][a-z0-9._-]*) ?(\[[a-z0-9,_ -]*\])?(.*)", re.DOTALL)
_LONGEST = 200


def read_frameworks(texts: Iterable[str], matrix: Matrix) -> tuple[Requirement, ...]:
    """One per framework: limits on the same one add up."""
    found: dict[str, Requirement] = {}
    for text in texts:
        wanted = read_framework(text, matrix)
        module = matrix.frameworks[wanted.name].module
        if earlier := found.get(module):
            variants = {earlier.variant, wanted.variant} - {""}
            if earlier.name != wanted.name or len(variants) > 1:
                raise InputError(f"{spec(earlier)} and {spec(wanted)} cannot share an environment.")
            versions = earlier.versions & wanted.versions
            wanted = Requirement(wanted.name, versions, earlier.variant or wanted.variant)
        found[module] = wanted
    return tuple(found.values())


def read_framework(text: str, matrix: Matrix) -> Requirement:
    """`tf`, `torch<2`, `tensorflow-gpu==1.15`, `jax[cuda12]`, `torch==2.7.1+cu118`."""
    match = _SPEC.fullmatch(text.strip().lower()) if len(text) <= _LONGEST else None
    if not match:
        raise InputError(f"{text[:_LONGEST]!r} is not a framework such as torch or 'torch<2'.")
    package, extras, limits = match[1], (match[2] or "").replace(" ", ""), match[3].strip()
    name = matrix.framework(package).framework
    variant = _variant_of_package(canonical_name(package) + extras, name, matrix)

    versions, plus, label = limits.partition("+")
    if plus and not any(label == build.version.local for build in matrix.builds(name)):
        variants = {build.variant for build in matrix.builds(name)}
        if label not in variants:
            raise InputError(f"{name} has no build {label!r}.", hint=did_you_mean(label, variants))
        limits, variant = versions, label
    return Requirement(name, _versions(limits, text, "2.5 or '>=2.5,<2.8'"), variant)


def _variant_of_package(package: str, framework: str, matrix: Matrix) -> str:
    """The one variant, if it is one, that a name such as `tensorflow-cpu` installs."""
    about = matrix.frameworks[framework]
    if package == framework or package in about.aliases:
        return ""
    builds = matrix.builds(framework)
    variants = {b.variant for b in builds if any(p.startswith(f"{package}==") for p in b.pip)}
    return variants.pop() if len(variants) == 1 else ""


def read_python(text: str) -> SpecifierSet:
    """`3.9`, or a range. envfit chooses no finer than the minor release."""
    limits = text.strip().lower().removeprefix("python")
    if exact := re.fullmatch(r"\s*=*\s*(\d\.\d\d?)(?:\.(?:\d+|\*))?", limits):
        return SpecifierSet(f"=={exact[1]}.*")
    if not limits.strip().startswith(("<", ">", "!", "~", "=")) or len(text) > _LONGEST:
        raise InputError(f"{text[:_LONGEST]!r} is not a Python version such as 3.11.")
    return _versions(limits, text, "3.11")


def read_day(text: str) -> date | Literal["today"]:
    if text.strip().lower() == "today":
        return "today"
    try:
        year, month, day = re.split(r"[-/.]", text.strip())
        if len(year) == 4:  # any other order is ambiguous
            return date(int(year), int(month), int(day))
    except (ValueError, OverflowError):
        pass
    raise InputError(f"{text[:_LONGEST]!r} is not a date such as 2020-06-30, or 'today'.")


def _versions(limits: str, text: str, example: str) -> SpecifierSet:
    """As people mean it: `2.2`, `=2.2` and `==2.2` all stand for any 2.2.x."""
    parts = []
    for part in filter(None, map(str.strip, re.sub("===+", "==", limits).split(","))):
        part = re.sub(r"^(?:=|@|(?=\d))(?!=)", "==", part)
        short = re.fullmatch(r"[=!]= *\d+(\.\d+)?", part)
        parts.append(f"{part}.*" if short else part)
    try:
        return SpecifierSet(",".join(parts))
    except InvalidSpecifier:
        raise InputError(f"Cannot read the version in {text!r}; write it like {example}.") from None


def read_packages(
    texts: Iterable[str], matrix: Matrix
) -> tuple[list[str], tuple[Requirement, ...]]:
    """The values of `--with`: those that are frameworks, which must be fitted, and the others."""
    frameworks, others = [], []
    for text in texts:
        from packaging.requirements import InvalidRequirement
        from packaging.requirements import Requirement as Pep508

        try:
            requirement = Pep508(re.sub("===+", "==", text.strip()))
        except InvalidRequirement:
            shown = redact(text)[:_LONGEST]
            raise InputError(f"{shown!r} is not a requirement such as 'numpy<2'.") from None
        if not str(requirement).isprintable():
            raise InputError(f"The requirement on {requirement.name} has a control character.")
        if redact(text) != text:
            raise InputError(
                f"The URL of {requirement.name} contains credentials, which would end up in "
                "generated files.",
                hint="Keep them in ~/.netrc or a keyring.",
            )
        about = matrix.find_framework(requirement.name)
        name = canonical_name(requirement.name)
        if about and name not in about.aliases and not (requirement.url or requirement.marker):
            frameworks.append(str(requirement))
        else:
            others.append(_typed(str(requirement)))
    return frameworks, tuple(others)


def is_compiled(text: str, matrix: Matrix) -> bool:
    name = package_of(text.strip())
    return not matrix.find_framework(name) and name in known_names(matrix).compiled


def read_names(texts: Iterable[str], flag: str) -> tuple[str, ...]:
    """Of packages, extras or groups. One value may list several."""
    words = re.findall(r"[^,\s]+", texts if isinstance(texts, str) else ",".join(texts))
    if bad := [word for word in words if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", word, re.ASCII)]:
        raise InputError(
            f"{flag} takes a plain name, and {redact(bad[0])[:_LONGEST]!r} is not one."
        )
    return tuple(sorted(set(map(canonical_name, words))))


def read_index(text: str) -> FurtherIndex:
    """`NAME=URL`. A folder may stand for the address."""
    found = re.fullmatch(r"\s*([A-Za-z0-9][\w.-]*)\s*=\s*(\S.*?)\s*", text, re.ASCII)
    if not (found and found[2].isprintable()) or found[1].lower() == "pypi":
        raise InputError(
            f"The index {redact(text)[:_LONGEST]!r} is not of the form NAME=URL.",
            hint=f"For example: {FLAG} lab=https://lab.example/simple. For PyPI, use --mirror.",
        )
    return FurtherIndex(found[1].lower(), found[2], FLAG)


def _typed(text: str) -> Requirement:
    from envfit.projects.files.declared import Declared

    read = Declared()
    read.require(text, TYPED)
    found = (*read.dependencies, *(local.dependency for local in read.locals))
    return next(iter(found), Requirement(package_of(text), place=TYPED))._replace(written=text)
