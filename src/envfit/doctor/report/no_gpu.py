"""Where a writer says that the machine has no NVIDIA GPU."""

import re

from envfit.doctor.report.mentions import Attribution, Weight
from envfit.model.facts import Evidence

_MACHINE = r"(?:machine|server|node|computer|laptop|system|host|pc|vm|instance|runner)"
_CARD = (
    r"(?:an? |any )?(?:(?:nvidia|cuda|dedicated|discrete)(?:[ -](?:capable|enabled))? ){0,2}"
    r"(?:gpus?|(?:graphics?|video) cards?|(?<=nvidia )cards?)\b"
    # Then it is a part of the software, or a GPU that the software does not see.
    r"(?![ -](?:support|accel|memory|driver|version|usage|flag|option|access|enabled|build"
    r"|detect|found|visible|listed|available|show|any ?more|inside|in (?!my|this|the m|it\b)))"
)
_NONE = re.compile(
    rf"""(?:cpu[ -]only|non-gpu|gpu-less)\ {_MACHINE} | cpu\ (?:node|instance)
    | (?:(?:nt|not)\ (?:have|own)|(?:have|has|with)\ no|without)\ (?-x:{_CARD})
    | (?:i|we)\ (?:only\ have|have\ only)\ (?:an?\ )?(?:cpu|integrated)
    | gpu[a-z ]{{0,30}}:\ (?:no\ gpu|none|no\b) | \nno\ gpu\n
    | intel\ (?:iris|u?hd\ graphics) | 没有(?:独显|独立显卡|显卡|n卡|英伟达)""",
    re.VERBOSE,
)
# An error's advice, `if you do not have a GPU`; a trial, `it works without a GPU`; a guess; or
# the very complaint, `the container has no GPU`.
_SUPPOSED = re.compile(
    r"(?:\bif (?:you|your|the user)\b[^,.\n]{0,30}|(?:works|worked|fine|runs) |m(?:ight|ay) "
    r"|(?:says?|thinks?|claims?|tells?|telling|saying"
    r"|container|docker|pod|wsl2?|suddenly|after|since)\b[^,.\n]{0,30})$"
)
# A card that is owned, though not named. Laptops have another maker's beside it.
_OWNED = re.compile(r"\b(?:my|our|and|plus|(?<!nt )(?<!not )(?:i|we) have) (?:an? )?nvidia")


def has_nvidias(attribution: Attribution) -> bool:
    return bool(_OWNED.search(attribution.text.lower))


def no_gpu(attribution: Attribution) -> Evidence | None:
    text = attribution.text
    for found in attribution.matches(_NONE):
        supposed = _SUPPOSED.search(text.lower, max(found.start() - 40, 0), found.start())
        if not supposed and attribution.weigh(found.span()) > Weight.ADVISED:
            return text.evidence(found.span())
    return None
