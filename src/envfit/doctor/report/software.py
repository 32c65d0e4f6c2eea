"""The frameworks, CUDA and Python that a report names."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.doctor.report.mentions import LINK, Attribution, Mention, Weight, same_numbers
from envfit.doctor.report.packages import NUMBER, key, named
from envfit.doctor.report.text import Span
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.matrices.tables.frameworks import About
from envfit.matrices.tables.signatures import Clue
from envfit.model.facts import Evidence, Fact, Install
from envfit.model.versions import Capability, Target, canonical_name, package_of

# pip says where a package is before it says which it is.
_TO_NUMBER = (
    rf"(?:[<>=\d.,]{{0,30}} in \S{{1,200}}-packages (?:\(from [^()\n]{{1,200}}\) )?\(|{LINK})"
)
# After a version: how it was built, as wheels, conda and images spell it.
_BUILD = re.compile(
    r"(?P<early>\.?(?:a0|dev)\w{0,12}|-dev\d{0,9})?(?:\.\d|-?rc\d|b\d|\.post\d{1,3})?"
    r"(?: ?[+-] ?|[ =](?=py|c[pu]|gpu|mkl_|eigen_))?(?P<tag>[\w.+-]{0,60})"
)
_TAG_CUDA = re.compile(r"cu(?:da)?(?:(\d{1,2}\.\d)|(1\d)(\d)?|([89])(\d))(?!\d)")
_LONE_TAG = re.compile(r"(?<![a-z0-9])cu(1\d|9)(\d)(?!\w)")
_LABELLED = re.compile(rf"(?<![\w.=-]){NUMBER}\+(cpu|cu\d{{2,3}})")
_OTHER_LABEL = re.compile(r"[\w.]{0,16}\+(rocm|xpu)[\d.]{0,8}")
_TAG_CPU = re.compile(r"(?<![a-z])(?:cpu|mkl_py|eigen_py)")
_FROM_SOURCE = re.compile(
    r"(?:built|build|building|compiled?|compiling)(?: \w{1,12}){0,3} from source"
    r"|\(source or binary\): ?source|### source\nsource|nightly|conda-forge"
)
_TOOLKIT = re.compile(
    rf"(?<![a-z])cuda(?:[ _-]?toolkit| runtime| compilation tools|/cudnn)?{LINK}(\d\d?\.\d)(?!\d)"
)
# People write `CUDA 6.1` for a capability too. Before 9, a toolkit's number ended in 0 or 5.
_CAPABILITY = re.compile(r"[1-8]\.[1-46-9]")
_CUDNN = re.compile(rf"(?<![a-z/])cudnn(?:-cu1\d| library)?{LINK}([5-9]\.\d{{1,2}})(?!\d)")
_PYTHON = re.compile(rf"(?<![a-z-])python{LINK}([23])\.?(\d\d?)(?!\d)")
# Up to CUDA 10 the runtime's file is named for its toolkit; later, for the major.
_RUNTIME = re.compile(
    r"libcu(?:dart|blas|blaslt)\.so\.(\d\d?)(?:\.(\d))?|cu(?:dart|blas|blaslt)64_(1\d|[89])(\d)?"
)
_AFTER = re.compile(rf"\)?\n?{LINK}{NUMBER}")
_CUDA_AFTER = re.compile(rf"\)?\n?{LINK}(?:(\d\d?\.\d)|(1\d)0(\d)0|(1\d)\.)(?!\d)")
_TARGETS = re.compile(r"[)\[:\n ]{0,4}((?:(?:sm|compute)_[1-9]\d\d?[af]?[, \n]{0,2}){1,40})")
_RANGE = re.compile(r"[ \n]\(([1-9]\d?)\.(\d)\) - \(([1-9]\d?)\.(\d)\)")


def _spellings(about: About) -> list[str]:
    title = canonical_name(about.title).replace(" ", "-")
    return [about.framework, title, *about.aliases, *about.packages]


def toolkit(attribution: Attribution, besides: Sequence[Span]) -> Fact[Version] | None:
    """The CUDA on the machine. `besides` are the places that give a driver's ceiling."""
    mentions = [
        attribution.mention(Version(found[1]), found.span())
        for found in attribution.matches(_TOOLKIT)
        if not any(low < found.end() <= high for low, high in besides)
        and not _CAPABILITY.fullmatch(found[1])
    ]
    # A build's tag with no name before it, as in an index's address.
    mentions += [
        attribution.mention(Version(f"{found[1]}.{found[2]}"), found.span(), Weight.ASKED)
        for found in attribution.matches(_LONE_TAG)
    ]
    return attribution.settle(mentions, same_numbers)


def cudnn(attribution: Attribution) -> Fact[Version] | None:
    return attribution.settle(
        [attribution.mention(Version(m[1]), m.span()) for m in attribution.matches(_CUDNN)]
    )


def python(attribution: Attribution) -> Fact[Version] | None:
    found = attribution.matches(_PYTHON)
    return attribution.settle(
        [attribution.mention(Version(f"{m[1]}.{m[2]}"), m.span()) for m in found]
    )


def installs(
    attribution: Attribution, clues: Sequence[Clue], blamed: Sequence[str | None], matrix: Matrix
) -> tuple[Install, ...]:
    """Each framework that is named: that of the first error `blamed`, then the most named."""
    owners = {key(s): a for a in matrix.frameworks.values() for s in _spellings(a)}
    names = named(s for about in matrix.frameworks.values() for s in _spellings(about))
    votes: Counter[str] = Counter()
    versioned: dict[str, list[re.Match[str]]] = {}
    for found in attribution.matches(re.compile(rf"{names}(?![a-z])(?:{_TO_NUMBER}{NUMBER})?")):
        name = owners[key(found[1])].framework
        # A traceback through a framework's folder says more than a word does.
        in_path = attribution.text.lower.endswith(("packages/", "packages\\"), 0, found.start())
        votes[name] += 3 if in_path else 1
        if found[2]:
            versioned.setdefault(name, []).append(found)
    for clue in clues:
        if clue.framework and next(_places(attribution, [clue]), None):
            votes[clue.framework] += 2
    votes.update(filter(None, blamed))
    compiled = {key(row.name): row for row in known_names(matrix).compiled.values()}
    if not votes and (
        extension := re.search(named(row.name for row in compiled.values()), attribution.text.lower)
    ):
        votes[compiled[key(extension[1])].framework] = 1
    if not votes:
        votes.update(
            name for name in matrix.frameworks if any(_labelled(attribution, name, matrix))
        )
    order = dict.fromkeys([*filter(None, blamed[:1]), *(name for name, _ in votes.most_common())])
    return tuple(
        _install(attribution, matrix, name, versioned.get(name, []), clues, first=not place)
        for place, name in enumerate(order)
    )


def _places(attribution: Attribution, clues: Iterable[Clue], tells: str = "") -> Iterator[Span]:
    for clue in clues:
        if tells in ("", clue.tells):
            for phrase in clue.phrases:
                yield from attribution.text.find(phrase)


def _install(
    attribution: Attribution,
    matrix: Matrix,
    name: str,
    numbered: Sequence[re.Match[str]],
    clues: Sequence[Clue],
    *,
    first: bool,
) -> Install:
    text = attribution.text
    clues = [clue for clue in clues if clue.framework == name]
    mentions = [
        attribution.printed(Version(found[1]), (start, found.end()))
        for start, end in _places(attribution, clues, "version")
        if (found := _AFTER.match(text.lower, end))
    ]
    # jaxlib may be of another release than jax, which is the one that counts.
    own = {key(package_of(build.pip[0])) for build in matrix.builds(name)} if numbered else set()
    parts = {key(package) for package in matrix.frameworks[name].packages} - own
    whole = [found for found in numbered if key(found[1]) not in parts]
    mentions += [attribution.mention(Version(one[2]), one.span()) for one in whole or numbered]
    if first and not mentions:
        mentions = list(_labelled(attribution, name, matrix))
    # `torch 11.3` is about its CUDA, and `pytorch:23.10` is an image.
    newest = max(build.version for build in matrix.builds(name)) if mentions else Version("0")
    mentions = [mention for mention in mentions if mention.value.major <= newest.major + 1]
    version = attribution.settle(mentions, same_numbers)

    chosen = [m for m in mentions if version and same_numbers(m.value, version.value)]
    # The kind of build that works elsewhere is just what this one is not.
    chosen = [m for m in chosen if m.weight != Weight.ELSEWHERE]
    cuda, cpu, early = _tags(attribution, chosen)
    cuda += _stated_cuda(attribution, clues)
    cpu += [attribution.printed(True, span) for span in _places(attribution, clues, "cpu")]
    ranges = [
        Fact(clue.versions, text.evidence(span))
        for clue in clues
        if clue.versions and (span := next(_places(attribution, [clue]), None))
    ]
    return Install(
        name,
        version=version,
        ranges=(*ranges, *_major_alone(attribution, matrix.frameworks[name])),
        package=_package(attribution, matrix.frameworks[name]),
        pinned=_pinned(attribution, name),
        cuda=attribution.settle(cuda or (_runtimes(attribution) if first else []), same_numbers),
        targets=attribution.settle(list(_targets(attribution, clues, matrix))),
        cpu_only=_cpu_only(attribution, cpu, cuda),
        runtime=_runtime(attribution, chosen, clues),
        custom=early or bool(_FROM_SOURCE.search(text.lower)),
    )


def _labelled(
    attribution: Attribution, framework: str, matrix: Matrix
) -> Iterator[Mention[Version]]:
    """`2.5.1+cpu` with no name before it, where the framework has such a build."""
    for found in attribution.matches(_LABELLED):
        version = Version(found[1])
        if any((b.version, b.variant) == (version, found[2]) for b in matrix.builds(framework)):
            yield attribution.mention(version, found.span(1), Weight.STATED)


def _cpu_only(
    attribution: Attribution, cpu: Sequence[Mention[bool]], cuda: Sequence[Mention[Version]]
) -> Fact[bool] | None:
    against = [Mention(False, mention.span, mention.weight) for mention in cuda]
    fact = attribution.settle([*cpu, *against])
    return fact if fact and fact.value else None


def _tags(
    attribution: Attribution, mentions: Iterable[Mention[Version]]
) -> tuple[list[Mention[Version]], list[Mention[bool]], bool]:
    """The CUDA versions and CPU marks that follow a release's number, and if it is a nightly."""
    cuda, cpu, early = [], [], False
    for mention in mentions:
        build = _BUILD.match(attribution.text.lower, mention.span[1])
        assert build, "every part of the pattern is optional"
        span = (mention.span[0], build.end())
        early |= bool(build["early"]) or "git" in build["tag"]
        if found := _TAG_CUDA.search(build["tag"]):
            value = Version(".".join(filter(None, found.groups())))
            cuda.append(Mention(value, span, mention.weight))
        elif _TAG_CPU.search(build["tag"]):
            cpu.append(Mention(True, span, mention.weight))
    return cuda, cpu, early


def _runtime(
    attribution: Attribution, mentions: Iterable[Mention[Version]], clues: Sequence[Clue]
) -> Fact[str] | None:
    """By the label of its release, or by an error that only such a build gives."""
    labels = ((_OTHER_LABEL.match(attribution.text.lower, m.span[1]), m) for m in mentions)
    found = [Mention(label[1], (m.span[0], label.end()), m.weight) for label, m in labels if label]
    found += [
        attribution.printed(runtime, span)
        for runtime in ("rocm", "xpu")
        for span in _places(attribution, clues, runtime)
    ]
    return attribution.settle(found)


def _stated_cuda(attribution: Attribution, clues: Iterable[Clue]) -> list[Mention[Version]]:
    return [
        attribution.mention(Version(".".join(filter(None, found.groups()))), (start, found.end()))
        for start, end in _places(attribution, clues, "cuda")
        if (found := _CUDA_AFTER.match(attribution.text.lower, end))
    ]


def _runtimes(attribution: Attribution) -> list[Mention[Version]]:
    """The CUDA that a log's library names imply. They may be another package's, so never firm."""
    mentions = []
    for found in attribution.matches(_RUNTIME):
        numbers = [number for number in found.groups() if number]
        value = Version(".".join(numbers if int(numbers[0]) <= 10 else numbers[:1]))
        mentions.append(Mention(value, found.span(), Weight.ASKED))
    return mentions


def _targets(
    attribution: Attribution, clues: Iterable[Clue], matrix: Matrix
) -> Iterator[Mention[tuple[Target, ...]]]:
    for start, end in _places(attribution, clues, "targets"):
        if found := _TARGETS.match(attribution.text.lower, end):
            names = re.findall(r"[a-z]+_\d{2,3}[af]?", found[1])
            yield attribution.printed(
                tuple(map(Target.parse, names)),
                (start, found.start(1) + len(found[1].rstrip(", \n"))),
            )
        elif found := _RANGE.match(attribution.text.lower, end):
            low, high = (Capability(int(found[i]), int(found[i + 1])) for i in (1, 3))
            between = [c for c in matrix.architectures if low < c < high]
            targets = tuple(Target("sm", capability) for capability in (low, *between, high))
            yield attribution.printed(targets, (start, found.end()))


def _package(attribution: Attribution, about: About) -> Fact[str] | None:
    """The one distribution that is named, where the name is more than the framework's."""
    names = {key(name): name for name in about.packages if name != about.framework}
    if not names:
        return None
    found = attribution.matches(re.compile(rf"{named(names.values())}(?![a-z])"))
    mentions = (attribution.mention(names[key(m[1])], m.span()) for m in found)
    return attribution.settle([one for one in mentions if one.weight != Weight.ELSEWHERE])


def _pinned(attribution: Attribution, framework: str) -> Evidence | None:
    """In a requirement, or in a line of `pip list`."""
    number = r"\d[\d.]{2,8}"
    pattern = rf"{named([framework])}==(?={number}(?![\d.+]))|^{framework} {number}$"
    found = attribution.matches(re.compile(pattern, re.MULTILINE))
    return next((attribution.text.evidence(m.span()) for m in found), None)


def _major_alone(attribution: Attribution, about: About) -> list[Fact[SpecifierSet]]:
    """`TensorFlow 1.x`."""
    found = attribution.matches(re.compile(rf"{named(_spellings(about))} ?v?(\d)\.x"))
    fact = attribution.settle(
        [attribution.mention(SpecifierSet(f"=={m[2]}.*"), m.span()) for m in found]
    )
    return [Fact(fact.value, fact.evidence, firm=False)] if fact else []
