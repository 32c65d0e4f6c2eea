"""The pinned packages that are built against a framework, or have kernels of their own."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from packaging.version import Version

from envfit.checker.identify import UNKNOWN, cuda_in
from envfit.checker.targets.pinned import Pinned
from envfit.matrices import Matrix
from envfit.matrices import compiled as rows
from envfit.matrices.names import known_names
from envfit.model.reason import Reason
from envfit.model.stack import Artifact
from envfit.model.versions import minor
from envfit.solver.history import newest_first


def settle(
    pin: Pinned, build: Artifact, python: Version, matrix: Matrix
) -> Iterator[Artifact | Reason]:
    """A compiled package as it would be installed beside `build`, and what stands against that."""
    package = known_names(matrix).compiled[pin.name]
    wheels = pin.wheels_for(build.platform)
    if pin.sources and pin.buildable and not wheels and pin.sources[0].startswith(("git+", ".")):
        yield Reason("pinned.compiles", "", build, found=pin)
        return
    if pin.version is None:
        yield Reason("pinned.loose", UNKNOWN, build, found=pin)
        return
    known = rows.candidates(pin.name, build.platform, matrix)
    forms = [one for one in known if one.version.public == pin.version.public]
    label = (
        f"{pin.version.local or ''} {' '.join(re.findall(r'[+]([^-]+)', ''.join(wheels)))}".strip()
    )
    if build.cuda is None:
        return
    if _contradicts(label, build):
        yield Reason("pinned.label", "library-mismatch", build, found=pin)
        return
    is_elsewhere = bool(label or pin.variants or (pin.sources and not pin.or_pypi))
    on_pypi = [
        one for one in forms if one.is_wheel and not (one.form.index or one.form.third_party)
    ]
    is_wheel = bool(wheels or label or (pin.wheels is None and on_pypi)) and not pin.is_conda
    own = on_pypi if is_wheel and not is_elsewhere else [f for f in forms if f.is_wheel == is_wheel]
    fitting = [
        one
        for one in own
        if rows.goes_with(one.form, build, matrix) and (is_elsewhere or build.cuda in one.form.cuda)
    ]
    if not fitting and label:  # a third party's wheel has at most its source's kernels
        fitting = [one for one in forms if not one.is_wheel]
    if fitting:
        yield rows.artifact(fitting[0], build, python, matrix)
        if pin.is_conda:
            yield Reason("pinned.unknown", UNKNOWN, build, found=pin)
        elif not (is_wheel or package.packed):
            yield Reason("pinned.compiles", "", build, found=pin)
    elif own and not pin.is_conda:
        yield Reason("compiled.against", "library-mismatch", build, own[0], pin)
    elif all(release.public != pin.version.public for release, _ in package.released) or forms:
        yield Reason("pinned.unknown", UNKNOWN, build, found=pin)


def _contradicts(label: str, build: Artifact) -> bool:
    """`cu12torch2.8cxx11abitrue`, `pt25cu124`, `cpu`."""
    release = re.search(r"(?:torch|pt)(\d)\.?(\d+)", label)
    cuda = cuda_in(label)
    return bool(
        (release and ".".join(release.groups()) != minor(build.version))
        or (cuda and build.cuda and cuda.major != build.cuda.major)
        or "cpu" in label
    )


def other_variant(pin: Pinned, build: Artifact, matrix: Matrix) -> Iterator[Reason]:
    """torchvision and its like load only beside the build of their own CUDA."""
    companion = known_names(matrix).companions[pin.name]
    if pin.version is None and companion.built:
        yield Reason("pinned.loose", UNKNOWN, build, found=pin)
    if not (pin.version and companion.labelled and companion.built and not pin.is_conda):
        return
    paired = [of for own, of in companion.pairs if pin.version in own]
    exact = paired and all(part.operator == "==" for each in paired for part in each)
    kin = [
        b for b in newest_first(build.name, build.platform, matrix) if b.version == build.version
    ]
    plain = [b for b in kin if b.index is None and exact and not pin.sources]
    own = next(iter([b for b in kin if b.variant in pin.variants] or plain), None)
    if own and pin.version in companion.built and build.variant in (b.variant for b in kin):
        majors = [one.cuda and one.cuda.major for one in (own, build)]
        if majors[0] != majors[1]:
            yield Reason("pinned.variant", "library-mismatch", build, own.variant, pin)


def strangers(pins: Sequence[Pinned], matrix: Matrix) -> Iterator[Reason]:
    names = known_names(matrix)
    for pin in pins:
        is_known = names.is_fitted(pin.name) or pin.name in names.compiled
        if names.role(pin.name) == "gpu" and not is_known:
            yield Reason("pinned.unknown", UNKNOWN, found=pin)
