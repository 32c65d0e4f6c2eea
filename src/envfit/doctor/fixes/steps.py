"""A plan, as the steps that bring an environment which is not envfit's in line with it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.version import Version

from envfit.doctor.shell import Shell, Step
from envfit.doctor.suspect import Suspect
from envfit.explain.names import stack_title
from envfit.matrices.compiled import candidates, source_line
from envfit.matrices.names import known_names
from envfit.matrices.tables.signatures import PROVIDER
from envfit.model.diagnosis import Fix
from envfit.model.plan import PREFIX, Index, Plan
from envfit.model.stack import UNVERSIONED, Artifact
from envfit.model.versions import Pin, package_of

CHANNEL = "conda-forge"
# From the next toolkit on, a library's name holds only the major release, and PyPI has it.
LAST_EXACT = Version("11.0")


class Libraries(NamedTuple):
    """The CUDA for a build that brings none."""

    wheels: Sequence[str] = ()
    conda: Sequence[Step] = ()
    words: str = ""


def moved(suspect: Suspect, plan: Plan, *, note: str = "", then: Sequence[Step] = ()) -> Fix:
    """The framework, and all that is bound to it."""
    shell, build = Shell.of(suspect), plan.builds[0]
    built = [one for one in plan.compiled if not is_at_hand(one, suspect)]
    lines = [line for line in plan.pip if package_of(line) not in {one.name for one in built}]
    lines = [line for line in lines if line == plan.pip[0] or not is_met(line, suspect)]
    beside = [title(line) for line in lines[1:] if suspect.binds(package_of(line))]
    beside += [title(one.pip[0]) for one in built]
    cuda = libraries_for(build, suspect)
    toolkit = suspect.facts.toolkit.value if suspect.facts.toolkit else None
    if build.conda and loads(build, toolkit):
        cudnn = f", and cuDNN {build.cudnn.major}," if build.cudnn else ""
        cuda = Libraries(words=f"It uses CUDA {toolkit}{cudnn} from the machine.")
    summary = f"Install {stack_title(plan, suspect.matrix)}"
    summary += f", with {' and '.join(beside)}." if beside else "."
    on_path = cuda.wheels or any("nvidia" in folder for folder in plan.library_dirs)
    return shell.fix(
        " ".join(filter(None, (summary, *_conditions(plan, suspect), cuda.words, note))),
        shell.uninstall(list(dict.fromkeys(in_the_way(lines, suspect)))),
        shell.install(
            [*lines, *cuda.wheels], plan.indexes or _for_any_system(build, plan, suspect)
        ),
        *(compiled(one.name, one.version, suspect, fetches=one.origin == "wheel") for one in built),
        cuda.conda,
        shell.wheels_first() if on_path else [],
        shell.export(variables(plan, suspect)),
        then,
    )


def variables(plan: Plan, suspect: Suspect) -> dict[str, str]:
    """Cards are hidden by their numbers, which only this host's own are sure to have."""
    return {name: value for name, value in plan.env if suspect.facts.host or "DEVICE" not in name}


def _conditions(plan: Plan, suspect: Suspect) -> Iterator[str]:
    """What the plan leaves out, and what it needs that the report does not tell of."""
    facts, pythons = suspect.facts, plan.builds[0].python
    compiled = known_names(suspect.matrix).compiled.keys() & suspect.bound.keys()
    if left := sorted(compiled - {*map(package_of, plan.pip)}):
        yield f"No release of {' or '.join(left)} is known to go with it."
    span = " to ".join(map(str, dict.fromkeys((pythons[0], pythons[-1]))))
    needs = [] if facts.python else [f"Python {span}"]
    if plan.min_driver and not (facts.driver or facts.ceiling):
        needs.append(f"driver {plan.min_driver.numbers[0]} or later")
    if needs:
        yield f"It needs {', and '.join(needs)}."


def _for_any_system(build: Artifact, plan: Plan, suspect: Suspect) -> list[Index]:
    """The report may be from Windows, where PyPI's wheel of the same name is a CPU build."""
    matrix = suspect.matrix
    for twin in matrix.builds(build.name) if not suspect.facts.platform else ():
        if twin.index and (twin.version, twin.variant) == (build.version, build.variant):
            pages = matrix.pages(twin.pages, twin, plan.python)
            return [Index(twin.index, matrix.index(twin.index).url, tuple(pages))]
    return []


def title(line: str) -> str:
    """`torchvision 0.20.1`."""
    plain = re.sub(r"\[.*\]|\+.*", "", line).replace("==", " ").removesuffix(".*")
    return package_of(line) if " @ " in line else plain


def is_at_hand(one: Artifact, suspect: Suspect) -> bool:
    """A wheel's address holds its Python."""
    return one.origin == "wheel" and bool(suspect.facts.python or " @ " not in one.pip[0])


def is_met(line: str, suspect: Suspect) -> bool:
    """Whether a limit on an ordinary package holds as it is."""
    has = suspect.facts.package(package_of(line))
    if has is None or not has.firm or "@" in line or "[" in line or suspect.binds(package_of(line)):
        return False
    return Pin.parse(line).specifier.contains(has.value, prereleases=True)


def in_the_way(lines: Sequence[str], suspect: Suspect) -> Iterator[str]:
    """What has the same files under another name, and what an installer would take for done."""
    facts = suspect.facts
    from_conda = {name for name, *_ in facts.installer.from_conda}
    for line in lines:
        package, has = package_of(line), facts.package(package_of(line))
        may_be_there = bool(has or not facts.is_listed)
        is_framework = line == lines[0] and suspect.matrix.find_framework(package) is not None
        if is_framework and (rivals := sorted(_distributions(suspect) - {package})):
            yield from (*rivals, *[package] * may_be_there)
        has_variants = _has_variants(package, suspect)
        if package in from_conda and (has_variants or is_framework):
            yield package
        elif has_variants and may_be_there and "+" not in line and " @ " not in line:
            yield from [package] * (not has or Pin.parse(line).specifier.contains(has.value.public))


def _distributions(suspect: Suspect) -> set[str]:
    """The names under which the framework is installed, or may be."""
    name, facts = suspect.install.framework, suspect.facts
    every = {package_of(build.pip[0]) for build in suspect.matrix.builds(name)}
    if (listed := {one for one in every if facts.package(one)}) and facts.is_listed:
        return listed
    own = suspect.release_builds if suspect.install.version else ()
    named = [suspect.install.package.value] if suspect.install.package else []
    return every & {name, *named, *(package_of(build.pip[0]) for build in own if not listed)}


def _has_variants(package: str, suspect: Suspect) -> bool:
    """Whether one release of it comes in several builds under one name."""
    names = known_names(suspect.matrix)
    if package == suspect.install.framework:
        return any("+" in build.pip[0] for build in suspect.matrix.builds(package))
    return package in names.compiled or bool(
        package in names.companions and names.companions[package].built
    )


def loads(build: Artifact, toolkit: Version | None) -> bool:
    """Whether a toolkit's libraries have the names that a build asks for."""
    if not (build.cuda and toolkit):
        return False
    size = 2 if min(build.cuda, toolkit) <= LAST_EXACT else 1
    return build.cuda.release[:size] == toolkit.release[:size]


def libraries_for(build: Artifact, suspect: Suspect) -> Libraries:
    shell, has_conda = Shell.of(suspect), suspect.facts.installer.has_conda
    if not (build.conda and build.cuda):
        return Libraries()
    if not has_conda and build.cuda > LAST_EXACT:
        wanted = {f"cublas.{build.cuda.major}", f"cudnn.{build.cudnn and build.cudnn.major}"}
        rows = (row for row in suspect.matrix.rows(PROVIDER) if row.cuda.major == build.cuda.major)
        return Libraries([line for row in rows if wanted & set(row.files) for line in row.pip])
    words = "" if has_conda else "Without conda, install exactly those versions from NVIDIA."
    return Libraries((), from_conda(build.conda, shell), words)


def from_conda(specs: Sequence[str], shell: Shell) -> list[Step]:
    """Activating an environment puts its libraries on PATH on Windows, and nowhere on Linux."""
    path = [] if shell.windows else shell.export({}, {"LD_LIBRARY_PATH": f"{PREFIX}/lib"})
    return [*shell.conda(specs, CHANNEL), *path]


def compiled(
    name: str,
    release: Version | None,
    suspect: Suspect,
    *,
    again: bool = True,
    fetches: bool = False,
) -> list[Step]:
    """From a source that the matrices know, an index's, or else the one in a folder.

    Where its makers publish wheels, its setup.py `fetches` one, unless it is told to compile.
    """
    matrix, failure = suspect.matrix, suspect.facts.failure
    row = known_names(matrix).compiled.get(name)
    is_named = bool(failure.extension and failure.extension.value == name)
    steering = {key: value for key, value in (row.variables if row else ()) if "{" not in value}
    forms = (one.form for one in candidates(name, suspect.machine.platform, matrix)) if row else ()
    if fetches and any(form.path.endswith(".whl") for form in forms):
        steering = {}
    if is_named and failure.source:
        source = failure.source
    elif row and (row.repository or release not in (None, UNVERSIONED)):
        source = source_line(row, release or UNVERSIONED)
    elif row or (is_named and failure.is_published):
        source = f"{name}=={release}" if release else name
    else:
        source = "."
    is_folder = source in (".", failure.source)
    return Shell.of(suspect).build(source, steering, again=again, is_folder=is_folder)


def where(build: Sequence[Step]) -> str:
    return "Run this in the folder of its setup.py." if build[-1].text.endswith(" .") else ""
