"""The environment that is in a prefix now: what state it is in, and what is the user's in it."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from envfit.environments import integrity
from envfit.environments.additions import Added
from envfit.environments.receipt import Receipt, list_packages
from envfit.indexes import inventory
from envfit.indexes.inventory import Installed
from envfit.indexes.records import Resolution
from envfit.model.stack import Artifact
from envfit.model.versions import package_of


@dataclass(frozen=True)
class Previous:
    folder: Path
    receipt: Receipt
    # What `list_packages` gave when it was met.
    records: list[str]

    @cached_property
    def packages(self) -> list[Installed]:
        return inventory.read(self.folder, self.receipt.site)

    @cached_property
    def condition(self) -> integrity.Condition:
        return integrity.condition(self.folder, self.receipt, self.packages)

    @cached_property
    def resolution(self) -> Resolution:
        return Resolution.from_json(self.receipt.resolution)

    @cached_property
    def python(self) -> str:
        version = next((p.version for p in self.packages if p.name == "python"), "")
        return ".".join(version.split(".")[:2])

    @cached_property
    def pip(self) -> dict[str, Added]:
        site = self.folder / self.receipt.site
        return {p.name: Added(p, site / p.record) for p in self.packages if p.kind == "pip"}

    @property
    def is_whole(self) -> bool:
        return self.receipt.is_intact(self.folder) and not self.condition.damage

    @property
    def by_hand(self) -> list[Installed]:
        """The packages that were added, or put in the place of one of envfit's."""
        return [
            package for package in self.packages if package.record not in self.receipt.installed
        ]

    def has(self, builds: Iterable[Artifact]) -> bool:
        """Whether it was made of these builds; by their releases, if the receipt names none."""
        if self.receipt.builds:
            return self.receipt.builds == [[b.name, str(b.version), b.variant] for b in builds]
        releases = {package.version for package in self.resolution.pip}
        return all({str(b.version), f"{b.version}+{b.variant}"} & releases for b in builds)

    def has_changed(self) -> bool:
        """Whether a package has come or gone since it was read."""
        return self.records != list_packages(self.folder, self.receipt.site)

    def wanted(
        self, frameworks: Collection[str], *, locked: bool, removed: Collection[str] = ()
    ) -> list[Added]:
        """pip's packages that are there at the user's wish, with all that they need.

        `frameworks` are the names of its frameworks' packages, which a plan decides.
        """
        pending = [package.name for package in self.by_hand if package.kind == "pip"]
        pending += map(package_of, self.receipt.packages)
        # A receipt that does not state what was asked: whatever nothing else needs was asked for.
        pending += () if self.receipt.asked or locked else self._leaves()
        pending = [name for name in pending if name not in removed]
        found: dict[str, Added] = {}
        while pending:
            name = pending.pop()
            if name in self.pip and name not in found and name not in frameworks:
                found[name] = self.pip[name]
                pending += (needed.name for needed in found[name].requirements(self.python))
        return [found[name] for name in sorted(found)]

    def _leaves(self) -> Iterator[str]:
        needed = {r.name for one in self.pip.values() for r in one.requirements(self.python)}
        return (name for name in self.pip if name not in needed and not name.startswith("nvidia-"))
