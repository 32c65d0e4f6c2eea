"""What a README's or a Dockerfile's commands would install. They are data: none of them is run.

Only names and versions are taken: no address, path or index. What is not understood is passed over.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from envfit.errors import InputError
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.model.requirement import Place
from envfit.projects.files import conda
from envfit.projects.files.declared import LINE_LIMIT, Declared

_INSTALL = re.compile(
    r"\b(?:(?P<pip>pip3?|mim) +install|(?:conda|mamba|micromamba) +(?:install|create))\b"
    r"(?P<words>(?:(?!&&|\|\||[;`#]).)*)",
    re.IGNORECASE,
)
_WITH_VALUE = re.compile(
    r"-[a-z]*[cefinprt]|--(name|prefix|channel|file|requirement|constraint|editable|target|"
    r"find-links|(extra-)?index-url|trusted-host|no-binary|only-binary|\w+-option|config-settings)"
)
_PACKAGE = re.compile(r"[A-Za-z][\w.-]*(\[[\w,-]+\])?([<>=!~][\w.*+<>=!~,]*)?", re.ASCII)
_IMAGE = re.compile(r"(?i)^\s*FROM\s+(?:--\S+\s+)*(?:[\w.-]+\.\w+/)?([\w/-]+):(\S+)")
_RUN = re.compile(r"\bpython3? +(?:-u +)?(?:-m +([\w.]+)|(?:\./)?([\w./-]+\.py))")


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Joined at their backslashes, by their first number."""
    first, parts = 0, []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        first, line = first or number, line.rstrip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            yield first, " ".join(parts)[: 10 * LINE_LIMIT]
            first, parts = 0, []


def read_guide(text: str, file: str, matrix: Matrix) -> Declared:
    declared = Declared()
    for number, line in _lines(text):
        _commands(declared, line, Place(file, number), matrix)
    declared.dependencies = [line._replace(basis="readme") for line in declared.dependencies]
    declared.left_out = []
    return declared


def read_dockerfile(text: str, file: str, matrix: Matrix) -> Declared:
    declared, values = Declared(), dict[str, str]()
    for number, line in _lines(re.sub(r"(?m)^[ \t]*#.*", "", text)):
        line = re.sub(r"\$\{?(\w+)\}?", lambda found: values.get(found[1], found[0]), line)
        if setting := re.match(r"""(?i)\s*(?:ARG|ENV)\s+(\w+)[= ]["']?([\w.+-]+)""", line):
            values.setdefault(setting[1], setting[2])
        elif image := _IMAGE.match(line):
            _image(declared, image[1].lower(), image[2], Place(file, number), matrix)
        elif line.lstrip().upper().startswith("RUN"):
            _commands(declared, line, Place(file, number), matrix)
    declared.dependencies = [line._replace(basis="docker") for line in declared.dependencies]
    declared.left_out = []
    return declared


def _image(declared: Declared, name: str, tag: str, place: Place, matrix: Matrix) -> None:
    release = re.match(r"\d+\.\d+(\.\d+)?", tag)
    about = matrix.find_framework(name.partition("/")[0])
    specs = [f"cudatoolkit={cuda}" for cuda in re.findall(r"cuda(\d+\.\d+)", tag)]
    if release and about and name.partition("/")[2] == name.partition("/")[0]:
        declared.require(f"{about.framework}=={release[0]}{'' if release[1] else '.*'}", place)
    elif release and name in ("python", "nvidia/cuda"):
        series = ".".join(release[0].split(".")[:2])
        specs.append(f"{'python' if name == 'python' else 'cudatoolkit'}={series}")
    conda.add_specs(declared, ((place, spec) for spec in specs), known_names(matrix))


def _commands(declared: Declared, line: str, place: Place, matrix: Matrix) -> None:
    for command in _INSTALL.finditer(line) if "install" in line or "create" in line else ():
        if re.search(r"cpuonly|[+/]cpu\b|rocm", command[0]):  # for another machine
            continue
        words = re.sub(r"\s*([<>=!~]=)\s*", r"\1", command["words"]).split()
        for before, word in zip(["", *words], (w.strip("\"'") for w in words), strict=False):
            if _PACKAGE.fullmatch(word) and not _WITH_VALUE.fullmatch(before):
                with suppress(InputError):
                    if command["pip"]:
                        declared.require(word, place)
                    else:
                        conda.add_specs(declared, [(place, word)], known_names(matrix))
    declared.locals = []


def scripts_run(text: str) -> list[str]:
    """The files that its `python` commands start."""
    found = (path or module.replace(".", "/") + ".py" for module, path in _RUN.findall(text))
    return list(dict.fromkeys(found))
