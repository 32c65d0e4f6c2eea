"""What CONTRIBUTING.md promises of the source, beyond what import-linter checks."""

import ast
import pkgutil
import re
from pathlib import Path
from string import Formatter

import envfit
from envfit.explain.catalogue import TEMPLATES
from envfit.explain.sentences import FUNCTIONS, STYLES

SOURCE = Path(envfit.__file__).parent
KINDS = {*TEMPLATES, *FUNCTIONS}


def strings(*folders):
    """Those in their code, without the docstrings."""
    for path in (path for folder in folders for path in (SOURCE / folder).rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in set(nodes) - docstrings:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def test_fit_and_solver_hold_no_sentence_and_no_flag():
    found = set(strings("fit", "solver"))
    assert "gpu-too-new" in found
    assert [text for text in found if re.search(r"[a-z] [a-z]|(?<!\w)--[a-z]", text, re.I)] == []


def test_each_kind_of_reason_has_words_and_all_words_a_reason():
    named = {
        text
        for text in strings("fit", "solver", "doctor", "checker")
        if re.fullmatch(r"[a-z-]+\.(?!(toml|lock|txt|ya?ml|in|cfg|html|py)$)[a-z\d-]+", text)
    }
    assert named ^ KINDS == set()


def test_the_words_name_only_styles_that_exist():
    specs = {
        spec for text in TEMPLATES.values() for _, _, spec, _ in Formatter().parse(text) if spec
    }
    assert {spec.partition(",")[0] for spec in specs} - set(STYLES) == set()


def test_no_module_hides_a_name_of_the_api():
    """Importing `envfit.solve` would put a module in the place of the function."""
    modules = {module.name for module in pkgutil.iter_modules(envfit.__path__)}
    assert "solver" in modules and modules.isdisjoint(envfit.__all__)
