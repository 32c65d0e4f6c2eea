"""Lists a project's wheels on an index, and downloads one."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import pypi_simple
import requests
from packaging.tags import Tag
from packaging.utils import parse_wheel_filename
from packaging.version import InvalidVersion, Version

from envfit.errors import UndecidedError
from envfit.indexes import gates
from envfit.indexes.absence import is_absent
from envfit.indexes.inventory import sha256
from envfit.indexes.records import local_path
from envfit.indexes.settings import PYPI, Settings
from envfit.model.versions import canonical_name

# The file's name, how many bytes are done, and of how many (0 if the index does not say).
Progress = Callable[[str, int, int], object]

_CHUNK = 1 << 18
_ATTEMPTS = 5


class Wheel(NamedTuple):
    filename: str
    url: str
    version: Version
    tags: frozenset[Tag]
    # An index may leave out any of these.
    sha256: str | None = None
    size: int | None = None
    uploaded: date | None = None
    requires_python: str | None = None
    yanked: bool = False


class Index:
    """PyPI, or the index `name` at `url`; the mirror of it, if the user has one."""

    def __init__(
        self, settings: Settings, name: str = PYPI, url: str = pypi_simple.PYPI_SIMPLE_ENDPOINT
    ) -> None:
        self.name = name
        self._settings = settings
        # The session adds the login, so that no wheel's address holds it.
        self._url = re.sub(r"(?<=://)[^/]*@", "", settings.address(name, url))
        self._session = settings.session()

    def wheels(self, project: str, folder: str = "", *, flat: bool = False) -> list[Wheel]:
        """Oldest first; none for an unknown project. `folder` is part of the index: `cu118`."""
        project = canonical_name(project)
        url = "/".join(filter(None, (self._url, folder, project))) + "/"
        if flat:
            url = self._url + "/" * self._settings.mirrors[self.name].endswith("/")
        wheels = (_wheel(file, project) for file in self._page(project, url))
        return sorted(filter(None, wheels), key=lambda wheel: (wheel.version, wheel.filename))

    def on_page(self, project: str, page: str) -> list[Wheel]:
        """A project's wheels on one page that lists several projects'."""
        files = self._page(project, f"{self._url}/{quote(page)}")
        return list(filter(None, (_wheel(file, project) for file in files)))

    def days(self, project: str) -> dict[Version, date]:
        """When each final release that still stands came out, be it only as an sdist."""
        found: dict[Version, date] = {}
        for file in self._page(project, f"{self._url}/{canonical_name(project)}/"):
            with suppress(InvalidVersion):
                version = Version(file.version or "")
                if file.upload_time and not (file.is_yanked or version.is_prerelease):
                    found[version] = min(file.upload_time.date(), found.get(version, date.max))
        return dict(sorted(found.items()))

    def _page(self, project: str, url: str) -> list[pypi_simple.DistributionPackage]:
        if place := local_path(url):
            page = place if place.is_file() else place / "index.html"
            links = "".join(f'<a href="{p.as_uri()}">{p.name}</a>' for p in place.glob("*.whl"))
            html = page.read_text("utf-8", "replace") if page.is_file() else links
            return pypi_simple.ProjectPage.from_html(project, html, url).packages
        with self._reaching():
            # JSON carries sizes and dates.
            response = self._session.get(url, headers={"Accept": pypi_simple.ACCEPT_JSON_PREFERRED})
            if is_absent(self.name, response.status_code):
                return []
            response.raise_for_status()
        try:
            files = pypi_simple.ProjectPage.from_response(response, project).packages
        except (ValueError, pypi_simple.UnsupportedRepoVersionError) as error:
            raise self._settings.unreachable(
                self.name, "Its answer is not a package's list of files."
            ) from error
        if not any(file.package_type for file in files):
            gates.check(self._settings, self.name, url)
        return files

    def download(self, wheel: Wheel, folder: Path, progress: Progress | None = None) -> Path:
        """The wheel's file in `folder`, with its hash checked. A broken transfer is resumed."""
        path = folder / wheel.filename
        if path.is_file() and wheel.sha256 == sha256(path):
            return path
        folder.mkdir(parents=True, exist_ok=True)
        part = path.with_name(f"{path.name}.part")
        if not wheel.sha256:
            part.unlink(missing_ok=True)  # nothing would show that it is of another file
        resumed = part.exists()
        with self._reaching():
            self._fetch(wheel, part, progress or (lambda *_: None))
        if wheel.sha256 and wheel.sha256 != sha256(part):
            part.unlink()
            if resumed:
                return self.download(wheel, folder, progress)
            raise UndecidedError(
                f"{wheel.filename} does not have the hash that the index '{self.name}' lists.",
                hint="Try again. If it keeps failing, the index or a proxy is sending a damaged "
                "file.",
                cause="hash-mismatch",
            )
        return part.replace(path)

    def _fetch(self, wheel: Wheel, part: Path, progress: Progress) -> None:
        # Only an index that is itself a folder may point at this machine's files.
        if local_path(self._url) and (source := local_path(wheel.url)):
            shutil.copyfile(source, part)
            return
        for left in reversed(range(_ATTEMPTS)):
            try:
                self._continue(wheel, part, progress)
                break
            except (requests.exceptions.ChunkedEncodingError, requests.ConnectionError):
                if not (left and part.exists()):
                    raise

    def _continue(self, wheel: Wheel, part: Path, progress: Progress) -> None:
        have = part.stat().st_size if part.exists() else 0
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
        with self._session.get(wheel.url, headers=headers, stream=True) as response:
            if have and response.status_code == 416:  # it is all there
                return
            response.raise_for_status()
            done = have if response.status_code == 206 else 0
            length = response.headers.get("Content-Length", "")
            total = wheel.size or (done + int(length) if length.isdigit() else 0)
            with part.open("ab" if done else "wb") as file:
                for chunk in response.iter_content(_CHUNK):
                    done += file.write(chunk)
                    progress(wheel.filename, done, total)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except requests.RequestException as error:
            raise self._settings.unreachable(self.name, str(error)) from error


def _wheel(file: pypi_simple.DistributionPackage, project: str) -> Wheel | None:
    try:
        name, version, _, tags = parse_wheel_filename(file.filename)
    except ValueError:
        return None
    if name != project or set(file.filename) & set("/\\"):
        return None
    digest = file.digests.get("sha256")
    return Wheel(
        file.filename,
        file.url,
        version,
        tags,
        digest and digest.lower(),
        file.size,
        file.upload_time.date() if file.upload_time else None,
        file.requires_python,
        file.is_yanked,
    )
