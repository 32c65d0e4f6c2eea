"""From a request and a machine to the command line that asks for them."""

import itertools
import re
from collections.abc import Iterator, Sequence

from packaging.specifiers import Specifier

from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.model.platforms import Platform
from envfit.model.project import Parts
from envfit.model.request import SWITCHES, Request
from envfit.model.requirement import Requirement
from envfit.workspace import has_lock

_FLAGS = {"file": "--machine"}
_NO_LOCK = "--no-lock"


def command_line(words: tuple[str, ...], platform: Platform) -> str:
    """`words` as one line to paste into a shell of `platform`."""
    import shlex

    quoted = [shlex.quote(word) for word in words]
    if platform == "win-64":
        # cmd.exe has no single quotes. Double ones suit every shell while nothing expands in them.
        quoted = [
            f'"{word}"' if safe != word and not set(word) & set('"$`%') else safe
            for word, safe in zip(words, quoted, strict=True)
        ]
    return " ".join(quoted)


def spec(wanted: Requirement) -> str:
    """The text for `--framework` that means this."""
    parts = sorted(map(_as_typed, wanted.versions))
    return wanted.name + ",".join(parts) + (f"+{wanted.variant}" if wanted.variant else "")


def _as_typed(part: Specifier) -> str:
    """After `--framework`, `==2.2` means any patch, so an exact release is spelled in full."""
    if short := re.fullmatch(r"([=!]=\d+(\.\d+)?)(\.\*)?", str(part)):
        return short[1] if short[3] else short[1] + (".0" if short[2] else ".0.0")
    return str(part)


def request_flags(request: Request) -> tuple[str, ...]:
    typed = filter(None, (dict(request.implied).get(w, w) for w in request.frameworks))
    pairs = [("--project", request.project.path)] if request.project else []
    pairs += [("--framework", spec(wanted)) for wanted in typed]
    if request.python is not None:
        pairs += [("--python", str(request.python).removeprefix("==").removesuffix(".*"))]
    pairs += [("--with", package.written) for package in request.packages]
    pairs += [("--without", name) for name in request.without]
    parts = request.project.parts if request.project else Parts()
    pairs += [*(("--extra", n) for n in parts.extras), *(("--group", n) for n in parts.groups)]
    pairs += [("--index", f"{index.name}={index.url}") for index in request.indexes]
    pairs += [("--as-of", str(request.as_of))] if request.as_of else []
    pairs += [("--hide-gpu", str(number)) for number in request.hide_gpus]
    switches = (f"--{name.replace('_', '-')}" for name in SWITCHES if getattr(request, name))
    return *itertools.chain(*pairs), *switches, *(["--no-self"] if parts.no_self else [])


def machine_flags(machine: Machine) -> tuple[str, ...]:
    """As it was named, or else spelled out."""
    stated = _spelled_out(machine) if machine.stated is None else machine.stated
    return tuple(word for key, value in stated for word in (_FLAGS.get(key, f"--{key}"), value))


def _spelled_out(machine: Machine) -> Iterator[tuple[str, str]]:
    own = [str(gpu.capability or gpu.name) for gpu in machine.gpus]
    # Another GPU's number counts, once one is hidden.
    for gpu in [*own, *(gpu.spelled for gpu in machine.others if not machine.lacks_gpu)] or [
        "none"
    ]:
        yield "gpu", gpu
    if machine.gpus and (machine.driver or machine.driver_state != "ok"):
        yield "driver", str(machine.driver) if machine.driver_state == "ok" else "none"
    yield "platform", machine.platform
    if machine.glibc:
        yield "glibc", str(machine.glibc)
    if machine.macos:
        yield "macos", str(machine.macos)


def matrix_flags(matrix: Matrix) -> tuple[str, ...]:
    return () if matrix.folder is None else ("--overlay", matrix.folder)


def flags_for(
    request: Request, machines: Sequence[Machine], matrix: Matrix
) -> tuple[str, ...] | None:
    """Only files can name several machines in one command."""
    named = {machine.stated: machine for machine in machines}
    if len(machines) > 1 and not all(s and [key for key, _ in s] == ["file"] for s in named):
        return None
    where = itertools.chain(*map(machine_flags, named.values()))
    return *request_flags(request), *where, *matrix_flags(matrix)


def runnable(command: str) -> str:
    """Beside a lock, `envfit install` follows its flags only when it is told to."""
    ignores_lock = command.startswith("envfit install -") and _NO_LOCK not in command.split()
    return f"{command} {_NO_LOCK}" if ignores_lock and has_lock() else command
