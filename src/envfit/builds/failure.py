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
        "this machine's nvcc does not accept the compiler",
        "Name a later toolkit of the same major release in CUDA_HOME.",
    ),
    (
        r"CUDA_HOME (environment variable )?is not set|nvcc was not found|nvcc: not found",
        "it needs nvcc, and there is none for this CUDA",
        "Name a toolkit in CUDA_HOME, or take a later release with --framework.",
    ),
    (
        r"Unsupported gpu architecture '(?P<what>\w+)'",
        "it asks for {what}, which this CUDA does not compile",
        "Take a release of it, or of the framework, from the same time as the other.",
    ),
    (
        r"fatal error: (?P<what>(THC?|ATen|c10|torch)/\S+): No such file",
        "it includes {what}, which this release of the framework lacks",
        "Take a release of it, or of the framework, from the same time as the other.",
    ),
    (
        r"fatal error: (?P<what>\S+): No such file",
        "it includes {what}, which is not there",
        "In a repository, run 'git submodule update --init --recursive'.",
    ),
    (
        r"No module named '(?P<what>[\w.]+)'",
        "its build imports {what}, which it does not declare",
        "Add the package that has it, with --with.",
    ),
    (
        r"(?m)^\S+[:(]\d+\)?(:\d+)?: error: .*",
        "its source does not compile against this release of the framework",
        "Take a release of it, or of the framework, from the same time as the other.",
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
        hint=f"{advice} To do without it, add --without {name}".strip(),
        cause="build-toolchain",
    )
