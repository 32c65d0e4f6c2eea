"""A build that fails for its tools: nvcc, the C++ compiler, or the installer's isolation."""

from collections.abc import Iterator

from packaging.version import Version

from envfit.doctor.fixes import extension, steps
from envfit.doctor.fixes.search import nearest
from envfit.doctor.problem import Hypothesis
from envfit.doctor.shell import Shell, Step
from envfit.doctor.suspect import Suspect
from envfit.fit import Part
from envfit.matrices.compiled import build_tools, has_toolchain, toolchain
from envfit.matrices.names import known_names
from envfit.matrices.tables.compiled import MSVC
from envfit.model.diagnosis import Fix
from envfit.model.plan import PREFIX
from envfit.model.platforms import SYSTEMS
from envfit.model.versions import Pin, numbers_in, package_of

# NVIDIA's conda channel has each toolkit from this one on, under a label.
_FIRST_LABEL = Version("11.3")


def toolkit(hypothesis: Hypothesis) -> Iterator[Fix]:
    """nvcc is missing, or is of another CUDA than the framework."""
    suspect = hypothesis.suspect
    nvcc, cuda = suspect.facts.failure.nvcc, suspect.cuda
    yield from _no_build(hypothesis)
    if nvcc and cuda and nvcc.value.major != cuda.major and not suspect.facts.installer.has_conda:
        has = nvcc.value

        def is_for_it(part: Part) -> bool:
            own = part.artifact.cuda or cuda
            # Another release's headers may need a later nvcc than this one.
            return own.major == has.major and bool(
                suspect.install.version or own.minor <= has.minor + 1
            )

        plan = nearest(suspect, is_for_it, suspect.versions)
        if plan:
            note = f"That goes with this machine's nvcc {has}. {_again(hypothesis)[0]}".strip()
            yield steps.moved(suspect, plan, note=note, then=_again(hypothesis)[1])
    yield _with_toolkit(cuda or (None if nvcc else _machines_cuda(suspect)), hypothesis)


def target(hypothesis: Hypothesis) -> Iterator[Fix]:
    """nvcc is from before the GPU."""
    suspect = hypothesis.suspect
    shell = Shell.of(hypothesis.suspect)
    matrix = hypothesis.suspect.matrix
    gpu, cuda = suspect.facts.failure.target, suspect.cuda
    if gpu not in matrix.architectures:
        yield from toolkit(hypothesis)
        return
    assert gpu
    yield from _no_build(hypothesis)
    first = matrix.architectures[gpu].first_cuda
    nvcc = suspect.facts.failure.nvcc
    said = suspect.facts.toolkit
    known = [one for one in (cuda, said and said.value) if one and matrix.compiler_knows(one, gpu)]
    old = nvcc.value if nvcc else None if known else _machines_cuda(suspect) or cuda
    # A GPU runs the kernels of an earlier one of its generation.
    kin = [
        c
        for c in matrix.architectures
        if c.major == gpu.major and c < gpu and not matrix.is_jetson(c)
    ]
    if served := [c for c in kin if old and matrix.compiler_knows(old, c)]:
        row = known_names(matrix).compiled.get(extension.culprit(hypothesis))
        number = str(served[-1]).replace(".", "")
        own = {
            k: v.replace("{numbers}", number) for k, v in (row.variables if row else ()) if "{" in v
        }
        words, again = _again(hypothesis)
        yield shell.fix(
            (
                f"Keep nvcc {old}, and compile for capability {served[-1]}, which "
                f"runs on {gpu} too. {words}"
            ).strip(),
            shell.export({"TORCH_CUDA_ARCH_LIST": str(served[-1]), **own}),
            again,
        )
    yield _with_toolkit(known[0] if known else first, hypothesis)


def compiler(hypothesis: Hypothesis) -> Iterator[Fix]:
    """There is no C++ compiler, or not one that nvcc accepts."""
    suspect, shell = hypothesis.suspect, Shell.of(hypothesis.suspect)
    failure = suspect.facts.failure
    cuda = failure.nvcc.value if failure.nvcc else _machines_cuda(suspect) or suspect.cuda
    words, again = _again(hypothesis)
    yield from _no_build(hypothesis)
    if shell.windows:
        rows = suspect.matrix.rows(MSVC)
        row = next((row for row in rows if cuda and cuda in row.cuda), rows[-1])
        accepted = f", the last that nvcc {cuda} accepts" if cuda else ""
        yield shell.fix(
            "In Visual Studio's installer, add the C++ build tools with MSVC "
            f"{row.toolset} ({row.title}){accepted}. "
            f"Use Visual Studio's Developer Command Prompt. {words}".strip(),
            [Step(f'"%VSINSTALLDIR%VC\\Auxiliary\\Build\\vcvars64.bat" -vcvars_ver={row.toolset}')],
            shell.export({"DISTUTILS_USE_SDK": "1"}),
            again,
        )
        return
    specs = toolchain(cuda, suspect.machine.platform, suspect.matrix, nvcc=False)
    if not specs:
        yield Fix("Install this system's C++ compiler. On a Mac, 'xcode-select --install' does.")
        return
    gcc = min(filter(None, (_gcc(specs), failure.last_gcc)))
    accepted = f", which nvcc {cuda} accepts" if cuda else ""
    if suspect.facts.installer.has_conda:
        own = [f"{specs[0].split()[0]}={gcc}", *specs[1:]]
        yield shell.fix(
            f"Install GCC {gcc}{accepted}. {words}".strip(),
            shell.conda(own, steps.CHANNEL),
            _conda_variables(suspect),
            again,
        )
    else:
        variables = {"CC": f"gcc-{gcc}", "CXX": f"g++-{gcc}", "CUDAHOSTCXX": f"g++-{gcc}"}
        summary = f"Install g++-{gcc}{accepted}, with the system's package manager. {words}"
        yield shell.fix(summary.strip(), shell.export(variables), again)


def unisolated(hypothesis: Hypothesis) -> Iterator[Fix]:
    """The build gets the environment's own packages, with the tools that it takes for granted."""
    suspect = hypothesis.suspect
    shell = Shell.of(hypothesis.suspect)
    failure = hypothesis.suspect.facts.failure
    yield from _no_build(hypothesis)
    tools = {
        pin.name: pin
        for pin in build_tools((suspect.build,) if suspect.build else (), suspect.matrix)
    }
    tools |= {pin.name: pin for pin in map(Pin.parse, hypothesis.problem.pins)}
    needed = suspect.provider_of(failure.absent_name.value) if failure.absent_name else None
    if extension.culprit(hypothesis) in known_names(suspect.matrix).compiled:
        tools |= {"torch": Pin("torch", ""), "ninja": Pin("ninja", "")}
    if needed and needed not in tools:
        tools[needed] = Pin(needed, "")
    lines = [line for line in map(str, tools.values()) if not steps.is_met(line, suspect)]
    name = extension.culprit(hypothesis)
    words, again = _again(hypothesis)
    again = again or shell.install(["-r", "requirements.txt"], (), "--no-build-isolation")
    first = (
        f"Install {', '.join(map(package_of, lines))} first, if they are missing. Then build"
        if lines
        else "Build"
    )
    rest = (
        ""
        if name or failure.source
        else " If it was not requirements.txt that failed, add the flag to your own command."
    )
    yield shell.fix(
        (
            f"{first} {name or 'it'} with --no-build-isolation, so that its build sees this "
            f"environment.{rest} {words if name else ''}"
        ).strip(),
        shell.install(lines),
        again,
    )


def _no_build(hypothesis: Hypothesis) -> Iterator[Fix]:
    """Its makers' wheel needs no tools at all."""
    if hypothesis.suspect.facts.failure.building:
        for fix in extension.wheel(extension.culprit(hypothesis), hypothesis.suspect):
            yield fix._replace(summary=f"{fix.summary} It is a wheel, so nothing is compiled.")


def _again(hypothesis: Hypothesis) -> tuple[str, list[Step]]:
    """The build that failed, if it is known; and words on where to run it, or on running it."""
    suspect, name = hypothesis.suspect, extension.culprit(hypothesis)
    failure = suspect.facts.failure
    is_packaged = name in known_names(suspect.matrix).compiled and not suspect.facts.is_listed
    if failure.building and failure.source and not name:
        return "", Shell.of(suspect).build(failure.source, {}, again=False, is_folder=True)
    if not (name and (failure.building or is_packaged)):
        return "Then run what failed again, in the same shell.", []
    release = extension.release_of(name, suspect)
    if failure.is_published and not (
        suspect.install.framework or hypothesis.problem.mend == "isolation"
    ):
        return "", Shell.of(suspect).install([f"{name}=={release}" if release else name])
    again = steps.compiled(name, release, suspect, again=False, fetches=True)
    return steps.where(again), again


def _machines_cuda(suspect: Suspect) -> Version | None:
    return suspect.facts.toolkit.value if suspect.facts.toolkit else None


def _gcc(specs: tuple[str, ...]) -> int:
    return numbers_in(specs[0].split()[1])[0]


def _conda_variables(suspect: Suspect, cuda: bool = False) -> list[Step]:
    cpu = SYSTEMS[suspect.machine.platform].machine
    programs = f"{PREFIX}/bin/{cpu}-conda-linux-gnu-"
    variables = {"CC": f"{programs}gcc", "CXX": f"{programs}g++"}
    # conda-forge's nvcc 13 leaves the word UNSET in these flags when an nvcc 12 replaces it.
    variables["NVCC_PREPEND_FLAGS"] = f"-ccbin={programs}g++"
    return Shell.of(suspect).export(variables | ({"CUDA_HOME": PREFIX} if cuda else {}))


def _with_toolkit(cuda: Version | None, hypothesis: Hypothesis) -> Fix:
    suspect, shell = hypothesis.suspect, Shell.of(hypothesis.suspect)
    platform, matrix = suspect.machine.platform, suspect.matrix
    words, again = _again(hypothesis)
    if cuda is None:
        asking = """ 'python -c "import torch; print(torch.version.cuda)"' prints which."""
        told = asking if suspect.install.framework in ("", "torch") else ""
        summary = (
            "Install NVIDIA's CUDA Toolkit, of the same CUDA as the framework, and point "
            f"CUDA_HOME at it.{told} {words}"
        )
        return shell.fix(
            summary.strip(), [] if shell.windows else _home("/usr/local/cuda", shell), again
        )
    summary = (
        f"Install the nvcc and the headers of CUDA {cuda} in this environment, "
        f"and build with them. {words}"
    ).strip()
    if suspect.facts.installer.has_conda and has_toolchain(cuda, platform, matrix):
        specs = toolchain(cuda, platform, matrix, nvcc=True, headers=True)
        cpu = SYSTEMS[platform].machine.replace("aarch64", "sbsa")
        headers = shell.export({}, {"CPATH": f"{PREFIX}/targets/{cpu}-linux/include"})
        return shell.fix(
            summary,
            shell.conda(specs, steps.CHANNEL),
            _conda_variables(suspect, cuda=True),
            headers,
            again,
        )
    if suspect.facts.installer.has_conda and cuda >= _FIRST_LABEL:
        return shell.fix(
            summary,
            shell.conda(["cuda-toolkit"], f"nvidia/label/cuda-{cuda}.0"),
            _home(PREFIX, shell),
            again,
        )
    home = (
        rf"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v{cuda}"
        if shell.windows
        else f"/usr/local/cuda-{cuda}"
    )
    summary = (
        f"Install NVIDIA's CUDA Toolkit {cuda} without its driver, if it is not "
        f"there, and build with it. {words}"
    )
    return shell.fix(summary.strip(), _home(home, shell), again)


def _home(folder: str, shell: Shell) -> list[Step]:
    return shell.export(
        {"CUDA_HOME": folder}, {"PATH": folder + ("\\bin" if shell.windows else "/bin")}
    )
