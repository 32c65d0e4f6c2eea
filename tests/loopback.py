"""Package indexes on loopback, with real wheels, sdists and conda packages made on the spot.

with Loopback(tmp_path) as server:
    server.wheel("six", "1.0")                               # on `server.pypi`
    server.wheel("torch", "2.7.1+cu118", page="cu118/torch/")  # under `server.extra`
    server.python()                                          # on `server.channel`
    settings = server.settings()                             # or the flags, `server.flags`
"""

import base64
import hashlib
import io
import json
import re
import ssl
import subprocess
import sys
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from envfit.indexes.settings import Settings

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
SITE = f"lib/python{PYTHON}/site-packages"
SUBDIRS = ("noarch", "linux-64", "linux-aarch64", "win-64", "osx-arm64")
BUILT_IN = "/opt/placeholder_placeholder"
# A build backend with no dependencies, which hands over the wheel that its sdist holds.
BACKEND = """
import glob, os, shutil
def get_requires_for_build_wheel(config_settings=None):
    return open("dynamic.txt").read().split()
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    exec(open("build.py").read())
    return os.path.basename(shutil.copy(glob.glob("*.whl")[0], wheel_directory))
"""


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def _recorded(member):
    path, content = member[0], _bytes(member[1])
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{path},sha256={digest},{len(content)}\n"


def make_wheel(name, version, *, requires=(), files=None, tag="py3-none-any", scripts=()):
    """A wheel's file name and bytes. By default it holds one module, with `__version__`."""
    stem = re.sub(r"[-.]", "_", name)
    info = f"{stem}-{version}.dist-info"
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    module = f"import sys\n__version__ = {version!r}\ndef main(): print(sys.prefix)\n"
    members = {
        **(files or {f"{stem}.py": module}),
        f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *fields, ""]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/entry_points.txt": "[console_scripts]\n"
        + "".join(f"{script} = {stem}:main\n" for script in scripts),
    }
    members[f"{info}/RECORD"] = "".join(map(_recorded, members.items())) + f"{info}/RECORD,,\n"
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in members.items():
            archive.writestr(zipfile.ZipInfo(path), _bytes(content))
    return f"{stem}-{version}-{tag}.whl", buffer.getvalue()


def _tar(members, compression):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}", compresslevel=1) as archive:
        for path, content in members.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(_bytes(content)), 0o755
            archive.addfile(entry, io.BytesIO(_bytes(content)))
    return buffer.getvalue()


def private_authority(folder):
    """What a server needs to speak TLS, under an authority that is written to `ca.pem`."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    for more in (
        "-subj /CN=lab -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        f"-subj /CN=mirror -keyout key.pem -out leaf.pem -CA ca.pem -CAkey ca.key {leaf}",
    ):
        subprocess.run(f"{request} {more}".split(), cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "leaf.pem", folder / "key.pem")
    return tls


class Loopback:
    """A simple index, a second index of find-links pages, and a conda channel, on one port."""

    def __init__(self, folder, tls=None):
        self.folder = Path(folder)
        # Bodies by path. Change one after publishing it, and its hash is wrong.
        self.files = {}
        # For each page, what it says of each file.
        self.pages = {}
        # How many more downloads of a path are cut off half-way.
        self.drops = {}
        self.requests = []
        # Called with each path before it is served.
        self.before = lambda path: None
        # "user:password", if the server asks for one.
        self.login = None
        # "401", "403" or "sign-in": what it answers to everything.
        self.gate = None
        # What the second index answers for a path that it lacks. PyTorch's answers 403.
        self.absent = 404
        self.repodata = {subdir: {} for subdir in SUBDIRS}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.index = self
        self._server.handle_error = lambda *_: None  # clients hang up, or are killed
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self.pypi, self.extra = f"{self.url}/simple", f"{self.url}/extra"
        self.channel = f"{self.url}/channel"
        self.mirrors = [f"pypi={self.pypi}", f"conda-forge={self.channel}"]
        self.flags = [f"--mirror={mirror}" for mirror in self.mirrors]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def settings(self, *mirrors, **options):
        """Without the further indexes of whoever runs the tests."""
        found = Settings.load([*self.mirrors, *mirrors], cache=self.folder / "cache", **options)
        return replace(found, further=())

    def publish(
        self,
        name,
        filename,
        body,
        *,
        page=None,
        hashed=True,
        day="2020-01-01",
        size=None,
        folder="files",
        yanked=False,
    ):
        """List a file on PyPI, or on a page of the second index. Gives the file's path."""
        path = "/" + "/".join(filter(None, (page is not None and "extra", folder, filename)))
        self.files[path] = body
        self.pages.setdefault(f"/simple/{name}/" if page is None else f"/extra/{page}", []).append(
            {
                "filename": filename,
                "url": quote(path),
                "hashes": {"sha256": hashlib.sha256(body).hexdigest()} if hashed else {},
                "size": size or len(body),
                "upload-time": f"{day}T12:00:00Z",
                "yanked": yanked,
            }
        )
        return path

    def wheel(self, name, version, *, page=None, hashed=True, day="2020-01-01", size=None, **parts):
        listing = {"page": page, "hashed": hashed, "day": day, "size": size}
        return self.publish(name, *make_wheel(name, version, **parts), **listing)

    def sdist(self, name, version, *, build_requires=(), dynamic_requires=(), build="", **parts):
        """An sdist whose build runs the Python code `build`."""
        filename, wheel = make_wheel(name, version, **parts)
        stem = f"{name.replace('-', '_')}-{version}"
        members = {
            filename: wheel,
            "backend.py": BACKEND,
            "build.py": build,
            "dynamic.txt": " ".join(dynamic_requires),
            "pyproject.toml": f"[build-system]\nrequires = {list(build_requires)}\n"
            'build-backend = "backend"\nbackend-path = ["."]\n',
        }
        body = _tar({f"{stem}/{path}": content for path, content in members.items()}, "gz")
        return self.publish(name, f"{stem}.tar.gz", body)

    def conda(
        self,
        name,
        version,
        files=None,
        *,
        depends=(),
        subdir="linux-64",
        size=None,
        noarch=None,
        build="0",
    ):
        """Publish a conda package. Gives the file's path."""
        files = files or {f"share/{name}.txt": version}
        record = {"name": name, "version": version, "build": build, "build_number": 0}
        record |= {"subdir": subdir, "depends": list(depends), "license": "MIT"}
        record |= {"noarch": "python"} if noarch else {}
        paths = [
            {
                **(
                    {"prefix_placeholder": BUILT_IN, "file_mode": "text"}
                    if BUILT_IN.encode() in _bytes(content)
                    else {}
                ),
                "_path": path,
                "path_type": "hardlink",
                "sha256": hashlib.sha256(_bytes(content)).hexdigest(),
                "size_in_bytes": len(_bytes(content)),
            }
            for path, content in files.items()
        ]
        info = {
            "info/index.json": json.dumps(record),
            "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}),
            "info/files": "\n".join(files),
        }
        info |= {"info/link.json": json.dumps(noarch)} if noarch else {}
        body, filename = _tar(info | files, "bz2"), f"{name}-{version}-{build}.tar.bz2"
        sums = {kind: hashlib.new(kind, body).hexdigest() for kind in ("sha256", "md5")}
        self.repodata[subdir][filename] = record | sums | {"size": size or len(body)}
        self.files[f"/channel/{subdir}/{filename}"] = body
        return f"/channel/{subdir}/{filename}"

    def python_tool(self, name):
        """A conda package whose commands, `NAME` and `NAME-config`, print their prefix."""
        lines = ["#!/bin/sh", f"echo {BUILT_IN}", f'echo "{BUILT_IN}"', f"echo '{BUILT_IN}'"]
        files = {
            f"site-packages/{name}.py": "import sys\ndef main(): print(sys.prefix)",
            f"bin/{name}-config": "\n".join(lines),
        }
        link = {"type": "python", "entry_points": [f"{name} = {name}:main"]}
        noarch = {"noarch": link, "package_metadata_version": 1}
        self.conda(name, "1", files, depends=["python"], subdir="noarch", noarch=noarch)

    def python(self, subdir="linux-64"):
        """Publish the running Python, as a package that makes its prefix a virtual environment."""
        real = Path(sys._base_executable).resolve()
        files = {
            "bin/python": f'#!/bin/bash\nexec -a "$0" "{real}" "$@"\n',
            f"bin/python{PYTHON}": f'#!/bin/bash\nexec -a "$0" "{real}" "$@"\n',
            "pyvenv.cfg": f"home = {real.parent}\ninclude-system-site-packages = false\n",
            f"{SITE}/README.txt": "",
        }
        self.conda("pip", "1.0", depends=["python"], subdir=subdir)
        return self.conda("python", ".".join(map(str, sys.version_info[:3])), files, subdir=subdir)

    def answer(self, path):
        """The type and body at `path`. PyPI's pages are JSON; the second index has only HTML."""
        if found := re.fullmatch(r"/channel/([\w-]+)/repodata\.json", path):
            repodata = {"info": {"subdir": found[1]}, "packages": self.repodata.get(found[1], {})}
            return "application/json", json.dumps(repodata).encode()
        if path not in self.pages:
            return "application/octet-stream", self.files.get(path)
        files = self.pages[path]
        if path.startswith("/simple/"):
            page = {"meta": {"api-version": "1.1"}, "name": path.split("/")[2], "files": files}
            return "application/vnd.pypi.simple.v1+json", json.dumps(page).encode()
        links = (
            f'<a href="{file["url"]}{"".join(f"#sha256={h}" for h in file["hashes"].values())}">'
            f"{file['filename']}</a>\n"
            for file in files
        )
        return "text/html", "".join(links).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server.index
        path = unquote(urlsplit(self.path).path)  # as a proxy, it is sent whole addresses
        index.requests.append(path)
        index.before(path)
        kind, body = index.answer(path)
        if index.gate == "sign-in":
            kind, body = "text/html", b"<html><form action='/login'>Sign in</form></html>"
        elif index.gate in ("401", "403"):
            return self.send_error(int(index.gate))
        expected = index.login and f"Basic {base64.b64encode(index.login.encode()).decode()}"
        if expected and self.headers["Authorization"] != expected:
            return self.send_error(401)
        if body is None:
            return self.send_error(index.absent if path.startswith("/extra/") else 404)
        status, whole = 200, len(body)
        if wanted := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"] or ""):
            first = int(wanted[1]) if wanted[1] else max(0, whole - int(wanted[2]))
            status, body = 206, body[first : int(wanted[2]) + 1 if all(wanted.groups()) else None]
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Cache-Control", "max-age=600" if path in index.files else "max-age=0")
        if wanted:
            self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{whole}")
        self.end_headers()
        if self.command == "GET":
            to_the_end = not wanted or not wanted[2]  # a download, or one that is resumed
            if to_the_end and index.drops.get(path):
                index.drops[path] -= 1
                body = body[: len(body) // 2]
            self.wfile.write(body)
        return None

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass
