"""The rules for GPUs that a build either lists or does not serve: Intel's and Apple's."""

from collections.abc import Iterator
from functools import cached_property

from envfit.fit.kernels import NATIVE, UNSERVED
from envfit.fit.part import Part, Service
from envfit.model.machine import Card, Host
from envfit.model.reason import Reason


class ListedPart(Part):
    @staticmethod
    def unusable(host: Host) -> Reason | None:
        """A library may lie where no probe looks, so its absence is only a caveat."""
        kept = (card.gpu for card in host.cards if card.gpu.trouble not in ("", "no-runtime"))
        return next(
            (Reason("machine.trouble", "driver-broken", gpu=g, host=host) for g in kept), None
        )

    @cached_property
    def services(self) -> list[Service]:
        return [
            Service(UNSERVED, UNSERVED, why._replace(artifact=self.artifact, gpu=card.gpu))
            if (why := self.refusal(card))
            else Service(NATIVE, NATIVE)
            for card in self.host.cards
        ]

    def refusal(self, card: Card) -> Reason | None:
        if card.gpu.arch in self.artifact.archs:
            return None
        return Reason("kernels.arch", self.matrix.shortfall(card.gpu.arch, self.artifact.archs))

    def caveats(self) -> Iterator[Reason]:
        for card in self.host.kinds:
            if card.gpu.trouble:
                yield Reason("machine.trouble", "driver-broken", gpu=card.gpu, host=self.host)
