"""The constraints that the user's settings give pip and uv."""

import re
from collections.abc import Mapping
from pathlib import Path

from envfit.errors import EnvfitError, InputError
from envfit.files import MB, read_text
from envfit.indexes.records import local_path
from envfit.indexes.settings import Settings
from envfit.model.versions import package_of
from envfit.projects.files import requirements


def read(settings: Settings) -> dict[str, str]:
    """Each line, with where it was set."""
    lines = dict(settings.user.constraints)
    for name, origin in settings.user.constraint_files:
        text = _download(name, origin, settings) if name.startswith("http") else None
        if text is None:
            try:
                text = read_text(local_path(name) or Path(name).expanduser(), MB)
            except InputError as error:
                error.hint = f"{origin} names it as a constraints file. Correct that setting."
                raise
        found = requirements.read(text, f"{origin}'s constraints").dependencies
        lines |= {str(line._replace(extras=())): origin for line in found if line.name}
    return lines


def _download(url: str, origin: str, settings: Settings) -> str:
    import requests

    try:
        with settings.session() as session:
            response = session.get(url)
            response.raise_for_status()
    except requests.RequestException as error:
        message = f"Cannot read the constraints that {origin} names."
        raise InputError(message, detail=str(error)) from error
    return response.text


def blamed(error: EnvfitError, constraints: Mapping[str, str]) -> EnvfitError:
    """A conflict over a package that one of them limits says so: nobody typed that limit."""
    words = set(re.findall(r"[\w.-]+", error.detail)) if error.cause == "unresolvable" else ()
    if line := next((line for line in constraints if package_of(line) in words), None):
        error.hint = f"{constraints[line]} sets the constraint {line}. {error.hint}"
    return error
