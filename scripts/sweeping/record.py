"""From the sweep's results to each framework's tried.toml, and to the pass counts."""

import json
import re
import textwrap
from collections import Counter, defaultdict
from datetime import date
from pathlib import Path

import tomli
import tomli_w
from packaging.version import Version

from envfit import files
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.model.machine import Json
from envfit.model.versions import package_of
from envfit.solver.proven import current

HEADER = "# Written by scripts/sweep: real installs, run on a CPU. See docs/maintainers/sweep.md.\n"
KEY = ("version", "variant", "platform")


def load(folder: Path) -> list[Json]:
    return [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]


def write_rows(results: list[Json], matrix: Matrix) -> None:
    """Replace the rows that were tried on the plan's own Python, and keep the others."""
    by_framework = defaultdict(list)
    for result in results:
        if not result["other_python"]:
            by_framework[result["framework"]].append(result)
    for framework, own in by_framework.items():
        path = matrix.root / "frameworks" / framework / "tried.toml"
        earlier = tomli.loads(path.read_text()).get("build", []) if path.exists() else []
        rows = {_key(row): row for row in [*earlier, *(_row(result, matrix) for result in own)]}
        ordered = [rows[key] for key in sorted(rows, key=lambda key: (Version(key[0]), key[1:]))]
        tables = "".join(f"\n[[build]]\n{tomli_w.dumps(row, indent=2)}" for row in ordered)
        files.write_text(path, f'{HEADER}framework = "{framework}"\n{tables}')


def _key(row: Json) -> tuple[str, ...]:
    return tuple(row[key] for key in KEY)


def _row(result: Json, matrix: Matrix) -> Json:
    row = {key: result[key] for key in KEY}
    row |= {"trial": result["outcome"], "trial_date": date.fromisoformat(result["date"])}
    row |= {"trial_note": result["note"]} if "note" in result else {}
    return row | (_proven(result, matrix) if result["outcome"] == "passed" else {})


def _proven(result: Json, matrix: Matrix) -> Json:
    """The packages that it ran with, but for its own and those that it pins exactly."""
    framework, names = result["framework"], known_names(matrix)
    builds = matrix.builds(framework)
    build = next(b for b in builds if (str(b.version), b.variant, b.platform) == _key(result))
    settled = {pin.name for pin in build.requires if re.fullmatch(r"==[^*]+", pin.versions)}
    settled |= {package_of(build.pip[0]), *matrix.frameworks[framework].packages, *current(matrix)}
    lists = defaultdict(list)
    for name, version in sorted(result["packages"].items()):
        companion = names.companions.get(name)
        of_the_build = names.is_stack(name) or (companion and companion.platforms)
        if name not in settled:
            lists["proven_libraries" if of_the_build else "proven"].append(f"{name}=={version}")
    wrapped = {
        key: textwrap.wrap(" ".join(words), 94, break_on_hyphens=False)
        for key, words in sorted(lists.items())
    }
    return {"trial_python": result["python"]} | wrapped


def counts(results: list[Json]) -> str:
    """A table with a line for each framework. A release counts once, by its last build tried."""
    tested = {}
    for result in sorted(results, key=lambda result: result["outcome"] != "not-testable"):
        tested[result["framework"], result["version"]] = result
    tally: dict[str, Counter[str]] = defaultdict(Counter)
    for result in tested.values():
        plain = result["outcome"] != "not-testable" and result.get("plain", {}).get("outcome")
        for name in (result["framework"], "total"):
            tally[name].update([result["outcome"], f"plain {plain}"])
    columns = ("passed", "failed", "not-testable", "plain passed")
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    for name in sorted(tally, key=lambda name: (name == "total", name)):
        lines.append([name, *(str(tally[name][column]) for column in columns)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
