"""A plan's pip lines with no option among them, which is all that pixi imports."""

import re
from urllib.parse import quote

from envfit.matrices import load_matrix
from envfit.matrices.tables.wheels import FILENAME
from envfit.model.plan import Index, Plan
from envfit.model.platforms import wheel_platform


def addressed(plan: Plan) -> list[str]:
    """Each wheel of another index by its address. One whose name is not known needs its page."""
    lines, links = list(plan.pip), []
    for index in plan.indexes:
        for page in index.pages:
            found = {line: _address(line, index, page, plan) for line in lines}
            lines = [found[line] or line for line in lines]
            links += [] if any(found.values()) else [f"--find-links {index.url}/{page}"]
    return [*links, *lines]


def _address(line: str, index: Index, page: str, plan: Plan) -> str | None:
    folder, _, package = page.removesuffix("/").rpartition("/")
    pinned = re.fullmatch(rf"{re.escape(package)}(\[[\w,-]+\])?==([\d.]+\+\w+)", line)
    if not pinned:
        return None
    extras, release = pinned[1] or "", pinned[2]
    wanted = (index.name, package, wheel_platform(plan.platform))
    for row in reversed(load_matrix().rows(FILENAME)):
        if (row.index, row.package, row.platform) == wanted and release in row.versions:
            python = f"cp{plan.python.major}{plan.python.minor}"
            abi = python + "m" * (plan.python.release < (3, 8))
            name = quote(f"{package}-{release}-{python}-{abi}-{row.tag}.whl")
            return f"{package}{extras} @ {index.url}/{folder}/{name}"
    return None
