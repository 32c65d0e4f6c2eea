"""From a pasted report to facts, each with its line."""

from envfit.doctor.report import hardware, software
from envfit.doctor.report.mentions import Attribution
from envfit.doctor.report.no_gpu import no_gpu
from envfit.doctor.report.signs import read_signs
from envfit.doctor.report.text import Text
from envfit.matrices import Matrix
from envfit.matrices.tables.signatures import CLUE, SIGNATURE, keyword
from envfit.model.facts import Facts

# Where the facts are, in a text too long to be read whole.
_LANDMARKS = ("nvidia-smi", "driver version", "geforce", "tesla", "rtx", "capability", "traceback")


def read_report(report: str, matrix: Matrix) -> Facts:
    signatures, clues = matrix.rows(SIGNATURE), matrix.rows(CLUE)
    # Somewhere in a long log, the words of a hint are sure to be, and mean nothing.
    phrases = [phrase for row in signatures if not row.is_weak for phrase in row.phrases]
    phrases += [phrase for row in clues if row.tells != "complaint" for phrase in row.phrases]
    names = [f"{name}{mark}" for name in matrix.frameworks for mark in ("==", "  ", " version")]
    text = Text(report, map(keyword, phrases), [*names, *_LANDMARKS])
    attribution = Attribution(text, clues)

    signs = read_signs(text, signatures, clues)
    ceilings = hardware.ceilings(attribution)
    named = hardware.named_gpus(attribution, matrix)
    gpus = hardware.gpus(attribution, named, matrix)
    return Facts(
        installs=software.installs(attribution, clues, signs.blamed, matrix),
        packages=software.packages(attribution, matrix),
        python=software.python(attribution),
        toolkit=software.toolkit(attribution, besides=[mention.span for mention in ceilings]),
        cudnn=software.cudnn(attribution),
        gpus=gpus,
        good_gpu=hardware.good_gpu(attribution, named, gpus),
        no_gpu=None if gpus else no_gpu(attribution),
        driver=hardware.driver(attribution),
        libcuda=hardware.libcuda(attribution),
        ceiling=attribution.settle(ceilings),
        platform=hardware.platform(attribution, gpus, matrix),
        failed_device=hardware.failed_device(attribution),
        symptoms=signs.symptoms,
        circumstances=signs.circumstances,
        first_line=text.evidence((0, 1)).place if text.shown else None,
    )
