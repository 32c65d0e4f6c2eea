"""`pyproject.toml`: the standard's tables, Poetry's and uv's."""

import re
from typing import Any, TypeVar

import tomli
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envfit.model.requirement import Place
from envfit.model.versions import canonical_name
from envfit.projects.files.declared import LINE_LIMIT, Declared, Include, Local, broken, shown

T = TypeVar("T")
Table = dict[str, Any]
# In the place of a path, for a member of a uv workspace: its name tells which.
WORKSPACE = "<workspace>"
_KINDS: dict[type, str] = {dict: "a table", list: "a list", str: "text in quotes"}


def read(text: str, file: str) -> Declared:
    reader = Reader(text, file)
    reader.standard()
    reader.poetry()
    reader.uv()
    reader.indexes()
    return reader.declared


class Reader:
    """A TOML file whose mistakes are told with their line."""

    def __init__(self, text: str, file: str) -> None:
        try:
            self.document: Table = tomli.loads(text)
        except tomli.TOMLDecodeError as error:
            place = Place(file, error.lineno)
            raise broken(place, f"this is not valid TOML: {error.msg}") from error
        except RecursionError as error:
            raise broken(Place(file, 1), "this is nested too deeply") from error
        self.text, self.file = text, file
        self.declared = Declared()
        # The packages that each index is to serve, by its name.
        self.ties: dict[str, set[str]] = {}

    def place(self, word: str, under: str = "") -> Place:
        """Where a key or a string is, from the first line that holds `under`: TOML forgets."""
        start = re.search(re.escape(under), self.text, re.IGNORECASE)
        word = re.escape(re.split(r"[\"'\\]", word)[0])
        pattern = re.compile(rf"""["']{word}["'\\]|^[ \t]*{word}\s*=""", re.I | re.M)
        found = pattern.search(self.text, start.start() if start else 0) or start
        return Place(self.file, self.text.count("\n", 0, found.start() if found else 0) + 1)

    def expect(self, value: Any, kind: type[T], key: str) -> T:
        if not isinstance(value, kind):
            raise broken(self.place(key), f"{shown(key)!r} must be {_KINDS[kind]}")
        return value

    def get(self, path: str, kind: type[T], table: Table | None = None) -> T:
        """The value at a dotted path, in any letter case; an empty one if there is none."""
        value, parent = self.document if table is None else table, ""
        for key in path.split("."):
            keys = {name.lower(): item for name, item in self.expect(value, dict, parent).items()}
            if key not in keys:
                return kind()
            value, parent = keys[key], key
        return self.expect(value, kind, parent)

    def require_all(self, lines: Any, key: str, group: str = "") -> None:
        sources = {canonical_name(k): v for k, v in self.get("tool.uv.sources", dict).items()}
        for item in self.expect(lines, list, key):
            if isinstance(item, dict) and group:
                included = canonical_name(self.get("include-group", str, item))
                self.declared.groups.setdefault(group, []).append(included)
                continue
            line = self.expect(item, str, key)
            name = re.split(r"[^\w.-]", line.strip())[0]
            source = sources.get(canonical_name(name))
            place = self.place(line, key)
            if isinstance(source, dict) and source.get("workspace"):
                self.declared.require(line, place, group=group)
                member = self.declared.dependencies.pop()._replace(versions=SpecifierSet())
                self.declared.locals.append(Local(WORKSPACE, member))
            elif isinstance(source, dict) and (address := self.address(source)):
                marker = line.partition(";")[2]
                self.declared.require(f"{name} @ {address}", place, group=group, marker=marker)
            else:
                self.declared.require(line, place, group=group)

    def standard(self) -> None:
        if python := self.get("project.requires-python", str):
            self.declared.python(python, self.place("requires-python"))
        self.require_all(self.get("project.dependencies", list), "dependencies")
        for table in ("project.optional-dependencies", "dependency-groups"):
            for group, lines in self.get(table, dict).items():
                self.require_all(lines, group, canonical_name(group))
        dynamic = self.get("tool.setuptools.dynamic.dependencies", dict).get("file", [])
        for path in dynamic if isinstance(dynamic, list) else [dynamic]:
            self.declared.includes.append(Include(str(path), self.place(str(path))))

    def uv(self) -> None:
        first = len(self.declared.dependencies)
        self.require_all(self.get("tool.uv.constraint-dependencies", list), "constraint-dep")
        limits = self.declared.dependencies[first:]
        self.declared.dependencies[first:] = [limit._replace(constraint=True) for limit in limits]
        for line in map(str, self.get("tool.uv.override-dependencies", list)):
            first = len(self.declared.dependencies)
            self.declared.require(line, self.place(line, "override-dep"))
            own = self.declared.dependencies[first:]
            self.declared.dependencies[first:] = [one._replace(override=True) for one in own]

    def indexes(self) -> None:
        """uv's and Poetry's, with the packages that are tied to each."""
        for name, value in self.get("tool.uv.sources", dict).items():
            for source in value if isinstance(value, list) else [value]:
                self.tie(name, self.get("index", str, self.expect(source, dict, name)))
        named = {dependency.name for dependency in self.declared.dependencies}
        for row in self.get("tool.uv.index", list) + self.get("tool.poetry.source", list):
            row = self.expect(row, dict, "index")
            url, name = self.get("url", str, row), self.get("name", str, row).lower()
            tied = tuple(sorted(self.ties.pop(name, ())))
            flags = {key for key in row if row[key] is True} | {self.get("priority", str, row)}
            # uv routes only what is asked for outright, so any other needs the index to outrank.
            explicit = "explicit" in flags and named.issuperset(tied)
            role = "default" if "default" in flags else "explicit" if explicit else "outranks"
            more: Table = {"name": _index_name(name)} if name else {}
            flat = row.get("format") == "flat"
            self.declared.index(
                self.place(url or name), url, flat=flat, role=role, packages=tied, **more
            )
        for name, packages in self.ties.items():  # the user's settings may know its address
            more = {"name": _index_name(name), "packages": tuple(sorted(packages))}
            self.declared.index(self.place(name), "", role="explicit", **more)
        for key, flat in (("extra-index-url", False), ("find-links", True)):
            for url in map(str, self.get(f"tool.uv.{key}", list)):
                self.declared.index(self.place(url), url, flat=flat)

    def tie(self, package: str, index: str) -> None:
        if index:
            self.ties.setdefault(index.lower(), set()).add(canonical_name(package))

    def poetry(self) -> None:
        tables = {
            "": self.get("tool.poetry.dependencies", dict),
            "dev": self.get("tool.poetry.dev-dependencies", dict),
        }
        for group, content in self.get("tool.poetry.group", dict).items():
            tables[group] = self.get("dependencies", dict, self.expect(content, dict, group))
        for group, table in tables.items():
            for name, value in table.items():
                place = self.place(name, f"{group}{'' if group else 'poetry.dependencies'}")
                for item in value if isinstance(value, list) else [value]:
                    details = item if isinstance(item, dict) else {"version": item}
                    self.poetry_dependency(name, details, place, group)

    def poetry_dependency(self, name: str, details: Table, place: Place, group: str) -> None:
        versions = _poetry_range(self.get("version", str, details), place)
        if name.lower() == "python":
            self.declared.python(versions, place)
            return
        pythons = SpecifierSet(_poetry_range(self.get("python", str, details), place))
        platform = self.get("platform", str, details)
        conditions = [
            *(f"python_version {c.operator} '{c.version}'" for c in sorted(pythons, key=str)),
            platform and f"sys_platform == '{platform}'",
            self.get("markers", str, details),
        ]
        extras = ",".join(map(str, self.get("extras", list, details)))
        address = self.address(details)
        self.tie(name, self.get("source", str, details))
        self.declared.require(
            f"{name} @ {address}" if address else f"{name}[{extras}]{versions}".replace("[]", ""),
            place,
            group=group or ("optional" if details.get("optional") else ""),
            marker=" and ".join(f"({condition})" for condition in conditions if condition),
        )

    def address(self, source: Table) -> str:
        """Poetry and uv describe a repository, an archive or a path with the same keys."""
        git, url, path, folder, *revisions = (
            self.get(key, str, source)
            for key in ("git", "url", "path", "subdirectory", "rev", "tag", "branch")
        )
        if path:
            return f"file:{path.replace(' ', '%20')}"
        revision = next((f"@{revision}" for revision in revisions if revision), "")
        address = f"git+{git.removeprefix('git+')}{revision}" if git else url
        return address + (f"#subdirectory={folder}" if address and folder else "")


def _index_name(name: str) -> str:
    return re.sub(r"[^a-z0-9._]+", "-", name).strip("-._") or "index"


def _poetry_range(text: str, place: Place) -> str:
    """Poetry's `^1.2`, `~1.2` and `a || b` in PEP 440."""
    if len(text) > LINE_LIMIT:
        raise broken(place, f"a range is over the limit of {LINE_LIMIT} characters")
    options = []
    for option in re.split(r"\|\|?", text):
        clauses = re.findall(r"([<>=!~^]*)\s*([^\s,<>=~^]+)", option)
        options.append(",".join(_poetry_clause(*clause) for clause in clauses if clause[1] != "*"))
    try:
        ranges = [SpecifierSet(re.sub(r"\+[\w.]+", "", option)).to_range() for option in options]
    except InvalidSpecifier as error:
        raise broken(place, f"{shown(text)!r} is not a range of versions") from error
    if len(options) == 1:
        return options[0]
    union = ranges[0]
    for other in ranges[1:]:
        union |= other
    # PEP 440 cannot write every union. The last range of one is the newest, by custom.
    return str(union.to_specifier_set() or options[-1])


def _poetry_clause(operator: str, version: str) -> str:
    release = re.match(r"\d{1,9}(\.\d{1,9})*", version, re.ASCII)
    if operator not in ("^", "~") or not release:
        return ("==" if not operator.strip("=") else operator) + version
    numbers = [int(number) for number in release[0].split(".")]
    last = len(numbers) - 1
    # A caret keeps the first number that is not zero; a tilde, the first two.
    kept = next((i for i, n in enumerate(numbers) if n), last) if operator == "^" else min(1, last)
    upper = ".".join(map(str, [*numbers[:kept], numbers[kept] + 1]))
    return f">={version.removesuffix('.*')},<{upper}"
