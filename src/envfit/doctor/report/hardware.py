"""The GPUs, driver and operating system that a report names."""

import re
from dataclasses import replace
from typing import TypeVar

from packaging.version import Version

from envfit.doctor.report.mentions import LINK, Attribution, Mention, Weight, same_numbers
from envfit.hardware.files.smi import read_smi
from envfit.hardware.gpu_mentions import find_gpus
from envfit.hardware.gpu_names import needs_arm, parse_gpu
from envfit.matrices import Matrix
from envfit.model.facts import Fact
from envfit.model.machine import Gpu
from envfit.model.platforms import Platform
from envfit.model.versions import Capability, Driver

T = TypeVar("T")

_VERSION = r"([3-9]\d\d(?:\.\d{1,3}){0,2})(?!\d|\.\d| ?[gm]i?b)"
_DRIVER = re.compile(
    rf"(?:drivers?|kmd|treiber|controlador|pilote|драйвер\w?|驱动|ドライバ|드라이버){LINK}{_VERSION}"
    rf"|(?:kernel (?:reported )?version(?: is:)?|kernel module(?: for x86_64)?) {_VERSION}"
    rf"|nvidia[ -](?=\d{{3}}\.\d\d){_VERSION}"
    rf"|(?<![\w.]){_VERSION} (?:nvidia )?driver(?! version)"
)
# The tool's own number, which in WSL2 is not the driver's.
_TOOL = re.compile(rf"nvidia-smi {_VERSION}")
_LIBCUDA = re.compile(rf"libcuda reported version is: {_VERSION}")
_CEILING = re.compile(
    r"(?:(?:driver|kmd) version: [\d.]{3,12}\s|nvidia-smi[^\n\d]{0,30}(?:[\d.]{3,12} )?)"
    rf"cuda(?: umd)?{LINK}(\d\d?)\.(\d)(?!\d)"
    r"|(?:\(found version|cuda driver version :) (\d\d?)0(\d)0(?!\d)"
)
_CAPABILITY = re.compile(
    rf"(?:(?:cuda|compute)[ _]?capability|gpu has capability){LINK}"
    r"(?:sm_([1-9]\d?)(\d)|([1-9]\d?)(?:\.|, )(\d))(?!\d|\+| or | and (?:above|higher|later))"
    r"|major: ([1-9]\d?) minor: (\d)"
)
_TARGET = re.compile(
    r"(?:\(|/ |value |gpu architecture |\n)(?:sm|compute)_([1-9]\d?)(\d)a?(?:\)| is not|$)", re.M
)
_FAILED_DEVICE = re.compile(r"in replica \d{1,2} on device (\d{1,2})")

# What programs print, then what people write.
_TRACES: dict[Platform, re.Pattern[str]] = {
    "wsl": re.compile(r"microsoft-standard|/usr/lib/wsl"),
    "win-64": re.compile(
        r"(?<![a-z])[a-z]:\\|\\site-packages|\.dll\b|winerror|win_amd64|\bwddm\b"
        r"|microsoft visual (?:c\+\+|studio version)|\bcl\.exe"
    ),
    "osx-arm64": re.compile(r"(?<![\w:])/users/|/opt/homebrew|\.dylib\b|macosx_"),
    "linux-64": re.compile(r"(?<![\w:])/(?:home|usr|root|opt/conda)/|/lib/python|\.so\b|glibc"),
}
_NAMES: dict[Platform, re.Pattern[str]] = {
    "wsl": re.compile(r"(?<![a-z])wsl|windows subsystem"),
    "win-64": re.compile(r"(?<![a-z])(?:windows|win ?(?:7|10|11|32|64)(?!\d))"),
    "osx-arm64": re.compile(
        r"(?<![a-z])(?:mac ?os|macbook|mac mini|apple silicon|m[1-5] (?:mac|pro|max))"
    ),
    "linux-64": re.compile(r"(?<![a-z])(?:linux|ubuntu|debian|centos|fedora|rhel|red hat|manjaro)"),
}
_ARM = re.compile(r"aarch64|arm64|jetson|jetpack")


def driver(attribution: Attribution) -> Fact[Driver] | None:
    mentions = [
        attribution.mention(Driver.parse("".join(found.groups(""))), found.span())
        for found in attribution.matches(_DRIVER)
    ]
    mentions += [
        attribution.mention(Driver.parse(found[1]), found.span(), Weight.ASKED)
        for found in attribution.matches(_TOOL)
    ]
    return attribution.settle(mentions, same_numbers)


def libcuda(attribution: Attribution) -> Fact[Driver] | None:
    found = attribution.matches(_LIBCUDA)
    return attribution.settle([attribution.printed(Driver.parse(m[1]), m.span()) for m in found])


def ceilings(attribution: Attribution) -> list[Mention[Version]]:
    """The CUDA in nvidia-smi's header is the newest that the driver runs, not one installed."""
    return [
        attribution.printed(Version(".".join(filter(None, found.groups()))), found.span())
        for found in attribution.matches(_CEILING)
    ]


def failed_device(attribution: Attribution) -> Fact[int] | None:
    return attribution.settle(
        [attribution.printed(int(m[1]), m.span()) for m in attribution.matches(_FAILED_DEVICE)]
    )


def gpus(
    attribution: Attribution, named: list[Mention[Gpu]], matrix: Matrix
) -> tuple[Fact[Gpu], ...]:
    """One for each kind of GPU in the machine, in the order of the text."""
    if listed := _listed(attribution, matrix):
        return listed
    numbers = _capabilities(attribution, _CAPABILITY, Weight.STATED)
    numbers = _present(numbers or _capabilities(attribution, _TARGET, Weight.ASKED))
    heard = _present(named)
    facts: dict[tuple[Capability, ...], Fact[Gpu]] = {}
    # The most exact names first, so that `TITAN` after `TITAN V` is the same card.
    for mention in sorted(heard, key=lambda mention: len(mention.value.capabilities)):
        gpu = mention.value
        if stated := [number.value for number in numbers if number.value in gpu.capabilities]:
            gpu = replace(gpu, capabilities=(stated[0],))
        if not any(set(known) <= set(gpu.capabilities) for known in facts):
            facts[gpu.capabilities] = Fact(
                gpu, attribution.text.evidence(mention.span), _firm(mention, heard)
            )
    for number in numbers if not facts else ():
        gpu = parse_gpu(str(number.value), matrix)
        facts.setdefault(
            gpu.capabilities,
            Fact(gpu, attribution.text.evidence(number.span), _firm(number, numbers)),
        )
    places = {mention.value.name: mention.span for mention in reversed(heard)}
    return tuple(sorted(facts.values(), key=lambda fact: places.get(fact.value.name, (0, 0))))


def good_gpu(
    attribution: Attribution, named: list[Mention[Gpu]], here: tuple[Fact[Gpu], ...]
) -> Fact[Gpu] | None:
    known = {fact.value.capabilities for fact in here}
    others = [m for m in named if m.value.capabilities not in known]
    return attribution.settle([mention for mention in others if mention.weight == Weight.ELSEWHERE])


def named_gpus(attribution: Attribution, matrix: Matrix) -> list[Mention[Gpu]]:
    found = find_gpus(attribution.text.shown, matrix)[: attribution.MOST]
    return [attribution.mention(gpu, (start, end)) for start, end, gpu in found]


def _listed(attribution: Attribution, matrix: Matrix) -> tuple[Fact[Gpu], ...]:
    """nvidia-smi's own list, which settles it unless the report has several machines'."""
    text, smi = attribution.text, read_smi(attribution.text.shown, matrix)
    kinds = {gpu.name: gpu for gpu in smi.gpus if gpu.capabilities}
    places = {name: next(text.find((name.lower(),)), None) for name in kinds}
    return tuple(
        Fact(gpu, text.evidence(place), firm=not smi.mixed)
        for name, gpu in kinds.items()
        if (place := places[name])
    )


def _capabilities(
    attribution: Attribution, pattern: re.Pattern[str], most: Weight
) -> list[Mention[Capability]]:
    return [
        attribution.mention(Capability(*map(int, filter(None, found.groups()))), found.span(), most)
        for found in attribution.matches(pattern)
    ]


def _present(mentions: list[Mention[T]]) -> list[Mention[T]]:
    """Those that are about this machine: the weightiest kind that there is."""
    floor = max((mention.weight for mention in mentions), default=Weight.ADVISED)
    floor = max(min(floor, Weight.STATED), Weight.ELSEWHERE)
    return [mention for mention in mentions if mention.weight >= floor]


def _firm(mention: Mention[T], heard: list[Mention[T]]) -> bool:
    """Of several cards, one that only prose names may be someone else's."""
    weight = max(other.weight for other in heard if other.value == mention.value)
    alone = len({getattr(other.value, "capabilities", other.value) for other in heard}) == 1
    return weight == Weight.LISTED or (weight == Weight.STATED and alone)


def platform(
    attribution: Attribution, cards: tuple[Fact[Gpu], ...], matrix: Matrix
) -> Fact[Platform] | None:
    """Paths and file names outweigh what the writer says. WSL2 looks like Linux on Windows."""
    traces, names = (
        {kind: attribution.matches(pattern) for kind, pattern in patterns.items()}
        for patterns in (_TRACES, _NAMES)
    )
    by_count = sorted(traces, key=lambda kind: -len(traces[kind]))
    traced = [attribution.printed(kind, m.span()) for kind in by_count for m in traces[kind][:1]]
    named = [
        attribution.mention(kind, m.span(), Weight.STATED) for kind in names for m in names[kind]
    ]
    fact = attribution.settle(traced) or attribution.settle(named)
    on_arm = next((card for card in cards if needs_arm(card.value, matrix)), None)
    if fact is None:
        return Fact("linux-aarch64", on_arm.evidence, firm=False) if on_arm else None
    if fact.value in ("linux-64", "wsl"):
        wsl = [m for m in traced + named if m.value == "wsl" and m.weight >= Weight.STATED]
        if wsl:
            return attribution.settle(wsl)
        if on_arm or _ARM.search(attribution.text.lower):
            return Fact("linux-aarch64", fact.evidence, firm=False)
    return fact
