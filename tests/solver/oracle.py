"""The rules again, in plain lines that share no code with the solver. Desktop and server GPUs."""

from packaging.specifiers import SpecifierSet

from envfit.matrices.tables.hardware import LIBRARY

NONE, FAR_JIT, JIT, NATIVE = range(4)


def kernel_level(targets, gpu):
    levels = [NONE]
    for kind, built, suffix in targets:
        family = built == gpu if suffix == "a" else built[0] == gpu[0] and built <= gpu
        if family:
            levels.append(NATIVE if kind == "sm" else JIT)
        elif kind == "compute" and not suffix and built <= gpu:
            levels.append(FAR_JIT)
    return max(levels)


def library_level(matrix, name, version, build, gpus):
    """The best that any release of a library that the build accepts does for all the GPUs."""
    rows = [r for r in matrix.rows(LIBRARY) if (r.name, r.cuda) == (name, build.cuda.major)]
    rows.sort(key=lambda row: row.version)
    usable = [([row for row in rows if row.version <= version] or rows[:1])[-1]]
    for package, allowed in build.requires:
        if package == rows[0].package and not allowed.startswith("=="):
            usable += [row for row in rows if f"{row.version}.99" in SpecifierSet(allowed)]
    kept = [[t for t in row.targets if row.jit or t.kind == "sm"] for row in usable]
    return max(min(kernel_level(targets, gpu) for gpu in gpus) for targets in kept)


def level(matrix, build, gpus, driver, windows, *, strict=False, allow_jit=False):
    """How well a CUDA build serves all of `gpus`; NONE if it breaks any rule but Python's."""
    first = {t: (t.windows_driver if windows else t.linux_driver).numbers for t in matrix.toolkits}
    ceiling = [t for t in matrix.toolkits if first[t][0] <= driver[0]][-1]
    toolkit = [t for t in matrix.toolkits if t.version <= build.cuda][-1]
    floor = toolkit.windows_floor if windows else toolkit.linux_floor
    if driver < (floor.numbers if floor else first[toolkit]):
        return NONE
    if toolkit.version > ceiling.version and (strict or not floor):
        return NONE

    levels = [library_level(matrix, "cuBLAS", build.cuda, build, gpus)]
    levels += [library_level(matrix, "cuDNN", build.cudnn, build, gpus)] if build.cudnn else []
    for gpu in gpus:
        row = matrix.architectures[gpu]
        if (
            not (row.first_branch or 0)
            <= ceiling.linux_driver.numbers[0]
            <= (row.last_branch or 999)
        ):
            return NONE
        compiles = row.first_cuda <= build.cuda <= (row.last_cuda or build.cuda)
        own = kernel_level(build.targets, gpu) if build.targets else NATIVE * compiles
        if own in (JIT, FAR_JIT) and (build.ptx or toolkit.ptx) > ceiling.ptx:
            return NONE
        if own != NATIVE and not allow_jit and faults(matrix, build, [gpu], "jit"):
            return NONE
        levels.append(own)
    return min(levels)


def faults(matrix, build, gpus, *effects):
    return [
        fault
        for fault in matrix.faults(build.name)
        if fault.effect in effects
        and build.version in fault.versions
        and build.platform in (fault.platforms or [build.platform])
        and build.variant in (fault.variants or [build.variant])
        and (fault.cuda is None or build.cuda in fault.cuda)
        and (fault.gpus is None or any(str(gpu) in fault.gpus for gpu in gpus))
        and fault.glibc is None
    ]
