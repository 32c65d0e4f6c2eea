"""The file by which envfit knows an environment as its own, and knows what it put there."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from envfit import codec
from envfit.errors import InputError
from envfit.files import MARK, write_text
from envfit.model.fields import AnyText
from envfit.model.machine import Json, Vendor
from envfit.model.stack import VENDOR_RUNTIMES
from envfit.model.versions import canonical_name

NAME = "envfit.json"
_SCHEMA = 1


@dataclass(frozen=True)
class Receipt:
    prefix: AnyText
    frameworks: list[str]
    uses_gpu: bool
    # Digests of what decided the packages, and of what decided `startup`.
    packages_key: str
    startup_key: str
    # `site-packages`, relative to the environment.
    site: str
    # What `list_packages` gave, and the names at the top of the folder.
    installed: list[AnyText]
    entries: list[AnyText]
    startup: Json
    resolution: Json
    # A digest of the driver and GPUs on which it passed `verify`.
    passed_on: str = ""
    # What `packages_key` is the digest of. The first release's receipts lack it.
    asked: Json = field(default_factory=dict)
    # The versions at which the frameworks' dependencies were to be held.
    proven: dict[str, str] = field(default_factory=dict)
    # Whether the plan serves each GPU of the machine that it was made for, by UUID.
    gpus: dict[str, bool] = field(default_factory=dict)
    # Each framework's name, version and variant.
    builds: list[list[str]] = field(default_factory=list)
    # What `--with` named; the additions that came from the environment before it; and `--cpu`.
    packages: list[AnyText] = field(default_factory=list)
    kept: list[AnyText] = field(default_factory=list)
    cpu: bool = False
    # The hashes that the packages' records lack or have wrong, and the files that they omit.
    files: dict[AnyText, AnyText] = field(default_factory=dict)
    unrecorded: list[AnyText] = field(default_factory=list)
    # When it was filled, in nanoseconds by its file system's clock, and in which folder.
    built: int = 0
    staged_as: AnyText = ""
    # The GPUs that it was made for, and a digest of those and of the sources that were compiled.
    capabilities: list[str] = field(default_factory=list)
    sources: str = ""
    # The folder of the project that it was made for, whose code `verify` imports.
    project: AnyText = ""
    # The limits that the resolver added, under the digest of what was first asked.
    learnt: dict[str, list[str]] = field(default_factory=dict)
    # The stack of the lock that it holds, and the GPUs and drivers that it was made for.
    stack: str = ""
    hardware: list[str] = field(default_factory=list)
    # What its frameworks have kernels for, of another vendor's GPUs than NVIDIA's.
    archs: list[str] = field(default_factory=list)

    @property
    def vendor(self) -> Vendor:
        own = (
            v
            for *_, variant in self.builds
            for r, v in VENDOR_RUNTIMES.items()
            if variant.startswith(str(r))
        )
        return next(own, "nvidia")

    @staticmethod
    def read(folder: Path) -> "Receipt | None":
        """None for a folder that envfit did not create."""
        if not (folder / "conda-meta").is_dir():
            return None
        try:
            data = json.loads((folder / NAME).read_bytes())
            if data["note"] != MARK:
                return None
            if data["schema"] > _SCHEMA:
                raise InputError(f"A newer envfit built {folder}.", hint="Update envfit.")
            return codec.read(Receipt, data)
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return None

    def write(self, folder: Path) -> None:
        document = {"note": MARK, "schema": _SCHEMA, **asdict(self)}
        write_text(folder / NAME, json.dumps(document) + "\n")

    def built_at(self, folder: Path) -> int:
        mark = folder / ".gitignore"
        return self.built or (mark if mark.exists() else folder / NAME).stat().st_mtime_ns

    def is_intact(self, folder: Path) -> bool:
        """Whether the environment is where it was built, with no package removed or replaced."""
        return self.prefix == str(folder) and {*self.installed} <= {
            *list_packages(folder, self.site)
        }

    def added(self, folder: Path) -> list[str]:
        """The names of the packages that someone has installed with pip since."""
        ours = set(map(_name, self.installed))
        now = (p for p in list_packages(folder, self.site) if not p.endswith(".json"))
        return sorted(set(map(_name, now)) - ours)


def list_packages(folder: Path, site: str) -> list[str]:
    """The names of conda's and pip's records, which hold each package's version."""
    patterns = ("conda-meta/*.json", f"{site}/*.dist-info", f"{site}/*.egg-info")
    return sorted(path.name for pattern in patterns for path in folder.glob(pattern))


def _name(record: str) -> str:
    return canonical_name(record.removesuffix(".egg-info").partition("-")[0])
