"""What a project's code imports and no file names."""

from collections.abc import Iterator, Sequence

from envfit.matrices import Matrix
from envfit.matrices.names import Names, known_names
from envfit.model.project import Import, MissingImport, Project
from envfit.model.requirement import Requirement
from envfit.model.versions import canonical_name

# A package that may take hours to build is added only if this share of the files imports it.
_COMMON = 0.05


def with_imports(
    lines: Sequence[Requirement],
    typed: Sequence[Requirement],
    project: Project,
    missing: list[MissingImport],
    matrix: Matrix,
) -> Iterator[Requirement]:
    """The lines, and one for each import whose package is certain. The others go into `missing`.

    A module's name is never taken for a package's, which could be a stranger's.
    """
    names = known_names(matrix)
    required = [line for line in (*lines, *typed) if not (line.group or line.constraint)]
    listed = {line.name or line.url for line in required} - {"python"}
    optional = {line.name for line in lines if line.group}
    has_list = any(line.name in listed and not line.editable for line in lines)
    named = [about.framework for name in listed if (about := matrix.find_framework(name))]
    # One example that loads its data with another framework does not bring that one in.
    main = {matrix.family(name) for name in named + imported_frameworks(project, names)[:1]}
    added: dict[str, Requirement] = {}
    for one in project.needs:
        name = names.from_module(one.module)
        if name in matrix.frameworks or _is_supplied(one.module, name, listed, names):
            continue
        if (
            name
            and optional.isdisjoint(names.providers(name))
            and _is_needed(one, name, has_list, main, names)
        ):
            own = _of_its_time(name, lines, project, names)
            added[name] = Requirement(own, place=one.place, written=f"import {one.module}")
        elif not _is_supplied(one.module, name, optional, names) or one.kind == "hard":
            missing.append(MissingImport(one.module, name, one.place))
    missing.sort(key=lambda one: _kind(one.module, project))
    for line in lines:
        yield line._replace(name=added[line.name].name) if line.name in added else line
    yield from added.values()


def _kind(module: str, project: Project) -> str:
    return next(one.kind for one in project.needs if one.module == module)


def _is_supplied(module: str, name: str | None, listed: set[str], names: Names) -> bool:
    if name:
        return not listed.isdisjoint(names.providers(name))
    # As `segment_anything` by `segment-anything`, or `taming` by `taming-transformers`.
    stem = canonical_name(module).replace("-", "")
    return any(stem in canonical_name(line).replace("-", "") for line in listed)


def _is_needed(one: Import, name: str, has_list: bool, main: set[str], names: Names) -> bool:
    """What one function imports may never be needed: a list that omits it is believed."""
    bound = names.companions.get(name) or names.compiled.get(name)
    if bound and main and bound.framework not in main:
        return False
    if name in names.compiled:
        return one.kind == "hard" and one.share > (_COMMON if has_list else 0)
    return one.kind == "hard" or (one.kind == "lazy" and not has_list)


def _of_its_time(name: str, lines: Sequence[Requirement], project: Project, names: Names) -> str:
    """`import mmcv` meant mmcv-full before mmcv 2."""
    package = names.compiled.get(name)
    if not (package and package.earlier):
        return name
    limits = [line.versions for line in lines if line.name == name]
    is_old = project.dated and project.dated.day < package.released[0][1]
    is_named = any(line.name == package.earlier for line in lines)
    if any(limit.is_subset(package.versions) for limit in limits):
        return name
    is_barred = any(limit.is_disjoint(package.versions) for limit in limits)
    return package.earlier if is_old or is_named or is_barred else name


def imported_frameworks(project: Project | None, names: Names) -> list[str]:
    """The most imported first."""
    modules = (module for module, _ in (project.imports if project else ()))
    return [names.frameworks[module] for module in modules if module in names.frameworks]
