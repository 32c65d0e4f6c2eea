"""`onboard`: the scripts that take a new machine from a checkout to a verified environment."""

import json
import re
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

from envfit import files
from envfit.credentials import redact
from envfit.errors import InputError
from envfit.formats import checksums
from envfit.formats.render import render
from envfit.indexes.records import local_path
from envfit.locks.text import read_lock
from envfit.model.machine import Json
from envfit.workspace import LOCK

SCRIPTS = ("setup.sh", "setup.ps1")
_LINE_ENDS = "/setup.sh text eol=lf"


@dataclass(frozen=True)
class Onboarding:
    paths: tuple[Path, ...]
    # What the scripts give to pip or uv in order to get envfit.
    source: str
    warnings: tuple[str, ...] = ()
    # Files of the user's that gained a line.
    extended: tuple[Path, ...] = ()

    def to_json(self) -> Json:
        return {
            "schema": 1,
            "files": list(map(str, self.paths)),
            "extended": list(map(str, self.extended)),
            "source": self.source,
            "warnings": list(self.warnings),
        }


def write_scripts(folder: Path, prefix: str, source: str, *, force: bool) -> Onboarding:
    read_lock(folder / LOCK)
    for flag, text in (("--source", source), ("--prefix", prefix)):
        if not text.strip() or not text.isprintable() or text.startswith("-"):
            raise InputError(f"{flag} is empty, starts with a dash, or has a control character.")
    if redact(source) != source:
        raise InputError(
            "--source holds credentials, which would reach the scripts.",
            hint="Keep them in ~/.netrc or a git credential helper.",
        )
    warnings = []
    if (local := Path(source).expanduser()).exists() and re.search(r"[/\\]|^\.|\.whl$", source):
        if local.resolve().is_relative_to(folder.resolve()):
            source = f"./{local.resolve().relative_to(folder.resolve()).as_posix()}"
        else:
            source = str(local.absolute())
            warnings.append(
                f"The scripts take envfit from {source}, which other machines may not have. Give "
                "--source a repository's address, or a wheel that is committed in this folder."
            )
    elif source == _from_index():
        warnings.append(
            f"The scripts take {source} from each machine's package index. If this envfit came "
            "from elsewhere, name that place with --source."
        )
    paths = tuple(folder / name for name in SCRIPTS)
    texts = {}
    for path in paths:
        text = render(f"{path.name}.j2", source=source, prefix=prefix)
        # Without this mark, Windows PowerShell reads a script in the local code page.
        mark = "\ufeff" if path.suffix == ".ps1" and not text.isascii() else ""
        texts[path] = mark + text
    texts = checksums.replacements(texts, force=force) | _attributes(folder / ".gitattributes")
    files.write_all(texts, executable=paths[0])
    return Onboarding(paths, source, tuple(warnings), tuple(texts)[len(paths) :])


def _attributes(path: Path) -> dict[Path, str]:
    """The user's file with one more line, so that git on Windows leaves setup.sh as it is."""
    text = path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""
    if _LINE_ENDS in text:
        return {}
    ending = "\r\n" if "\r\n" in text else "\n"
    return {path: text + (ending if text[-1:].strip() else "") + _LINE_ENDS + ending}


def _from_index() -> str:
    return f"envfit=={distribution('envfit').version}"


def own_source() -> str:
    """What its installer recorded (PEP 610). Nothing is recorded of an index."""
    origin = json.loads(distribution("envfit").read_text("direct_url.json") or "{}")
    if not (url := redact(origin.get("url", ""))):
        return _from_index()
    parts = [f"subdirectory={origin['subdirectory']}"] if origin.get("subdirectory") else []
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif path := local_path(url):
        return str(path / origin.get("subdirectory", ""))
    elif sha256 := origin.get("archive_info", {}).get("hashes", {}).get("sha256"):
        parts.insert(0, f"sha256={sha256}")
    return f"envfit @ {url}#{'&'.join(parts)}".removesuffix("#")
