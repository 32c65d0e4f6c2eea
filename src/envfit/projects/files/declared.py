"""What one file declares, and the single requirement that every kind of file is made of."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement
from packaging.requirements import Requirement as Pep508
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envfit.credentials import HIDDEN, redact
from envfit.errors import InputError
from envfit.model.indexes import FurtherIndex
from envfit.model.project import IndexLine, LeftOut
from envfit.model.requirement import Place, Requirement
from envfit.model.versions import canonical_name

LINE_LIMIT = 2_000
COUNT_LIMIT = 2_000
_SHOWN = 120
_TOKEN = (
    "the URL has a token, which would end up in generated files. Keep the login in ~/.netrc, or "
    "name the index"
)
_NAME = r"[A-Za-z0-9][\w.-]*"
_ADDRESS = re.compile(
    rf"(?:(?P<name>{_NAME})\s*(?:\[(?P<extras>[^\]]*)\])?\s*@\s*)?"
    r"(?P<url>[a-z][a-z0-9+.-]*://\S+?|(?:file:|git\+git@)\S+?)(?:\s*;\s*(?P<marker>.+))?",
    re.ASCII | re.IGNORECASE,
)
_PATH = re.compile(
    rf"(?:(?P<name>{_NAME})\s*@\s*)?"
    r"(?P<path>(?:[./\\~]|[A-Za-z]:[/\\]|[\w.-]+[/\\])[^;\[]*|[^\s=<>]+\.(?:whl|zip|tar\.gz))"
    r"(?:\[(?P<extras>[^\]]*)\])?\s*(?:;(?P<marker>.*))?",
    re.IGNORECASE,
)
_LOCAL = re.compile(r"(?<=\w)(?:\.\*)?\+([\w.]+)")


class Include(NamedTuple):
    """Another file whose lines count as this one's."""

    path: str
    place: Place
    constraint: bool = False
    # Whether it only seems to be one, so that it may be absent.
    guessed: bool = False


class Local(NamedTuple):
    """A package that is given as a path on the author's machine."""

    path: str
    dependency: Requirement


@dataclass
class Declared:
    dependencies: list[Requirement] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    includes: list[Include] = field(default_factory=list)
    locals: list[Local] = field(default_factory=list)
    # One that is a folder is relative to the file.
    indexes: list[IndexLine] = field(default_factory=list)
    # The optional parts that it names, each with those that it includes.
    groups: dict[str, list[str]] = field(default_factory=dict)

    def index(
        self, place: Place, address: str, option: str = "", *, flat: bool = False, **more: Any
    ) -> None:
        """`more` are fields of `FurtherIndex`."""
        if len(address) > LINE_LIMIT or not address.isprintable():
            raise broken(place, f"{shown(address)!r} is not the address of an index")
        unnamed = FurtherIndex.unnamed(address, str(place), flat=flat)
        self.indexes.append(
            IndexLine(place, shown(f"{option} {address}"), replace(unnamed, **more))
        )

    def leave(self, place: Place, text: str, why: str) -> None:
        self.left_out.append(LeftOut(place, shown(text), why))

    def require(
        self, text: str, place: Place, *, group: str = "", marker: str = "", editable: bool = False
    ) -> None:
        """Add a requirement, an address or a path. `marker` is a further condition on it."""
        text = text.strip()
        if len(text) > LINE_LIMIT:
            raise broken(place, f"a requirement is over the limit of {LINE_LIMIT} characters")
        if len(self.dependencies) + len(self.locals) >= COUNT_LIMIT:
            raise broken(place, f"the file is over the limit of {COUNT_LIMIT:,} requirements")
        base = Requirement("", place=place, written=shown(text), group=group, editable=editable)
        if address := _ADDRESS.fullmatch(text):
            self._address(
                address, base._replace(marker=marker_of(place, address["marker"], marker))
            )
        elif path := _PATH.fullmatch(text):
            base = base._replace(marker=marker_of(place, path["marker"], marker))
            self.locals.append(
                Local(path["path"].strip(), _named(base, path["name"], path["extras"]))
            )
        elif re.search(r"===(?!\s*[\d.]+(\+[\w.]+)?\s*(;|$))", text):
            self.leave(place, text, "no index has such a version")
        else:
            self.dependencies.append(_requirement(text, base, marker))

    def python(self, text: str, place: Place) -> None:
        try:
            versions = SpecifierSet(re.sub("===+", "==", text))
        except InvalidSpecifier as error:
            raise broken(place, f"{shown(text)!r} is not a range of Pythons") from error
        self.dependencies.append(
            Requirement("python", versions, place=place, written=f"python{versions}")
        )

    def _address(self, match: re.Match[str], base: Requirement) -> None:
        public = redact(match["url"])
        url, _, fragment = public.partition("#")
        parts = dict(part.partition("=")[::2] for part in fragment.split("&") if part)
        egg = re.match(rf"({_NAME}?)(?:-\d.*|\[(.*)\].*|[=<>].*)?$", parts.pop("egg", ""), re.ASCII)
        base = _named(base, match["name"], match["extras"])
        if egg and not base.name:
            base = _named(base, egg[1], egg[2])
        base = with_wheel(base, unquote(url.partition("?")[0].rpartition("/")[2]))
        if url.lower().startswith("file:"):
            self.locals.append(Local(unquote(re.sub(r"(?i)^file:(//)?(/(?=\w:))?", "", url)), base))
            return
        if HIDDEN in url or ("?" in match["url"]) != ("?" in public) or not url.isprintable():
            self.leave(base.place, match[0], _TOKEN)
            return
        # pip once took scp's form, and GitHub has switched the git protocol off.
        url = re.sub(r"^git\+git@([^:/]+):", r"git+ssh://git@\1/", url)
        url = re.sub(r"^(?:git\+)?git://(?=github\.com/)", "git+https://", url)
        if public != match["url"]:
            self.leave(base.place, "credentials", "they would end up in generated files")
        kept = "&".join(f"{key}={parts[key]}" for key in ("subdirectory", "sha256") if key in parts)
        self.dependencies.append(base._replace(url=url + (f"#{kept}" if kept else "")))


def with_wheel(dependency: Requirement, filename: str) -> Requirement:
    """`dependency` with what the name of its file tells, if that is a wheel."""
    try:
        name, version, _, _ = parse_wheel_filename(filename)
    except InvalidWheelFilename:
        return dependency
    versions = SpecifierSet(f"=={version.public}")
    return dependency._replace(name=name, versions=versions, variant=version.local or "")


def _named(base: Requirement, name: str | None, extras: str | None) -> Requirement:
    names = sorted(map(canonical_name, re.findall(_NAME, extras or "", re.ASCII)))
    return base._replace(name=canonical_name(name or ""), extras=tuple(names))


def _requirement(text: str, base: Requirement, further: str) -> Requirement:
    wanted, _, marker = text.partition(";")
    local = _LOCAL.search(wanted)
    # Old pip took `>=1.2.*` and `>=1.2+cu110`, and so old files have them.
    wanted = re.sub(r"([<>]=?\s*[\d.]+?)\.\*", r"\1", _LOCAL.sub("", wanted))
    try:
        requirement = Pep508(re.sub("===+", "==", wanted.lower()))
        if requirement.url:
            raise InvalidRequirement(wanted)
    except InvalidRequirement as error:
        hint = "To pin a version, write '=='." if re.match(rf"{_NAME}\s*=?\s*\d", text) else ""
        raise broken(base.place, f"{base.written!r} is not a requirement", hint) from error
    return _named(base, requirement.name, ",".join(requirement.extras))._replace(
        versions=SpecifierSet(",".join(sorted(map(str, requirement.specifier)))),
        marker=marker_of(base.place, marker, further),
        variant=local[1].lower() if local else "",
    )


def marker_of(place: Place, *conditions: str | None) -> str:
    """All the conditions as one marker, in its usual spelling."""
    parts = [part.strip() for part in conditions if part and part.strip()]
    if not parts:
        return ""
    text = " and ".join(f"({part})" for part in parts)
    text = re.sub(r"""("[^"]*"|'[^']*')|[^"']+""", lambda m: m[1] or m[0].lower(), text)
    try:
        marker = str(Pep508(f"x; {text}").marker)
    except (InvalidRequirement, RecursionError) as error:
        raise broken(place, f"{shown(parts[0])!r} is not an environment marker") from error
    if not marker.isprintable():
        raise broken(place, "a marker has a control character")
    return marker


def shown(text: str) -> str:
    """A line as messages may quote it: short, and with no secret."""
    text = redact(" ".join(text[:LINE_LIMIT].split()))
    return text if len(text) <= _SHOWN else f"{text[: _SHOWN - 3]}..."


def broken(place: Place, problem: str, hint: str = "") -> InputError:
    return InputError(f"{place}: {problem}.", hint=hint)
