"""On a machine with no GPU, no driver, library or build mends a call for CUDA."""

import re

from envfit.doctor.meanings import DRIVER_CAUSES
from envfit.doctor.problem import Hypothesis, Problem, Sign
from envfit.doctor.suspect import Suspect
from envfit.matrices import Matrix
from envfit.matrices.tables.signatures import CLUE, keyword
from envfit.model.diagnosis import Fix

_UNAMBIGUOUS = 8  # a rank
_FIX = Fix(
    "Tell the program to use the CPU, and install the CPU variant of each package that has one. "
    "CUDA runs only on NVIDIA's GPUs."
)
_QUESTION = "Is there an NVIDIA GPU after all? If so, what does nvidia-smi print?"
_FOLDERS = re.compile(r"\S*[/\\]")


def explains(sign: Sign, suspect: Suspect) -> Hypothesis | None:
    """The sign as such a call, if it is one and the machine has nothing to answer it."""
    facts, causes = suspect.facts, sign.row.causes
    if not facts.no_gpu or facts.driver or suspect.machine.driver_state == "broken":
        return None
    if causes[0] in DRIVER_CAUSES:
        # An error that can mean only one thing was printed by a driver.
        calls = sign.row.rank < _UNAMBIGUOUS or bool(sign.row.otherwise)
    elif facts.examined or suspect.machine.platform == "osx-arm64":
        # An import needs its libraries with or without a GPU; and a Mac's rules say more.
        calls = False
    else:
        lacks_cuda = causes[0] in ("missing-library", "build-toolchain") and names_cuda(
            sign, suspect.matrix
        )
        calls = "cpu-only-build" in causes or lacks_cuda
    if not calls:
        return None
    text = "The machine has no NVIDIA GPU, and the program asks for one."
    problem = Problem("not-environment", text, (sign.evidence, facts.no_gpu), fixes=(_FIX,))
    return Hypothesis(suspect, problem, "likely", sign.row.rank, "" if facts.host else _QUESTION)


def names_cuda(sign: Sign, matrix: Matrix) -> bool:
    line = _FOLDERS.sub("", sign.evidence.text.lower())
    clues = (clue for clue in matrix.rows(CLUE) if clue.tells == "nvidia")
    return any(keyword(phrase) in line for clue in clues for phrase in clue.phrases)
