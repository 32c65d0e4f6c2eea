"""Finds the GPUs that free text names, in time linear in its length."""

import re
from typing import NamedTuple

from envfit.hardware.gpu_names import gpu_named
from envfit.matrices import Matrix
from envfit.model.machine import Gpu

# Every repeat is bounded, so no text makes this backtrack far.
_MENTION = re.compile(
    r"""
    (?: (?<![a-z\d.]) | (?<=\dx) | (?<=gpu) ) (?!\dx|cu\d)
    (?:
      (?P<id> 10de:[\da-f]{4} | nvidia\ corporation\ device\ [\da-f]{4} )
    | (?P<brand>
        (?: (?:nvidia|geforce|quadro|tesla|grid|rtx|gtx|gts?|pro|ada|jetson|agx|dgx|tegra)
            (?: (?<=tx): )? [ _-]{0,2} ){0,5} )
      (?P<model>
        titan (?:[ _-]?(?:rtx|xp|black|[xvz])\b)? | orin | xavier | thor | nano | spark
      | (?P<letters> (?:mx|nvs|cmp)\ ? | [a-z]{0,2} ) (?P<number>\d{1,4}) (?P<suffix>[a-z]{0,2}?) )
      (?P<tail>
        (?: [ _-]{0,2}
            (?: ti | super | [rg]tx | ada | generation | blackwell | \(pascal\) | pascal | laptop
              | mobile | max-q | pcie | sxm\d? | nvl | hbm\de? | \d{1,3}\ ?gb | a(?=\ laptop) )
        ){0,6} )
    )
    (?: (?![a-z\d]|\.\d) | (?=x[1-8]\b) )
    """,
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
# The last two are Chinese and Japanese.
_CUE = "gpus?|(?:graphics |video )?cards?|显卡|グラボ"
_LABELLED = re.compile(
    rf"(?i)(?:{_CUE})(?: models?(?: and (?:memory|configuration))?)?"
    r"(?:\W{0,3}[:=\uff1a]\W{0,5}| is |[是为]?|[\w /]{0,35}\?\n)$"
)
_INTRODUCED = re.compile(
    r"(?i)\b(?:my|our|an?|on|using|with|dual|two|four|[2-8] ?x) ?$|(?:使用了?|用的是?|[张块的])$"
)
_NAMED_AFTER = re.compile(rf"(?i) ?(?:{_CUE})")
# What follows a number that counts something: `a 1080 pixel image`.
_COUNTED = re.compile(
    r"(?i)[ -]?(?!(?:and|or|but|with|on|in|at|to|for|is|was|it|i|the|that|which|here|now|too|using"
    r"|under|running|runs|works|fails|has|does|machine|box|server|node|workstation|rig)\b)[a-z\d%]"
)
# Also paper sizes, Apple's chips, caches, norms and variables.
_EVERYDAY = frozenset(
    [
        "a2",
        "a4",
        "k1",
        "k2",
        "k8",
        "l2",
        "m3",
        "m4",
        "m6",
        "n1",
        "p4",
        "p6",
        "x1",
        "x2",
        "tx1",
        "tx2",
    ]
)


class Mention(NamedTuple):
    start: int
    end: int
    gpu: Gpu


def find_gpus(text: str, matrix: Matrix) -> list[Mention]:
    """Every GPU that `text` names and the matrices know, in order."""
    found = []
    known: dict[str, Gpu | None] = {}
    for match in _MENTION.finditer(text):
        if not _means_a_gpu(match):
            continue
        name = match[0]
        if name not in known:
            # `two 3090s` is a plural, where `2070S` is a model.
            known[name] = gpu_named(name, matrix) or gpu_named(name.removesuffix("s"), matrix)
        if gpu := known[name]:
            found.append(Mention(match.start(), match.end(), gpu))
    return found


def _means_a_gpu(match: re.Match[str]) -> bool:
    """A number alone is rarely a GPU: it takes a brand, a telling suffix, or words around it."""
    text, brand = match.string, (match["brand"] or "").lower().strip(" _-")
    if brand == "nvidia" and match["model"].isdigit():
        return len(match["model"]) == 4  # nvidia-470 is a driver's package
    if match["id"] or brand not in ("", "pro", "grid", "ada"):
        return True
    if not match["number"]:
        return len(match["model"]) > len("xavier")  # a TITAN with its suffix
    if len(match["letters"] + match["number"] + match["suffix"]) < 2:
        return False
    if re.search(r"(?i)ti|super|ada|[rg]tx|\dgb", brand + match["tail"].replace(" ", "")):
        return True
    if not match["letters"] and (len(match["model"]) < 4 or match["number"].endswith("00")):
        return False
    before = text[max(0, match.start() - 50) : match.start()]
    cued = _LABELLED.search(before) or _NAMED_AFTER.match(text, match.end())
    if not match["letters"]:
        return bool(cued or (_INTRODUCED.search(before) and not _COUNTED.match(text, match.end())))
    if (match["letters"] + match["number"]).lower() in _EVERYDAY:
        return False
    # H100 and T4 as people write them; not the a100 in an address, or the t4 in code.
    written = match["letters"].isupper() or len(match["model"]) > 3
    apart = not re.search(r"[\w/\\=#:-]$", before, re.ASCII) or match["tail"]
    return bool(cued or _INTRODUCED.search(before) or (written and apart))
