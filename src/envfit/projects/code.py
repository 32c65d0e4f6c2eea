"""What Python source imports, and which dotted names of the watched modules it uses.

Patterns and not `ast`: old repos hold Python 2 and notebook magics, and a parse is too slow.
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# Comments and strings. The groups hold the rest of those that span lines.
_NOT_CODE = re.compile(
    r"\#[^\n]*"
    r'''|"""([^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*)(?:"""|\\?\Z)'''
    r"""|'''([^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*)(?:'''|\\?\Z)"""
    r'|"[^"\\\n]*(?:\\[^\n][^"\\\n]*)*"?'
    r"|'[^'\\\n]*(?:\\[^\n][^'\\\n]*)*'?",
    re.DOTALL,
)
_IMPORT = re.compile(
    r"\n([ \t]*)(?:from[ \t]+(\w[\w.]*)[ \t]+import\b[ \t]*(\([^()]*\)|[^\n;]*)"
    r"|import[ \t]+([^\n;]+))"
)
# Code that copes with several releases: `try:`, or a test of a version or an attribute.
_GUARD = re.compile(r"try\s*:|except\b|(?:el)?if\b.*(?:version|hasattr|tf2|TYPE_CHECKING)", re.I)
# In characters: some 300 lines.
_LOOK_BACK = 12_000
_ASSERT = re.compile(
    r"(?m)^assert \(?(\w+)\.__version__"
    r"""(?: ?([=<>]=) ?["']([\d.]*\d)|\.startswith\(["']([\d.]+))["']"""
)
# As in `mmcv_minimum_version = '1.3.17'`, beside an assert.
_BOUND = re.compile(
    r"""(?mi)^([a-z]+)_(min|max)(?:imum)?(?:_version)? = ["']([\d.]*\d(?:rc\d)?)["']"""
)


class Mention(NamedTuple):
    line: int
    # The watched name that it falls under, and how the code spells it.
    watched: str
    written: str


class Reading(NamedTuple):
    # Top-level modules that are imported whatever happens, with their lines.
    imports: dict[str, int]
    mentions: list[Mention]
    # Those that a function or a branch imports, with no `try` or version test around it.
    lazy: dict[str, int]


class Watcher:
    """Finds `names`, and the names under them, however the code has imported them."""

    def __init__(self, names: Iterable[str], even_guarded: Iterable[str] = ()) -> None:
        self._even_guarded = frozenset(even_guarded)
        self._names = frozenset(names) | self._even_guarded
        self._roots = {name.partition(".")[0] for name in self._names}
        self._parents = {
            name[: dot.start()] for name in self._names for dot in re.finditer(r"\.", name)
        }

    def read(self, source: str) -> Reading:
        if "import" not in source:
            return Reading({}, [], {})
        code = _bare(source)
        imports: dict[str, int] = {}
        aliases: dict[str, str | None] = {}
        found: list[tuple[int, str, str]] = []
        nested: dict[str, int] = {}
        line = position = 0
        for start, indented, alias, meaning, name in _imports(code):
            root = name.partition(".")[0]
            if not indented and root not in imports:
                line, position = line + code.count("\n", position, start), start
                imports[root] = line
            elif indented and root not in sys.stdlib_module_names:
                nested.setdefault(root, start)
            if root in self._roots:
                found.append((start, name, name))
                # Bound twice over, as by `try: import a as b; except: import c as b`.
                aliases[alias] = meaning if aliases.get(alias, meaning) == meaning else None
        for alias, bound in aliases.items():
            if bound and bound in self._parents:
                found += _attributes(code, alias, bound)
        return Reading(imports, self._mentions(code, found), _unguarded(code, nested))

    def _mentions(self, code: str, found: list[tuple[int, str, str]]) -> list[Mention]:
        hits = sorted((at, w, written) for at, name, written in found if (w := self._under(name)))
        mentions: dict[tuple[int, str], Mention] = {}
        line = position = 0
        for start, watched, written in hits:
            line, position = line + code.count("\n", position, start), start
            if watched in self._even_guarded or not _guarded(code, start):
                mentions.setdefault((line, watched), Mention(line, watched, written))
        return list(mentions.values())

    def _under(self, name: str) -> str | None:
        """The longest watched name that `name` starts with."""
        while name and name not in self._names:
            name = name.rpartition(".")[0]
        return name or None


def _unguarded(code: str, nested: dict[str, int]) -> dict[str, int]:
    return {m: code.count("\n", 0, at) for m, at in nested.items() if not _guarded(code, at)}


def asserted(source: str) -> Iterator[tuple[int, str, str]]:
    """The line, the module and the range of each version that the code insists on."""
    if "__version__" not in source or "assert" not in source:
        return
    for found in _ASSERT.finditer(source):
        module, operator, exact, start = found.groups()
        versions = f"{operator}{exact}" if exact else f"=={start.rstrip('.')}.*"
        yield source.count("\n", 0, found.start()) + 1, module, versions
    for found in _BOUND.finditer(source):
        module, end, version = found.groups()
        is_open = re.search(rf"(?i)<\s*(\w+\()?{module}_max", source)
        operator = ">=" if end.lower() == "min" else "<" if is_open else "<="
        yield source.count("\n", 0, found.start()) + 1, module.lower(), operator + version


def _bare(source: str) -> str:
    """A line break, then the source without its comments and strings, line for line."""
    parts = _NOT_CODE.split(source)
    for first in (1, 2):
        parts[first::3] = ["\n" * text.count("\n") if text else "" for text in parts[first::3]]
    return "\n" + "".join(parts)


def _imports(code: str) -> Iterator[tuple[int, bool, str, str, str]]:
    """Position, whether it is indented, the name bound, what that means, and the name imported."""
    # The word is found far faster than the pattern, which starts anew on every line.
    starts = (code.rfind("\n", 0, word.start()) for word in re.finditer("import", code))
    for match in filter(None, (_IMPORT.match(code, start) for start in dict.fromkeys(starts))):
        indent, module, members, modules = match.groups()
        for item in (modules or members).strip("()").split(","):
            if words := item.replace("\\", " ").split():
                name = f"{module}.{words[0]}" if module else words[0]
                plain = not module and len(words) == 1
                alias = words[-1].partition(".")[0]
                yield match.start() + 1, bool(indent), alias, alias if plain else name, name


def _attributes(code: str, alias: str, meaning: str) -> Iterator[tuple[int, str, str]]:
    # The literal comes first, since a pattern that starts with one is searched for far faster.
    word = re.escape(alias)
    for match in re.finditer(rf"{word}(?=\.)(?<![\w.]{word})((?:\.\w+){{1,8}})", code):
        yield match.start(), meaning + match[1], match[0]


def _guarded(code: str, position: int) -> bool:
    start = code.rfind("\n", 0, position)
    line = code[start + 1 : start + 501].partition("\n")[0]
    depth = len(line) - len(line.lstrip())
    if re.search(r"\bif\b.*(?:version|hasattr)", line, re.IGNORECASE):
        return True
    in_branch = False
    above = code[max(start - _LOOK_BACK, 0) : start] if depth else ""
    for earlier in reversed(above.split("\n")[1:]):
        text = earlier.lstrip()
        indent = len(earlier) - len(text)
        if text and (indent < depth or (in_branch and indent == depth)):
            if _GUARD.match(text):
                return True
            depth, in_branch = indent, text.startswith(("else", "elif", ")"))
            if not depth and not in_branch:
                break
    return False


def notebook_cells(text: str) -> list[tuple[int, str]]:
    """The code cells of a notebook, numbered among all its cells. `ValueError` if it is none."""
    try:
        document = json.loads(text)
        cells = document.get("cells") or [
            cell for sheet in document.get("worksheets", []) for cell in sheet["cells"]
        ]
        return [
            (number, "".join(cell.get("source") or cell.get("input") or ""))
            for number, cell in enumerate(cells, 1)
            if cell["cell_type"] == "code"
        ]
    except (AttributeError, KeyError, TypeError, RecursionError) as error:
        raise ValueError("not a notebook") from error
