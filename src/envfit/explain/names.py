"""What things are called in a sentence."""

from collections.abc import Iterator, Sequence

from packaging.version import Version

from envfit.fit import Fit
from envfit.matrices import Matrix
from envfit.matrices.compiled import Candidate
from envfit.matrices.names import known_names
from envfit.model.machine import Gpu, Host
from envfit.model.plan import Plan
from envfit.model.platforms import Platform
from envfit.model.project import Use
from envfit.model.requirement import Requirement
from envfit.model.stack import VENDOR_RUNTIMES, Artifact
from envfit.model.versions import Capability, minor

_FILES_SHOWN, _LINES_SHOWN = 10, 8
_NAMED = 5
_RUNTIMES: dict[str | None, str] = {"cuda": "CUDA", "rocm": "ROCm", "xpu": "XPU", "metal": "Metal"}


def named(machines: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(machines) - _NAMED} more" if len(machines) > _NAMED else ""
    return ", ".join(machines[:_NAMED]) + more


def generation(capability: Capability, matrix: Matrix) -> str:
    """`Ampere (8.6)`."""
    row = matrix.architectures.get(capability)
    return f"{row.name} ({capability})" if row else f"capability {capability}"


def span(pythons: Sequence[Version]) -> str:
    """`3.7 to 3.10`."""
    if len(pythons) > 2 and pythons[-1].minor - pythons[0].minor == len(pythons) - 1:
        return f"{pythons[0]} to {pythons[-1]}"
    return " and ".join(map(str, pythons))


def asked_for(wanted: Requirement, matrix: Matrix) -> str:
    """`TensorFlow 2.2`, `PyTorch >=2.8`."""
    title = matrix.frameworks[wanted.name].title
    lower_first = ",".join(sorted(map(str, wanted.versions), reverse=True))
    versions = lower_first.removeprefix("==").removesuffix(".*")
    return " ".join(filter(None, [title, versions, wanted.variant and f"({wanted.variant})"]))


def stack_title(stack: Plan | Fit, matrix: Matrix) -> str:
    """`PyTorch 2.7.1 on CUDA 11.8`."""
    builds = stack.builds if isinstance(stack, Plan) else stack.artifacts
    *first, last = map(matrix.name_of, builds)
    names = f"{', '.join(first)} and {last}" if first else last
    if stack.cuda:
        return f"{names} on CUDA {minor(stack.cuda)}"
    if on_gpu := [build for build in builds if build.runtime in VENDOR_RUNTIMES]:
        rest = "".join(f", and {matrix.name_of(b)} on the CPU" for b in builds if b not in on_gpu)
        return f"{' and '.join(map(matrix.name_of, on_gpu))} on {runtime(on_gpu[0])}{rest}"
    return names if stack.uses_gpu else f"{names} on the CPU"


def runtime(build: Artifact) -> str:
    """`ROCm 7.2`."""
    title = _RUNTIMES.get(build.runtime, build.variant)
    release = minor(build.cuda) if build.cuda else build.variant.removeprefix(str(build.runtime))
    return f"{title} {'.'.join(release.split('.')[:2])}".strip()


def arch(gpu: Gpu, matrix: Matrix) -> str:
    """`RDNA 3 (gfx1100)`."""
    row = matrix.archs.get(gpu.arch)
    return f"{row.generation} ({gpu.arch})" if row else gpu.arch


def trouble(gpu: Gpu, platform: Platform) -> str:
    """What keeps a GPU of AMD's or Intel's from this process, and what to do."""
    amd = gpu.vendor == "amd"
    devices = "/dev/kfd and /dev/dri" if amd else "/dev/dri"
    if gpu.trouble == "no-access":
        return (
            f"You lack permission to open {devices}, which the {gpu.name} needs. Run 'sudo "
            "usermod -aG render,video $USER', then log in again. In a job, ask the scheduler for "
            "a GPU."
        )
    if gpu.trouble == "not-passed":
        flags = "--device=/dev/kfd --device=/dev/dri" if amd else "--device=/dev/dri"
        return f"This container was not given the {gpu.name}. Start it with {flags}."
    if gpu.trouble == "no-runtime":
        needed = "AMD's librocdxg" if amd else "Intel's packages libze1 and libze-intel-gpu1"
        return f"The {gpu.name} needs {needed}, which envfit did not find. Install that first."
    driver = "its vendor's driver" if platform == "win-64" else "amdgpu" if amd else "i915 or xe"
    advice = (
        "Install it" if platform == "win-64" else "Install a newer Linux kernel, with its firmware"
    )
    return f"The {gpu.name} is not running with {driver}. {advice}."


def driver_name(host: Host) -> str:
    """The driver, as the subject of a sentence."""
    if host.assumed:
        return f"Driver {host.branch}, the newest for this machine,"
    return f"Driver {host.machine.driver}" if host.machine.driver else "The driver"


def first_use(uses: Sequence[Use]) -> str:
    """`tf.contrib.layers (model.py:7, and 12 more lines)`."""
    more = len({use.place for use in uses}) - 1
    rest = f", and {more} more line{'s' if more > 1 else ''}" if more else ""
    return f"{uses[0].name} ({uses[0].place}{rest})"


def lines_of(uses: Sequence[Use]) -> Iterator[str]:
    """One item for each file, or cell."""
    groups: dict[tuple[str, int], list[Use]] = {}
    for use in uses:
        groups.setdefault((use.place.file, use.place.cell), []).append(use)
    for first, *others in list(groups.values())[:_FILES_SHOWN]:
        numbers = dict.fromkeys(f", {use.place.line}" for use in others[: _LINES_SHOWN - 1])
        more = ", ..." if len(others) >= _LINES_SHOWN else ""
        yield f"{first.place}{''.join(numbers)}{more}: {first.name}"
    if len(groups) > _FILES_SHOWN:
        yield f"{len(groups) - _FILES_SHOWN} more files; --json lists every line"


def package(line: Requirement) -> str:
    """`vllm 0.6.0`, `flash-attn >=2`."""
    return f"{line.name} {str(line.versions).removeprefix('==')}".strip()


def binding(one: Candidate, matrix: Matrix) -> str:
    """`vllm 0.6.0 needs PyTorch 2.4.0 on CUDA 12`."""
    form, framework = one.form, known_names(matrix).compiled[one.form.package].framework
    cuda = str(form.cuda).removeprefix("==").removesuffix(".*")
    needs = asked_for(Requirement(framework, form.against), matrix)
    return f"{form.package} {one.version} needs {needs}{cuda and f' on CUDA {cuda}'}"


def duration(minutes: float) -> str:
    if minutes >= 90:
        return f"{minutes / 60:.0f} hours"
    return f"{minutes:.0f} minutes" if minutes >= 1.5 else "a minute"


def tools(cuda: Version | None, platform: Platform) -> str:
    """What a machine must have of its own in order to compile."""
    own = {"win-64": "Visual Studio's C++ build tools", "osx-arm64": "Xcode's command line tools"}
    toolkit = f"the CUDA {minor(cuda)} toolkit (on PATH, or in CUDA_HOME)" if cuda else ""
    return " and ".join(filter(None, [own.get(platform), toolkit])) or "a C++ compiler"
