"""Rules 1 to 3 for one GPU: its support is the weakest of the framework and its libraries."""

from collections.abc import Sequence
from typing import NamedTuple

from packaging.version import Version

from envfit.fit import kernels
from envfit.fit.host import Card
from envfit.fit.kernels import Reach
from envfit.fit.libraries import Choice, library_reach
from envfit.fit.reason import Reason
from envfit.matrices import Matrix
from envfit.model.build import Build
from envfit.model.versions import Capability, Target, minor


class Service(NamedTuple):
    """What a build does for one GPU."""

    # The framework's own kernels, and the weakest part of the stack.
    own: Reach
    whole: Reach
    refusal: Reason | None = None


def serve(
    build: Build, cuda: Version, libraries: Sequence[Choice], card: Card, matrix: Matrix
) -> Service:
    """The service that holds for every capability that the card can have."""
    services = [_serve(build, cuda, libraries, card, c, matrix) for c in card.capabilities]
    own = kernels.weakest(service.own for service in services)
    worst = min(services, key=lambda s: s.whole.rank, default=Service(own, own))
    return worst._replace(own=own)


def _serve(
    build: Build,
    cuda: Version,
    libraries: Sequence[Choice],
    card: Card,
    capability: Capability,
    matrix: Matrix,
) -> Service:
    own = _own_reach(build, cuda, capability, matrix)
    # A build made for a Jetson uses JetPack's libraries, which the rows are not about.
    libraries = () if _is_jetson(capability, matrix) else libraries
    below = [(choice, library_reach(choice.row, capability, cuda, matrix)) for choice in libraries]
    whole = kernels.weakest([own, *(reach for _, reach in below)])
    if whole.support != "none":
        return Service(own, whole)

    gpu = card.described(capability, matrix)
    name = matrix.name_of(build)
    if _is_jetson(capability, matrix):
        text = f"{gpu}, a Jetson, which needs a build made for it, such as JetPack's."
        refusal = Reason("kernels", "unsupported-platform", text)
    elif outside := _outside_toolkit(cuda, capability, matrix):
        cause, text = outside
        refusal = Reason("kernels", cause, f"{gpu}, {text}. {name} is built on CUDA {minor(cuda)}.")
    elif own.support == "none":
        text = f"{gpu}. {name} {_holds(build.targets, cuda)}."
        refusal = Reason("kernels", kernels.shortfall(build.targets, capability), text)
    else:
        row, version, *_ = next(choice for choice, reach in below if reach.support == "none")
        text = f"{gpu}. {name} needs {row.name} {minor(version)}, which has no kernels for it."
        refusal = Reason("libraries", kernels.shortfall(row.targets, capability), text)
    return Service(own, whole, refusal._replace(gpu=card.gpu))


def _own_reach(build: Build, cuda: Version, capability: Capability, matrix: Matrix) -> Reach:
    if not build.targets:
        knows = kernels.compiler_knows(cuda, capability, matrix)
        return kernels.NATIVE if knows else kernels.UNSERVED
    own = kernels.reach(build.targets, capability, cuda, matrix)
    # A build with only PTX for a Jetson was not made for one, and brings a server's libraries.
    return kernels.UNSERVED if own.support == "jit" and _is_jetson(capability, matrix) else own


def _is_jetson(capability: Capability, matrix: Matrix) -> bool:
    return capability in matrix.architectures and matrix.architectures[capability].jetson


def _outside_toolkit(
    cuda: Version, capability: Capability, matrix: Matrix
) -> tuple[str, str] | None:
    """The cause, and its words, when a toolkit is from before or after a GPU's generation."""
    row = matrix.architectures.get(capability)
    if row is None or kernels.compiler_knows(cuda, capability, matrix):
        return None
    if cuda > row.first_cuda:
        return "gpu-too-old", f"which CUDA dropped after {row.last_cuda}"
    # A cubin for the first GPU of a major serves the later ones.
    first = min(
        r.first_cuda for c, r in matrix.architectures.items() if c.major == capability.major
    )
    needed = first if cuda < first else row.first_cuda
    return "gpu-too-new", f"which needs CUDA {str(needed).removesuffix('.0')} or later"


def _holds(targets: Sequence[Target], cuda: Version) -> str:
    if not targets:
        return f"compiles its kernels with CUDA {minor(cuda)}, which does not know it"
    listed = ", ".join(map(str, sorted({target.capability for target in targets})))
    return f"has kernels for {listed} only"
