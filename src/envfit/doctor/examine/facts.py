"""From an installed environment to facts. Nothing of it is imported into this process."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from packaging.version import Version

from envfit.binaries import names
from envfit.binaries.identity import built_with, known_build
from envfit.binaries.installed import read_environment
from envfit.binaries.kernels import Package
from envfit.binaries.support import support_of
from envfit.doctor.examine.distributions import Listing, read_distributions
from envfit.doctor.examine.survey import Survey, load, survey
from envfit.doctor.report import read_report
from envfit.environments.find import Environment
from envfit.environments.receipt import Receipt, list_packages
from envfit.matrices import Matrix
from envfit.matrices.signatures import signatures
from envfit.matrices.tables.frameworks import About
from envfit.model.facts import (
    Distribution,
    Evidence,
    Examined,
    Fact,
    Facts,
    Install,
    Installer,
    Library,
    Misfit,
)
from envfit.model.machine import Machine
from envfit.model.versions import minor
from envfit.projects.read import read_project
from envfit.verifier.reading import cuda_libraries
from envfit.verifier.runner import Run, probed_modules
from envfit.workspace import DEFAULT_PREFIX, root

# What only loading a framework shows. The driver and the kernels are judged by the rules.
_LOADING_CAUSES = ("missing-library", "library-mismatch", "dependency-drift")
_LONGEST_ERROR = 200


def examine(
    environment: Environment,
    host: Machine,
    matrix: Matrix,
    *,
    progress: Callable[[str], None],
    imports: bool,
) -> Facts:
    """With `imports`, each framework is also loaded, by the environment's own Python."""
    asked = survey(environment)
    python = Version(asked.python.rstrip("+"))
    markers = {"python_version": minor(python), "python_full_version": str(python)}
    listing = read_distributions(environment.prefix, asked.sites, markers)
    installed = listing.distributions
    present = [a for a in matrix.frameworks.values() if any(n in installed for n in a.packages)]

    gpus = sum(gpu.visible for gpu in host.gpus) if host.driver_state == "ok" else 0
    runs = {}
    for about in present:
        progress(f"Examining {about.title}...")
        if imports and about.module in probed_modules() and about.module not in runs:
            runs[about.module] = load(environment, about.module, gpus)
    packages = _binaries(environment, asked, matrix) if present else {}
    for name in packages.keys() & installed.keys():
        installed[name] = installed[name]._replace(cuda=built_with(packages[name], matrix))

    failed = [run for run in runs.values() if _error(run) and not _lacks_driver(run, gpus, matrix)]
    receipt = Receipt.read(environment.prefix)
    default = root() / DEFAULT_PREFIX
    project = Path(receipt.project) if receipt and receipt.project else None
    examined = Examined(
        prefix=str(environment.prefix),
        ours=receipt is not None,
        meant_for_cpu=receipt is not None and not receipt.uses_gpu,
        untouched=receipt is not None
        and receipt.installed == list_packages(environment.prefix, receipt.site),
        elsewhere=receipt is not None and environment.prefix.resolve() != default.resolve(),
        packages=tuple(receipt.packages) if receipt else (),
        project=read_project(project, matrix) if project and project.is_dir() else None,
        libraries=tuple(_libraries(listing, runs.values())),
        distributions=tuple(installed.values()),
        misfits=tuple(_misfits(packages.values(), installed, host, matrix)),
        site=_site(environment, asked),
        library_path=tuple(filter(None, asked.library_path)),
        variables=frozenset(asked.variables),
        failure=next(filter(None, map(_import_failure, failed)), None),
    )
    return Facts(
        installs=tuple(
            _install(a, installed, packages, runs.get(a.module), matrix) for a in present
        ),
        packages=tuple((p.name, Fact(p.version, p.evidence)) for p in installed.values()),
        is_listed=True,
        installer=_installer(environment, listing, receipt),
        failure=read_report("\n".join(run.log for run in failed), matrix).failure,
        python=Fact(Version(minor(python)), Evidence("installed", f"Python {python}")),
        symptoms=tuple(symptom for run in failed for symptom in _symptoms(run, matrix)),
        examined=examined,
    ).on(host)


def _binaries(environment: Environment, asked: Survey, matrix: Matrix) -> dict[str, Package]:
    """Of NVIDIA's own packages only cuDNN: the rest are large, and optional or known by rule."""

    def matters(name: str) -> bool:
        nvidias = name.startswith(("nvidia-", "cuda", "lib", "nccl", "cutensor", "cusparselt"))
        return "cudnn" in name or not nvidias or matrix.find_framework(name) is not None

    outside = [
        site for site in map(Path, asked.sites) if not site.is_relative_to(environment.prefix)
    ]
    folders = [environment.prefix, *(site for site in outside if site.name.endswith("-packages"))]
    found = (p for f in reversed(folders) for p in read_environment(f, matrix, only=matters))
    return {package.name: package for package in found}


def _install(
    about: About,
    installed: dict[str, Distribution],
    packages: dict[str, Package],
    run: Run | None,
    matrix: Matrix,
) -> Install:
    own = [installed[name] for name in about.packages if name in installed]
    read = [packages[package.name] for package in own if package.name in packages]
    builds = [(package, build) for package in read if (build := known_build(package, matrix))]
    package, build = max(builds, key=lambda pair: pair[1].uses_gpu, default=(None, None))
    main = installed[package.name] if package else own[0]
    started = run and "import" in run.stages and run.stages["import"].value
    on_cpu = started["backend"] == "cpu" if started else bool(build and not build.uses_gpu)
    cuda = (
        None
        if on_cpu
        else (build and build.cuda) or max((p.cuda for p in own if p.cuda), default=None)
    )
    # With no row to go by, the package that has kernels is the one that matters.
    kernels = package or next((package for package in read if package.targets), None)
    targets = kernels.targets if kernels and cuda and (not build or build.targets) else ()
    listed = Evidence("its kernels", " ".join(map(str, targets)))
    labelled = re.match("rocm|xpu", main.version.local or "")
    runtime = (
        labelled[0]
        if labelled
        else build.runtime
        if build and build.runtime in ("rocm", "xpu")
        else None
    )
    cuda, on_cpu = (None, False) if runtime else (cuda, on_cpu)
    return Install(
        about.framework,
        runtime=Fact(runtime, main.evidence) if runtime else None,
        version=Fact(Version(main.version.base_version), main.evidence),
        cuda=Fact(cuda, main.evidence) if cuda else None,
        targets=Fact(targets, listed) if targets else None,
        cpu_only=Fact(True, main.evidence) if on_cpu else None,
    )


def _misfits(
    packages: Iterable[Package], installed: dict[str, Distribution], host: Machine, matrix: Matrix
) -> Iterator[Misfit]:
    for package in packages:
        if matrix.find_framework(package.name) or not (package.targets or package.unloadable):
            continue
        known = installed.get(package.name) or Distribution(
            package.name, package.version or Version("0")
        )
        if why := package.unloadable:
            yield Misfit(known, None, why.cause, str(why), under_framework=False)
            continue
        for found in support_of(package, host, matrix):
            library = found.library or ""
            under = names.is_under_every_framework(library)
            # NVIDIA's other libraries are optional, wherever they are bundled.
            matters = under or not names.is_nvidias(library)
            if found.support == "none" and found.cause and found.gpu.visible and matters:
                yield Misfit(known, found.gpu, found.cause, found.reason, under)


def _error(run: Run) -> str | None:
    return next((stage.error for stage in run.stages.values() if stage.error), None)


def _import_failure(run: Run) -> Evidence | None:
    error = "import" in run.stages and run.stages["import"].error
    return Evidence("on import", " ".join(error.split())[:_LONGEST_ERROR]) if error else None


def _lacks_driver(run: Run, gpus: int, matrix: Matrix) -> bool:
    """Some releases cannot be imported without a driver: no fault where there is no GPU."""
    causes = {row.id: row.causes for row in signatures(matrix).values()}
    symptoms = read_report(_error(run) or "", matrix).symptoms
    return not gpus and any(causes[fact.value][0] == "driver-broken" for fact in symptoms)


def _symptoms(run: Run, matrix: Matrix) -> Iterator[Fact[str]]:
    causes = {row.id: row.causes for row in signatures(matrix).values()}
    for fact in read_report(run.log, matrix).symptoms:
        if causes[fact.value][0] in _LOADING_CAUSES:
            yield Fact(fact.value, fact.evidence._replace(place="on import"))


def _soname(path: Path) -> str:
    return re.sub(r"(\.so\.\d+)[.\d]*$", r"\1", path.name)


def _libraries(listing: Listing, runs: Iterable[Run]) -> Iterator[Library]:
    loaded = {Path(path) for path in cuda_libraries(p for run in runs for p in run.mapped)}
    real = {path: path.resolve() for path in listing.libraries}
    for path, target in real.items():
        yield Library(_soname(path), str(path), inside=True, loaded=target in loaded)
    for path in sorted(loaded - set(real.values())):
        yield Library(_soname(path), str(path), inside=False, loaded=True)


def _site(environment: Environment, asked: Survey) -> str:
    sites: Sequence[Path] = [Path(site) for site in asked.sites if site.endswith("-packages")]
    inside = (site for site in sites if site.is_relative_to(environment.prefix))
    return str(next(inside, sites[0] if sites else ""))


def _installer(environment: Environment, listing: Listing, receipt: Receipt | None) -> Installer:
    """An environment without pip is most likely uv's. envfit's own have no conda."""
    has_conda = receipt is None and (environment.prefix / "conda-meta").is_dir()
    return Installer(
        "pip" if "pip" in listing.distributions else "uv",
        has_conda,
        listing.from_conda if has_conda else (),
        str(environment.python),
    )
