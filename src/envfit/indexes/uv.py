"""Runs uv with the user's network settings and none of its others, and explains its failures."""

import platform
import re
import sysconfig
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from urllib.parse import urlsplit

import tomli_w
from packaging.version import Version
from uv import find_uv_bin

from envfit import workspace
from envfit.credentials import redact
from envfit.errors import EnvfitError, InputError
from envfit.indexes import absence, gates
from envfit.indexes.backend import (
    LARGE,
    BuildFailed,
    Progress,
    Step,
    common_failure,
    damaged_cache,
    excerpt,
    run,
)
from envfit.indexes.routes import Routes
from envfit.indexes.settings import PYPI, WITHOUT, Settings, pypi_url
from envfit.matrices import load_matrix
from envfit.matrices.compiled import older_tools
from envfit.model.machine import Json
from envfit.model.plan import Index
from envfit.model.versions import package_of

# `find_uv_bin` reads these, and before Python 3.12 a second thread can see them half loaded.
sysconfig.get_config_vars()

# The rest of uv's variables could change what is installed, or where from.
_HARMLESS = ("UV_HTTP_", "UV_CONCURRENT_", "UV_COMPILE_BYTECODE", "UV_LOCK_TIMEOUT")
# What is assumed of a Mac, unless this is an older one. Recent wheels have left uv's default, 13.
_MACOS = "14.0"
# The files of requirements, as against those of limits.
_ASKED = ("wanted.txt", "packages.txt")
_LOOK_PAST = "--index-strategy=unsafe-first-match"
_OTHER_PYTHONS = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX")
_DOWNLOAD = re.compile(r"Downloading (\S+) \(([\d.]+)([KMG])iB\)")
_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_NETWORK = re.compile(
    r"Failed to fetch|Failed to download `|error sending request|could not be queried"
    r"|Failed to read `--find-links`|network was disabled|Network connectivity is disabled"
    r"|error decoding response body|Git operation failed|returned a 40[13] "
)


def variables(settings: Settings) -> dict[str, str]:
    user = settings.user
    inherited = {
        name: value
        for name, value in settings.variables().items()
        if name.startswith(_HARMLESS) or not (name.startswith("UV_") or name in _OTHER_PYTHONS)
    }
    chosen = {
        "UV_NO_CONFIG": "1",
        "UV_NO_WRAP": "1",  # its messages are matched
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_DEFAULT_INDEX": settings.address(PYPI, ""),
        "UV_CACHE_DIR": user.uv_cache and str(Path(user.uv_cache).expanduser().absolute()),
        "UV_INSECURE_HOST": " ".join(user.insecure_hosts),
        "UV_KEYRING_PROVIDER": user.keyring,
        "UV_SYSTEM_CERTS": "1" if user.system_certificates else "",
        # Over a read-only cache its files are links, which an environment must not get.
        "UV_LINK_MODE": "copy" if settings.read_only else "",
        "UV_OFFLINE": "1" if settings.offline else "",
    }
    macos = {"MACOSX_DEPLOYMENT_TARGET": min(platform.mac_ver()[0] or _MACOS, _MACOS, key=Version)}
    return macos | inherited | {name: value for name, value in chosen.items() if value}


def cache_folder(settings: Settings) -> Path:
    """uv's cache, which is shared with the user's own uv unless envfit's was moved."""
    folder = variables(settings).get("UV_CACHE_DIR")
    return Path(folder or run([find_uv_bin(), "cache", "dir"], variables(settings))[1].strip())


class Command:
    """`uv pip`, for requirements that may name pages and files of `indexes`."""

    def __init__(
        self,
        settings: Settings,
        indexes: Sequence[Index],
        progress: Progress,
        routes: Routes | None = None,
    ) -> None:
        self.routes = routes or Routes(settings)
        self.settings, self.indexes, self.progress = self.routes.reaching, indexes, progress
        self._unchecked = [index for index in self.routes.indexes if index.flat]
        self._healed: set[str] = set()
        self._sizes: dict[str, float] = {}
        self._fetched: set[str] = set()
        # Whether a build's tool of this name may be sought beyond the first index that has it.
        self.may_look_past: Callable[[str], bool] = lambda name: False
        self.looked_past = False
        # What sources require, so that uv need not build them to find out.
        self.metadata: list[Json] = []
        # Limits on the tools of the builds that uv runs.
        self.tool_limits: list[str] = []

    def __call__(
        self,
        arguments: Iterable[str | Path],
        files: Mapping[str, Iterable[str]],
        then: Callable[[Path], None] = lambda folder: None,
    ) -> None:
        """Run with `files` in a private folder, which `{}/` in an argument stands for.

        Addresses go in files and variables: any user can read a command line.
        """
        contents = {filename: list(lines) for filename, lines in files.items()}
        arguments, environment = list(arguments), variables(self.settings)
        while self._unchecked and "--offline" not in arguments:
            index = self._unchecked.pop()
            gates.check(self.settings, index.name, index.address)
        if self.metadata or self.routes.indexes:
            arguments += ["--config-file", "{}/uv.toml"]
        if self.routes.indexes:
            asked = (line for name in _ASKED for line in contents.get(name, ()))
            contents |= self._routing(list(asked), installing=arguments[0] == "install")
            ties = ["-r"] * (arguments[0] == "install") + ["{}/pyproject.toml"]
            arguments += ties
            environment.pop("UV_DEFAULT_INDEX", None)
        if self.metadata:
            stated = (f"[[dependency-metadata]]\n{tomli_w.dumps(row)}" for row in self.metadata)
            # Rows after the arrays, which tomli_w may have written as keys of the top table.
            contents["uv.toml"] = [*contents.get("uv.toml", ()), *stated]
        if "--build-constraints" not in arguments:
            arguments += ["--build-constraints", "{}/older.txt"]
            contents["older.txt"] = self.tool_limits
        with tempfile.TemporaryDirectory(prefix="envfit-") as name:
            folder = Path(name)
            words = [folder / str(a)[3:] if str(a).startswith("{}/") else a for a in arguments]
            command = [find_uv_bin(), "--color=never", "--no-progress", "pip", *words]
            given = set(self.links)
            while True:
                gone = given - set(self.links)
                for filename, lines in contents.items():
                    text = "".join(f"{self.mirrored(line)}\n" for line in lines if line not in gone)
                    (folder / filename).write_text(text, "utf-8")
                code, output = run(command, environment, self._report, workspace.root())
                if not code:
                    return then(folder)
                if _LOOK_PAST not in command and self._is_hidden(output, arguments[0]):
                    command.append(_LOOK_PAST)
                    self.looked_past = True
                elif not (
                    self._drop_optional_page(output)
                    or self._heal(output)
                    or ("older.txt" in contents and self._take_older_tools(output))
                ):
                    raise self._failure(output, [*chain(*contents.values())])

    def _routing(self, lines: Sequence[str], *, installing: bool) -> dict[str, list[str]]:
        """A further index that has a framework's name would hide the pages of its own."""
        pages = {}
        for line in (line for line in lines if "@" not in line and not line.startswith("-")):
            name = package_of(line)
            own = [link for link in self._pages if link.endswith(f"/{name}/")]
            general = [link for link in self._pages if not link.endswith("/")]
            labelled = "+" in line and absence.is_fitted(name)
            found = own or (general if labelled and len(general) == 1 else [])
            if found and not absence.is_optional(name):
                pages[name] = self.mirrored(found[0])
        # A tied name counts as asked for. `Routes.traced` can drop it from a resolution only.
        names = {*map(package_of, lines), *(() if installing else self.routes.public)}
        return self.routes.files(names, pages)

    def _is_hidden(self, output: str, action: object) -> bool:
        """Whether a build's tool is not to be had only because a wheelhouse has another release."""
        name = re.search(r"`([\w.-]+)` was found on ", output)
        for_a_build = action == "install" or "Failed to resolve requirements from" in output
        return bool(name and for_a_build and self.may_look_past(name[1]))

    @property
    def _pages(self) -> list[str]:
        return [link for index in self.indexes for link in index.links]

    @property
    def links(self) -> list[str]:
        return [f"--find-links {link}" for link in self._pages]

    def mirrored(self, text: str) -> str:
        for index in self.indexes:
            if f"{index.url}/" in text:
                return text.replace(index.url, self.settings.address(index.name, index.url))
        return text

    def unmirrored(self, url: str) -> str:
        """The address that a file on a mirror has on its own index."""
        url = redact(url)
        for index in self.indexes:
            mirror = redact(self.settings.address(index.name, index.url))
            if url.startswith(f"{mirror}/"):
                return index.url + url.removeprefix(mirror)
        return url

    def index_of(self, text: str) -> str:
        """The name of the index that a message or an address is about."""
        addresses = {redact(self.settings.address(i.name, i.url)): i.name for i in self.indexes}
        addresses[redact(self.settings.address(PYPI, ""))] = PYPI
        addresses |= {index.url.rstrip("/"): index.name for index in self.routes.indexes}
        if named := max((address for address in addresses if address in text), key=len, default=""):
            return addresses[named]
        # An index may keep its files on a sister host. PyPI has no local versions.
        for index in self.indexes:
            domain = (urlsplit(index.url).hostname or "").partition(".")[2]
            if f".{domain}/" in text or re.search(r"`[\w.-]+==[\w.]+\+", text):
                return index.name
        return self.routes.default.name if self.routes.default else PYPI

    def _report(self, line: str) -> None:
        if line.startswith(("Downloading ", "Building ")):
            self.progress(Step(f"  {redact(line)}"))
        # Off a terminal, uv tells only when a large download starts and when it ends.
        if started := _DOWNLOAD.match(line):
            self._sizes[started[1]] = float(started[2]) * _UNITS[started[3]]
        elif (name := line.removeprefix("Downloaded ")) in self._sizes:
            self._fetched.add(name)
            done, total = (
                sum(map(self._sizes.__getitem__, self._fetched)),
                sum(self._sizes.values()),
            )
            if total >= LARGE:
                self.progress(Step("Downloading", round(100 * done / total)))

    def _drop_optional_page(self, output: str) -> bool:
        """Go on without a page that the index lacks, if that is why uv stopped and it may be."""
        gap = absence.page(output, self.indexes, self.settings)
        if not (gap and (absence.is_optional(gap.package) or absence.is_spare(gap))):
            return False
        rest = gap.home._replace(pages=tuple(p for p in gap.home.pages if p != gap.path))
        self.indexes = tuple(rest if index == gap.home else index for index in self.indexes)
        text = (
            f"The index '{gap.home.name}' has no {gap.package} for this build, so it comes from "
            "PyPI."
        )
        if not absence.is_spare(gap):
            self.progress(Step(text, warning=True))
        return True

    def _take_older_tools(self, output: str) -> bool:
        """Whether a failed build calls for limits that were not yet tried."""
        older = [
            line for line in older_tools(output, load_matrix()) if line not in self.tool_limits
        ]
        self.tool_limits += older
        return bool(older)

    def evict(self, names: Iterable[str]) -> None:
        """Drop packages from the cache."""
        if names := sorted(names):
            run([find_uv_bin(), "cache", "clean", "--force", *names], variables(self.settings))

    def _heal(self, output: str) -> bool:
        """Drop, once, a wheel of which the cache has lost the metadata, or all."""
        lost = set(re.findall(r"archive-v\d+[/\\]\w+[/\\]([\w.]+)-[^/\\]+\.dist-info", output))
        lost |= {
            *re.findall(r"(?s)Failed to install: \S+ \(([\w.-]+)==.*?archive-v\d.*?No such", output)
        }
        if lost and self.settings.offline:
            raise damaged_cache(", ".join(sorted(lost)))
        lost -= self._healed
        self.evict(lost)
        self._healed |= lost
        return bool(lost)

    def _failure(self, output: str, lines: Sequence[str]) -> EnvfitError:
        output = output[max(output.find("error: "), 0) :].removeprefix("error: ")
        detail = excerpt(output)
        if failure := common_failure(output):
            return failure
        # What a build prints is not uv's word on the network.
        own_words = re.split(r"\[std(?:out|err)\]", output)[0]
        where = (own_words, self.indexes, self.settings)
        if gap := absence.page(*where) or absence.file(*where):
            return absence.lacks(gap.home, gap.package, self.settings, detail)
        if _NETWORK.search(own_words):
            return self.settings.unreachable(self.index_of(redact(own_words)), detail)
        if source := re.search(r"Failed to (?:download and )?build `([^`]+)`", output):
            return self._build_failure(redact(source[1]), output, detail)
        if "No solution found" in output:
            return self._no_solution(output, lines, detail)
        if re.search(r"Couldn't parse requirement|Distribution not found|Failed to parse", output):
            return InputError("A requirement cannot be used.", detail=detail)
        return EnvfitError("uv failed.", detail=detail)

    def _build_failure(self, source: str, output: str, detail: str) -> EnvfitError:
        name = re.split(r"==| @ ", source)[0]
        hiding = (i for i in self.routes.indexes if f"was found on {i.url}" in redact(output))
        if index := next(hiding, None):
            message = (
                f"The index '{index.name}' has the wrong version of a tool that builds {name}, "
                "and hides PyPI's."
            )
            hint = f"{index.origin} sets that index. To ignore it, add {WITHOUT} {index.name}"
            return EnvfitError(message, detail=detail, hint=hint, cause="build-failed")
        if name == source or " @ " in source:
            message, hint = f"{name} could not be built.", "The end of its output is above."
        else:
            message = f"{name} has no wheel for this Python, and could not be built."
            hint = f"Ask for a version that has a wheel, or skip it with --without {name}"
        return BuildFailed(source, message, detail=detail, hint=hint)

    def _no_solution(self, output: str, lines: Sequence[str], detail: str) -> EnvfitError:
        """Some requirements are envfit's own, which the user can move only by their release."""
        missing = absence.releases(output)
        self._check_gates(map(package_of, missing))
        further = (
            i
            for i in self.routes.indexes
            if i.url in redact(output) or {*i.packages} & {*map(package_of, missing)}
        )
        own = [(i, pin) for i in self.indexes for pin in missing if absence.belongs(pin, i, lines)]
        if "is missing an upload date" in output or "has no publish time" in output:
            hint = "This mirror gives no upload dates: add --as-of today"
        elif own:
            return absence.lacks(*own[0], self.settings, detail, cause="unresolvable")
        elif index := next(further, None):
            hint = (
                f"A package that the index '{index.name}' has is never taken from elsewhere. "
                f"{index.origin} sets that index. To ignore it, add {WITHOUT} {index.name}"
            )
        elif missing:
            hint = (
                f"If you asked for {package_of(missing[0])}, check its name and version. "
                "Otherwise try another --python, or another release with --framework."
            )
        else:
            hint = (
                "Change one of your requirements named above, or choose another release with "
                "--framework."
            )
        message = "The packages cannot be installed together."
        return EnvfitError(message, detail=detail, hint=hint, cause="unresolvable")

    def _check_gates(self, packages: Iterable[str]) -> None:
        """A name that may be a further index's is not asked of PyPI."""
        for name in list(packages)[:1]:
            tied = [index for index in self.routes.indexes if name in index.packages]
            general = [index for index in self.routes.indexes if index.role != "explicit"]
            for index in tied or general:
                gates.check(
                    self.settings, index.name, index.address + f"/{name}/" * (not index.flat)
                )
            if not (tied or general) or name in self.routes.public:
                pypi = self.settings.address(PYPI, pypi_url())
                gates.check(self.settings, PYPI, f"{pypi}/{name}/")
