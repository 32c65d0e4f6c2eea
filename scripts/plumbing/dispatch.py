"""`scripts/COMMAND NAME ARGUMENTS` calls `main(ARGUMENTS)` in the module NAME of a folder."""

import ast
import sys
from importlib import import_module
from pathlib import Path

from plumbing.checkout import ROOT, need_envfit, use_test_helpers

HELP = {"-h", "--help"}


def dispatch(package: str) -> None:
    folder = ROOT / "scripts" / package
    modules = {path.stem.replace("_", "-"): path for path in sorted(folder.glob("[a-z]*.py"))}
    name, *arguments = sys.argv[1:] or [""]
    if name not in modules:
        lines = [f"Usage: {sys.argv[0]} NAME [--help]", "", _about(folder / "__init__.py"), ""]
        lines += [f"  {one:13}{_about(path).splitlines()[0]}" for one, path in modules.items()]
        print(*lines, sep="\n", file=sys.stdout if name in HELP else sys.stderr)
        sys.exit(0 if name in HELP else 2)
    if HELP & {*arguments}:
        print(_about(modules[name]))
        return
    need_envfit()
    use_test_helpers()
    sys.exit(import_module(f"{package}.{modules[name].stem}").main(arguments))


def _about(path: Path) -> str:
    """Its docstring, with no import: help needs none of the module's dependencies."""
    return ast.get_docstring(ast.parse(path.read_text("utf-8"))) or ""
