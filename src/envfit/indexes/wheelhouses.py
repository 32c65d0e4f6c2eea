"""Tells an index that holds copies of some of PyPI's files from one with packages of its own.

pip merges its indexes, so its settings often name a folder of wheels for one Python. A name that
such an index has is still PyPI's, if one of its files is on PyPI byte for byte.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

from envfit.errors import UndecidedError
from envfit.indexes.inventory import sha256
from envfit.indexes.records import local_path
from envfit.indexes.routes import Routes
from envfit.indexes.settings import digest_of
from envfit.matrices import load_matrix
from envfit.matrices.tables.projects import PACKAGE
from envfit.model.indexes import FurtherIndex


class Wheelhouses:
    def __init__(self, routes: Routes) -> None:
        self._routes, self._settings = routes, routes.reaching

    def copies(self, names: Iterable[str]) -> set[str]:
        """Of `names`, those that a wheelhouse has, and that are yet to be routed to PyPI."""
        tied = {name for index in self._routes.indexes for name in index.packages}
        wanted = sorted(set(names) - self._routes.public - tied) if self._houses else []
        with ThreadPoolExecutor(8) as pool:
            return {
                name
                for name, copy in zip(wanted, pool.map(self._is_copy, wanted), strict=True)
                if copy
            }

    def __bool__(self) -> bool:
        return bool(self._houses)

    def may_look_past(self, name: str) -> bool:
        """uv ties no build's tools to an index: it can only try the next one, for all names.

        That is safe where pip would merge the indexes anyway, or `own` can surely list them.
        """
        merging = self._routes.settings.user.merging
        safe = (i.origin in merging or i.address.startswith("file:") for i in self._outranking)
        return all(safe) and self._is_copy(name)

    def own(self, names: Iterable[str]) -> list[str]:
        """Of `names`, those of which a further index has packages of its own."""
        held = (name for name in names if any(self._hashes(i, name) for i in self._outranking))
        return [n for n in held if n not in self._routes.public and not self._is_copy(n)]

    @property
    def _outranking(self) -> list[FurtherIndex]:
        return [index for index in self._routes.indexes if index.role == "outranks"]

    def _is_copy(self, name: str) -> bool:
        """By the first index that has the name, as uv would choose."""
        for index in self._outranking:
            if self._hashes(index, name):
                return index in self._houses and self._is_on_pypi(index, name)
        return False

    @cached_property
    def _houses(self) -> list[FurtherIndex]:
        """Known by well-known names, so that a private index's names are never asked of PyPI."""
        of_pip = set(self._routes.settings.user.merging)
        indexes = [index for index in self._routes.indexes if index.origin in of_pip]
        if not indexes:
            return []
        common = [row.name for row in load_matrix().rows(PACKAGE) if row.current or row.wheels]
        return [i for i in indexes if any(self._is_on_pypi(i, name) for name in common)]

    def _is_on_pypi(self, index: FurtherIndex, name: str) -> bool:
        from envfit.indexes.index import Index

        hashes = self._hashes(index, name)
        mark = self._settings.cache / "on-pypi" / digest_of([name, sorted(hashes)])
        if hashes and not mark.exists() and not self._settings.offline:
            with suppress(UndecidedError):
                if hashes & {wheel.sha256 for wheel in Index(self._settings).wheels(name)}:
                    mark.parent.mkdir(parents=True, exist_ok=True)
                    mark.touch()
        return mark.exists()

    def _hashes(self, index: FurtherIndex, name: str) -> set[str]:
        from envfit.indexes.index import Index

        if self._settings.offline and not index.address.startswith("file:"):
            return set()
        try:
            wheels = Index(self._settings, index.name).wheels(name, flat=index.flat)
        except UndecidedError:  # uv may have a login for it, and else says what is wrong
            return set()
        paths = (local_path(wheel.url) for wheel in wheels if not wheel.sha256)
        own = {sha256(path) for path in paths if path and path.is_file()}
        return own | {wheel.sha256 for wheel in wheels if wheel.sha256}
