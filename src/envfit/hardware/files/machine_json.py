"""Reads what `envfit detect --json` writes. A file written by hand has no `schema`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar, cast, get_args

from packaging.version import Version

from envfit.errors import InputError, did_you_mean
from envfit.hardware.files.smi import windows_only
from envfit.hardware.gpu_names import identify, one_line
from envfit.matrices import Matrix
from envfit.matrices import fields as f
from envfit.model.machine import UNKNOWN_GPU, DriverState, Gpu, Json, Machine
from envfit.model.platforms import Platform
from envfit.model.versions import Capability, Driver, version

T = TypeVar("T")

_text = f.of_type(str, "text in quotes")
_object = f.of_type(dict, "an object")
_list = f.of_type(list, "a list")
_state = f.one_of(*get_args(DriverState))


def _remembered(parse: Callable[[str], T]) -> f.Field[T]:
    """A fleet repeats a few values thousands of times."""
    cached = cache(parse)
    return lambda value: cached(str(value) if type(value) is int else _text(value))


def short_version(text: str) -> Version:
    """A version of CUDA or glibc."""
    if not re.fullmatch(r"[1-9]\d?\.\d\d?(\.\d{1,4})?", text, re.ASCII):
        raise ValueError(f"{text!r} is not a version of the form X.Y")
    return version(text)


_name = _remembered(one_line)
_capability = _remembered(Capability.parse)
_candidates = f.list_of(_capability)
_driver = _remembered(Driver.parse)
_version = _remembered(short_version)
_platform = _remembered(lambda text: cast(Platform, f.platform(text.lower())))
_names = f.list_of(_name)
_notes = f.list_of(lambda note: " ".join(filter(None, map(one_line, _text(note).split()))))
_pci_id = _remembered(lambda text: f.matching("[0-9a-f]{4}", "2204")(text.lower()))
_bus_id = _remembered(f.matching(r"[\w:.]{1,20}", "0000:01:00.0"))
_UUID = re.compile(r"[\w/-]{1,80}", re.ASCII)


def _uuid(value: Any) -> str:
    # It goes into CUDA_VISIBLE_DEVICES, and so into scripts.
    if not _UUID.fullmatch(_text(value)):
        raise ValueError(f"{value!r} is not a GPU's UUID")
    return str(value)


_uuids = f.list_of(_uuid)


def _get(document: Json, key: str, check: f.Field[T]) -> T | None:
    value = document.get(key)
    try:
        return None if value is None or value == [] else check(value)
    except ValueError as error:
        raise ValueError(f"key '{key}': {error}") from error


def _gpu(value: Any, matrix: Matrix) -> Gpu:
    document = {"name": value} if isinstance(value, str) else _object(value)
    name = _get(document, "name", _name) or ""
    capability = _get(document, "capability", _capability)
    gpu = identify(name, matrix, capability, _get(document, "pci_id", _pci_id))
    candidates = None if capability else _get(document, "candidates", _candidates)
    data_centre = _get(document, "data_centre", f.flag)
    return Gpu(
        name=gpu.name,
        capabilities=tuple(sorted(set(candidates))) if candidates else gpu.capabilities,
        uuid=_get(document, "uuid", _uuid),
        bus_id=_get(document, "bus_id", _bus_id),
        pci_id=gpu.pci_id,
        memory_mib=_get(document, "memory_mib", f.number),
        mig_uuids=_get(document, "mig_uuids", _uuids) or (),
        visible=_get(document, "visible", f.flag) is not False,
        data_centre=gpu.data_centre if data_centre is None else data_centre,
    )


UNKNOWN_KEYS = "The machine's file has keys that this envfit does not read:"
_KEYS, _GPU_KEYS = Machine().to_json().keys(), UNKNOWN_GPU.to_json().keys()


def _unknown_keys(document: Json) -> Iterator[tuple[str, str]]:
    """Each with what may have been meant."""
    gpus = (gpu for gpu in document["gpus"] or () if isinstance(gpu, dict))
    for table, known in ((document, _KEYS), *((gpu, _GPU_KEYS) for gpu in gpus)):
        for key in sorted(table.keys() - known):
            yield one_line(key), did_you_mean(key, known)


def _machine(document: Json, matrix: Matrix) -> Machine:
    if "gpus" not in document:
        raise ValueError("it lacks the key 'gpus', so it is not the output of 'envfit detect'")
    if (schema := _get(document, "schema", f.number) or 1) != 1:
        raise ValueError(f"it has schema {schema}, which needs a newer envfit")
    gpus = _get(document, "gpus", lambda value: tuple([_gpu(g, matrix) for g in _list(value)]))
    driver = _get(document, "driver", _driver)
    state = _get(document, "driver_state", _state) or ("ok" if gpus or driver else "missing")
    unknown = dict(_unknown_keys(document))
    keys = ", ".join(map(repr, unknown))
    # What 'envfit detect' wrote may be from a later envfit.
    if unknown and "schema" not in document:
        raise ValueError(f"envfit does not know {keys}. {next(iter(unknown.values()))[:-1]}")
    usual: Platform = "win-64" if driver and windows_only(driver) else "linux-64"
    return Machine(
        name=_get(document, "name", _name) or "host",
        platform=_get(document, "platform", _platform) or usual,
        gpus=gpus or (),
        driver=driver,
        driver_state=cast(DriverState, state),
        cuda_ceiling=_get(document, "cuda_ceiling", _version),
        glibc=_get(document, "glibc", _version),
        other_gpus=_get(document, "other_gpus", _names) or (),
        probe=_get(document, "probe", _name) or "file",
        notes=(_get(document, "notes", _notes) or ())
        + ((f"{UNKNOWN_KEYS} {keys}.",) if unknown else ()),
        hostname=_get(document, "hostname", _name),
    )


def machine_from_json(document: Any, place: str, matrix: Matrix) -> Machine:
    """The inverse of `Machine.to_json`. An error starts with `place`, and names the key."""
    try:
        machine = _machine(_object(document), matrix)
    except ValueError as error:
        raise InputError(f"{place}: {str(error)[:300]}.") from error
    if machine.driver_state == "broken" and not machine.gpus:
        # A broken driver hides its GPUs; it must never pass for a machine that has none.
        return replace(machine, gpus=(identify("", matrix),))
    return machine
