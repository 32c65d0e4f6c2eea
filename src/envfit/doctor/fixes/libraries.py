"""NVIDIA's libraries: supplying one that is missing, and getting past one that shadows another."""

from collections.abc import Iterator

from envfit.doctor.fixes import extension, steps
from envfit.doctor.fixes.search import beside, nearest
from envfit.doctor.problem import Hypothesis
from envfit.doctor.shell import Shell, Step
from envfit.doctor.suspect import Suspect
from envfit.fit import Part
from envfit.matrices.names import known_names
from envfit.matrices.tables.signatures import PROVIDER, Provider
from envfit.model.diagnosis import Fix
from envfit.model.plan import of_the_stack
from envfit.model.stack import Artifact
from envfit.model.versions import minor, package_of

# Where wheels go that would replace the framework's own.
_APART = "cuda-libraries"


def supplied(hypothesis: Hypothesis) -> Iterator[Fix]:
    suspect, name = hypothesis.suspect, extension.culprit(hypothesis)
    build, file = suspect.build, suspect.facts.failure.absent_file
    rows = _providers(file.value, suspect) if file else []
    is_bound = name in known_names(suspect.matrix).compiled or suspect.binds(name)
    # It was built for another CUDA than the framework has.
    if is_bound:
        yield from extension.replaced(hypothesis)
    if build and build.cuda and (not file or any(_is_for(row, build) for row in rows)):
        yield from _of_the_build(build, suspect)
    elif rows:
        yield _of_the_file(rows[0], suspect)
    elif file:
        yield Fix(
            f"Install the package that has {file.value}, in exactly that version, "
            "and put its folder on the "
            "search path. A vendor's toolkit does that with its setvars or activation script."
        )
    elif name and not is_bound:
        yield from extension.replaced(hypothesis)
    elif suspect.install.framework not in ("", "torch") and not hypothesis.problem.fixes:
        # A later release brings its own CUDA, as PyTorch always has.
        plan = nearest(suspect)
        if plan:
            yield steps.moved(suspect, plan)


def _providers(file: str, suspect: Suspect) -> list[Provider]:
    """Those of the CUDA that is in use come first."""
    rows = suspect.matrix.rows(PROVIDER)
    found = [row for row in rows if file in row.files]
    found = found or [row for row in rows if ".".join(file.split(".")[:2]) in row.files]
    cuda = suspect.install.cuda or suspect.facts.toolkit
    own = suspect.build.cuda if suspect.build else cuda.value if cuda else None
    return sorted(
        found,
        key=lambda row: not (own and own.release[: len(row.cuda.release)] == row.cuda.release),
    )


def _is_for(row: Provider, build: Artifact) -> bool:
    if row.files[0].startswith("cudnn.") and build.cudnn:
        return row.files[0] == f"cudnn.{build.cudnn.major}"
    return bool(build.cuda and build.cuda.release[: len(row.cuda.release)] == row.cuda.release)


def _of_the_build(build: Artifact, suspect: Suspect) -> Iterator[Fix]:
    """All that the installed build loads, since one missing library is seldom alone."""
    shell, facts, plan = Shell.of(suspect), suspect.facts, beside(suspect, build, [])
    assert build.cuda
    if (
        build.conda
        and facts.toolkit
        and not facts.installer.has_conda
        and facts.toolkit.value > build.cuda
    ):
        has = facts.toolkit.value

        def is_for_it(part: Part) -> bool:
            return part.artifact.version > build.version and steps.loads(part.artifact, has)

        if not steps.loads(build, has) and (later := nearest(suspect, is_for_it)):
            yield steps.moved(suspect, later)
    wheels, conda, words = steps.libraries_for(build, suspect)
    names = known_names(suspect.matrix)
    own = [str(pin) for pin in build.requires if names.is_stack(pin.name)]
    own += [line for line in plan.pip[1:] if names.is_stack(package_of(line))] if plan else []
    own = own or [line for line in (plan.pip[:1] if plan else ()) if "[" in line]
    lines = [line for line in dict.fromkeys((*own, *wheels)) if not steps.is_met(line, suspect)]
    # PyTorch finds its own wheels, as do builds whose plan needs no folder on the path.
    on_path = (
        wheels or (own and not lines) or (plan and any("nvidia" in d for d in plan.library_dirs))
    )
    what = f"the CUDA {minor(build.cuda)}" + (
        f" and cuDNN {build.cudnn.major}" if build.cudnn else ""
    )
    if lines or conda or on_path:
        verb = "Install" if lines or conda else "Put on the search path"
        yield shell.fix(
            f"{verb} {what} libraries that {suspect.name} loads. {words}".strip(),
            shell.install(lines),
            conda,
            shell.wheels_first() if on_path else [],
            shell.export(dict(of_the_stack(plan)) if plan else {}),
        )


def _of_the_file(row: Provider, suspect: Suspect) -> Fix:
    shell, facts = Shell.of(suspect), suspect.facts
    # The next that a framework misses is its cuDNN.
    builds = suspect.platform_builds if suspect.install.framework else ()
    own = max(
        (b for b in builds if b.conda and _is_for(row, b)), key=lambda b: b.version, default=None
    )
    if not row.pip:
        words = "" if facts.installer.has_conda else " Without conda, install that from NVIDIA."
        summary = f"Install {row.title}; no other release will do.{words}"
        return shell.fix(summary, steps.from_conda(own.conda if own else row.conda, shell))
    wheels = [
        *dict.fromkeys((*row.pip, *(steps.libraries_for(own, suspect).wheels if own else ())))
    ]
    if not (lines := [line for line in wheels if not steps.is_met(line, suspect)]):
        return shell.fix(f"Put {row.title}, from pip, on the search path.", shell.wheels_first())
    # Two releases of a library share their wheel's name, or its folder.
    if facts.is_listed and not any(name.startswith("nvidia-") for name, _ in facts.packages):
        summary = f"Install {row.title}, and put that on the search path."
        return shell.fix(summary, shell.install(lines), shell.wheels_first())
    return shell.fix(
        f"Install {row.title} in a separate folder, so that no other package loses its own, "
        "and put that on the search path.",
        shell.install(wheels, (), "--target", _APART),
        shell.wheels_first(_APART),
    )


def unshadowed(hypothesis: Hypothesis) -> Iterator[Fix]:
    """An environment's own libraries are found last, after those on the search path."""
    suspect, shell = hypothesis.suspect, Shell.of(hypothesis.suspect)
    facts, build = suspect.facts, suspect.build
    has_wheels = any(name.startswith("nvidia-") for name, _ in facts.packages)
    brings_none = bool(build and build.conda) or (
        facts.is_listed and not has_wheels and suspect.install.framework != "torch"
    )
    if build and build.cuda and brings_none:
        yield from _of_the_build(build, suspect)
    elif not build and suspect.install.framework not in ("", "torch") and not has_wheels:
        # Its libraries may be the machine's, and then no search path mends them.
        plan = nearest(suspect)
        if plan:
            yield steps.moved(suspect, plan, then=_cleared(shell))
    if shell.windows:
        yield Fix("Take the folders of other CUDA toolkits, and of cuDNN, off PATH.")
        return
    yield shell.fix(
        "Take the machine's CUDA off the search path, so that the environment's own is loaded.",
        _cleared(shell),
    )
    if has_wheels or (build and build.requires and not brings_none):
        yield shell.fix(
            "If the variable must stay, put the environment's libraries first.",
            shell.wheels_first(),
        )


def _cleared(shell: Shell) -> list[Step]:
    return [] if shell.windows else shell.unset("LD_LIBRARY_PATH")
