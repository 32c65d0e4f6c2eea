"""What the matrices know of a package from its name alone."""

import fnmatch
import re

from envfit.matrices import Matrix
from envfit.matrices.tables.projects import COMPANION, GROUP, PACKAGE
from envfit.model.versions import canonical_name


class Names:
    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self.packages = {row.name: row for row in matrix.rows(PACKAGE)}
        self.companions = {row.name: row for row in matrix.rows(COMPANION)}
        self.replaced = {name: row.name for row in self.packages.values() for name in row.replaces}
        self._roles = [
            (group.role, re.compile("|".join(map(fnmatch.translate, group.names))))
            for group in matrix.rows(GROUP)
        ]
        # By module. A fork has its framework's module, and a longer name.
        longest_first = sorted(matrix.frameworks, key=len, reverse=True)
        self.frameworks = {matrix.frameworks[name].module: name for name in longest_first}
        self._conda = {name: row.name for row in self.packages.values() for name in row.conda}
        self._modules = {
            name.replace("-", "_"): name for name in (*self.packages, *self.companions)
        }
        for row in self.packages.values():
            self._modules |= dict.fromkeys(row.modules, row.name)

    def role(self, name: str) -> str | None:
        """The role of the first `[[group]]` that holds `name`."""
        return next((role for role, pattern in self._roles if pattern.match(name)), None)

    def is_stack(self, name: str) -> bool:
        """Whether it is one of the libraries under a framework, which a plan chooses."""
        return self.role(name) in ("stack", "toolkit")

    def is_fitted(self, name: str) -> bool:
        """Whether a plan chooses its build, wherever a project takes it from."""
        return name in self.companions or self._matrix.find_framework(name) is not None

    def from_conda(self, name: str) -> str | None:
        """PyPI's name for a conda package, if it is known to have one."""
        name = self._conda.get(name, canonical_name(name))
        known = name in self.packages or self.role(name) == "wheel"
        return name if known or self.is_fitted(name) else None

    def from_module(self, module: str) -> str | None:
        """The package that is known to provide `module`."""
        return self.frameworks.get(module) or self._modules.get(module)
