"""Python and the old CUDA libraries, from conda-forge through py-rattler."""

import json
import os
import re
import shutil
import subprocess
import sys
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from envfit import codec
from envfit.errors import EnvfitError, InputError, UndecidedError
from envfit.indexes import gates
from envfit.indexes.backend import Progress, Step, common_failure, damaged_cache, excerpt
from envfit.indexes.preferences import CHANNEL
from envfit.indexes.records import CondaPackage, Resolution
from envfit.indexes.settings import PATIENCE, Settings, digest
from envfit.model.machine import Json
from envfit.model.plan import Plan
from envfit.model.platforms import wheel_platform
from envfit.model.versions import minor
from envfit.paths import unlimited
from envfit.tracing import Trace

_WORKER = Path(__file__).parent / "standalone" / "conda_worker.py"
# The oldest that uv resolves for.
_MACOS = "13.0"
_TRIES = 3
# Seconds for which the channel may be silent.
_PATIENCE = PATIENCE
_NETWORK = re.compile(r"failed to fetch|error sending request|could not find subdir|status", re.I)
# On these systems rattler leaves certificates to the system, and never reads SSL_CERT_FILE.
_OWN_STORE = {
    "win32": "Add your network's certificate to Windows with 'certutil -user -addstore Root FILE'",
    "darwin": "Add your network's certificate in Keychain Access and set it to Always Trust",
}


class Rattler:
    """A `Backend`. Close it to end its worker."""

    def __init__(self, settings: Settings, progress: Progress) -> None:
        self._settings, self._progress = settings, progress
        self._worker = self._start()

    def _start(self) -> "subprocess.Popen[str]":
        command = [sys.executable, str(_WORKER)]
        self._trace = Trace(command)
        return subprocess.Popen(
            command,
            env=self._settings.variables(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )

    def close(self) -> None:
        self._trace.ended(self._worker.poll())
        self._worker.kill()
        with suppress(BrokenPipeError):
            self._worker.__exit__(None, None, None)

    def resolve(self, plan: Plan, so_far: Resolution, prefer: Resolution) -> Resolution:
        subdir = wheel_platform(plan.platform)
        virtual = {
            "win-64": {"__win": "10"},
            "osx-arm64": {"__unix": "0", "__osx": _MACOS},
        }.get(subdir, {"__unix": "0", "__linux": "4.18", "__glibc": str(plan.glibc)})
        if plan.cuda:
            virtual["__cuda"] = minor(plan.cuda)
        records = self._ask(
            "solve",
            Resolution(tuple(p for p in prefer.conda if p.subdir in (subdir, "noarch"))),
            # rattler files a mirror's listing under the channel's own address.
            cache=self._settings.cache / "repodata" / digest(self._settings.address(CHANNEL, "")),
            specs=[f"python {minor(plan.python)}.*", "pip", *plan.conda],
            subdir=subdir,
            virtual=virtual,
        )
        packages = sorted(map(_package, records), key=lambda package: package.name)
        return replace(so_far, conda=tuple(packages))

    def install(self, resolution: Resolution, folder: Path, prefix: Path, subdir: str = "") -> None:
        cache = self._settings.cache / "conda"
        if not (tag := cache / "CACHEDIR.TAG").exists():  # lest it pass for a project's code
            cache.mkdir(parents=True, exist_ok=True)
            tag.write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
        if incomplete := [p for p in resolution.conda if not _is_whole(self._unpacked(p))]:
            if self._settings.offline:
                raise damaged_cache(", ".join(package.name for package in incomplete))
            self.evict(incomplete)
        for tries_left in reversed(range(_TRIES)):
            try:
                self._ask(
                    "install", resolution, cache=cache, folder=folder, prefix=prefix, subdir=subdir
                )
                break
            except UndecidedError as error:
                # rattler retries a request, but not a download that breaks off.
                if "response body" not in error.detail or not tries_left:
                    raise
            self._progress(Step("  The connection dropped; trying again"))
            self.close()
            shutil.rmtree(unlimited(folder), ignore_errors=True)
            self._worker = self._start()
        # conda knows an environment by this file.
        (folder / "conda-meta" / "history").touch()

    def evict(self, packages: Iterable[CondaPackage]) -> None:
        for package in packages:
            shutil.rmtree(self._unpacked(package), ignore_errors=True)

    def _unpacked(self, package: CondaPackage) -> Path:
        name = f"{package.name}-{package.version}-{package.build}"
        return unlimited(self._settings.cache / "conda" / name)

    def _ask(self, action: str, resolution: Resolution, **details: object) -> Any:
        request = {"action": action, "packages": resolution.to_json()["conda"], **details}
        # Not the whole request, which holds the mirror's login.
        self._trace.note(f"asked to {action} {details.get('specs', '')}".strip())
        assert self._worker.stdin and self._worker.stdout
        with suppress(BrokenPipeError):  # its last words say more
            self._worker.stdin.write(json.dumps(request | self._network(), default=str) + "\n")
            self._worker.stdin.flush()
        noise = ""
        for line in self._worker.stdout:
            self._trace.output(line)
            if not line.startswith('{"'):
                noise += line
                continue
            event = json.loads(line)
            if "result" in event:
                return event["result"]
            if "error" in event:
                raise self._failure(event["kind"], event["error"])
            if "slow" in event:
                self._check_channel()
                continue
            text = "  Waiting for the package cache" if "waiting" in event else "Downloading"
            self._progress(Step(text, event.get("percent")))
        raise self._failure("", noise)

    def _check_channel(self, *, answers: bool = True) -> None:
        """rattler waits for ever on a server that accepts and says nothing."""
        url = self._settings.address(CHANNEL, "") or channel_url()
        gates.check(self._settings, CHANNEL, f"{url}/noarch/repodata.json", answers=answers)

    def _network(self) -> Json:
        user = self._settings.user
        url = urlsplit(self._settings.address(CHANNEL, ""))
        login, _, host = url.netloc.rpartition("@")
        login = login if ":" in login or not login else f"{login}:"
        return {
            "name": CHANNEL,
            "mirror": url._replace(netloc=host).geturl(),
            "login": login and f"Basic {b64encode(unquote(login).encode()).decode()}",
            "insecure": user.insecure_channel
            or bool({host, url.hostname} & {*user.insecure_hosts}),
            "patience": _PATIENCE,
            "offline": self._settings.offline,
        }

    def _failure(self, kind: str, text: str) -> EnvfitError:
        detail = excerpt(text)
        if failure := common_failure(text):
            return failure
        if kind in ("InvalidMatchSpecError", "InvalidVersionError"):
            return InputError("A conda package is not written in conda's syntax.", detail=detail)
        self._check_channel(answers=False)
        if kind in ("GatewayError", "LookupError", "TimeoutError") or _NETWORK.search(text):
            return self._settings.unreachable(CHANNEL, detail, _OWN_STORE.get(sys.platform, ""))
        if kind == "SolverError":
            return EnvfitError(
                f"The packages from {CHANNEL} cannot be resolved.",
                detail=detail,
                hint=f"A partial mirror may lack them: try another with --mirror {CHANNEL}=URL"
                if CHANNEL in self._settings.mirrors
                else "Try another --python or another release.",
                cause="unresolvable",
            )
        return EnvfitError(f"Installing from {CHANNEL} failed.", detail=detail)


def _is_whole(unpacked: Path) -> bool:
    """Whether a package that is in the cache has all its files. rattler takes that on trust."""
    try:
        paths = json.loads((unpacked / "info/paths.json").read_bytes())["paths"]
    except (OSError, ValueError, KeyError):
        return not unpacked.exists() or (unpacked / "info/files").exists()
    listed = ["info/index.json", *(one["_path"] for one in paths)]
    return all(os.path.lexists(unpacked / path) for path in listed)


def channel_url() -> str:
    """conda-forge's own address, with no slash at the end."""
    from rattler import Channel

    return Channel(CHANNEL).base_url.rstrip("/")


def _package(record: Json) -> CondaPackage:
    record = record | {"filename": record["fn"]}
    if not record.get("sha256"):
        # rattler would install it unchecked.
        raise EnvfitError(f"{CHANNEL} gives no SHA-256 for {record['fn']}.", cause="hash-mismatch")
    if record.get("noarch") is True:
        record["noarch"] = "generic"
    return codec.read(CondaPackage, codec.filled(record))


def notices(folder: Path) -> Iterator[str]:
    """What the packages' post-link scripts, which are never run, would have said."""
    for script in sorted(
        [*folder.glob("bin/.*-post-link.*"), *folder.glob("Scripts/.*-post-link.*")]
    ):
        text = script.read_text("utf-8", "replace")
        terms = re.search(r"By downloading and using .*?https?://[^\s\"']+", text)
        yield terms[0] if terms else f"The script {script.name} was not run."
