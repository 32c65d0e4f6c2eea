"""A stand-in for PyTorch's index, and for what PyPI has of the same packages. See layout.toml."""

import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import tomli
from loopback import make_wheel
from packaging.specifiers import SpecifierSet
from packaging.version import Version

LAYOUT = tomli.loads(Path(__file__).with_name("layout.toml").read_text("utf-8"))
COMPANIONS = ("torchvision", "torchaudio", "triton", "xformers")
PLATFORMS = {"linux-64": "linux", "win-64": "windows", "linux-aarch64": "arm", "osx-arm64": "mac"}
# Some old and some new, for the limits that plans put on them.
ORDINARY = {
    "numpy": ("1.19.5", "2.1.0"),
    "setuptools": ("59.5.0", "80.0.0"),
    "pillow": ("8.4.0",),
    "filelock": ("3.4.1",),
    "typing-extensions": ("4.12.2",),
    **{f"nvidia-{n}-cu{m}": ("1.0",) for n in ("cublas", "cudnn") for m in (11, 12, 13)},
}
_range = cache(lambda text: SpecifierSet("" if text == "*" else text))
_RULES = [line.split() for line in LAYOUT["wheels"]["rules"].splitlines() if line[0] != "#"]


class Wheel(NamedTuple):
    name: str
    version: str
    # The release of torch that it was made for.
    torch: Version
    folder: str
    platform: str
    python: int
    traits: tuple[str, ...] = ()

    @property
    def variant(self):
        """What it was built for; None if it serves every variant."""
        if "common" in self.traits:
            return None
        if self.folder != "pypi":
            return self.folder.rpartition("/")[2]
        defaults = LAYOUT["default"].get(self.platform, {})
        return next((v for torch, v in defaults.items() if self.torch in _range(torch)), "cpu")

    @property
    def tag(self):
        given = dict(trait.split("=") for trait in self.traits if "=" in trait)
        cpu = "aarch64" if self.platform == "arm" else "x86_64"
        old = "manylinux2014" if self.folder == "pypi" else "linux"
        linux = f"{'manylinux_2_28' if self.torch >= Version('2.7') else old}_{cpu}"
        usual = {"windows": "win_amd64", "mac": "macosx_11_0_arm64"}.get(self.platform, linux)
        system, python = given.get("tag", usual), f"cp3{self.python}"
        if "any" in given.values():
            return f"py3-none-{system}"
        return f"{python}-{given.get('abi', python + 'm' * (self.python < 8))}-{system}"

    @property
    def requires(self):
        if self.name == "triton":
            return ["filelock"]
        if self.name != "torch":
            torch = LAYOUT["needs"].get(f"{self.name} {self.version}", f"torch=={self.torch}")
            return [*filter(None, [torch]), "numpy", *["pillow"] * (self.name == "torchvision")]
        lines = ["typing-extensions"]
        if self.variant != "cpu" and self.torch.major > 1:
            triton = LAYOUT["releases"][str(self.torch)][3]
            marker = "platform_system == 'Linux'"
            if not (self.platform == "arm" and self.torch >= Version("2.7")):
                marker += " and platform_machine == 'x86_64'"
            lines += [f"nvidia-{n}-{self.variant[:4]}; {marker}" for n in ("cublas", "cudnn")]
            lines += [
                f"triton=={triton}; {marker}" + " and python_version < '3.13'" * (triton == "3.1.0")
            ]
        return lines


def _traits(wheel):
    places = {"*", wheel.folder, "pypi" if wheel.folder == "pypi" else "index"}
    for name, versions, folders, platforms, pythons, *traits in _RULES:
        if (
            name == wheel.name
            and places.intersection(folders.split(","))
            and {"*", wheel.platform}.intersection(platforms.split(","))
            and pythons in ("*", str(wheel.python))
            and wheel.version in _range(versions)
        ):
            yield from traits


@cache
def wheels():
    found = []
    for torch, (pythons, *companions) in LAYOUT["releases"].items():
        first, last = map(int, pythons.split("-"))
        named = zip(COMPANIONS, companions, strict=True)
        releases = [("torch", torch), *((n, v) for n, listed in named for v in listed.split())]
        found += [
            Wheel(name, version, Version(torch), folder, platform, python)
            for folder, platforms in LAYOUT["folders"].items()
            for platform, versions in platforms.items()
            if torch in _range(versions)
            for name, version in releases
            for python in range(first, last + 1)
        ]
    found = (wheel._replace(traits=tuple(_traits(wheel))) for wheel in found)
    return [wheel for wheel in found if "absent" not in wheel.traits]


def serve(server):
    """Fill a `Loopback`, whose `extra` is then the index. Gives each wheel by its SHA-256."""
    server.absent = 403
    for name, versions in ORDINARY.items():
        for version in versions:
            server.wheel(name, version, day="2018-01-01")
    known, listed = {}, set()
    for wheel in wheels():
        on_pypi = wheel.folder == "pypi"
        label = "" if on_pypi or "plain" in wheel.traits else f"+{wheel.variant}"
        if (key := (wheel.folder, wheel.name, wheel.version, wheel.tag)) in listed:
            continue
        listed.add(key)
        # Wheels of one name differ by their variant, as the real ones do.
        parts = {"requires": wheel.requires, "files": {"variant.txt": str(wheel.variant)}}
        filename, body = make_wheel(wheel.name, wheel.version + label, tag=wheel.tag, **parts)
        known[hashlib.sha256(body).hexdigest()] = wheel
        if on_pypi:
            yanked = "yanked" in wheel.traits
            server.publish(wheel.name, filename, body, day="2018-01-01", yanked=yanked)
            continue
        # Files lie beside their folders' pages, and only the later ones are listed with hashes.
        home = wheel.folder.rpartition("/")[0] if "root" in wheel.traits else wheel.folder
        listing = {"page": f"{wheel.folder}/{wheel.name}/", "hashed": wheel.torch.major > 1}
        server.publish(wheel.name, filename, body, folder=home, **listing)
    return known
