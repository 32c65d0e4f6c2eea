"""What a plan says of the GPUs that it leaves idle. There is no silent CPU build."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from envfit.fit import Fit, Part, hosts_of, unusable
from envfit.matrices import Matrix
from envfit.matrices.tables.vendors import UNSERVED, Unserved
from envfit.model.machine import Host
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.solver import compiled
from envfit.solver.candidates import builds_for, closest, fitting, has_build


def left_idle(fit: Fit, request: Request) -> Iterator[Reason]:
    host, machine = fit.host, fit.host.machine
    if not request.wants_gpu:
        return
    if machine.lacks_gpu:
        # An old integrated GPU is in most machines, and nobody expects it to compute.
        strangers = [gpu for gpu in machine.others if not gpu.integrated]
        yield from (Reason("idle.unknown", gpu=gpu) for gpu in strangers)
        yield from [Reason("warning.no-gpu")] * (not (fit.uses_gpu or machine.others))
        return
    meant = host if host.cards else host.serving(host.present)
    for wanted, part in zip(request.frameworks, fit.parts, strict=True):
        if not (part.artifact.uses_gpu or wanted.variant):
            yield _on_the_cpu(wanted, part, meant, request)
    for other in hosts_of(machine, fit.parts[0].matrix) if fit.uses_gpu and host.cards else ():
        cards = [c for c in other.kinds if not (c.gpu.integrated or c.number in request.hide_gpus)]
        if other.vendor != host.vendor:
            yield from (
                Reason("warning.other-vendor", found=c.number, gpu=c.gpu, host=host)
                for c in cards[:1]
            )


def _on_the_cpu(wanted: Requirement, part: Part, host: Host, request: Request) -> Reason:
    matrix, build = part.matrix, part.artifact
    rows = tuple(Reason("known.unserved", found=row) for row in unserved(build.version, part))
    if not has_build(wanted.name, host, matrix):
        others = served_by(host, matrix)
        return Reason("idle.no-build", artifact=build, host=host, found=others, because=rows)
    why = unusable(host) or compiled.refusal(request, host, matrix)
    why = why and (why.because[0] if why.because else why)
    if not why and builds_for(wanted, request, host, matrix):
        alone = replace(request, frameworks=(wanted,))
        fits = any(fitting(wanted, alone, host, matrix))
        why = None if fits else closest(wanted, alone, host, matrix).reasons[0]
    elif not why:
        why = Reason("known.no-release", artifact=build, because=rows)
    return Reason("idle.gpu", artifact=build, host=host, because=(why,) if why else ())


def served_by(host: Host, matrix: Matrix) -> list[str]:
    """The frameworks, less their forks, that have a build for its GPUs."""
    own = (name for name, about in matrix.frameworks.items() if about.module == name)
    return sorted((name for name in own if has_build(name, host, matrix)), reverse=True)


def unserved(release: Version, part: Part) -> list[Unserved]:
    rows = part.matrix.rows(UNSERVED, part.artifact.name)
    return [row for row in rows if row.vendor == part.host.vendor and release in row.versions]
