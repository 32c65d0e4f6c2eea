"""conda's `environment.yml` and `conda list --export`, told in PyPI's names where it has them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import yaml
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envfit.matrices.names import Names
from envfit.model.requirement import Place, Requirement
from envfit.model.versions import canonical_name
from envfit.projects.files import requirements
from envfit.projects.files.declared import Declared, broken, shown

_CLAUSE = r"[\d*][\w.*+!]*"
_SPEC = re.compile(
    r"(?:(?P<channel>\S+)::)?(?P<name>\w(?:[\w.-]*[a-z0-9])?)"
    rf"(?:(?P<versions>(?:[<>=!~]=?| ){_CLAUSE}(?:[,|](?:[<>=!~]=?)?{_CLAUSE})*)"
    r"(?:[= ](?P<build>[\w.*+]+))?)?",
    re.ASCII,
)
_EXPORT_LINE = re.compile(r"^\w[\w.+-]*=[\w.+!]+=\w[\w.+]*\s*$", re.MULTILINE)
_PYTHON_BUILD = re.compile(r"(?:^|_|\d)py(?:\d|h|_)")
_BRACKETS = re.compile(r"(.*?)\[(.*)\]")
_USUAL_CHANNELS = ("conda-forge", "defaults", "nodefaults", "anaconda", "main", "pytorch", "nvidia")
# Nobody lists these by hand.
_SIGNS_OF_EXPORT = {"ca-certificates", "_libgcc_mutex", "vs2015_runtime", "ld_impl_linux-64"}
_CHANNEL = "conda-forge is the only channel that envfit uses"
_BOUND = (
    "its conda build would install a second copy of the framework. If PyPI has it, add it with "
    "--with"
)
RUNTIME = "only conda's builds need such packages; wheels bring their own libraries"


class Spec(NamedTuple):
    place: Place
    written: str
    name: str
    versions: SpecifierSet
    build: str
    channel: str = ""


def is_list(text: str) -> bool:
    """Whether `text` is what `conda list --export` prints."""
    return _EXPORT_LINE.search(text) is not None


def read_list(text: str, file: str, names: Names) -> Declared:
    declared = Declared()
    lines = ((Place(file, number), line) for number, line in requirements.logical_lines(text))
    add_specs(declared, lines, names, exported=True)
    return declared


def add_specs(
    declared: Declared, lines: Iterable[tuple[Place, str]], names: Names, *, exported: bool = False
) -> None:
    _add(declared, [parse_spec(line, place) for place, line in lines], names, exported)


def is_export(text: str) -> bool:
    """Whether it lists all that one machine's environment happened to hold."""
    return any(re.search(rf"(?m)^\s*- {sign}=", text) for sign in _SIGNS_OF_EXPORT)


def listed(text: str, file: str) -> tuple[Declared, list[Spec], list[str]]:
    """As it is written: pip's lines, conda's, and the channels."""
    declared, specs = Declared(), []
    sections = _mapping(_compose(text, file))
    if "dependencies" not in sections:
        raise broken(Place(file, 1), "an environment file needs a 'dependencies:' list")
    for node in _items(sections["dependencies"], file):
        if pip := _mapping(node).get("pip"):
            requirements.add_lines(declared, _texts(pip, file))
        else:
            specs.append(parse_spec(_text(node, file), _place(node, file)))
    requirements.add_lines(declared, _texts(sections.get("pip"), file))  # indented too little
    for place, channel in _texts(sections.get("channels"), file):
        if channel.lower() not in _USUAL_CHANNELS:
            declared.leave(place, channel, _CHANNEL)
    for name, node in _mapping(sections.get("variables")).items():
        declared.leave(_place(node, file), name.upper(), "variables may contain secrets")
    return declared, specs, [channel for _, channel in _texts(sections.get("channels"), file)]


def read(text: str, file: str, names: Names) -> Declared:
    declared, specs, _ = listed(text, file)
    exported = any(spec.name in _SIGNS_OF_EXPORT for spec in specs)
    # What `pip:` lists is installed last, over any conda package of the same name.
    over = {dependency.name for dependency in declared.dependencies if dependency.versions}
    for spec in [spec for spec in specs if names.from_conda(spec.name) in over]:
        declared.leave(spec.place, spec.written, "the 'pip:' section installs the same package")
        specs.remove(spec)
    _add(declared, specs, names, exported)
    declared.dependencies.sort(key=lambda dependency: dependency.place)
    return declared


def _add(declared: Declared, specs: Sequence[Spec], names: Names, exported: bool) -> None:
    for place, written, name, versions, build, channel in specs:
        role, known = names.role(name), names.from_conda(name)
        is_python = bool(_PYTHON_BUILD.search(build))
        dependency = Requirement(
            known or canonical_name(name), versions, place=place, written=written
        )
        if names.is_stack(name) or name == "python" or names.is_fitted(dependency.name):
            declared.dependencies.append(dependency)
        elif channel and channel.split("/")[0] not in _USUAL_CHANNELS:
            declared.leave(place, written, _CHANNEL)
        elif exported and build and not (is_python or build.startswith("pypi") or role == "bound"):
            declared.leave(place, name, RUNTIME)  # as the C library xxhash, beside python-xxhash
        elif known or build.startswith("pypi"):  # conda lists what pip installed as that build
            renamed = dependency.name != canonical_name(name)
            declared.dependencies.append(
                dependency._replace(versions=_series(versions)) if renamed else dependency
            )
        elif role == "runtime":
            declared.leave(place, name, RUNTIME)
        elif role == "bound":
            declared.leave(place, written, _BOUND)
        else:
            # The same name on PyPI could be a stranger's package.
            declared.dependencies.append(dependency._replace(name=name, conda=True))


def _series(versions: SpecifierSet) -> SpecifierSet:
    """Wheels that repackage a library number their own releases after its: 4.10.0.84."""
    exact = (re.sub(r"^(==[\d.]+\d)$", r"\1.*", str(part)) for part in versions)
    return SpecifierSet(",".join(sorted(exact)))


def parse_spec(text: str, place: Place) -> Spec:
    tight = re.sub(r"\s*([<>=!~,|]+)\s*", r"\1", " ".join(text[:200].lower().split()))
    keys: dict[str, str] = {}
    if bracketed := _BRACKETS.fullmatch(tight):
        pairs = re.findall(r"""(\w+)=(?:(['"])(.*?)\2|([^,]*))""", bracketed[2])
        keys = {key: quoted or bare for key, _, quoted, bare in pairs}
        version = keys.get("version", "")
        tight = bracketed[1].strip() + ("=" if version[:1].isdigit() else "") + version
    match = _SPEC.fullmatch(tight)
    if not match:
        raise broken(place, f"{shown(text)!r} is not a conda package such as numpy=1.18")
    versions, build = (match["versions"] or "").strip(), match["build"] or keys.get("build", "")
    if build and "*" not in build and re.fullmatch(r"=?[\d.]+", versions):
        versions = f"=={versions.lstrip('=')}"  # one build is of one release
    try:
        ranges = [_range(part) for part in versions.split("|")]
    except InvalidSpecifier:  # such as openssl's 1.1.1g
        ranges = [SpecifierSet()]
    # Of `1.17|1.18`, the last is the newest by custom.
    channel = match["channel"] or keys.get("channel", "")
    return Spec(place, shown(text), match["name"], ranges[-1], build, channel)


def _range(text: str) -> SpecifierSet:
    """conda's `=1.18` is PEP 440's `==1.18.*`."""
    clauses = []
    for clause in filter(None, text.split(",")):
        number = clause.lstrip("<>=!~")
        operator, bare = clause.removesuffix(number), number.rstrip(".*").partition("+")[0]
        if not bare:
            continue
        if operator in ("", "="):
            operator, number = "==", bare if bare.count(".") > 1 else f"{bare}*"
        wildcard = number.endswith("*") and operator in ("==", "!=")
        clauses.append(operator + bare + (".*" if wildcard else ""))
    return SpecifierSet(",".join(sorted(clauses)))


def _compose(text: str, file: str) -> yaml.Node | None:
    """Nodes and not values: they know their lines, and `3.10` stays text."""
    try:
        node: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise broken(Place(file, line), f"this is not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise broken(Place(file, 1), "this is not valid YAML") from error
    return node


def _place(node: yaml.Node, file: str) -> Place:
    return Place(file, node.start_mark.line + 1)


def _mapping(node: yaml.Node | None) -> dict[str, yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return {key.value.lower(): value for key, value in pairs if isinstance(key, yaml.ScalarNode)}


def _items(node: yaml.Node | None, file: str) -> list[yaml.Node]:
    if node is None or not node.value:
        return []
    if not isinstance(node, yaml.SequenceNode):
        raise broken(_place(node, file), "expected a list, with '- ' before each item")
    return [item for item in node.value if item.value]


def _text(node: yaml.Node, file: str) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise broken(_place(node, file), "expected a package, or a 'pip:' list")
    return " ".join(node.value.split())


def _texts(node: yaml.Node | None, file: str) -> Iterator[tuple[Place, str]]:
    return ((_place(item, file), _text(item, file)) for item in _items(node, file))
