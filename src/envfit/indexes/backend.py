"""What a package installer must do, and what all of them share."""

import os
import platform
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from packaging.version import Version

from envfit.credentials import redact
from envfit.errors import EnvfitError, UndecidedError
from envfit.indexes.records import Resolution
from envfit.model.plan import Plan
from envfit.tracing import Trace


class Step(NamedTuple):
    """News of a long job. With `percent`, it only updates the step before it."""

    text: str
    percent: int | None = None
    warning: bool = False


Progress = Callable[[Step], None]
# The size from which a download's progress is reported.
LARGE = 50_000_000


def silent(step: Step) -> None:
    """The `Progress` of a caller who wants none."""


def noting(progress: Progress, warnings: list[str]) -> Progress:
    """`progress`, which also adds each warning to `warnings`."""

    def note(step: Step) -> None:
        warnings.extend([step.text] if step.warning else [])
        progress(step)

    return note


class BuildFailed(EnvfitError):
    """`source` is as a requirement names it: `name==1.0`, `name @ address`, or an address."""

    cause = "build-failed"

    def __init__(self, source: str, message: str, *, detail: str, hint: str) -> None:
        super().__init__(message, detail=detail, hint=hint)
        self.source = source


class Backend(Protocol):
    def resolve(self, plan: Plan, so_far: Resolution, prefer: Resolution) -> Resolution:
        """Add its own packages to `so_far`, keeping the versions in `prefer` that still fit."""

    def install(self, resolution: Resolution, folder: Path, prefix: Path) -> None:
        """Put its own packages in `folder`, to be used once that is renamed to `prefix`."""


def host_glibc() -> Version | None:
    name, version = platform.libc_ver()
    return Version(version) if name == "glibc" else None


def interpreter(prefix: Path) -> Path:
    """The Python of a conda environment."""
    return prefix / ("python.exe" if os.name == "nt" else "bin/python")


def run(
    command: Sequence[str | Path],
    variables: Mapping[str, str],
    on_line: Callable[[str], None] = lambda line: None,
    cwd: Path | None = None,
) -> tuple[int, str]:
    """Run a program, and give its exit code and output. It doesn't outlive an interruption."""
    lines, trace = [], Trace(command)
    with subprocess.Popen(
        command,
        env=variables,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            for line in process.stdout or ():
                lines.append(line)
                trace.output(line)
                on_line(line.strip())
        except BaseException:
            process.kill()
            raise
    trace.ended(process.returncode)
    if process.returncode < 0:
        lines.append(f"It was stopped by a signal: {signal.strsignal(-process.returncode)}.")
    return process.returncode, "".join(lines)


def excerpt(output: str, most: int = 30) -> str:
    """A tool's output, fit to show: its start says what failed, and its end why."""
    lines = [line.rstrip() for line in redact(output).splitlines() if line.strip()]
    return "\n".join(lines if len(lines) <= most else [*lines[:5], "...", *lines[6 - most :]])


def disk_full(detail: str) -> EnvfitError:
    return EnvfitError(
        "The disk is full.",
        detail=detail,
        hint="Free some space, or move --prefix and --cache-dir to a larger disk.",
        cause="disk-full",
    )


def wrong_hash(detail: str) -> EnvfitError:
    return EnvfitError(
        "A downloaded file does not have the expected hash.",
        detail=detail,
        hint="Try again. If it keeps failing, the file on the index or its mirror has changed.",
        cause="hash-mismatch",
    )


def damaged_cache(packages: str) -> EnvfitError:
    return UndecidedError(
        f"Files of {packages} are missing or changed in the cache.",
        hint="Run the same command once without --offline.",
        cause="not-cached",
    )


def common_failure(output: str) -> EnvfitError | None:
    """The failures that uv and rattler describe in the same words."""
    text = output.lower()
    full = (
        "no space left",
        "quota exceeded",
        "file too large",
        "file size limit",
        "not enough space",
    )
    if any(words in text for words in full):
        return disk_full(excerpt(output))
    return wrong_hash(excerpt(output)) if "hash mismatch" in text else None
