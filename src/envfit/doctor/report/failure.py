"""What an error itself names: the package, the file, the name or the compiler that it is about."""

import re
from collections.abc import Iterator
from contextlib import suppress

from packaging.version import Version

from envfit.doctor.report.mentions import Attribution
from envfit.doctor.report.packages import Listing, key, known_modules, known_packages, named
from envfit.doctor.report.text import Text
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.matrices.tables.signatures import CLUE
from envfit.model.facts import Fact, Failure
from envfit.model.versions import Capability, Pin, canonical_name, specifier

_NAME, _RELEASE = r"[a-z][\w.-]{0,60}", r"\d{1,4}(?:\.\d{1,4}){0,3}(?:(?:rc|a|b)\d{1,2})?"
_FRAME = re.compile(r"-packages[/\\]{1,2}(\w{1,60})(?:[/\\][^\n,:]{0,200})?\.py(?:, line|:\d| in )")
_BUILT = re.compile(
    rf"failed (?:building (?:wheel|editable) for|to build(?! (?:installable|cuda|the)\b)) ({_NAME})"
    rf"|(?:building (?:wheel|editable)|running setup\.py \w{{5,7}}) for ({_NAME})"
)
_INSTALLED = re.compile(r"pip3? install ([a-z][\w-]{0,60})(?![\w-]| -)")
_SCRIPT = re.compile(r"(?<!setup)\.py, line \d")
_COLLECTED = re.compile(rf"^collecting ({_NAME})", re.MULTILINE)
_SOURCE = re.compile(
    r"^(?:processing|obtaining) (?:file://)?((?:\.|/|[a-z]:\\)\S{0,200})"
    r"|(?:to build|obtaining) \S{1,60} (?:@|from) file://(/\S{1,200})",
    re.MULTILINE,
)
_BINARY = re.compile(
    r"(?:-packages[/\\]{1,2}(\w{1,60})\S{0,200}?|(?<![\w.-])(\w{1,60})\.(?:cpython|cp3|abi3)\S{0,40}?)"
    r"\.(?:so|pyd|dll)\b(?!\.\d)|dll load failed while importing (\w{1,60})"
    r"|pytorch and (\w{1,60}) were compiled|(\w{1,60}) (?:cant load c\+\+|was built for:)"
    r"|(?:operator|could not run) (\w{1,60})::|partially initialized module (\w{1,60})"
)
_ABSENT_NAME = re.compile(
    r"cannot import name (?P<name>\w{1,80})(?: from "
    r"(?:partially initialized module )?(?P<module>[\w.]{1,100}))?"
    r"|no module named (?P<whole>[\w.]{0,100}\w)"
    r"|module (?P<owner>[\w.]{1,100}) has no attribute (?P<attribute>\w{1,80})"
)
_IMPORT = re.compile(r"from ([\w.]{1,100}) import")
_FILE = re.compile(
    r"\b(?:lib)?(?P<name>cudnn|cublas|cudart|cufft|curand|cusolver|cusparselt|cusparse|cupti|nvrtc|nvjitlink|nccl)"
    r"[a-z_-]{0,24}?(?:\.so\.(?P<so>\d\d?(?:\.\d)?)|64_(?P<dll>\d{1,3}))"
)
_OTHER_FILE = re.compile(r"\b(lib(?!nvinfer|tpu)[\w+.-]{1,60}\.so[.\d]{0,12}): cannot open shared")
_NOT_THERE = re.compile(
    r"not found|cannot|could not|couldnt|cant|unable|missing|no such|fail|error"
)
_LIMITS = rf"(?:[<>=~!]=?|==) ?{_RELEASE}"
_LIMIT = re.compile(
    rf"(?<![\w.-])(?P<name>{_NAME}?)(?:\[\w{{1,20}}\])?(?: version)? ?"
    rf"(?P<limits>{_LIMITS}(?:(?:, ?| and ){_LIMITS}){{0,3}})(?![\w+]|\.\d)"
    rf"|(?:requires?|needs?|upgrade) (?P<other>{_NAME}) (?:version )?"
    rf"(?:to at least v?(?P<least>{_RELEASE})"
    rf"|v?(?P<bound>{_RELEASE}) or (?P<way>higher|later|newer|above|less|lower|older))"
)
_DEMANDS = re.compile(r"requires?\b|is required|needs?\b|please install|expected")
_IS_ERROR = re.compile(r"error|exception|warning|but |incompatible")
_NVCC = re.compile(
    r"(?:detected cuda version \(|compilation tools, release |required version by cuda "
    r"|installed cuda version |[/\\]cuda(?:-|[/\\]{1,2}v)(?=\d\d?\.\d[/\\]{1,2}"
    r"(?:bin|include|targets)))(\d\d?\.\d)"
)
_TARGET = re.compile(r"(?:unsupported gpu architecture|value) (?:compute|sm)_(\d\d?)(\d)[af]?\b")
_LAST_GCC = re.compile(r"gcc versions later than (\d\d?)")


def read_failure(attribution: Attribution, listing: Listing, matrix: Matrix) -> Failure:
    text = attribution.text
    clues = (
        phrase for clue in matrix.rows(CLUE) if clue.tells == "building" for phrase in clue.phrases
    )
    building = any(next(text.find(phrase), None) for phrase in clues)
    # What is installed and yet not found, while another package is being installed.
    absent, asked = _absent_name(text), _INSTALLED.findall(text.lower)
    is_hidden = absent and absent.value in dict(listing.packages) and not _SCRIPT.search(text.lower)
    last = asked[-1] if is_hidden and asked and absent and asked[-1] != absent.value else ""
    building = building or bool(last)
    frames = tuple(found[1] for found in attribution.matches(_FRAME))
    nvcc = [attribution.printed(Version(m[1]), m.span()) for m in attribution.matches(_NVCC)]
    target, last_gcc = _TARGET.search(text.lower), _LAST_GCC.search(text.lower)
    known = known_packages(matrix) | {key(name): name for name, _ in listing.packages}
    extension = _extension(text, frames, building, known, matrix)
    extension = extension or (Fact(last, absent.evidence) if last and absent else None)
    name = extension.value if extension else ""
    collected = (canonical_name(found[1]) for found in attribution.matches(_COLLECTED))
    folder = _SOURCE.search(text.lower) if building else None
    source = text.shown[slice(*folder.span(folder.lastindex or 0))] if folder else ""
    source = "" if source.endswith((".whl", ".tar.gz")) else source
    by_uv = re.search(rf"failed to build {re.escape(name)}==", text.lower)
    return Failure(
        extension,
        is_published=key(name) in known_packages(matrix)
        or name in (*collected, last or None)
        or bool(by_uv),
        source=source or listing.folders.get(name, ""),
        building=building,
        frames=frames,
        absent_name=absent,
        absent_file=next(_absent_files(attribution), None),
        limits=tuple(_limits(attribution, known)),
        nvcc=attribution.settle(nvcc),
        target=Capability(int(target[1]), int(target[2])) if target else None,
        last_gcc=int(last_gcc[1]) if last_gcc else None,
    )


def _extension(
    text: Text, frames: tuple[str, ...], building: bool, known: dict[str, str], matrix: Matrix
) -> Fact[str] | None:
    """The package that fails to build, or whose binary the error names; else one that may be it."""
    names = known_names(matrix)
    bound = names.compiled.keys() | names.companions.keys()

    def package(word: str) -> str:
        word = word.rstrip(".")
        return known_modules(matrix).get(word) or known.get(key(word), word)

    found = [*_BUILT.finditer(text.lower)]
    found.sort(key=lambda one: not one[1])  # those that failed come first
    found += [*_COLLECTED.finditer(text.lower)][-1:] if building and not found else []
    found += _BINARY.finditer(text.lower)
    facts = [
        Fact(package(one[one.lastindex or 0]), text.evidence(one.span()))
        for one in found[: Attribution.MOST]
    ]
    facts = [
        one
        for one in facts
        if not (matrix.find_framework(one.value) or one.value in ("nvidia", "aten"))
    ]
    own = next((one for one in facts if key(one.value) in known), None)
    if facts and (building or own):
        return facts[0] if building else own
    # A binary beside a package is that of the package which imports it.
    spellings = {
        key(n): known[key(n)] for r in names.compiled.values() for n in (r.name, *r.aliases)
    }
    importer = [package(module) for module in frames if not matrix.find_framework(package(module))]
    if importer and (importer[-1] in bound or (facts and key(importer[-1]) in known)):
        place = next(text.find((frames[-1],)))
        return Fact(importer[-1], text.evidence(place), firm=bool(facts))
    words = [n for r in names.compiled.values() for n in (r.name, *r.aliases)]
    in_prose = (m for m in re.finditer(rf"{named(words)}(?![a-z]| ?\d|==\d)", text.lower))
    said = next(in_prose, None)
    guess = said and Fact(spellings[key(said[1])], text.evidence(said.span()), firm=False)
    return next(iter(facts), guess)


def _absent_name(text: Text) -> Fact[str] | None:
    """The last, since one error is often raised from another."""
    found = [*_ABSENT_NAME.finditer(text.lower)][-1:]
    for one in found:
        module = one["module"] or one["owner"] or ""
        if one["name"] and not module:  # before Python 3.7, only the traceback tells
            module = "".join(
                _IMPORT.findall(text.lower, max(one.start() - 300, 0), one.start())[-1:]
            )
        name = one["whole"] or f"{module.rstrip('.')}.{one['name'] or one['attribute']}"
        return None if name.startswith(".") else Fact(name, text.evidence(one.span()))
    return None


def _absent_files(attribution: Attribution) -> Iterator[Fact[str]]:
    text = attribution.text
    for found in attribution.matches(_FILE):
        line = text.lower[slice(*text.around(found.span()))]
        is_loading = text.lower.startswith(": undefined", found.end())
        if _NOT_THERE.search(line) and "successfully" not in line and not is_loading:
            number = found["so"] or found["dll"]
            has_minor = len(number) > 1 + number.startswith("1")  # 92 is 9.2, and 110 is 11.0
            if found["dll"] and has_minor:
                number = f"{number[:-1]}.{number[-1]}"
            yield Fact(f"{found['name']}.{number}", text.evidence(found.span()))
    for found in attribution.matches(_OTHER_FILE):
        yield Fact(text.shown[slice(*found.span(1))], text.evidence(found.span()))


def _limits(attribution: Attribution, known: dict[str, str]) -> Iterator[Fact[Pin]]:
    """Only on known or installed packages: no name is taken on a text's word."""
    text = attribution.text
    for found in attribution.matches(_LIMIT):
        line = text.lower[slice(*text.around(found.span()))]
        word = found["name"] or found["other"]
        name = known.get(key({"pytorch": "torch"}.get(word, word)))
        is_had = re.match(r" is (?:used|installed)", text.lower[found.end() :][:20]) or re.search(
            r"(?:found|have) $", text.lower[: found.start()][-10:]
        )
        if name and _DEMANDS.search(line) and _IS_ERROR.search(line) and not is_had:
            with suppress(ValueError):
                yield Fact(Pin(name, str(specifier(_versions(found)))), text.evidence(found.span()))


def _versions(found: re.Match[str]) -> str:
    if found["limits"]:
        return re.sub(
            r"(?<![<>=~!])=(?!=)", "==", found["limits"].replace(" and ", ",").replace(" ", "")
        )
    if found["least"] or found["way"] in ("higher", "later", "newer", "above"):
        return f">={found['least'] or found['bound']}"
    *head, last = Version(found["bound"]).release
    return f"<{'.'.join(map(str, (*head, last + 1)))}"
