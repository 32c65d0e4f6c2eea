"""Reads what `envfit detect --json` writes. A file written by hand has no `schema`."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from packaging.version import Version

from envfit import codec
from envfit.errors import InputError, did_you_mean
from envfit.hardware import other_gpus
from envfit.hardware.files.smi import windows_only
from envfit.hardware.gpu_names import identify, one_line
from envfit.hardware.other_gpus import maker_of
from envfit.matrices import Matrix
from envfit.model.fields import AnyText, Name, any_text, like, one_of
from envfit.model.machine import UNKNOWN_KEYS, DriverState, Gpu, Json, Machine, Trouble
from envfit.model.platforms import PLATFORMS, Platform
from envfit.model.versions import Capability, Driver, version

T = TypeVar("T")
_MACOS = like(r"[1-9][0-9](\.[0-9]{1,2}){0,2}", "14.5")
_UUID = re.compile(r"[\w/-]{1,80}", re.ASCII)


def _typed(parse: Callable[[str], T]) -> Callable[[object], T]:
    """People write a number without quotes. A fleet repeats a few values thousands of times."""
    cached = cache(parse)

    def read(value: object) -> T:
        return cached(value if type(value) is str else _number_as_text(value))

    return read


def _number_as_text(value: object) -> str:
    return str(value) if type(value) is int else any_text(value)


def _short_version(text: str) -> Version:
    if not re.fullmatch(r"[1-9]\d?\.\d\d?(\.\d{1,4})?", text, re.ASCII):
        raise ValueError(f"{text!r} is not a version of the form X.Y")
    return version(text)


def _uuid(value: object) -> str:
    # It goes into CUDA_VISIBLE_DEVICES, and so into scripts.
    if not (isinstance(value, str) and _UUID.fullmatch(value)):
        raise ValueError(f"{value!r} is not a GPU's UUID")
    return value


def _note(text: AnyText) -> str:
    return " ".join(filter(None, map(one_line, text.split())))


_Name = Annotated[str, _typed(one_line)]
_Capability = Annotated[Capability, _typed(Capability.parse)]
_Version = Annotated[Version, _typed(_short_version)]
_Uuid = Annotated[str, _uuid]
_PciId = Annotated[str, _typed(lambda text: like("[0-9a-f]{4}", "2204")(text.lower()))]


class _GpuRow(NamedTuple):
    name: _Name | None = None
    capability: _Capability | None = None
    candidates: tuple[_Capability, ...] | None = None
    uuid: _Uuid | None = None
    bus_id: Annotated[str, _typed(like(r"[\w:.]{1,20}", "0000:01:00.0"))] | None = None
    pci_id: _PciId | None = None
    memory_mib: int | None = None
    mig_uuids: tuple[_Uuid, ...] | None = None
    visible: bool | None = None
    data_centre: bool | None = None


class _OtherRow(NamedTuple):
    name: _Name | None = None
    vendor: Literal["amd", "intel", "apple"] | None = None
    arch: Name | None = None
    integrated: bool | None = None
    bus_id: Annotated[str, _typed(like(r"[\w:.]{1,20}", "0000:01:00.0"))] | None = None
    pci_id: _PciId | None = None
    memory_mib: int | None = None
    visible: bool | None = None
    trouble: Trouble | None = None


class _MachineRow(NamedTuple):
    gpus: tuple[_GpuRow, ...]
    schema: int | None = None
    name: _Name | None = None
    hostname: _Name | None = None
    platform: Annotated[Platform, _typed(lambda text: one_of(PLATFORMS, text.lower()))] | None = (
        None
    )
    driver: Annotated[Driver, _typed(Driver.parse)] | None = None
    driver_state: DriverState | None = None
    cuda_ceiling: _Version | None = None
    glibc: _Version | None = None
    macos: Annotated[Version, _typed(lambda text: version(_MACOS(text)))] | None = None
    other_gpus: tuple[_Name, ...] | None = None
    others: tuple[_OtherRow, ...] | None = None
    probe: _Name | None = None
    notes: tuple[Annotated[str, _note], ...] | None = None


def machine_from_json(document: Any, place: str, matrix: Matrix) -> Machine:
    """The inverse of `Machine.to_json`. An error starts with `place`, and names the key."""
    try:
        return _machine(*_row(document), matrix)
    except ValueError as error:
        raise InputError(f"{place}: {str(error)[:300]}.") from error


def _row(document: Any) -> tuple[_MachineRow, tuple[str, ...]]:
    """With a note on the keys that were passed over."""
    if not isinstance(document, dict) or "gpus" not in document:
        raise ValueError("it lacks the key 'gpus', so it is not the output of 'envfit detect'")
    if type(schema := document.get("schema")) is int and schema not in (0, 1):
        raise ValueError(f"it has schema {schema}, which needs a newer envfit")
    if isinstance(gpus := [] if document["gpus"] is None else document["gpus"], list):
        document = document | {"gpus": [{"name": g} if isinstance(g, str) else g for g in gpus]}
    try:
        return codec.read(_MachineRow, document, strict=True), ()
    except codec.Invalid:
        row = codec.read(_MachineRow, document)
    unknown = _unknown_keys(document)
    keys = ", ".join(map(repr, unknown))
    # What 'envfit detect' wrote may be from a later envfit.
    if "schema" not in document:
        raise ValueError(f"envfit does not know {keys}. {next(iter(unknown.values()))[:-1]}")
    return row, (f"{UNKNOWN_KEYS} {keys}.",)


def _unknown_keys(document: Json) -> dict[str, str]:
    """Each with what may have been meant."""
    tables = [
        (document, _MachineRow._fields),
        *((gpu, _GpuRow._fields) for gpu in document["gpus"]),
        *((gpu, _OtherRow._fields) for gpu in document.get("others") or ()),
    ]
    return {
        one_line(key): did_you_mean(key, known)
        for table, known in tables
        for key in sorted(table.keys() - known)
    }


def _machine(row: _MachineRow, notes: tuple[str, ...], matrix: Matrix) -> Machine:
    foreign = [gpu for gpu in row.gpus if not gpu.capability and maker_of(gpu.name or "")]
    gpus = tuple([_gpu(gpu, matrix) for gpu in row.gpus if gpu not in foreign])
    names = (*(row.other_gpus or ()), *(gpu.name for gpu in foreign))
    others = tuple(_other(one, matrix) for one in row.others or map(_OtherRow, names))
    state = row.driver_state or ("ok" if gpus or row.driver else "missing")
    if state == "broken" and not gpus:
        # A broken driver hides its GPUs; it must never pass for a machine that has none.
        gpus = (identify("", matrix),)
    usual: Platform = "win-64" if row.driver and windows_only(row.driver) else "linux-64"
    usual = "osx-arm64" if any(gpu.vendor == "apple" for gpu in others) else usual
    return Machine(
        name=row.name or "host",
        platform=row.platform or usual,
        gpus=gpus,
        driver=row.driver,
        driver_state=state,
        cuda_ceiling=row.cuda_ceiling,
        glibc=row.glibc,
        others=others,
        macos=row.macos,
        probe=row.probe or "file",
        notes=(row.notes or ()) + notes,
        hostname=row.hostname,
    )


def _gpu(row: _GpuRow, matrix: Matrix) -> Gpu:
    known = identify(row.name or "", matrix, row.capability, row.pci_id)
    candidates = None if row.capability else row.candidates
    return Gpu(
        known.name,
        tuple(sorted(set(candidates))) if candidates else known.capabilities,
        row.uuid,
        row.bus_id,
        known.pci_id,
        row.memory_mib,
        row.mig_uuids or (),
        row.visible is not False,
        known.data_centre if row.data_centre is None else row.data_centre,
    )


def _other(row: _OtherRow, matrix: Matrix) -> Gpu:
    """A cloud's accelerator of no known maker is left idle, like a card that the rows lack."""
    name = row.name or ""
    known = other_gpus.identify(name, matrix, row.vendor, row.pci_id or "", row.arch or "")
    known = known or Gpu(name, (), vendor="amd")
    return replace(
        known,
        integrated=known.integrated if row.integrated is None else row.integrated,
        bus_id=row.bus_id,
        memory_mib=row.memory_mib,
        visible=row.visible is not False,
        trouble=row.trouble or "",
    )
