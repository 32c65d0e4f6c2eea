"""What is literal in `setup.cfg` and `setup.py`. Nothing in them is run."""

import ast
import configparser
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from envfit.errors import InputError
from envfit.model.requirement import Place
from envfit.model.versions import canonical_name, package_of
from envfit.projects.files.declared import Declared, Include, broken
from envfit.projects.files.requirements import logical_lines

COMPUTED = (
    "setup.py computes this, and envfit does not run it. Only its literal pins and the files that "
    "it names are read"
)
_ELSEWHERE = "To read another file alone, name it: --project requirements.txt"


def read_cfg(text: str, file: str) -> Declared:
    parser = configparser.ConfigParser(interpolation=None, strict=False, delimiters=("=",))
    try:
        # A colon is as good as `=` after a key, though not in the value's own lines.
        parser.read_string(re.sub(r"(?m)^([\w.-]+[ \t]*):", r"\1=", text))
    except configparser.Error as error:
        line = getattr(error, "lineno", None) or getattr(error, "errors", [(1, "")])[0][0]
        raise broken(Place(file, line), "this is not a valid setup.cfg", _ELSEWHERE) from error
    sections = {name.lower(): dict(parser[name]) for name in parser.sections()}
    options = {key.replace("-", "_"): value for key, value in sections.get("options", {}).items()}
    extras = sections.get("options.extras_require", {})
    declared = Declared()

    def place(words: str, under: str) -> Place:
        position = text.find(words, max(text.lower().find(under), 0))
        return Place(file, text.count("\n", 0, max(position, 0)) + 1)

    if python := options.get("python_requires", "").strip():
        declared.python(python, place(python, "python_requires"))
    for group, value in {"": options.get("install_requires", ""), **extras}.items():
        for _, line in logical_lines(value):
            where = place(line, "extras_require" if group else "install_requires")
            if not line.startswith("file:"):
                declared.require(line, where, group=canonical_name(group))
            elif not group:
                declared.includes += [Include(path.strip(), where) for path in line[5:].split(",")]
    return declared


def read_py(text: str, file: str) -> Declared:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the project's own string escapes
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        place = Place(file, getattr(error, "lineno", None) or 1)
        raise broken(place, "this is not valid Python 3", _ELSEWHERE) from error
    script = _Script(tree, text, file)
    for key, node in script.arguments():
        if key == "install_requires":
            script.require(node)
        elif key == "extras_require":
            script.extras(node)
        elif key == "python_requires":
            for place, versions in script.strings(node):
                script.declared.python(re.sub(r"(>=?\s*[\d.]+?)\.\*", r"\1", versions), place)
        elif key == "dependency_links":
            for place, link in script.strings(node):
                script.declared.leave(place, link, "pip no longer follows dependency_links")
    return script.declared


def literals(key: str, text: str) -> list[str]:
    """The strings of an argument of `setup()`, as far as they are literal."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            script = _Script(ast.parse(text), text, "")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    calls = (n for n in script.nodes if isinstance(n, ast.Call) and "setup" in ast.unparse(n.func))
    values = (value for call in calls for name, value in _entries(call) if name == key)
    return [word for value in values for _, word in script.strings(value, quietly=True)]


class _Script:
    def __init__(self, tree: ast.Module, text: str, file: str) -> None:
        self.file, self.lines, self.declared = file, text.split("\n"), Declared()
        self.nodes = list(ast.walk(tree))
        # The parts of the last list that were no literals.
        self.computed: list[ast.expr] = []
        assigned = [
            (target.id, node.value)
            for node in self.nodes
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
            for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
            if isinstance(target, ast.Name)
        ]
        # Which of several assignments holds depends on running the script.
        counts = Counter(name for name, _ in assigned)
        self.values = {name: value for name, value in assigned if counts[name] == 1}

    def arguments(self) -> Iterator[tuple[str, ast.expr]]:
        """Keywords of any call and keys of any dict, since `setup(**options)` is common."""
        for node in self.nodes:
            if isinstance(node, ast.keyword) and node.arg:
                yield node.arg, node.value
            elif isinstance(node, ast.Dict):
                yield from _entries(node)

    def extras(self, node: ast.expr) -> None:
        node = self.values.get(node.id, node) if isinstance(node, ast.Name) else node
        assigned = (
            (str(target.slice.value), one.value)
            for one in self.nodes
            if isinstance(one, ast.Assign) and isinstance(target := one.targets[0], ast.Subscript)
            if isinstance(target.slice, ast.Constant)
            and "extra" in ast.unparse(target.value).lower()
        )
        for key, value in (*_entries(node), *assigned):
            group, _, marker = key.partition(":")
            self.require(value, canonical_name(group), marker)

    def require(self, node: ast.expr, group: str = "", marker: str = "") -> None:
        self.computed = []
        for place, text in self.strings(node, quietly=bool(group)):
            for _, line in logical_lines(text):
                self.declared.require(line, place, group=group, marker=marker)
        for part in self.computed:
            self._guess(part, group)

    def _guess(self, node: ast.expr, group: str) -> None:
        """A computed list often picks from a table of pins by name, or reads a file by name."""
        first = len(self.declared.dependencies)
        for part in ast.walk(node):
            word = part.value if isinstance(part, ast.Constant) else None
            if isinstance(word, str) and (pin := self._table.get(canonical_name(word))):
                with suppress(InputError):
                    self.declared.require(str(pin.value), Place(self.file, pin.lineno), group=group)
            elif isinstance(word, str) and re.fullmatch(r"[\w./-]+\.(txt|in)", word) and not group:
                self.declared.includes.append(
                    Include(word, Place(self.file, node.lineno), guessed=True)
                )
        own = self.declared.dependencies[first:]
        self.declared.dependencies[first:] = [line._replace(basis="code") for line in own]

    @cached_property
    def _table(self) -> dict[str, ast.Constant]:
        """The literal requirements of the lists that pin something, by their packages' names."""
        found: dict[str, ast.Constant] = {}
        for node in (node for node in self.nodes if isinstance(node, ast.List | ast.Tuple)):
            texts = [
                e for e in node.elts if isinstance(e, ast.Constant) and isinstance(e.value, str)
            ]
            if any(re.match(r"[\w.-]+(\[.*\])? ?[<>=~]=", str(text.value)) for text in texts):
                found |= {package_of(str(text.value)): text for text in texts}
        return found

    def strings(self, node: ast.expr, quietly: bool = False) -> Iterator[tuple[Place, str]]:
        """The literal strings that `node` is made of. Its other parts are named as left out."""
        pending, seen = [node], set()
        while pending:
            part = pending.pop()
            if isinstance(part, ast.Constant):
                if isinstance(part.value, str):
                    yield Place(self.file, part.lineno), part.value
            elif isinstance(part, ast.Name) and part.id in self.values:
                if part.id not in seen:
                    seen.add(part.id)
                    pending += [*self._changes(part.id), self.values[part.id]]
            elif inner := _parts(part):
                pending += reversed(inner)
            elif inner is None:
                self.computed.append(part)
                place, text = Place(self.file, part.lineno), self.lines[part.lineno - 1]
                if not quietly:
                    self.declared.leave(place, text.strip(" ,"), COMPUTED)

    def _changes(self, name: str) -> Iterator[ast.expr]:
        """Where a list is added to after it is made: `name.append(...)`, `name += ...`."""
        for node in self.nodes:
            match node:
                case ast.Call(func=ast.Attribute(value=ast.Name(id=changed))) if changed == name:
                    yield node
                case ast.AugAssign(target=ast.Name(id=changed)) if changed == name:
                    yield ast.Call(node.value, [], [], lineno=node.lineno)


def _parts(node: ast.expr) -> list[ast.expr] | None:
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return items
        case ast.Starred(value=value):
            return [value]
        # A sum with a string in it builds one requirement, not a list.
        case ast.BinOp(left, ast.Add(), right) if ast.Constant not in (type(left), type(right)):
            return [left, right]
    return None


def _entries(node: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            if isinstance(key, ast.Constant) and isinstance(key.value, str):
                yield key.value, value
    elif isinstance(node, ast.Call):
        yield from ((keyword.arg, keyword.value) for keyword in node.keywords if keyword.arg)
