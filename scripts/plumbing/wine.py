"""A Windows of its own under Wine, with conda-forge's Python and a wheel of this checkout."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from plumbing.checkout import ROOT

MINGW = "x86_64-w64-mingw32-gcc"
PYTHON = "3.11"
# Rust's standard library imports this, and Wine before 9 lacks it.
_RANDOM = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"
_PATIENCE = 1200


class Wine:
    def __init__(self, folder: Path) -> None:
        self.folder, self.drive = folder, folder / "drive_c"
        self.system = self.drive / "windows/system32"
        self.base = self.drive / "Python/python.exe"
        self.python = self.drive / "tool/Scripts/python.exe"
        self.envfit = self.python.with_name("envfit.exe")
        # What commands have said, for when one of them disappoints.
        self.transcript = ""
        kept = {k: v for k, v in os.environ.items() if k in ("HOME", "PATH", "USER")}
        self.variables = kept | {
            "LANG": "C.UTF-8",
            "WINEPREFIX": str(folder),
            "WINEDEBUG": "-all",
            # conda-forge's Python has Microsoft's C runtime. Wine's lacks what NumPy calls.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;winemenubuilder.exe,winedbg.exe=",
        }
        if bundle := os.environ.get("SSL_CERT_FILE"):
            self.variables |= dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), self.name(Path(bundle)))

    def name(self, path: Path) -> str:
        """What Windows calls it."""
        inside = path.is_relative_to(self.drive)
        name = f"C:/{path.relative_to(self.drive)}" if inside else f"Z:{path}"
        return name.replace("/", "\\")

    def run(
        self,
        *words: str | Path,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        check: bool = False,
    ) -> subprocess.CompletedProcess[str]:
        """Through pipes: under Wine, Python cannot start with a file as one of its streams."""
        done = subprocess.run(
            ["wine", *(self.name(word) if isinstance(word, Path) else word for word in words)],
            cwd=cwd or self.drive,
            env={**self.variables, **(env or {})},
            input="",
            capture_output=True,
            encoding="cp1252",
            errors="replace",
            timeout=_PATIENCE,
        )
        self.transcript += f"$ {' '.join(map(str, words))}\n{done.stderr}{done.stdout}"
        if check and done.returncode:
            sys.exit(f"{self.transcript}That failed.")
        return done

    def conda(self, name: str, *specs: str) -> Path:
        """conda-forge's packages for Windows, in a folder of the drive."""
        if not (prefix := self.drive / name).exists():
            create = ["micromamba", "create", "-qy", "--platform=win-64", "-c", "conda-forge"]
            subprocess.run([*create, "--always-copy", "-p", prefix, *specs], check=True)
        return prefix

    def wheel(self) -> Path:
        build = [sys.executable, "-m", "uv", "build", "--quiet", "--wheel", "--clear"]
        subprocess.run([*build, "--out-dir", self.drive / "dist", ROOT], check=True)
        return next(self.drive.glob("dist/*.whl"))

    def _furnish(self) -> None:
        if not (random := self.system / "bcryptprimitives.dll").exists():
            (exports := self.folder / "random.def").write_text(_RANDOM)
            link = [MINGW, "-shared", "-nostdlib", "-Wl,--entry=0", "-o", random, exports]
            subprocess.run(link, check=True)
        base = self.conda("Python", f"python={PYTHON}")
        # Only Linux can have both this and Lib.
        shutil.rmtree(base / "lib", ignore_errors=True)
        if not self.python.exists():
            self.run(self.base, "-m", "venv", self.python.parent.parent, check=True)
        pip = [self.python, "-m", "pip", "install", "--quiet"]
        self.run(*pip, "--force-reinstall", "--no-deps", wheel := self.wheel(), check=True)
        self.run(*pip, wheel, check=True)


@contextmanager
def windows(folder: Path) -> Iterator[Wine]:
    """What is in `folder` from an earlier time is used again, but for envfit itself."""
    if lacking := [name for name in ("wine", MINGW, "micromamba") if not shutil.which(name)]:
        sys.exit(f"This needs {' and '.join(lacking)} on PATH; see --help.")
    wine = Wine(folder)
    folder.mkdir(parents=True, exist_ok=True)
    quiet = {"env": wine.variables, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # The first command starts Wine's services, which would hold its pipes open.
    subprocess.run(["wineserver", "--persistent"], **quiet)
    try:
        no_screen = ["reg", "add", r"HKCU\Software\Wine\Drivers", "/v", "Graphics", "/d", "null"]
        first = quiet | {"env": wine.variables | {"WINEDLLOVERRIDES": "mscoree,mshtml="}}
        subprocess.run(["wine", *no_screen, "/f"], check=True, **first)
        wine.run("winecfg", "/v", "win10", check=True)
        wine._furnish()
        wine.transcript = ""
        with _channel() as address:
            wine.variables["ENVFIT_MIRROR"] = f"conda-forge={address}"
            yield wine
    finally:
        subprocess.run(["wineserver", "--kill"], **quiet)


@contextmanager
def _channel() -> Iterator[str]:
    """conda-forge over plain HTTP on loopback, with its certificate checked on this side.

    rattler tells Windows to accept a certificate whose revocation is unknown; Wine 8 refuses it.
    """
    import requests

    from envfit.indexes.conda import channel_url

    class Relay(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            answer = requests.request(self.command, channel_url() + self.path, timeout=60)
            self.send_response(answer.status_code)
            self.send_header("Content-Length", str(len(answer.content)))
            self.end_headers()
            self.wfile.write(answer.content)

        do_HEAD = do_GET  # noqa: N815

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
