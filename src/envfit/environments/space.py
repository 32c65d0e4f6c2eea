"""Whether the disks have room, and the record of what the caches already hold."""

import shutil
from collections import Counter
from pathlib import Path

from envfit.errors import EnvfitError
from envfit.indexes.backend import Progress, Step
from envfit.indexes.records import Resolution
from envfit.indexes.settings import Settings
from envfit.indexes.uv import cache_folder

# How much larger than their downloads CUDA stacks are once unpacked.
_AT_LEAST, _AT_MOST = 1.5, 3.0


def record(key: str, settings: Settings) -> Path:
    """Where the packages last installed for a request are noted. The caches hold all of them."""
    return settings.cache / "installed" / key


def check(resolution: Resolution, prefix: Path, settings: Settings, progress: Progress) -> None:
    """Refuse what cannot fit, and warn of what may not."""
    downloads = dict(resolution.downloads())
    home = next(path for path in prefix.parents if path.exists())
    held = "".join(path.read_text("utf-8") for path in settings.cache.glob("installed/*"))
    conda = {package.sha256 for package in resolution.conda}
    # The caches are filled first, and the environment links to those on its own disk.
    disks = {home.stat().st_dev: home}
    needs: Counter[int] = Counter()
    for cache, is_conda in ((settings.cache, True), (cache_folder(settings), False)):
        cache.mkdir(parents=True, exist_ok=True)
        disk = cache.stat().st_dev
        disks.setdefault(disk, cache)
        own = {sha256: n for sha256, n in downloads.items() if (sha256 in conda) == is_conda}
        needs[disk] += sum(size for sha256, size in own.items() if sha256 not in held)
        if disk != home.stat().st_dev:
            needs[home.stat().st_dev] += sum(own.values())
    for disk, need in needs.items():
        free = shutil.disk_usage(disks[disk]).free
        text = (
            f"This install needs {size(need * _AT_LEAST)} to {size(need * _AT_MOST)} on the disk "
            f"of {disks[disk]}, which has {size(free)} free."
        )
        if free < need * _AT_LEAST:
            hint = "Free some space, or move --prefix and --cache-dir to a larger disk."
            raise EnvfitError(text, hint=hint, cause="disk-full")
        if free < need * _AT_MOST:
            progress(Step(text, warning=True))


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
