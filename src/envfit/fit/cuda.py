"""The rules for NVIDIA's GPUs: a GPU's support is the weakest of an artifact and its libraries."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from packaging.version import Version

from envfit.fit import drivers, kernels
from envfit.fit.kernels import Reach
from envfit.fit.libraries import LibraryChoice, choose_libraries
from envfit.fit.part import Part, Service
from envfit.model.machine import NO_DEVICES, NOT_PASSED, Card, Host
from envfit.model.reason import Reason
from envfit.model.stack import Variables
from envfit.model.versions import Capability, Driver


class CudaPart(Part):
    insists = True

    @staticmethod
    def unusable(host: Host) -> Reason | None:
        """Its driver, or a GPU of unknown kind."""
        machine = host.machine
        if machine.driver_state == "ok" or not (machine.gpus or machine.driver_state == "broken"):
            unknown = (card.gpu for card in host.cards if not card.capabilities)
            return next(
                (Reason("machine.unknown-gpu", "unknown-gpu", gpu=g) for g in unknown), None
            )
        reason = Reason("machine.no-driver", "driver-broken", host=host, found=machine.notes)
        if machine.driver_state == "missing":
            return reason
        if withheld := tuple(note for note in machine.notes if note in (NO_DEVICES, NOT_PASSED)):
            return reason._replace(kind="machine.withheld", found=withheld)
        return reason._replace(kind="machine.broken-driver")

    @cached_property
    def libraries(self) -> Sequence[LibraryChoice]:
        return choose_libraries(self.artifact, self.host.capabilities, self.matrix)

    @cached_property
    def services(self) -> list[Service]:
        served = {card.kind: self._serve(card) for card in self.host.kinds}
        return [served[card.kind] for card in self.host.cards]

    def gpu_reasons(self) -> Iterator[Reason | None]:
        cuda, host, matrix = self.artifact.cuda, self.host, self.matrix
        if cuda:
            yield drivers.runs_toolkit(cuda, host, matrix, strict=self.options.strict_driver)
        for card, service in zip(host.cards, self.services, strict=True):
            yield service.refusal
            yield drivers.knows_gpu(card, host, matrix)
            if service.own.support == "jit" and self._ptx:
                yield drivers.reads_ptx(self._ptx, card, host, matrix)

    def caveats(self) -> Iterator[Reason]:
        artifact, host = self.artifact, self.host
        if artifact.cuda is None:
            return
        if not self.inside_ceiling:
            yield Reason("caveat.ceiling", "driver-too-old", artifact, host=host)
        for card, service in zip(host.cards, self.services, strict=True):
            for capability in card.capabilities:
                about = Reason(
                    "caveat.far-jit", "gpu-too-new", artifact, gpu=card.gpu, capability=capability
                )
                if service.whole.across_majors:
                    yield about
                elif not (service.refusal or self.matrix.compiler_knows(artifact.cuda, capability)):
                    yield about._replace(kind="caveat.compiler")

    @property
    def variables(self) -> Variables:
        """By number, which is all that PyTorch 1.13 and some launchers read, or by MIG instance."""
        host = self.host
        if len(host.cards) == len(host.present):
            return ()
        served = [card.gpu for card in host.cards]
        if all(gpu.uuid for gpu in served) and any(gpu.mig_uuids for gpu in served):
            uuids = [uuid for gpu in served for uuid in gpu.mig_uuids or [str(gpu.uuid)]]
            return (("CUDA_VISIBLE_DEVICES", ",".join(uuids)),)
        # CUDA gives no number to a card that the driver has dropped.
        numbered = [
            card
            for card in host.present
            if card in host.cards
            or not card.capabilities
            or any(self.matrix.branch_knows(host.branch, c) for c in card.capabilities)
        ]
        numbers = [str(number) for number, card in enumerate(numbered) if card in host.cards]
        return ("CUDA_DEVICE_ORDER", "PCI_BUS_ID"), ("CUDA_VISIBLE_DEVICES", ",".join(numbers))

    @property
    def min_driver(self) -> Driver | None:
        """The first for the toolkit, for its PTX, and for each GPU."""
        cuda, host, matrix = self.artifact.cuda, self.host, self.matrix
        floors = [
            cuda and drivers.for_toolkit(cuda, host, matrix, strict=self.options.strict_driver),
            self._ptx and drivers.for_ptx(self._ptx, host, matrix),
            *(matrix.first_driver(capability, host.windows) for capability in host.capabilities),
        ]
        # A Jetson's driver, or one with cuda-compat, does more than its number says.
        own = host.machine.driver
        return max((own if own and not own.reaches(f) else f for f in floors if f), default=None)

    @property
    def compilers_know(self) -> bool:
        cuda = self.artifact.cuda
        return not cuda or all(self.matrix.compiler_knows(cuda, c) for c in self.host.capabilities)

    @property
    def inside_ceiling(self) -> bool:
        return not self.artifact.cuda or drivers.inside_ceiling(self.artifact.cuda, self.host)

    @property
    def _ptx(self) -> Version | None:
        """The PTX version that the driver must read, if a GPU needs JIT."""
        artifact = self.artifact
        if all(service.own.support != "jit" for service in self.services):
            return None
        return artifact.ptx or (artifact.cuda and self.matrix.toolkit(artifact.cuda).ptx)

    def _serve(self, card: Card) -> Service:
        """The service that holds for every capability that the card can have."""
        services = [self._serve_as(card, capability) for capability in card.capabilities]
        if len(services) == 1:
            return services[0]
        own = kernels.weakest(service.own for service in services)
        worst = min(services, key=lambda s: s.whole.rank, default=Service(own, own))
        return worst._replace(own=own)

    def _serve_as(self, card: Card, capability: Capability) -> Service:
        own, jetson = self._own_reach(capability), self.matrix.is_jetson(capability)
        # A build made for a Jetson uses JetPack's libraries, which the rows are not about.
        below = [(c, c.reach(capability, self.matrix)) for c in (() if jetson else self.libraries)]
        whole = kernels.weakest([own, *(reach for _, reach in below)])
        if whole.support != "none":
            return Service(own, whole)
        if jetson:
            refusal = Reason("kernels.jetson", "unsupported-platform")
        elif outside := self._outside_toolkit(capability):
            refusal = outside
        elif own.support == "none":
            targets = self.artifact.targets
            kind = "kernels.lacking" if targets else "kernels.compiler"
            refusal = Reason(kind, kernels.shortfall(targets, capability), found=targets)
        else:
            library = next(choice for choice, reach in below if reach.support == "none")
            cause = kernels.shortfall(library.targets, capability)
            refusal = Reason("libraries.lacking", cause, found=library)
        return Service(
            own,
            whole,
            refusal._replace(artifact=self.artifact, gpu=card.gpu, capability=capability),
        )

    def _own_reach(self, capability: Capability) -> Reach:
        artifact, matrix = self.artifact, self.matrix
        if not artifact.targets:
            knows = artifact.cuda and matrix.compiler_knows(artifact.cuda, capability)
            return kernels.NATIVE if knows else kernels.UNSERVED
        own = kernels.reach(artifact.targets, capability, artifact.cuda, matrix)
        # A build with only PTX for a Jetson was not made for one, and brings a server's libraries.
        misplaced = (
            own.support == "jit" and artifact.libraries != () and matrix.is_jetson(capability)
        )
        return kernels.UNSERVED if misplaced else own

    def _outside_toolkit(self, capability: Capability) -> Reason | None:
        """For a toolkit that is from before or after a GPU's generation."""
        cuda, rows = self.artifact.cuda, self.matrix.architectures
        row = rows.get(capability)
        if row is None or cuda is None or self.matrix.compiler_knows(cuda, capability):
            return None
        if cuda > row.first_cuda:
            return Reason("kernels.cuda-late", "gpu-too-old", needed=row.last_cuda)
        # A cubin for the first GPU of a major serves the later ones.
        first = min(r.first_cuda for c, r in rows.items() if c.major == capability.major)
        return Reason(
            "kernels.cuda-early", "gpu-too-new", needed=first if cuda < first else row.first_cuda
        )
