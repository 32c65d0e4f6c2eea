"""Runs the probe once, and notes how each of its stages ended, be it by a crash or a hang."""

import contextlib
import json
import queue
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

from envfit.model.machine import Json
from envfit.tracing import Trace
from envfit.verifier.standalone import probe

STANDALONE = Path(probe.__file__).parent
# Seconds after which a stage is called slow.
PATIENCE = 30.0
_LOG_LIMIT = 200_000


class Stage(NamedTuple):
    seconds: float
    value: Any = None
    error: str | None = None
    hung: bool = False
    # Whether the error is an exception, and no crash or hang.
    raised: bool = False


class Run(NamedTuple):
    """The stages that began, in order; what the process printed; the libraries that it loaded."""

    stages: dict[str, Stage]
    log: str
    mapped: tuple[str, ...] = ()


def probed_modules() -> list[str]:
    return sorted(path.stem.removeprefix("on_") for path in STANDALONE.glob("on_*.py"))


def run_probe(
    python: Path,
    variables: Mapping[str, str],
    job: Json,
    timeout: float,
    watch: Callable[[str, bool], None],
) -> Run:
    """`watch` hears each stage's name as it begins, and again, with True, once it is slow."""
    with tempfile.TemporaryDirectory(prefix="envfit-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "job.json").write_text(json.dumps(job), "utf-8")
        with (folder / "log").open("w+b") as log:
            command = [str(python), str(STANDALONE / "probe.py"), "job.json"]
            trace = Trace(command)
            process = subprocess.Popen(
                command,
                cwd=folder,
                # PYTHONSAFEPATH would keep the probe from the modules beside it.
                env={key: value for key, value in variables.items() if key != "PYTHONSAFEPATH"}
                | {"PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
            )
            try:
                stages, mapped = _follow(process, timeout, watch, trace)
            finally:
                code = process.poll()
                process.kill()
                # A process that is stuck in the driver outlives its kill.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(5)
                log.seek(max(0, log.seek(0, 2) - _LOG_LIMIT))
                # On Windows, ONNX Runtime's own lines are UTF-16.
                trace.output(printed := log.read().replace(b"\0", b"").decode(errors="replace"))
                trace.ended(code)
            return Run(stages, printed, mapped)


def _follow(
    process: subprocess.Popen[bytes],
    timeout: float,
    watch: Callable[[str, bool], None],
    trace: Trace,
) -> tuple[dict[str, Stage], tuple[str, ...]]:
    events: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
    threading.Thread(target=_read, args=(process.stdout, events), daemon=True).start()
    stages: dict[str, Stage] = {}
    mapped: tuple[str, ...] = ()
    current, began, slow = "python", time.monotonic(), False
    while True:
        limit = timeout if slow else min(PATIENCE, timeout)
        try:
            event = events.get(timeout=max(0, began + limit - time.monotonic()))
        except queue.Empty:
            if limit == timeout:
                silent = Stage(timeout, error=f"It gave no answer in {timeout:g} s.", hung=True)
                return stages | {current: silent}, mapped
            slow = True
            watch(current, True)
            continue
        seconds = time.monotonic() - began
        if event is None:
            if current not in stages:
                stages[current] = Stage(seconds, error=_death(process.wait()))
            return stages, mapped
        if "begin" in event:
            current, began, slow = event["begin"], time.monotonic(), False
            trace.note(f"stage {current}")
            watch(current, False)
        else:
            error = event.get("error")
            stages[current] = Stage(seconds, event.get("value"), error, raised=bool(error))
            mapped = tuple(event["mapped"])


def _read(stream: IO[bytes], events: queue.SimpleQueue[Json | None]) -> None:
    mark = probe.MARK.encode()
    with stream:
        for line in stream:
            if line.startswith(mark) and line.endswith(b"\n"):
                events.put(json.loads(line[len(mark) :]))
    events.put(None)


def _death(code: int) -> str:
    if code < 0:
        return f"Python crashed: {signal.strsignal(-code)} (signal {-code})."
    # Windows gives a crash's status, such as 0xC0000005, as the exit code.
    return f"Python crashed: status {code:#X}." if code > 255 else f"Python quit with code {code}."
