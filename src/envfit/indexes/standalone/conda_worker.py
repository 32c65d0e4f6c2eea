"""Runs py-rattler in a process of its own, since it can crash as the interpreter exits.

Each line of standard input is a request, and each line of standard output an event: `percent`,
`slow` or `waiting`, then `result` or `error`. The end of input ends the process at once.
"""

import asyncio
import json
import os
import queue
import sys
import threading
import time
from pathlib import Path
from typing import Any

import rattler
from rattler.install import InstallerReporter

Json = dict[str, Any]
_LISTING = 600
_speaking = threading.Lock()


def emit(**event: object) -> None:
    with _speaking:
        print(json.dumps(event), flush=True)  # noqa: T201


class Reporter(InstallerReporter):
    """Turns bytes downloaded into a percentage. rattler calls it from several threads."""

    def __init__(self, total: int) -> None:
        self.total, self.percent = max(total, 1), 0
        self.done: dict[int, int] = {}
        self.open: set[int] = set()
        self.heard, self.begun = time.monotonic(), False

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        self.begun = True
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        self.open.add(cache_entry)
        self.heard = time.monotonic()
        return cache_entry

    def on_download_completed(self, download_idx: int) -> None:
        self.open.discard(download_idx)

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.done[download_idx], self.heard = progress, time.monotonic()
        percent = min(100, 100 * sum(list(self.done.values())) // self.total)
        if percent != self.percent:
            self.percent = percent
            emit(percent=percent)


def channel(request: Json) -> str:
    """The address in records. A mirror on the web stays out of them, with any token in it."""
    mirror: str = request["mirror"]
    return f"{mirror}/" if mirror.startswith("file:") else rattler.Channel(request["name"]).base_url


def client(request: Json) -> rattler.Client:
    settings = [f"tls-no-verify = {json.dumps(request['insecure'])}"]
    if request["mirror"].startswith("http"):
        mirror = json.dumps([f"{request['mirror']}/"], ensure_ascii=False)
        settings += ["[mirrors]", f'"{channel(request)}" = {mirror}']
    headers = {"Authorization": request["login"]} if request["login"] else None
    return rattler.Client.from_config(
        rattler.Config.from_toml("\n".join(settings)), headers=headers
    )


def record(package: Json, base: str) -> rattler.RepoDataRecord:
    fields = {"build_number": 0, **package}
    filename = fields.pop("filename")
    fields["build"] = rattler.BuildString(fields["build"])
    fields.update({key: bytes.fromhex(fields[key]) for key in ("sha256", "md5") if key in fields})
    url = f"{base}{package['subdir']}/{filename}"
    return rattler.RepoDataRecord(rattler.PackageRecord(**fields), filename, url, base)


async def solve(request: Json) -> object:
    config = rattler.SourceConfig(
        cache_action="force-cache-only" if request["offline"] else "cache-or-fetch"
    )
    gateway = rattler.Gateway(request["cache"], config, client=client(request))
    virtual = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in request["virtual"].items()
    ]
    solving = rattler.solve(
        [channel(request)],
        request["specs"],
        gateway=gateway,
        platforms=[request["subdir"], "noarch"],
        locked_packages=[record(package, channel(request)) for package in request["packages"]],
        virtual_packages=virtual,
        channel_relations="disabled",
    )
    task = asyncio.create_task(solving)
    if not (await asyncio.wait([task], timeout=request["patience"]))[0]:
        emit(slow=True)
    # A whole listing may be on its way, with no news of it.
    records = await asyncio.wait_for(task, _LISTING)
    return [json.loads(found.to_json()) for found in records]


async def install(request: Json) -> object:
    records = [record(package, channel(request)) for package in request["packages"]]
    cache = rattler.PackageCache(request["cache"])
    cached = await cache.index() if Path(request["cache"]).is_dir() else None
    missing = [found for found in records if not (cached and cached.contains_record(found))]
    if missing and request["offline"]:
        raise LookupError(f"Not in the cache: {', '.join(found.file_name for found in missing)}")
    reporter = Reporter(sum(found.size or 0 for found in missing))  # type: ignore[abstract]
    installing = asyncio.create_task(
        rattler.install(
            records,
            request["folder"],
            alternative_target_prefix=request["prefix"],
            platform=rattler.Subdir(request["subdir"]) if request["subdir"] else None,
            package_cache=cache,
            client=client(request),
            reporter=reporter,
        )
    )
    if not (await asyncio.wait([installing], timeout=2))[0] and not reporter.begun:
        emit(waiting=True)  # one install at a time has the cache
    # rattler would wait for ever on a connection that has gone silent.
    while not (await asyncio.wait([installing], timeout=1))[0]:
        if reporter.open and time.monotonic() - reporter.heard > request["patience"]:
            raise TimeoutError("The response body stopped arriving.")
    return installing.result()


def main() -> None:
    requests: queue.SimpleQueue[Json] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            requests.put(json.loads(line))
        os._exit(0)

    threading.Thread(target=listen).start()
    while request := requests.get():
        action = {"solve": solve, "install": install}[request["action"]]
        try:
            emit(result=asyncio.run(action(request)))
        except BaseException as error:  # a panic in Rust is no Exception
            emit(error=str(error), kind=type(error).__name__)


if __name__ == "__main__":
    main()
