"""A Dockerfile, or the name of an image. Its commands are read, and none is run."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envfit.checker.targets.lists import SIZE_LIMIT, Listing
from envfit.checker.targets.pinned import Base, Pinned, Reading, Selection, Target, release
from envfit.errors import InputError, UndecidedError
from envfit.files import read_text
from envfit.matrices import Matrix
from envfit.matrices.tables.builds import IMAGE, Image
from envfit.model.platforms import Platform
from envfit.model.requirement import Place
from envfit.projects.files import conda, requirements
from envfit.projects.files.declared import Declared

_INSTALL = re.compile(
    r"(?:^|[\s/])(?:(?P<pip>pip[\d.]* +(?:install|sync))"
    r"|(?P<conda>(?:conda|mamba|micromamba) +(?:env +)?(?:install|create|update))"
    r"|(?P<tool>uv|poetry|pixi) +(?:sync|install))\b(?P<words>.*)"
)
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")
_UV_OPTIONS = {"--index": "--extra-index-url", "--default-index": "--index-url"}
_WITH_VALUE = re.compile(
    r"-[cefinprt]|--(name|prefix|channel|file|requirement|constraint|editable|target|python|index|"
    r"default-index|find-links|(extra-)?index-url|trusted-host|no-binary|only-binary|cache-dir|"
    r"timeout|retries|extra|group|index-strategy|torch-backend|\w+-option|config-settings)"
)
_HEREDOC = re.compile(r"<<-?([\"']?)(\w+)\1")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})")
# Reads another tool's lock.
Reader = Callable[[Path, Reading], Target]


def image_row(name: str, matrix: Matrix) -> Image | None:
    repository = re.sub(r"^(?:docker://|[\w.-]+\.\w+/|library/)+|[:@][^/]*$", "", name.lower())
    return next((row for row in matrix.rows(IMAGE) if row.name == repository), None)


def read_image(name: str, reading: Reading) -> Target:
    return Target(name, "image", _from(name, Place(name), reading).select, contained=True)


def _from(name: str, place: Place, reading: Reading) -> Listing:
    row = image_row(name, reading.matrix)
    tag = name.lower().partition("@")[0].rpartition("/")[2].partition(":")[2]
    found = re.match(row.tag, tag) if row else None
    if row is None or found is None:
        if row and row.name == "python":
            return Listing(reading, base=Base(name, place))
        own = [Pinned(row.package, None, place)] if row and row.package else []
        return Listing(reading, own, Base(name, place, known=False))
    parts = found.groupdict()
    version, cuda = (release(parts.get(key)) for key in ("version", "cuda"))
    if row.base_cuda and version and parts.get("gpu"):
        cuda = next((own for versions, own in row.base_cuda if version in versions), None)
    if python := release(parts.get("python")):
        reading = reading._replace(pythons=(python,))
    packages = [Pinned("cudatoolkit", cuda, place, channel="")] if cuda and row.toolkit else []
    if parts.get("cudnn") is not None and row.toolkit:
        packages.append(Pinned("cudnn", release(parts["cudnn"]), place, channel=""))
    if row.package and version:
        label = f"+cu{cuda.major}{cuda.minor}" if cuda and row.labelled else ""
        package = row.package if cuda or not row.cpu_package else row.cpu_package
        packages.append(Pinned(package, release(f"{version}{label}"), place, build="image"))
    demands = cuda if re.search(row.demanding, tag) else None
    return Listing(reading, packages, Base(name, place, demands))


def read(text: str, path: Path, reading: Reading, read_lock: Reader) -> Target:
    stages = _Stages(path, reading, read_lock)
    for number, word, rest, documents in _instructions(text):
        stages.follow(word, rest, documents, Place(str(path), number))
    if stages.current is None:
        raise InputError(f"{path} has no FROM line.")
    if stages.lock is None:
        return Target(str(path), "docker", stages.current.select, str(path))
    lock, listing = stages.lock, stages.current

    def select(platform: Platform) -> list[Selection]:
        # A lock is installed into an environment of its own, over the image's libraries.
        libraries = tuple(one for one in listing.packages if one.channel == "")
        found = lock.select(platform)
        return [replace(s, packages=(*libraries, *s.packages), base=listing.base) for s in found]

    return replace(lock, name=str(path), select=select)


def _instructions(text: str) -> Iterator[tuple[int, str, str, list[str]]]:
    """Each with its line, and its here-documents."""
    lines = enumerate(text.split("\n"), 1)
    first, parts = 0, []
    for number, raw in lines:
        if not raw.strip() or raw.lstrip().startswith("#"):
            continue
        first = first or number
        parts.append(raw.rstrip().removesuffix("\\"))
        if raw.rstrip().endswith("\\"):
            continue
        word, rest = [*"".join(parts).split(None, 1), "", ""][:2]
        documents = []
        for _, end in _HEREDOC.findall(rest) if word.upper() in ("RUN", "COPY") else ():
            body = iter(lambda: next(lines, (0, end))[1].strip(), end)  # noqa: B023
            documents.append("\n".join(body))
        yield first, word.upper(), rest, documents
        first, parts = 0, []


class _Stages:
    def __init__(self, path: Path, reading: Reading, read_lock: Reader) -> None:
        self._path, self._reading, self._read_lock = path, reading, read_lock
        self._named: dict[str, Listing] = {}
        self._values: dict[str, str] = {}
        # By their names in the image: the files that were copied, and those written in place.
        self._copied: dict[str, str] = {}
        self._written: dict[str, str] = {}
        self.current: Listing | None = None
        self.lock: Target | None = None

    def follow(self, word: str, rest: str, documents: list[str], place: Place) -> None:
        rest = self._filled(rest)
        words = [one for one in _words(rest) if not one.startswith("--")] or [""]
        if word in ("ARG", "ENV"):
            pairs = (one.partition("=")[::2] for one in words if "=" in one)
            self._values |= pairs if "=" in words[0] else [(words[0], " ".join(words[1:]))]
        elif word == "FROM":
            earlier = self._named.get(words[0].lower())
            self.current = replace(earlier) if earlier else _from(words[0], place, self._reading)
            self._named |= dict.fromkeys((str(len(self._named)), *words[2:]), self.current)
            self._named = {name.lower(): stage for name, stage in self._named.items()}
        elif self.current and word in ("COPY", "ADD"):
            self._copy(self.current, rest, words, documents)
        elif self.current and word == "RUN":
            script = "\n".join(map(self._filled, documents)).replace("\\\n", " ")
            command = shlex.join(_words(rest)) if rest.startswith("[") else f"{rest}\n{script}"
            for one in filter(None, map(_INSTALL.search, re.split(r"&&|\|\||;\s|\n", command))):
                self._install(self.current, one, place)

    def _filled(self, text: str) -> str:
        return _VARIABLE.sub(lambda m: self._values.get(m[1] or m[2]) or m[3] or m[0], text)

    def _copy(self, stage: Listing, rest: str, words: list[str], documents: list[str]) -> None:
        name = words[-1].rpartition("/")[2]
        origin = re.search(r"--from=(\S+)", rest)
        if documents:
            self._written[name] = documents[0]
        elif origin and (other := self._named.get(origin[1].lower())):
            # What another stage installed is taken to be what is copied from it.
            stage.add(
                one for one in other.packages if not other.base or one.place != other.base.place
            )
        else:
            self._copied |= {source.rpartition("/")[2]: source for source in words[:-1]}
            self._copied[name] = words[0]

    def _install(self, stage: Listing, command: re.Match[str], place: Place) -> None:
        pairs = list(_arguments(_words(command["words"])))
        if command["tool"]:
            extras, groups = (tuple(v for o, v in pairs if o == k) for k in ("--extra", "--group"))
            reading = stage.reading._replace(extras=extras, groups=groups)
            self.lock = self._read_lock(self._file(f"{command['tool']}.lock", place), reading)
        elif command["conda"]:
            for name in (value for option, value in pairs if option in ("-f", "--file")):
                stage.add_text(*self._text(name, place))
            specs = []
            for spec in (value for option, value in pairs if not option):
                with suppress(InputError):
                    specs.append(conda.parse_spec(spec, place))
            stage.add_conda(specs, [v for option, v in pairs if option in ("-c", "--channel")])
        else:
            self._pip(stage, pairs, place)

    def _pip(self, stage: Listing, pairs: list[tuple[str, str]], place: Place) -> None:
        declared = Declared()
        for variable, option in (("INDEX_URL", "-i"), ("EXTRA_INDEX_URL", "--extra-index-url")):
            values = (self._values.get(f"{tool}_{variable}") for tool in ("PIP", "UV"))
            pairs = [*pairs, *((option, value) for value in values if value)]
        for option, value in pairs:
            option = _UV_OPTIONS.get(option, option)
            if option == "--torch-backend" and value != "auto":
                option, value = "--extra-index-url", f"/{value}"
            if option in _INDEX_OPTIONS:
                requirements.add_lines(declared, [(place, f"{option} {value}")])
            elif option in ("-r", "--requirement", "-c", "--constraint") or value.endswith(".txt"):
                self._include(declared, value, option in ("-c", "--constraint"), place)
            elif not option:
                with suppress(InputError):  # a redirection, or a variable that has no value
                    declared.require(re.sub(r"[<>=!~]=?\S*\$.*", "", value), place)
        stage.add_pip(declared, Path())

    def _include(self, declared: Declared, name: str, constraint: bool, place: Place) -> None:
        if (text := self._written.get(name.rpartition("/")[2])) is None:
            flag = "-c" if constraint else "-r"
            requirements.add_lines(declared, [(place, f"{flag} {self._file(name, place)}")])
        else:
            requirements.add_lines(
                declared, ((place, x) for _, x in requirements.logical_lines(text))
            )

    def _text(self, name: str, place: Place) -> tuple[str, Path]:
        if (text := self._written.get(name.rpartition("/")[2])) is not None:
            return text, self._path.with_name(name.rpartition("/")[2])
        path = self._file(name, place)
        return read_text(path, SIZE_LIMIT), path

    def _file(self, name: str, place: Place) -> Path:
        """The build's context is the Dockerfile's folder, or the one above it."""
        parts = name.strip("/").split("/")
        names = [
            self._copied.get(parts[-1], name),
            *("/".join(parts[n:]) for n in range(len(parts))),
        ]
        folders = (self._path.parent, self._path.parent / "..")
        paths = (folder / one.lstrip("/") for folder in folders for one in names)
        if found := next(filter(Path.is_file, paths), None):
            return found
        raise UndecidedError(f"{place} installs from {name}, which is not beside it.")


def _words(text: str) -> list[str]:
    with suppress(ValueError, RecursionError):
        return list(map(str, json.loads(text))) if text.startswith("[") else shlex.split(text)
    return text.split()


def _arguments(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each value, after its option if it has one."""
    rest = iter(words)
    for word in rest:
        option, equals, value = word.partition("=")
        if not word.startswith("-"):
            yield "", word
        elif _WITH_VALUE.fullmatch(option):
            yield option, value if equals else next(rest, "")
