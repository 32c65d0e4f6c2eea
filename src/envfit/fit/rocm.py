"""The rules for AMD's GPUs. There is no JIT: a GPU runs its own kernels, or a sibling's."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from envfit.fit.listed import ListedPart
from envfit.model.machine import Card
from envfit.model.reason import Reason
from envfit.model.stack import Artifact, Variables
from envfit.model.versions import gfx_version, version


class RocmPart(ListedPart):
    def refusal(self, card: Card) -> Reason | None:
        row, passes = self.matrix.archs.get(card.gpu.arch), self._passes(card)
        if not passes and (why := super().refusal(card)):
            return why
        if self.host.machine.platform == "wsl":
            own = re.match(r"rocm(\d+(\.\d+)?)", self.artifact.variant)
            if not (row and row.wsl and own and version(own[1]) >= row.wsl):
                return Reason("kernels.wsl", "unsupported-platform", needed=row and row.wsl)
        if card.gpu.integrated and not self.options.any_gpu and (passes or (row and row.spare)):
            return Reason("kernels.unasked" if passes else "kernels.spare", "passed-over")
        return None

    @cached_property
    def _stand_in(self) -> str:
        """The arch that the cards must pass for. One variable sets it for them all."""
        lacking = set(self.host.archs) - set(self.artifact.archs)
        rows = {arch: self.matrix.archs.get(arch) for arch in self.host.archs}
        taken = {(row and row.runs_as) or arch for arch, row in rows.items()}
        if self.host.windows or not lacking or len(taken) > 1:
            return ""
        return next((arch for arch in taken if arch in self.artifact.archs), "")

    def _passes(self, card: Card) -> bool:
        return bool(self._stand_in) and card.gpu.arch not in self.artifact.archs

    @property
    def is_makeshift(self) -> bool:
        return bool(self._stand_in)

    @cached_property
    def installed(self) -> Artifact:
        """AMD's own builds have each arch's kernels in packages of their own."""
        build, archs = self.artifact, self.host.archs
        if not any("{arch}" in page for page in build.pages):
            return build
        return replace(build, archs=(self._stand_in,) if self._stand_in else archs or build.archs)

    @property
    def variables(self) -> Variables:
        host, found = self.host, []
        if host.cards and len(host.cards) < len(host.present) and not host.windows:
            # The runtime gives no number to a card that it cannot open.
            numbered = (card for card in host.present if not card.gpu.trouble)
            numbers = (str(n) for n, card in enumerate(numbered) if card in host.cards)
            found.append(("ROCR_VISIBLE_DEVICES", ",".join(numbers)))
        if self._stand_in:
            found.append(("HSA_OVERRIDE_GFX_VERSION", gfx_version(self._stand_in)))
        return tuple(found)

    def caveats(self) -> Iterator[Reason]:
        yield from super().caveats()
        host, about = self.host, Reason("caveat.stand-in", "gpu-too-new", self.artifact)
        for card in filter(self._passes, host.kinds):
            yield about._replace(gpu=card.gpu, found=self._stand_in)
        if host.windows:
            unserved = (card.gpu for card in host.present if card not in host.cards)
            yield from (Reason("caveat.unhidden", gpu=gpu) for gpu in unserved)
