"""The GPUs of AMD, Intel and Apple that a report names."""

import re

from envfit.doctor.report.mentions import Attribution, Weight
from envfit.hardware.other_gpus import TITLES, identify
from envfit.matrices import Matrix
from envfit.model.facts import Fact
from envfit.model.machine import Gpu, Vendor

_NAMED = re.compile(
    r"""(?<![a-z\d])(?:
      (?:amd\ )?(?:radeon\ (?:pro\ |rx\ ?)?|rx\ ?)(?:[wv]?\d{3,4}[ms]?|vii|vega\ \d\d?)
      (?:\ ?(?:xtx?|gre))?
    | [679]\d[05]0\ ?xtx? | (?:instinct\ )?mi\d{2,3}[xa]?
    | (?:intel\ )?arc\ (?:pro\ )?[ab]\d{2,3}m?
    | apple\ m[1-9](?:\ (?:pro|max|ultra))? | m[1-9]\ (?:pro|max|ultra|mac|macbook|chip)
    )(?![a-z\d])""",
    re.VERBOSE,
)
# Not in a list of a build's targets.
_TARGET = re.compile(r"(?<![\w;,])(?<!, )gfx\d{1,2}[\da-f]{2}(?![\w]|[;,] ?gfx| gfx)")
_MAKERS: dict[Vendor, re.Pattern[str]] = {
    "amd": re.compile(
        r"(?<!with )radeon|amd (?:gpu|card|graphics)|\brocm \(amd\)|(?<![a-z])a(?:md的?)?显?卡"
    ),
    "intel": re.compile(r"intel (?:arc|gpu)"),
    "apple": re.compile(r"apple silicon"),
}


def other_gpus(attribution: Attribution, matrix: Matrix) -> tuple[Fact[Gpu], ...]:
    """One, by the weightiest name. One that is known only by its maker has no arch."""
    text, mentions = attribution.text, []
    for found in (*attribution.matches(_NAMED), *attribution.matches(_TARGET)):
        name = text.shown[slice(*found.span())]
        name = (
            f"RX {name}"
            if name[0].isdigit()
            else f"Apple {name}"
            if re.match(r"(?i)m\d ", name)
            else name
        )
        gpu = identify(
            re.sub(r"(?i)(?<=\d)(?=xt)| (?:mac|macbook|chip)$", " ", name).strip(), matrix
        )
        if gpu and gpu.arch:
            mentions.append(attribution.mention(gpu, found.span()))
    mentions = [one for one in mentions if not one.value.integrated] or mentions
    for vendor, pattern in () if mentions else _MAKERS.items():
        gpu = Gpu(f"{TITLES[vendor]} GPU", (), vendor=vendor)
        mentions += (attribution.mention(gpu, m.span()) for m in attribution.matches(pattern))
    present = [one for one in mentions if one.weight > Weight.ELSEWHERE]
    fact = attribution.settle(present, lambda one, other: one.arch == other.arch)
    return (fact,) if fact else ()
