"""What must be importable for a project to start: its own packages, and its scripts' imports."""

from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

from envfit.binaries.installed import sites
from envfit.environments.receipt import Receipt
from envfit.errors import InputError
from envfit.indexes.records import Resolution
from envfit.matrices import Matrix
from envfit.model.versions import canonical_name
from envfit.projects.read import read_project
from envfit.projects.scan import is_side
from envfit.verifier.extensions import Subject

_MOST = 3


def own_names(receipt: Receipt | None) -> set[str]:
    packages = Resolution.from_json(receipt.resolution).pip if receipt else ()
    return {package.name for package in packages if package.editable and package.against}


def own_subjects(prefix: Path, receipt: Receipt, matrix: Matrix) -> Iterator[Subject]:
    own = own_names(receipt)
    for one in distributions(path=list(map(str, sites(prefix)))):
        name = canonical_name(one.metadata["Name"] or "")
        tops = (one.read_text("top_level.txt") or "").split() if name in own else []
        named = [module for module in tops if canonical_name(module) == name]
        if modules := named or [module for module in tops if not is_side(f"{module}/x.py")][:_MOST]:
            yield Subject(name, modules)
    try:
        scripts = read_project(receipt.project, matrix).scripts
    except InputError:  # it has moved, or is being edited
        return
    yield from (Subject(script, [script]) for script in scripts)
