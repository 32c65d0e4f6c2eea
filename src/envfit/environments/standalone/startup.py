"""Written by envfit, and run by a `.pth` file however this environment's Python is started.

It sets the stack's variables, hides the cards that the stack cannot serve, and loads the CUDA
libraries that the loader would miss or would take from elsewhere. It must run on Python 3.6, and
imports no more than Python has already, until it has work to do.
"""

# ruff: noqa: PTH110, PTH112, PTH118, PTH119, PTH121, PTH208

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Mapping, Optional, Set, Tuple

    Config = Dict[str, Any]

VISIBLE = "CUDA_VISIBLE_DEVICES"
ORDER = "CUDA_DEVICE_ORDER"
OF_AMD = (ROCR, OVERRIDE) = ("ROCR_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION")
_KFD = "/sys/class/kfd/kfd/topology/nodes"
_kept: "List[object]" = []


def start(config: "Config") -> None:
    os.environ.update(variables(config, os.environ))
    _demote_user_site()
    # What the environment's compiler builds may need a later C++ library than the system's.
    if config["first"]:
        _preload([(file, os.path.basename(file), True) for file in config["first"]])
    if hasattr(os, "add_dll_directory"):
        _kept.extend(os.add_dll_directory(path) for path in config["path"] if os.path.isdir(path))
    if config["libraries"]:
        sys.meta_path.insert(0, _Preloader(config))


def variables(config: "Config", given: "Mapping[str, str]") -> "Dict[str, str]":
    """What to change in the variables `given`. The user's own values win."""
    changes = {name: value for name, value in config["env"].items() if name not in given}
    # A toolkit that the user's shell names is seldom the one that suits the framework.
    changes.update(config.get("compilers", {}))
    for name, flags in config["flags"].items():
        own = given.get(name, "")
        missing = [flag for flag in flags if flag.partition("=")[0] not in own]
        changes[name] = " ".join([own, *missing]).strip()
    if config["path"]:
        path = given.get("PATH", os.defpath).split(os.pathsep)
        others = [folder for folder in path if folder not in config["path"]]
        changes["PATH"] = os.pathsep.join(config["path"] + others)
    if config["cards"]:
        changes.update(_hiding(config, given))
    if config.get("amd"):
        changes.update(_for_amd(config["amd"], given))
    return changes


def _for_amd(config: "Config", given: "Mapping[str, str]") -> "Mapping[str, str]":
    """By this machine's cards: on another, the plan's numbers and its stand-in would do harm."""
    present, planned = _amd_archs(), config["archs"]
    changes: "Dict[str, str]" = {} if present else dict(config["env"])
    kept = [number for number, arch in enumerate(present) if not planned.get(arch)]
    # HIP's variable counts among the cards that this one leaves.
    if 0 < len(kept) < len(present) and not {"HIP_VISIBLE_DEVICES", VISIBLE} & set(given):
        changes[ROCR] = ",".join(map(str, kept))
    if OVERRIDE in config["env"] and kept and all(present[number] in planned for number in kept):
        changes[OVERRIDE] = config["env"][OVERRIDE]
    return {name: value for name, value in changes.items() if name not in given}


def _amd_archs() -> "List[str]":
    """Of each card that this process may use, in the runtime's order."""
    archs = []
    for node in sorted(os.listdir(_KFD), key=int) if os.path.isdir(_KFD) else ():
        try:
            with open(os.path.join(_KFD, node, "properties")) as file:  # noqa: PTH123
                values = dict(line.split()[:2] for line in file if " " in line)
        except OSError:  # a job's control group withholds it
            continue
        number = int(values.get("gfx_target_version", 0))
        if number and os.path.exists(f"/dev/dri/renderD{values.get('drm_render_minor')}"):
            archs.append(f"gfx{number // 10000}{number // 100 % 100:x}{number % 100:x}")
    return archs


def _hiding(config: "Config", given: "Mapping[str, str]") -> "Mapping[str, str]":
    """Narrows what is visible, and never widens it.

    It asks the driver, since a shared folder's environment runs on other machines too.
    """
    chosen = given.get(VISIBLE)
    planned: "Dict[str, str]" = config["hiding"]
    if chosen == "":
        return {}
    present = _cards()
    uuids = [uuid for uuid, _ in present]
    cards = config["cards"]
    same = len(cards) == len(present) and all(map(_is_card, cards, present))
    if chosen is None and planned and (not present or (same and "MIG-" in planned[VISIBLE])):
        return planned
    if same:
        hidden = {uuid for number, uuid in enumerate(uuids) if cards[number]["hidden"]}
    else:
        hidden = _hidden_elsewhere(cards, present)
    entries = uuids if chosen is None else [entry.strip() for entry in chosen.split(",")]
    numbered = {str(number): uuid for number, uuid in enumerate(uuids)}
    if given.get(ORDER) != "PCI_BUS_ID":
        # CUDA then numbers the fastest first, so a number's card is known only if all are listed.
        entries, numbered = uuids if set(entries) == set(numbered) else entries, {}
    kept = [e for e in entries if not any(u.startswith(numbered.get(e, e)) for u in hidden if e)]
    # Whoever names only the hidden card means it; hiding it would pass for having no GPU.
    if not 0 < len(kept) < len(entries):
        return {}
    if entries is uuids and given.get(ORDER, "PCI_BUS_ID") == "PCI_BUS_ID":
        # Numbers are all that PyTorch 1.13 and some launchers read.
        return {ORDER: "PCI_BUS_ID", VISIBLE: ",".join(str(uuids.index(uuid)) for uuid in kept)}
    return {VISIBLE: ",".join(kept)}


def _is_card(card: "Config", found: "Tuple[str, str]") -> bool:
    """A card that was described by flags has no UUID; one of an unknown chip, no capability."""
    uuid, capability = found
    return card["uuid"] in (None, uuid) and capability in (card["capabilities"] or [capability])


def _hidden_elsewhere(cards: "List[Config]", present: "List[Tuple[str, str]]") -> "Set[str]":
    """On other hardware: the cards like those that were hidden, unless such were also served."""
    unserved = {c for card in cards if card["hidden"] for c in card["capabilities"]}
    unserved -= {c for card in cards if not card["hidden"] for c in card["capabilities"]}
    named = [card for card in cards if card["hidden"] and card["uuid"]]
    return {
        found[0]
        for found in present
        if found[1] in unserved or any(_is_card(card, found) for card in named)
    }


def _cards() -> "List[Tuple[str, str]]":
    """Each usable card's UUID and capability, in PCI bus order. Starts no CUDA context."""
    import ctypes

    # Drivers before the DCH kind keep it off the search path.
    older = os.path.expandvars(r"%ProgramFiles%\NVIDIA Corporation\NVSMI\nvml.dll")
    windows = older if os.path.exists(older) else "nvml.dll"
    try:
        nvml = ctypes.CDLL(windows if os.name == "nt" else "libnvidia-ml.so.1")
    except OSError:
        return []
    if nvml.nvmlInit_v2():
        return []
    cards = []
    count, major, minor = ctypes.c_uint(), ctypes.c_int(), ctypes.c_int()
    card, uuid = ctypes.c_void_p(), ctypes.create_string_buffer(96)
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    for number in range(count.value):
        if not (
            nvml.nvmlDeviceGetHandleByIndex_v2(number, ctypes.byref(card))
            or nvml.nvmlDeviceGetUUID(card, uuid, len(uuid))
            or nvml.nvmlDeviceGetCudaComputeCapability(card, *map(ctypes.byref, (major, minor)))
        ):
            cards.append((uuid.value.decode(), f"{major.value}.{minor.value}"))
    nvml.nvmlShutdown()
    return cards


def _demote_user_site() -> None:
    """An old `pip install --user` must not shadow the packages that were chosen to fit."""
    user = getattr(sys.modules.get("site"), "USER_SITE", None)
    if user in sys.path:
        sys.path.remove(user)
        sys.path.append(user)


class _Preloader:
    """An import hook that finds no module, but acts just before a framework's first import.

    The loader reads LD_LIBRARY_PATH only as the process starts. It does reuse a library that is
    already loaded under the name that it is asked for.
    """

    def __init__(self, config: "Config") -> None:
        self.modules, self.libraries = config["modules"], config["libraries"]

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Optional[Any]":
        if name in self.modules:
            self.modules = ()
            _preload(self.libraries)
        return None


def _preload(libraries: "List[Tuple[str, str, bool]]") -> None:
    """`libraries` are each a file, the name that it is asked for by, and whether it is lost."""
    import ctypes

    searched = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    for file, name, lost in libraries:
        rivals = [os.path.join(folder, name) for folder in searched]
        rival = next(filter(os.path.exists, rivals), None)
        if (lost or rival) and os.path.exists(file):
            try:
                _kept.append(ctypes.CDLL(file))
            except OSError as error:
                # One that needs the driver fails on a machine with none, where it isn't used.
                if rival and not os.path.samefile(rival, file):
                    sys.stderr.write(f"envfit: {rival} takes the place of {file}: {error}\n")
