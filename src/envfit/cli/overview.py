"""Bare `envfit`: this machine, and what fits on it."""

from envfit.api.machines import detect
from envfit.api.solve import solve
from envfit.cli import output
from envfit.cli.detect import show as show_machine
from envfit.matrices import load_matrix
from envfit.matrices.tables.frameworks import ERA
from envfit.workspace import CONFIG, LOCK, has_lock, root


def show() -> None:
    matrix = load_matrix()
    machine = detect(matrix=matrix)
    show_machine(machine, matrix)
    # A substitute is offered in place of an old release, not for a fresh start.
    substitutes = {name for era in matrix.rows(ERA) for name in era.substitutes}
    rows = []
    for name in (name for name in matrix.frameworks if name not in substitutes):
        solution = solve([name], machine, matrix=matrix)
        answers = [f"{plan.title}, Python {plan.python}" for plan in solution.plans]
        rows.append((name, answers[0] if answers else solution.rejections[0].headline))
    output.line()
    output.line("What fits:", bold=True)
    output.table(rows)
    output.line()
    output.line("Next:", bold=True)
    output.table(
        [
            ("envfit solve --framework NAME", "the plan, and why"),
            _to_build(),
            ("envfit --help", "the other commands"),
        ]
    )


def _to_build() -> tuple[str, str]:
    if has_lock():
        return "envfit install", f"install what {LOCK} has for this machine"
    if (root() / CONFIG).exists():
        return "envfit lock", f"pin what {CONFIG} asks for"
    return "envfit install --framework NAME", "install it, and test it on the GPU"
