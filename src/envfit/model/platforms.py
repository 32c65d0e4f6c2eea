"""The platforms, and what each tool calls them."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from packaging.version import Version

Platform = Literal["linux-64", "linux-aarch64", "win-64", "osx-arm64", "wsl"]


class System(NamedTuple):
    title: str
    # As `platform.system()`, `platform.machine()` and `sys.platform` have it.
    system: str
    machine: str
    sys_platform: str
    # A pattern for the last part of a wheel's name.
    wheel_tags: str
    # uv's name for it. On Linux, the version of glibc follows.
    triple: str


_LINUX = System(
    "Linux on x86-64", "Linux", "x86_64", "linux", r"(many)?linux.*_x86_64", "x86_64-manylinux"
)
SYSTEMS: dict[Platform, System] = {
    "linux-64": _LINUX,
    "linux-aarch64": System(
        "Linux on Arm", "Linux", "aarch64", "linux", r"(many)?linux.*_aarch64", "aarch64-manylinux"
    ),
    "win-64": System(
        "native Windows", "Windows", "AMD64", "win32", "win_amd64", "x86_64-pc-windows-msvc"
    ),
    "osx-arm64": System(
        "macOS on Apple silicon",
        "Darwin",
        "arm64",
        "darwin",
        r"macosx.*_(arm64|universal2)",
        "aarch64-apple-darwin",
    ),
    "wsl": _LINUX._replace(title="WSL2"),
}
PLATFORMS = tuple(SYSTEMS)


def platform_of(system: str, machine: str) -> Platform | None:
    """By the names that the `platform` module gives."""
    return next((p for p, s in SYSTEMS.items() if (s.system, s.machine) == (system, machine)), None)


def wheel_platform(platform: Platform) -> Platform:
    """The platform whose packages install here: WSL2 takes Linux's."""
    return "linux-64" if platform == "wsl" else platform


def is_linux(platform: Platform) -> bool:
    return SYSTEMS[platform].system == "Linux"


def has_windows_driver(platform: Platform) -> bool:
    return platform in ("win-64", "wsl")


def marker_values(platform: Platform) -> dict[str, str]:
    """What environment markers see on a platform."""
    own = SYSTEMS[platform]
    return {
        "sys_platform": own.sys_platform,
        "platform_machine": own.machine,
        "platform_system": own.system,
        "os_name": "nt" if own.system == "Windows" else "posix",
    }


@lru_cache(maxsize=4096)
def applies(marker: str, platform: Platform, python: Version) -> bool:
    """Whether an environment marker holds."""
    if not marker:
        return True
    from packaging.markers import Marker

    environment = marker_values(platform) | {
        "python_version": str(python),
        # A plan takes a Python's last patch release.
        "python_full_version": f"{python}.99",
        "implementation_version": f"{python}.99",
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "platform_release": "",
        "platform_version": "",
    }
    try:
        return Marker(marker).evaluate(environment)
    except (ValueError, KeyError):  # it compares what cannot be compared
        return False


ANY_GLIBC = Version("0")
_MANYLINUX = re.compile(r"manylinux_(\d+)_(\d+)|manylinux(2014|2010|1)_")
_OLD_MANYLINUX = {"2014": "2.17", "2010": "2.12", "1": "2.5"}


def glibc_of(wheel: str) -> Version:
    """The oldest glibc that a wheel's name promises."""
    tags = _MANYLINUX.findall(wheel)
    return min((Version(_OLD_MANYLINUX.get(o, f"{a}.{b}")) for a, b, o in tags), default=ANY_GLIBC)


def marker(platform: Platform) -> str:
    values = marker_values(platform)
    return " and ".join(f"{key} == '{values[key]}'" for key in ("sys_platform", "platform_machine"))
