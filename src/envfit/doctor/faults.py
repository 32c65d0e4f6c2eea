"""Known faults whose remedy is not in place."""

from collections.abc import Iterator
from pathlib import PurePath

from envfit.doctor.problem import Force, Problem
from envfit.doctor.shell import Shell
from envfit.doctor.suspect import Suspect
from envfit.fit import check
from envfit.matrices.tables.signatures import Signature
from envfit.model.facts import Evidence, Examined
from envfit.model.plan import PREFIX
from envfit.model.stack import Fault, Stack
from envfit.model.versions import Pin


def remedies(suspect: Suspect) -> list[Fault]:
    """The faults with a remedy that every probable build of a known release has."""
    if not (suspect.install.version or suspect.install.ranges):
        return []
    on_cpu = [build for build in suspect.platform_builds if not build.uses_gpu]
    builds = on_cpu if suspect.cpu_only else suspect.probable or on_cpu
    parts = check(Stack(tuple(builds)), suspect.machine, suspect.matrix).parts
    each = [part.with_effect("remedy") for part in parts]
    python = suspect.facts.python
    return [
        fault
        for fault in (each[0] if each else ())
        if all(fault in faults for faults in each)
        and (python is None or python.value in fault.python)
    ]


def fault_of(row: Signature, suspect: Suspect) -> Fault:
    return next(one for one in suspect.matrix.faults(row.framework or "") if one.id == row.fault)


def may_have(row: Signature, suspect: Suspect) -> bool:
    """Whether the release may be one with the fault that a row is the error of."""
    return not fault_of(row, suspect).versions.is_disjoint(suspect.versions)


def of_faults(suspect: Suspect) -> Iterator[Problem]:
    examined = suspect.facts.examined
    for fault in remedies(suspect):
        text = f"{suspect.name} has a known bug. {fault.summary}"
        yield from _pins(fault, text, suspect)
        if examined:
            yield from _settings(fault, text, examined, suspect)
        elif fault.library_dirs or fault.env:
            # A report doesn't show the environment's search path.
            yield Problem(fault.cause, text, suspect.evidence, force=Force.WEAKENS)


def _pins(fault: Fault, text: str, suspect: Suspect) -> Iterator[Problem]:
    facts = suspect.facts
    failure = facts.examined and facts.examined.failure
    for pin in map(Pin.parse, fault.pip):
        has = facts.package(pin.name)
        if has and not pin.specifier.contains(has.value, prereleases=True):
            evidence = (*suspect.evidence, has.evidence)
            sure = has.firm and (suspect.install.version or has).firm
            yield Problem(fault.cause, text, evidence, sure=sure, pins=(str(pin),))
        elif failure and not has:
            missing = Evidence("installed", f"no {pin.name}")
            yield Problem(
                fault.cause, text, (failure, missing), force=Force.WEAKENS, pins=(str(pin),)
            )


def _settings(fault: Fault, text: str, examined: Examined, suspect: Suspect) -> Iterator[Problem]:
    """Folders whose libraries the framework does not reach, and variables that are not set."""
    if examined.ours:  # envfit's own start-up hook stands in for both
        return
    windows = suspect.machine.platform == "win-64"
    folders = [
        str(PurePath(examined.prefix, d.format(site=examined.site))) for d in fault.library_dirs
    ]
    loaded = {library.soname for library in examined.libraries if library.loaded}
    unreached = []
    for folder in folders:
        held = {
            lib.soname
            for lib in examined.libraries
            if PurePath(lib.path).parent == PurePath(folder)
        }
        if held and held.isdisjoint(loaded) and folder not in examined.library_path:
            unreached.append(folder)
    settings = {
        name: value.replace(PREFIX, examined.prefix)
        for name, value in fault.env
        if name not in examined.variables
    }
    search, separator = ("PATH", ";") if windows else ("LD_LIBRARY_PATH", ":")
    if unreached:
        settings[search] = separator.join([*unreached, *examined.library_path])
    if settings:
        evidence = [Evidence(f"not in {search}", folder) for folder in unreached[:3]]
        evidence += [Evidence("not set", name) for name in settings if name != search]
        fix = Shell.of(suspect).fix(
            "Set this before you start Python.", Shell.of(suspect).export(settings)
        )
        yield Problem(fault.cause, text, (*suspect.evidence, *evidence), fixes=(fix,))
