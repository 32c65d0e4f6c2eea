"""From a pasted report to facts, each with its line."""

from envfit.doctor.report import hardware, software
from envfit.doctor.report.failure import read_failure
from envfit.doctor.report.mentions import Attribution
from envfit.doctor.report.no_gpu import has_nvidias, no_gpu
from envfit.doctor.report.others import other_gpus
from envfit.doctor.report.packages import read_packages
from envfit.doctor.report.signs import read_signs
from envfit.doctor.report.stacks import split
from envfit.doctor.report.text import Text
from envfit.matrices import Matrix
from envfit.matrices.signatures import signatures
from envfit.matrices.tables.signatures import CLUE, keyword
from envfit.model.facts import Facts

# Where the facts are, in a text too long to be read whole.
_LANDMARKS = ("nvidia-smi", "driver version", "geforce", "tesla", "rtx", "capability", "traceback")


def read_report(report: str, matrix: Matrix) -> Facts:
    rows, clues = list(signatures(matrix).values()), matrix.rows(CLUE)
    # Somewhere in a long log, the words of a hint are sure to be, and mean nothing.
    phrases = [phrase for row in rows if not row.is_weak for phrase in row.phrases]
    phrases += [phrase for row in clues if row.tells != "complaint" for phrase in row.phrases]
    names = [f"{name}{mark}" for name in matrix.frameworks for mark in ("==", "  ", " version")]
    text, working = split(Text.read(report, map(keyword, phrases), [*names, *_LANDMARKS]))
    attribution, elsewhere = Attribution(text, clues), Attribution(working, clues)

    listing = read_packages(attribution, matrix)
    failure = read_failure(attribution, listing, matrix)
    signs = read_signs(text, [row for row in rows if failure.building or not row.building], clues)
    ceilings = hardware.ceilings(attribution)
    named = hardware.named_gpus(attribution, matrix)
    gpus = hardware.gpus(attribution, named, matrix)
    lacks_nvidias = not (gpus or has_nvidias(attribution))
    others = other_gpus(attribution, matrix) if lacks_nvidias else ()
    good_gpus = hardware.gpus(elsewhere, hardware.named_gpus(elsewhere, matrix), matrix)
    return Facts(
        installs=software.installs(attribution, clues, signs.blamed, matrix),
        packages=listing.packages,
        is_listed=listing.is_whole,
        good_packages=read_packages(elsewhere, matrix).packages,
        installer=listing.installer,
        failure=failure,
        python=software.python(attribution),
        toolkit=software.toolkit(attribution, besides=[mention.span for mention in ceilings]),
        cudnn=software.cudnn(attribution),
        gpus=gpus,
        others=others,
        good_gpu=next(iter(good_gpus), None) or hardware.good_gpu(attribution, named, gpus),
        no_gpu=no_gpu(attribution) if lacks_nvidias and not others else None,
        driver=hardware.driver(attribution),
        libcuda=hardware.libcuda(attribution),
        ceiling=attribution.settle(ceilings),
        platform=hardware.platform(attribution, gpus, matrix),
        failed_device=hardware.failed_device(attribution),
        symptoms=signs.symptoms,
        circumstances=signs.circumstances,
    )
