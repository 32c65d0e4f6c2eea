"""`cache`."""

from __future__ import annotations

from pathlib import Path

from envfit.errors import InputError
from envfit.indexes import cache as caches
from envfit.indexes.cache import Cache
from envfit.indexes.settings import Settings

DAYS = 30


def cache(cache_dir: str | Path | None = None) -> Cache:
    """Where downloads are kept, and how much."""
    return caches.survey(Settings.load(cache=cache_dir))


def prune_cache(cache_dir: str | Path | None = None, *, days: int = DAYS) -> Cache:
    """Delete what no install has used for `days`; with 0, everything."""
    if days < 0:
        raise InputError("--days cannot be negative.")
    return caches.prune(Settings.load(cache=cache_dir), days)
