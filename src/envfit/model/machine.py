"""A machine as far as fitting a stack to it goes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from packaging.version import Version

from envfit.model.platforms import Platform, has_windows_driver
from envfit.model.versions import Capability, Driver

DriverState = Literal["ok", "missing", "broken"]
Statement = Literal["file", "gpu", "driver", "platform", "glibc"]
Json = dict[str, Any]


@dataclass(frozen=True)
class Gpu:
    """One NVIDIA GPU."""

    name: str
    # Sorted. Several when only a name that spans chips is known; none when the chip is unknown.
    capabilities: tuple[Capability, ...]
    uuid: str | None = None
    bus_id: str | None = None
    pci_id: str | None = None
    memory_mib: int | None = None
    mig_uuids: tuple[str, ...] = ()
    # False when the user's CUDA_VISIBLE_DEVICES leaves it out.
    visible: bool = True
    # Whether NVIDIA's `cuda-compat` packages run on it.
    data_centre: bool = False

    @property
    def capability(self) -> Capability | None:
        return self.capabilities[0] if len(self.capabilities) == 1 else None

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "capability": self.capability and str(self.capability),
            "candidates": [] if self.capability else [str(c) for c in self.capabilities],
            "uuid": self.uuid,
            "bus_id": self.bus_id,
            "pci_id": self.pci_id,
            "memory_mib": self.memory_mib,
            "mig_uuids": list(self.mig_uuids),
            "visible": self.visible,
            "data_centre": self.data_centre,
        }


# Stands in where a driver's error shows that there is a GPU, and nothing says which.
UNKNOWN_GPU = Gpu("NVIDIA GPU", ())


@dataclass(frozen=True)
class Machine:
    """GPUs, in PCI bus order, with their driver and platform."""

    name: str = "host"
    platform: Platform = "linux-64"
    gpus: tuple[Gpu, ...] = ()
    # None while `driver_state` is "ok" means unknown: the newest for the GPUs is assumed.
    driver: Driver | None = None
    # "missing" also on a machine with no GPU, where it is no fault.
    driver_state: DriverState = "ok"
    # As the driver reported it; the rules derive one from `driver` when this is None.
    cuda_ceiling: Version | None = None
    glibc: Version | None = None
    # AMD, Intel and Apple GPUs, by name.
    other_gpus: tuple[str, ...] = ()
    # What told: nvml, nvidia-smi, proc, pci, tegra, none, kubernetes, file, or flags when typed.
    probe: str = "flags"
    notes: tuple[str, ...] = ()
    # What the user gave in order to name it: () for this host, None if a command must spell it out.
    stated: tuple[tuple[Statement, str], ...] | None = None
    # Tells this host from the others when many run `envfit detect --json` into one file.
    hostname: str | None = None
    # Whether its team is content with the CPU on it.
    cpu: bool = False

    def without_gpus(self) -> "Machine":
        return replace(self, gpus=(), driver=None, driver_state="missing", cuda_ceiling=None)

    @property
    def lacks_gpu(self) -> bool:
        """A card with no working driver is not "no GPU"."""
        return not self.gpus and self.driver_state != "broken"

    def restated(self, key: Statement, value: str) -> "Machine":
        """Named as before, but for one value."""
        if self.stated is None:
            return self
        return replace(
            self, stated=(*(pair for pair in self.stated if pair[0] != key), (key, value))
        )

    def to_json(self) -> Json:
        return {
            "schema": 1,
            "name": self.name,
            "hostname": self.hostname,
            "platform": self.platform,
            "driver": self.driver and str(self.driver),
            "driver_state": self.driver_state,
            "cuda_ceiling": self.cuda_ceiling and str(self.cuda_ceiling),
            "glibc": self.glibc and str(self.glibc),
            "gpus": [gpu.to_json() for gpu in self.gpus],
            "other_gpus": list(self.other_gpus),
            "probe": self.probe,
            "notes": list(self.notes),
        }


# Notes on a driver that works, and keeps its GPUs from this process.
NO_DEVICES = "The driver offers no GPU; under a scheduler, ask for one with the job."
NOT_PASSED = (
    "This container was not given the GPU. Start it with --gpus all (Docker) or --nv (Apptainer)."
)
UNKNOWN_KEYS = "The machine's file has keys that this envfit does not read:"


class Card(NamedTuple):
    """A GPU, its place in the machine, and the capabilities that its driver leaves possible."""

    number: int
    gpu: Gpu
    capabilities: tuple[Capability, ...]


@dataclass(frozen=True)
class Host:
    """A machine as the rules see it."""

    machine: Machine
    # The GPUs to serve.
    cards: tuple[Card, ...]
    # The Linux number of the driver's branch; 0 before the first that the matrices know.
    branch: int
    # The newest CUDA that the driver knows; None before the first that the matrices know.
    ceiling: Version | None

    def __hash__(self) -> int:
        # The rules look a host up once for each build that they judge.
        return hash((self.machine.name, self.machine.driver, len(self.cards)))

    @property
    def windows(self) -> bool:
        return has_windows_driver(self.machine.platform)

    @property
    def assumed(self) -> bool:
        """Whether nothing is known of the driver, so that the newest stands in for it."""
        return self.machine.driver is None and self.machine.cuda_ceiling is None

    @cached_property
    def kinds(self) -> tuple[Card, ...]:
        """The first of each kind of card: a node's eight equal GPUs are judged once."""
        firsts = {(card.gpu.name, card.capabilities): card for card in reversed(self.cards)}
        return tuple(sorted(firsts.values(), key=lambda card: card.number))

    @cached_property
    def capabilities(self) -> tuple[Capability, ...]:
        return tuple(sorted({c for card in self.cards for c in card.capabilities}))

    def serving(self, cards: Iterable[Card]) -> "Host":
        return replace(self, cards=tuple(sorted(cards, key=lambda card: card.number)))
