"""Turns what was read into rows, and says where they differ from the rows before them."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from packaging.requirements import Requirement
from packaging.version import Version

from envfit.errors import UndecidedError
from envfit.fit import reach
from envfit.matrices import Matrix
from envfit.matrices.schema import Row
from envfit.matrices.tables.wheels import Series
from envfit.measure.offers import Offer
from envfit.measure.reading import Reading
from envfit.model.platforms import Platform, marker_values
from envfit.model.stack import Artifact
from envfit.model.versions import Pin, Target, canonical_name

_NVIDIA = ("nvidia-", "cuda-toolkit")


def words(targets: Iterable[Target]) -> str:
    return " ".join(map(str, targets))


def python_ranges(pythons: Sequence[Version]) -> str:
    """`3.7-3.10 3.12`."""
    runs = groupby(enumerate(pythons), key=lambda pair: pair[1].minor - pair[0])
    ends = ([str(python) for _, python in run] for _, run in runs)
    return " ".join("-".join(dict.fromkeys((run[0], run[-1]))) for run in ends)


def served(targets: Sequence[Target], matrix: Matrix) -> dict[str, str]:
    """The support that `targets` give each capability that they serve, Jetsons aside."""
    capabilities = (row.capability for row in matrix.architectures.values() if not row.jetson)
    found = {str(c): reach(targets, c, None, matrix).support for c in capabilities}
    return {capability: support for capability, support in found.items() if support != "none"}


def support_changes(old: Sequence[Target], new: Sequence[Target], matrix: Matrix) -> list[str]:
    """`7.5, 8.0: native, measured as jit`."""
    before, after = served(old, matrix), served(new, matrix)
    changes: dict[str, list[str]] = {}
    for capability in map(str, matrix.architectures):
        was, now = before.get(capability, "none"), after.get(capability, "none")
        if was != now:
            changes.setdefault(f"{was}, measured as {now}", []).append(capability)
    return [f"support for {', '.join(gpus)}: {change}" for change, gpus in changes.items()]


def differences(known: Artifact, row: Row, matrix: Matrix) -> list[str]:
    """Where the measured `row` contradicts the build as it was known."""
    assumed_ptx = known.ptx or (known.cuda and matrix.toolkit(known.cuda).ptx)
    before = {"python": python_ranges(known.python), "cuda": known.cuda, "ptx": assumed_ptx}
    found = [
        f"{key}: {value}, measured as {row[key]}"
        for key, value in (before | {"glibc": known.glibc}).items()
        if value and key in row and str(value) != row[key]
    ]
    targets = [Target.parse(word) for word in row["targets"].split()]
    return support_changes(known.targets, targets, matrix) + found


def measured_row(known: Artifact, offer: Offer, reading: Reading, matrix: Matrix) -> Row:
    """The facts that a wheel proves about a build that has a row."""
    row = _key(known.version, known.variant, known.platform) | _listed(offer)
    if offer.glibc and known.glibc:
        # Early PyTorch wheels claim an older glibc than they run on.
        row["glibc"] = str(max(offer.glibc, known.glibc))
    if reading.cuda and not known.conda:
        row["cuda"] = str(reading.cuda)
    settled = {"exists", "targets", *row}
    if known.unverified:
        row["unverified"] = [key for key in known.unverified if key not in settled]
    return row | _kernels(reading, matrix, known.remark) | evidence(reading)


def new_cpu_row(offer: Offer, platform: Platform, model: Artifact, sibling: Artifact | None) -> Row:
    """A CPU build, from the listing alone. `sibling` is another build of the same release."""
    limits = [str(pin) for pin in (sibling or model).requires if not pin.name.startswith(_NVIDIA)]
    return (
        _key(offer.version, "cpu", platform)
        | _listed(offer)
        | _recipe(model)
        | ({"requires": limits} if limits else {})
        | ({"unverified": ["requires"]} if limits and not sibling else {})
        | {"source": offer.wheel.filename}
    )


def new_gpu_row(
    series: Series, offer: Offer, reading: Reading, model: Artifact, matrix: Matrix
) -> Row:
    """A build that had no row. It is installed as `model`, an earlier one of its series, is."""
    cuda = reading.cuda or model.cuda
    if cuda is None or (reading.cuda is None and "{" in series.variant):
        raise UndecidedError(f"{reading.file} does not say which CUDA it was built with.")
    variant = series.variant.format(major=cuda.major, minor=cuda.minor, local=offer.version.local)
    pins = _pins(reading.requirements, series, offer, {pin.name for pin in model.requires})
    cudnn = _cudnn(pins)
    same_major = model.cuda and model.cuda.major == cuda.major
    guessed = {
        "pip": cuda != model.cuda if model.conda else model.library_dirs and not same_major,
        "cuda": not reading.cuda,
        "cudnn": model.cudnn and not cudnn,
    }
    facts = {
        "cuda": str(cuda),
        "cudnn": cudnn or (model.cudnn and str(model.cudnn)),
        "requires": [str(pin) for pin in pins],
        "unverified": [key for key, unsure in guessed.items() if unsure],
    }
    row = _key(offer.version, variant, series.platform) | _listed(offer)
    row |= _recipe(model) | {key: value for key, value in facts.items() if value}
    # What a build that compiles at run time has compiled ahead is not what limits it.
    kernels = _kernels(reading, matrix) if model.targets else {"targets": ""}
    return row | kernels | evidence(reading) | {"source": reading.file}


def _key(version: Version, variant: str, platform: Platform) -> Row:
    return {"version": version.public, "variant": variant, "platform": platform}


def _listed(offer: Offer) -> Row:
    row: Row = {"released": offer.released, "python": python_ranges(offer.python)}
    return row | ({"glibc": str(offer.glibc)} if offer.glibc else {})


def _recipe(model: Artifact) -> Row:
    lists = {key: list(getattr(model, key)) for key in ("pip", "pages", "conda", "library_dirs")}
    recipe = lists | {"index": model.index, "env": dict(model.env), "note": model.note}
    return {key: value for key, value in recipe.items() if value}


def evidence(reading: Reading) -> Row:
    return {"evidence": "measured", "file": reading.file, "sha256": reading.sha256}


def readable_targets(reading: Reading) -> tuple[Target, ...]:
    if not reading.package.targets:
        raise UndecidedError(f"{reading.file} holds no GPU kernels that can be read.")
    return reading.package.targets


def _kernels(reading: Reading, matrix: Matrix, remark: str = "") -> Row:
    package = reading.package
    targets = readable_targets(reading)
    facts = {
        "targets": words(targets),
        "ptx": any(target.kind == "compute" for target in targets) and str(package.ptx),
        "declared": words(reading.declared),
        "remark": "" if remark else _remark(reading, matrix),
        "needs": list(package.needs),
    }
    return {key: value for key, value in facts.items() if value}


def _remark(reading: Reading, matrix: Matrix) -> str:
    """Why the GPUs that the kernels serve are not those that the build declares."""
    if not reading.declared:
        return ""
    declared, real = served(reading.declared, matrix), served(reading.package.targets, matrix)
    sentences = []
    if lacking := [capability for capability in declared if capability not in real]:
        short = (
            library.name.rpartition("/")[2]
            for library in reading.package.libraries
            if library.core and not set(lacking) <= served(library.serves, matrix).keys()
        )
        sentences.append(f"The general kernels of {', '.join(short)} omit {', '.join(lacking)}.")
    if extra := {support for capability, support in real.items() if capability not in declared}:
        kind = "cubins" if "native" in extra else "PTX"
        sentences.append(f"It holds {kind} that its declaration does not mention.")
    return " ".join(sentences)


def _pins(
    requirements: Iterable[Requirement], series: Series, offer: Offer, shared: set[str]
) -> list[Pin]:
    """Its limits on NVIDIA's wheels, and on the packages that earlier builds limited."""
    machine = marker_values(series.platform)
    machine["python_version"] = machine["python_full_version"] = str(offer.python[0])
    limits: dict[str, set[str]] = {}
    for requirement in requirements:
        name, marker = canonical_name(requirement.name), requirement.marker
        applies = not marker or any(
            marker.evaluate(machine | {"extra": extra}) for extra in ("", *series.extras)
        )
        if applies and (name in shared or name.startswith(_NVIDIA)):
            limits.setdefault(name, set()).update(map(str, requirement.specifier))
    return [
        Pin(name, ",".join(sorted(parts, reverse=True))) for name, parts in sorted(limits.items())
    ]


def _cudnn(pins: Iterable[Pin]) -> str | None:
    """The oldest cuDNN that the pins allow."""
    limits = ",".join(pin.versions for pin in pins if pin.name.startswith("nvidia-cudnn"))
    floors = re.findall(r"[=>~]=(\d+\.\d+)", limits)
    return max(floors, key=Version, default=None)
