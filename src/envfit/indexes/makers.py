"""Finds the wheels that the makers of compiled packages keep outside PyPI, or else their source."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from envfit.credentials import redact
from envfit.errors import UndecidedError
from envfit.indexes.absence import is_absent
from envfit.indexes.backend import Progress, Step
from envfit.indexes.records import Resolution, local_path
from envfit.indexes.routes import Routes
from envfit.indexes.settings import Settings
from envfit.matrices import load_matrix
from envfit.matrices.compiled import source_line
from envfit.matrices.names import known_names
from envfit.model.plan import Index, Plan
from envfit.model.stack import UNVERSIONED, Artifact
from envfit.model.versions import package_of


def located(plan: Plan, settings: Settings, progress: Progress, prefer: Resolution) -> Plan:
    """The plan, with each such wheel by its address. No page of a maker's reaches the resolver."""
    known = known_names(load_matrix()).compiled
    homes = {index.name: index for index in plan.indexes}
    lines, compiled = {}, []
    for one in plan.compiled:
        package = known.get(one.name)
        if package and (one.index or package.repository) and _is_on_further(one, plan, settings):
            lines[one.name] = one.name + ("" if one.version == UNVERSIONED else f"=={one.version}")
            one = replace(one, origin="wheel")
        elif package and one.index:
            home = homes[one.index]
            if address := _address(one, home, plan, settings, progress, prefer):
                lines[one.name] = f"{one.name} @ {address}"
            else:
                lines[one.name] = source_line(package, one.version)
                one = replace(one, origin="build")
        compiled.append(one)
    used = {one.index for one in compiled if one.origin == "wheel"}
    theirs = {one.index for one in compiled}
    return replace(
        plan,
        compiled=tuple(compiled),
        pip=tuple(_with_extras(lines.get(package_of(line)), line) for line in plan.pip),
        indexes=tuple(
            index._replace(pages=()) if index.name in used else index
            for index in plan.indexes
            if index.name in used or index.name not in theirs
        ),
    )


def _with_extras(new: str | None, old: str) -> str:
    name = package_of(old)
    extras = old[len(name) : old.find("]") + 1] if old[len(name) :].startswith("[") else ""
    return new.replace(name, name + extras, 1) if new else old


def _is_on_further(one: Artifact, plan: Plan, settings: Settings) -> bool:
    """An index that the user named outranks the makers, as it does PyPI."""
    from envfit.indexes.index import Index as Listing

    routes = Routes.for_plan(plan, settings)
    for index in routes.indexes:
        if one.name in index.packages:
            return True
        with suppress(UndecidedError):  # uv will say what is wrong with it
            listed = index.role == "outranks" and not settings.offline
            if listed and Listing(routes.reaching, index.name).wheels(one.name, flat=index.flat):
                return True
    return False


def _address(
    one: Artifact, home: Index, plan: Plan, settings: Settings, progress: Progress, old: Resolution
) -> str | None:
    files = _on_page(one, home, plan, settings) if one.pages else _file(one, home, settings)
    try:
        found = next(files, None)
    except UndecidedError as error:
        # A lock that has the wheel does not give it up for want of a network.
        if any(package.url.startswith(home.url) for package in old.pip):
            raise
        text = (
            f"{error.message} envfit compiles {one.name} instead. To get its wheel from a mirror, "
            f"add --mirror {home.name}=URL."
        )
        progress(Step(text, warning=True))
        return None
    if found is None:
        text = (
            f"{one.name} {one.version} has no official wheel for these versions, so it is compiled."
        )
        progress(Step(text, warning=True))
    return found


def _file(one: Artifact, home: Index, settings: Settings) -> Iterator[str]:
    import requests

    address = one.pip[0].partition(" @ ")[2]
    url = settings.address(home.name, home.url) + address.removeprefix(home.url)
    if path := local_path(url):
        yield from [address] if path.is_file() else []
        return
    if settings.offline:
        raise settings.unreachable(home.name)
    try:
        with settings.session(retries=1) as session, session.get(url, stream=True) as response:
            if not is_absent(home.name, response.status_code):
                response.raise_for_status()
                yield address
    except requests.RequestException as error:
        raise settings.unreachable(home.name, str(error)) from error


def _on_page(one: Artifact, home: Index, plan: Plan, settings: Settings) -> Iterator[str]:
    from envfit.indexes.index import Index as Listing
    from envfit.indexes.lookup import for_platform, serves

    if settings.offline:
        raise settings.unreachable(home.name)
    wheels = Listing(settings, home.name, home.url).on_page(one.name, one.pages[0])
    mirror = redact(settings.address(home.name, home.url))
    for wheel in reversed(for_platform(wheels, plan.platform)):
        fits = any(serves(tag, plan.python) for tag in wheel.tags)
        if fits and wheel.version.public == one.version.public:
            url = redact(wheel.url)
            yield home.url + url.removeprefix(mirror) if url.startswith(f"{mirror}/") else url
