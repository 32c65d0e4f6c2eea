"""A machine as far as fitting a stack to it goes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from packaging.version import Version

from envfit.model.platforms import Platform, has_windows_driver
from envfit.model.versions import Capability, Driver

DriverState = Literal["ok", "missing", "broken"]
Statement = Literal["file", "gpu", "driver", "platform", "glibc", "macos"]
# In the order in which they are taken, where a machine has several.
Vendor = Literal["nvidia", "amd", "intel", "apple"]
VENDORS: tuple[Vendor, ...] = ("nvidia", "amd", "intel", "apple")
# What keeps a GPU from this process: the kernel's driver, the right to open its device, a
# container that lacks that device, or the vendor's libraries.
Trouble = Literal["", "no-driver", "no-access", "not-passed", "no-runtime"]
Json = dict[str, Any]


@dataclass(frozen=True)
class Gpu:
    """One GPU. NVIDIA's is known by its `capabilities`, and any other by its `arch`."""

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
    vendor: Vendor = "nvidia"
    # What its kernels are compiled for: `gfx1100`, `bmg`. Empty if no framework is known to use it.
    arch: str = ""
    integrated: bool = False
    trouble: Trouble = ""

    @property
    def chip(self) -> tuple[str, ...]:
        """What it can be, in its vendor's terms: `8.6`, `gfx1100`."""
        return (self.arch,) if self.arch else tuple(map(str, self.capabilities))

    @property
    def spelled(self) -> str:
        """As `--gpu` takes it, with nothing left to a table of names."""
        return f"{self.name}={self.chip[0]}" if len(self.chip) == 1 else self.name

    @property
    def capability(self) -> Capability | None:
        return self.capabilities[0] if len(self.capabilities) == 1 else None

    def to_json(self) -> Json:
        if self.vendor != "nvidia":
            return {key: getattr(self, key) for key in _OF_OTHERS} | {
                "arch": self.arch or None,
                "trouble": self.trouble or None,
            }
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


_OF_OTHERS = ("name", "vendor", "integrated", "bus_id", "pci_id", "memory_mib", "visible")
# Stands in where a driver's error shows that there is a GPU, and nothing says which.
UNKNOWN_GPU = Gpu("NVIDIA GPU", ())


@dataclass(frozen=True)
class Machine:
    """NVIDIA's GPUs, in PCI bus order, with their driver; the `others`; and the platform."""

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
    # AMD's, Intel's and Apple's GPUs, each vendor's in the order of its runtime.
    others: tuple[Gpu, ...] = ()
    # What told: nvml, nvidia-smi, proc, pci, tegra, none, kubernetes, file, or flags when typed.
    probe: str = "flags"
    notes: tuple[str, ...] = ()
    # What the user gave in order to name it: () for this host, None if a command must spell it out.
    stated: tuple[tuple[Statement, str], ...] | None = None
    # Tells this host from the others when many run `envfit detect --json` into one file.
    hostname: str | None = None
    # Whether its team is content with the CPU on it.
    cpu: bool = False
    macos: Version | None = None

    def without_gpus(self) -> "Machine":
        bare = replace(self, gpus=(), others=())
        return replace(bare, driver=None, driver_state="missing", cuda_ceiling=None)

    @property
    def every_gpu(self) -> tuple[Gpu, ...]:
        """As `--hide-gpu` numbers them."""
        return self.gpus + self.others

    @property
    def main_gpus(self) -> tuple[Gpu, ...]:
        """Those that a stack may be for: the cards or, where there is none, the integrated ones."""
        known = self.gpus + tuple(gpu for gpu in self.others if gpu.arch)
        return tuple(gpu for gpu in known if not gpu.integrated) or known

    @property
    def lacks_gpu(self) -> bool:
        """A card with no working driver is not "no GPU"."""
        return not self.main_gpus and self.driver_state != "broken"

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
            "macos": self.macos and str(self.macos),
            "gpus": [gpu.to_json() for gpu in self.gpus],
            "other_gpus": [gpu.name for gpu in self.others],
            "others": [gpu.to_json() for gpu in self.others],
            "probe": self.probe,
            "notes": list(self.notes),
        }


# Notes on a driver that works, and keeps its GPUs from this process.
NO_DEVICES = "The driver lists no GPU. On a cluster, request one for the job."
NOT_PASSED = (
    "This container was not given the GPU. Start it with --gpus all (Docker) or --nv (Apptainer)."
)
UNKNOWN_KEYS = "The machine's file has keys that this envfit does not read:"


class Card(NamedTuple):
    """A GPU, its place in the machine, and the capabilities that its driver leaves possible."""

    number: int
    gpu: Gpu
    capabilities: tuple[Capability, ...]

    @property
    def generation(self) -> tuple[tuple[Any, ...], ...]:
        """Among one vendor's cards, the older sort first: gfx942 before gfx1030."""
        arch = self.gpu.arch
        return ((not self.gpu.integrated, len(arch), arch),) if arch else self.capabilities

    @property
    def kind(self) -> tuple[object, ...]:
        """Equal for cards that every build serves alike."""
        return self.gpu.name, self.capabilities, self.gpu.arch


@dataclass(frozen=True)
class Host:
    """A machine as the rules see it: one environment serves one vendor's GPUs."""

    machine: Machine
    # The GPUs to serve.
    cards: tuple[Card, ...]
    # The Linux number of the driver's branch; 0 before the first that the matrices know.
    branch: int
    # The newest CUDA that the driver knows; None before the first that the matrices know.
    ceiling: Version | None
    vendor: Vendor = "nvidia"
    # All of that vendor's, served or not.
    present: tuple[Card, ...] = ()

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
        firsts = {card.kind: card for card in reversed(self.cards)}
        return tuple(sorted(firsts.values(), key=lambda card: card.number))

    @cached_property
    def capabilities(self) -> tuple[Capability, ...]:
        return tuple(sorted({c for card in self.cards for c in card.capabilities}))

    @property
    def archs(self) -> tuple[str, ...]:
        return tuple(sorted({card.gpu.arch for card in self.cards} - {""}))

    def serving(self, cards: Iterable[Card]) -> "Host":
        return replace(self, cards=tuple(sorted(cards, key=lambda card: card.number)))
