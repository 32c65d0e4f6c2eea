"""Write matrices/releases.toml: the days by which a project's pins date it."""

from concurrent.futures import ThreadPoolExecutor

from envfit.indexes.index import Index
from envfit.indexes.settings import Settings
from envfit.matrices import Matrix
from envfit.matrices.tables.projects import PACKAGE, RELEASES


def row(index, name):
    firsts = {}
    for version, day in index.days(name).items():
        series = version.release[: 2 if any(version.release[:2]) else 3]
        firsts.setdefault(".".join(map(str, series)), day)
    days = ", ".join(f'"{series}" = {day}' for series, day in firsts.items())
    return f'\n[[releases]]\nname = "{name}"\ndays = {{ {days} }}\n'


def main(arguments: list[str]) -> None:
    matrix, index = Matrix(), Index(Settings.load())
    names = sorted(package.name for package in matrix.rows(PACKAGE) if package.dates)
    with ThreadPoolExecutor(8) as pool:
        rows = "".join(pool.map(lambda name: row(index, name), names))
    text = f"# Written by scripts/refresh releases, from PyPI.\n{rows}"
    (matrix.root / RELEASES.files[0]).write_text(text, "utf-8")
