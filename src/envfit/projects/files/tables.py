"""Pipenv's `Pipfile` and pixi's manifest, which both list packages as a table's keys."""

from typing import Any

from envfit.matrices.names import Names
from envfit.model.platforms import SYSTEMS
from envfit.model.versions import canonical_name
from envfit.projects.files import conda
from envfit.projects.files.declared import Declared
from envfit.projects.files.pyproject import Reader, Table

_NO_PACKAGES = ("source", "requires", "scripts", "pipenv")


def read_pipfile(text: str, file: str) -> Declared:
    reader = Reader(text, file)
    for key in ("python_version", "python_full_version"):
        if python := reader.get(f"requires.{key}", str):
            reader.declared.python(f"=={'.'.join(python.split('.')[:2])}.*", reader.place(key))
    for key, table in reader.document.items():
        if key.lower() not in _NO_PACKAGES:
            group = canonical_name(key).removesuffix("packages").strip("-")
            _pypi(reader, reader.expect(table, dict, key), f"[{key}]", group)
    # Pipenv asks its first source for all that names no other.
    for number, row in enumerate(reader.get("source", list)):
        row = reader.expect(row, dict, "source")
        url, name = reader.get("url", str, row), canonical_name(reader.get("name", str, row))
        tied = tuple(sorted(reader.ties.pop(reader.get("name", str, row).lower(), ())))
        role = "explicit" if number else "default"
        if name != "pypi" and (tied or not number):
            reader.declared.index(reader.place(url), url, role=role, packages=tied, name=name)
    return reader.declared


def read_pixi(text: str, file: str, names: Names, under: str = "") -> Declared:
    """`under` is `tool.pixi.` in a `pyproject.toml`."""
    reader = Reader(text, file)
    top = reader.get(under.rstrip("."), dict) if under else reader.document
    features = {canonical_name(k): v for k, v in reader.get("feature", dict, top).items()}
    for group, feature in {"": top, **features}.items():
        feature = reader.expect(feature, dict, group)
        targets = reader.get("target", dict, feature)
        tables = {"": feature} | {
            f"sys_platform == '{SYSTEMS[platform].sys_platform}'": targets[platform]
            for platform in ("linux-64", "win-64", "osx-arm64")
            if platform in targets
        }
        for marker, table in tables.items():
            first = len(reader.declared.dependencies)
            _conda(reader, reader.get("dependencies", dict, table), names)
            _pypi(reader, reader.get("pypi-dependencies", dict, table), "pypi-dependencies", group)
            reader.declared.dependencies[first:] = [
                line._replace(group=group, marker=line.marker or marker.replace("'", '"'))
                for line in reader.declared.dependencies[first:]
            ]
    return reader.declared


def _details(reader: Reader, name: str, value: Any) -> Table:
    return {"version": value} if isinstance(value, str) else reader.expect(value, dict, name)


def _conda(reader: Reader, table: Table, names: Names) -> None:
    for name, value in table.items():
        details = _details(reader, name, value)
        channel, version = (reader.get(key, str, details) for key in ("channel", "version"))
        spec = f"{channel and f'{channel}::'}{name} {version}"
        conda.add_specs(reader.declared, [(reader.place(name, "dependencies"), spec)], names)


def _pypi(reader: Reader, table: Table, under: str, group: str) -> None:
    for name, value in table.items():
        details = _details(reader, name, value)
        details = details | {"rev": details.get("ref", details.get("rev", ""))}
        extras = ",".join(map(str, reader.get("extras", list, details)))
        version = reader.get("version", str, details).strip("* ")
        address = reader.address(details) or reader.get("file", str, details)
        if index := reader.get("index", str, details):
            _tie(reader, name, index)
        wanted = f"{name}[{extras}]".replace("[]", "")
        reader.declared.require(
            f"{wanted} @ {address}"
            if address
            else f"{wanted}{'==' * version[:1].isdigit()}{version}",
            reader.place(name, under),
            group=group,
            marker=reader.get("markers", str, details),
            editable=bool(address and details.get("editable")),
        )


def _tie(reader: Reader, package: str, index: str) -> None:
    """pixi gives an index by its address, and Pipenv by its name."""
    if "://" in index:
        tied = (canonical_name(package),)
        reader.declared.index(reader.place(index), index, role="explicit", packages=tied)
    else:
        reader.tie(package, index)
