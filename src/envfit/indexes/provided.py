"""Where conda installs the framework, the Python packages that come with it are conda's to keep.

Its builds link to conda's own protobuf, abseil and NumPy, so a wheel in their place breaks them.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import InvalidRequirement
from packaging.requirements import Requirement as Pep508

from envfit.indexes.records import CondaPackage, Resolution
from envfit.matrices import load_matrix
from envfit.matrices.names import known_names
from envfit.model.plan import Plan
from envfit.model.versions import canonical_name

# No build is linked to these.
_TOOLS = ("pip", "setuptools", "wheel")


def python_packages(conda: Resolution) -> dict[str, CondaPackage]:
    """By their names on PyPI."""
    names = known_names(load_matrix())
    own = (p for p in conda.conda if any(re.match(r"python\b(?!-)", one) for one in p.depends))
    return {canonical_name(names.from_conda(p.name) or p.name): p for p in own}


def provided(plan: Plan, conda: Resolution) -> dict[str, CondaPackage]:
    found = python_packages(conda) if plan.from_conda else {}
    return {name: package for name, package in found.items() if name not in _TOOLS}


def limits(plan: Plan, conda: Resolution) -> Iterator[str]:
    """The plan's lines that rule out what conda chose, in conda's terms."""
    theirs = provided(plan, conda)
    for line in (*plan.pip, *plan.constraints) if theirs else ():
        with suppress(InvalidRequirement):
            asked = Pep508(line)
            package = theirs.get(canonical_name(asked.name))
            if package and not asked.specifier.contains(package.version, prereleases=True):
                yield f"{package.name} {asked.specifier}"


def holding(plan: Plan, conda: Resolution) -> Plan:
    """The plan, in which other packages must do with conda's releases."""
    theirs = provided(plan, conda)
    exact = (f"{name}=={package.version}" for name, package in theirs.items())
    exempt = (*plan.as_of_exempt, *theirs)
    return replace(plan, constraints=(*plan.constraints, *exact), as_of_exempt=exempt)
