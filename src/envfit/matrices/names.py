"""What the matrices know of a package from its name alone."""

import fnmatch
import re
from collections.abc import Sequence
from datetime import date
from functools import cache, cached_property

from packaging.version import Version

from envfit.matrices import Matrix
from envfit.matrices.tables.compiled import COMPILED, Compiled
from envfit.matrices.tables.projects import COMPANION, GROUP, PACKAGE, RELEASES, Companion, Package
from envfit.model.versions import canonical_name


class Names:
    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix

    @cached_property
    def packages(self) -> dict[str, Package]:
        return {row.name: row for row in self._matrix.rows(PACKAGE)}

    @cached_property
    def companions(self) -> dict[str, Companion]:
        return {row.name: row for row in self._matrix.rows(COMPANION)}

    @cached_property
    def compiled(self) -> dict[str, Compiled]:
        return {row.name: row for row in self._matrix.rows(COMPILED)}

    @cached_property
    def replaced(self) -> dict[str, str]:
        aliases = {name: row.name for row in self.compiled.values() for name in row.aliases}
        return aliases | {n: row.name for row in self.packages.values() for n in row.replaces}

    @cached_property
    def frameworks(self) -> dict[str, str]:
        """By module. A fork has its framework's module, and a longer name."""
        known = self._matrix.frameworks
        return {known[name].module: name for name in sorted(known, key=len, reverse=True)}

    @cached_property
    def _groups(self) -> list[tuple[str, frozenset[str], re.Pattern[str]]]:
        """Each one's role, its plain names, and a pattern for the others."""
        found: list[tuple[str, frozenset[str], re.Pattern[str]]] = []
        for group in self._matrix.rows(GROUP):
            patterns = [name for name in group.names if "*" in name or "[" in name]
            pattern = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")
            found.append((group.role, frozenset(group.names), pattern))
        return found

    @cached_property
    def _conda(self) -> dict[str, str]:
        return {name: row.name for row in self.packages.values() for name in row.conda}

    @cached_property
    def _modules(self) -> dict[str, str]:
        known = (*self.packages, *self.companions, *self.compiled)
        plain = {name.replace("-", "_"): name for name in known}
        plain = {m: name for m, name in plain.items() if not self._is_imported_otherwise(name)}
        return plain | {module: r.name for r in self.packages.values() for module in r.modules}

    def _is_imported_otherwise(self, name: str) -> bool:
        package = self.packages.get(name)
        return bool(package and package.modules)

    @cached_property
    def _days(self) -> dict[str, tuple[tuple[Version, date], ...]]:
        days = {row.name: row.days for row in self._matrix.rows(RELEASES)}
        return days | {row.name: row.released for row in self.compiled.values()}

    def days(self, name: str) -> Sequence[tuple[Version, date]]:
        """A package's or a framework's releases, or the first of each series; oldest first."""
        if about := self._matrix.find_framework(name):
            return sorted(
                {b.version: b.released for b in self._matrix.builds(about.framework)}.items()
            )
        return self._days.get(name, ())

    def providers(self, name: str) -> set[str]:
        """The packages that have the same modules as this one."""
        package, compiled = self.packages.get(name), self.compiled.get(name)
        return {name, *(package.rivals if package else ()), compiled.earlier if compiled else name}

    def role(self, name: str) -> str | None:
        """The role of the first `[[group]]` that holds `name`."""
        for role, names, pattern in self._groups:
            if name in names or pattern.match(name):
                return role
        return None

    def is_stack(self, name: str) -> bool:
        """Whether it is one of the libraries under a framework, which a plan chooses."""
        return self.role(name) in ("stack", "toolkit")

    def is_fitted(self, name: str) -> bool:
        """Whether a plan chooses its build, wherever a project takes it from."""
        return name in self.companions or self._matrix.find_framework(name) is not None

    def from_conda(self, name: str) -> str | None:
        """PyPI's name for a conda package, if it is known to have one."""
        name = self._conda.get(name, canonical_name(name))
        name = self.replaced[name] if self.replaced.get(name) in self.compiled else name
        known = name in self.packages or name in self.compiled or self.role(name) == "wheel"
        return name if known or self.is_fitted(name) else None

    def from_module(self, module: str) -> str | None:
        """The package that is known to provide `module`."""
        return self.frameworks.get(module) or self._modules.get(module)


@cache
def known_names(matrix: Matrix) -> Names:
    return Names(matrix)
