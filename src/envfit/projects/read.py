"""All that a repository says, as one `Project`.

In order of trust: its dependency files, another tool's lock, its code's asserts, its Dockerfile,
its README. A later one only narrows what the earlier ones leave open.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from packaging.specifiers import SpecifierSet

from envfit.errors import InputError, did_you_mean
from envfit.files import read_text
from envfit.matrices import Matrix
from envfit.model.project import LeftOut, Parts, Project
from envfit.model.requirement import Place, Requirement
from envfit.projects import find, own
from envfit.projects.dates import dated
from envfit.projects.files import commands, locks
from envfit.projects.gather import SIZE_LIMIT, Gatherer
from envfit.projects.scan import Scan, scan
from envfit.projects.source import is_package

_EVERYTHING = Parts()
_UNUSED = "the code does not import it. To build it, add --with 'NAME @ file://PATH'"
_EMPTY = "the submodule is empty. Run 'git submodule update --init --recursive'"


def read_project(path: str | Path, matrix: Matrix, parts: Parts = _EVERYTHING) -> Project:
    """A folder with all that it says, or one file; and the code beside them."""
    given = Path(path).expanduser()
    if not str(path) or not (given.is_dir() or given.is_file()):
        raise InputError(f"The project {str(path)!r} is neither a folder nor a file.")
    root = given if given.is_dir() else given.parent
    if given.is_file() and root.name.lower() == "requirements":
        root = root.parent
    found, code = Gatherer(root, matrix), scan(root, matrix)
    if given.is_dir():
        found.add_folder()
        _add_own(found, code)
    else:
        found.add(given)
    found.dependencies = _chosen(found, parts)
    files = [name for name in found.files if not name.startswith("..")]
    guides = {guide.relative_to(root).as_posix(): _text(guide) for guide in find.guides(root)}
    if given.is_dir():
        files += _add_lock(found)
        _add_hints(found, code, guides)
    scripts = own.scripts(code, commands.scripts_run("\n".join(guides.values())))
    installed = any(line.url == root.resolve().as_uri() for line in found.dependencies)
    return Project(
        str(path),
        tuple(found.files),
        tuple(found.dependencies),
        (*found.left_out, *code.unread),
        tuple(code.uses),
        code.imports,
        tuple(found.indexes),
        tuple(sorted(code.compiles.items())),
        code.needs,
        parts,
        dated(root, files if found.lists_packages else (), found.dependencies, matrix),
        str(root.resolve()),
        scripts,
        own.command(root, scripts, installed=installed),
    )


def _add_own(found: Gatherer, code: Scan) -> None:
    """The project itself, and the extensions in its subfolders."""
    root = found.root

    def is_listed(folder: Path) -> bool:
        address = folder.resolve().as_uri()
        return any(line.url == address and not line.group for line in found.dependencies)

    if is_package(root) and not is_listed(root):
        files = (file for file in find.main_files(root) if file.name.lower() in find.PACKAGING)
        found.add_package(root, Place([*files][-1].name))
    for name, is_used in own.extensions(root, code, found.matrix):
        if is_used and not is_listed(root / name):
            found.add_package(root / name, Place(f"{name}/setup.py"))
        elif not is_listed(root / name):
            found.left_out.append(LeftOut(Place(f"{name}/setup.py"), "", _UNUSED))
    found.left_out += [LeftOut(place, name, _EMPTY) for place, name in own.empty_submodules(root)]


def _chosen(found: Gatherer, parts: Parts) -> list[Requirement]:
    """With the optional parts that are wanted. No index is asked for the project's own names."""
    top = found.root.resolve().as_uri()
    folders = {
        line.name: line.url
        for line in found.dependencies
        if line.editable and line.url.startswith("file:")
    }
    known = {line.group for line in found.dependencies if line.group} | found.groups.keys()
    wanted = [*parts.extras, *parts.groups]
    if unknown := [name for name in wanted if name not in known]:
        hint = did_you_mean(unknown[0], known) if known else "It has none."
        raise InputError(f"The project has no extra or group named {unknown[0]!r}.", hint=hint)
    for group in wanted:  # it grows
        lines = (line for line in found.dependencies if line.group == group)
        more = [extra for line in lines if folders.get(line.name) == top for extra in line.extras]
        wanted += [name for name in (*more, *found.groups.get(group, ())) if name not in wanted]
    chosen = (
        line._replace(group="") if line.group in wanted else line
        for line in found.dependencies
        if line.url == folders.get(line.name, line.url) and not (parts.no_self and line.url == top)
    )
    return list(
        {(line.url if line.editable else line, line.group): line for line in chosen}.values()
    )


def _add_lock(found: Gatherer) -> list[str]:
    """Its pins limit what the files ask for. With no such files, it is the list."""
    for path in find.lock_files(found.root)[:1]:
        declared = locks.read(read_text(path, locks.SIZE_LIMIT), path.name, found.names)
        _narrow(found, declared.dependencies, installs=not found.lists_packages)
        found.files += [path.name] if path.name not in found.files else []
        return [path.name]
    return []


def _add_hints(found: Gatherer, code: Scan, guides: dict[str, str]) -> None:
    matrix, names = found.matrix, found.names
    asserts = (
        Requirement(name, SpecifierSet(versions), "", place, f"{module}{versions}", basis="code")
        for module, versions, place in code.asserts
        if (name := names.from_module(module))
    )
    _narrow(found, asserts)
    imported = {names.from_module(one.module) for one in code.needs if one.kind != "side"}
    imported = {provider for name in imported if name for provider in names.providers(name)}

    def telling(lines: Iterable[Requirement]) -> Iterator[Requirement]:
        listed = imported | {line.name for line in found.dependencies if not line.group}
        for line in _firsts(lines):
            of_the_stack = (
                line.name == "python" or names.is_fitted(line.name) or names.is_stack(line.name)
            )
            if not line.conda and (of_the_stack or line.name in listed):
                yield line

    for path in find.dockerfiles(found.root)[:1]:
        name = path.relative_to(found.root).as_posix()
        lines = commands.read_dockerfile(_text(path), name, matrix).dependencies
        _narrow(found, telling(lines))
    for name, text in guides.items():
        _narrow(found, telling(commands.read_guide(text, name, matrix).dependencies))


def _firsts(lines: Iterable[Requirement]) -> Iterable[Requirement]:
    """A guide may list alternatives, and the first is the usual one."""
    firsts: dict[str, Requirement] = {}
    for line in lines:
        if line.versions:
            firsts.setdefault(line.name, line)
    return firsts.values()


def _narrow(found: Gatherer, lines: Iterable[Requirement], *, installs: bool = False) -> None:
    """Add those that agree with all that is more trusted, and say something that it does not."""
    earlier: dict[str, list[Requirement]] = {}
    for line in found.dependencies:
        earlier.setdefault(_subject(line, found.matrix), []).append(line)
    settled = {name for name, own in earlier.items() if any(map(_is_settled, own))}
    for line in list(lines):
        subject, companion = _subject(line, found.matrix), found.names.companions.get(line.name)
        others = [one for one in earlier.get(subject, ()) if not one.group]
        is_settled = not settled.isdisjoint(
            (subject, companion.framework if companion else subject)
        )
        rival = next((one for one in others if _contradicts(one, line)), None)
        if line.url and any(one.url.startswith("git+") and not one.editable for one in others):
            found.dependencies = [line if one in others else one for one in found.dependencies]
        elif rival and line.basis in ("lock", "code"):
            found.left_out.append(
                LeftOut(line.place, "", f"{line.written} contradicts {rival.place}")
            )
        elif not (rival or is_settled) and (installs or not (line.url or line.conda)):
            found.dependencies.append(line._replace(constraint=not installs))
            found.files += [line.place.file] if line.place.file not in found.files else []


def _subject(line: Requirement, matrix: Matrix) -> str:
    about = matrix.find_framework(line.name)
    return about.framework if about else line.name


def _is_settled(line: Requirement) -> bool:
    exact = any(part.operator == "==" and "*" not in part.version for part in line.versions)
    return not line.group and bool(exact or line.url or line.override)


def _contradicts(one: Requirement, other: Requirement) -> bool:
    return one.marker in ("", other.marker) and one.versions.is_disjoint(other.versions)


def _text(path: Path) -> str:
    """A guide is no dependency file: one that cannot be read stops nothing."""
    with suppress(InputError):
        return read_text(path, SIZE_LIMIT)
    return ""
