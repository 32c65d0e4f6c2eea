"""Names the cause of a failed build, from its log."""

import re
from pathlib import Path

from envfit.credentials import redact
from envfit.errors import EnvfitError
from envfit.indexes.backend import common_failure, excerpt

# What the log has, then the cause and the advice. The first that is found decides.
_CAUSES = (
    (
        r"Killed|signal 9|code=137|out of memory|Cannot allocate memory",
        "the compiler ran out of memory",
        "Set MAX_JOBS=1, or build where there is more memory.",
    ),
    (
        r"unsupported (GNU|Microsoft Visual Studio) version",
        "this machine's CUDA compiler (nvcc) does not accept the C++ compiler",
        "Set CUDA_HOME to a later CUDA toolkit of the same major version.",
    ),
    (
        r"CUDA_HOME (environment variable )?is not set|nvcc was not found|nvcc: not found",
        "it needs the CUDA compiler (nvcc), and there is none for this CUDA version",
        "Set CUDA_HOME to a CUDA toolkit, or choose a later release with --framework.",
    ),
    (
        r"Unsupported gpu architecture '(?P<what>\w+)'",
        "it asks for the GPU architecture {what}, which this CUDA version cannot compile for",
        "Choose releases of the package and the framework that came out at about the same time.",
    ),
    (
        r"fatal error: (?P<what>(THC?|ATen|c10|torch)/\S+): No such file",
        "it includes {what}, which this release of the framework lacks",
        "Choose releases of the package and the framework that came out at about the same time.",
    ),
    (
        r"fatal error: (?P<what>\S+): No such file",
        "it includes {what}, which is missing",
        "In a repository, run 'git submodule update --init --recursive'.",
    ),
    (
        r"No module named '(?P<what>[\w.]+)'",
        "its build imports {what}, which it does not declare",
        "Use --with to add the package that provides that module.",
    ),
    (
        r"(?m)^\S+[:(]\d+\)?(:\d+)?: error: .*",
        "its source does not compile against this release of the framework",
        "Choose releases of the package and the framework that came out at about the same time.",
    ),
)


def failure(name: str, output: str, log: Path) -> EnvfitError:
    if common := common_failure(output):
        return common
    cause, advice, detail = "its build failed", "", excerpt(output, 15)
    for pattern, known, known_advice in _CAUSES:
        if found := re.search(pattern, output):
            start = output.rfind("\n", 0, found.start()) + 1
            # The folder that it was built in is gone.
            shown = re.sub(r"\S*building-\w+[/\\]source[/\\]", "", output[start:])
            lines = [redact(line)[:300] for line in shown.splitlines()[:3]]
            cause, advice, detail = (
                known.format(**found.groupdict()),
                known_advice,
                "\n".join(lines),
            )
            break
    return EnvfitError(
        f"{name} could not be compiled: {cause}.",
        detail=f"{detail}\nThe whole log is {log}",
        hint=f"{advice} To skip the package, add --without {name}".strip(),
        cause="build-toolchain",
    )
