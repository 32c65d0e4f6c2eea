"""Commands for the installer and the shell that the person uses."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from envfit.doctor.suspect import Suspect
from envfit.explain.commands import command_line
from envfit.model.diagnosis import Fix
from envfit.model.facts import Facts
from envfit.model.plan import PREFIX, Index
from envfit.model.platforms import Platform
from envfit.model.versions import package_of

_SITE = re.compile(rf"{re.escape(PREFIX)}/(?:lib/python[\d.]+|Lib)/site-packages/nvidia")
# Where NVIDIA's wheels are, whichever site-packages has them.
_NVIDIA = "import nvidia; print(list(nvidia.__path__)[0])"


class Step(NamedTuple):
    text: str
    # Empty where it changes the shell, or must run in a certain folder.
    words: tuple[str, ...] = ()


@dataclass(frozen=True)
class Shell:
    facts: Facts
    platform: Platform

    @staticmethod
    def of(suspect: Suspect) -> "Shell":
        return Shell(suspect.facts, suspect.machine.platform)

    def fix(self, summary: str, *parts: Iterable[Step]) -> Fix:
        steps = [step for part in parts for step in part]
        sets = steps and steps[-1].text.startswith(("export ", "unset ", "set ", "for "))
        if sets and "same shell" not in summary:
            summary += " Start the program from the same shell."
        plain = all(step.words for step in steps)
        command = " && ".join(step.text for step in steps)
        return Fix(summary, command or None, tuple(step.words for step in steps) if plain else ())

    @property
    def windows(self) -> bool:
        return self.platform == "win-64"

    def run(self, *words: str) -> list[Step]:
        return [Step(command_line(words, self.platform), words)]

    @property
    def python(self) -> tuple[str, ...]:
        installer = self.facts.installer
        if installer.tool == "uv-project":
            return ("uv", "run", "--no-sync", "python")
        return (installer.python or "python",)

    def _pip(self, verb: str, *words: str) -> list[Step]:
        installer = self.facts.installer
        if installer.tool == "pip":
            unasked = ("--yes",) if verb == "uninstall" else ()
            return self.run(*self.python, "-m", "pip", verb, *unasked, *words)
        where = ("--python", installer.python) if installer.python else ()
        return self.run("uv", "pip", verb, *where, *words)

    def install(
        self, lines: Sequence[str], indexes: Iterable[Index] = (), *flags: str
    ) -> list[Step]:
        options = _options(indexes)
        if self.facts.installer.tool == "envfit" and lines:
            return self.run("envfit", "add", *lines)
        if self.facts.installer.tool == "uv-project" and lines and not flags:
            return self.run(
                "uv", "add", *lines, *(o.replace("extra-index-url", "index") for o in options)
            )
        return self._pip("install", *flags, *lines, *options) if lines else []

    def pin(self, lines: Sequence[str], *flags: str) -> list[Step]:
        """Each package by the installer that it came from."""
        conda = {name: rest for name, *rest in self.facts.installer.from_conda}
        theirs = [line for line in lines if package_of(line) in conda]
        specs = [conda[package_of(x)][0] + x.removeprefix(package_of(x)) for x in theirs]
        channels = {conda[package_of(line)][1] for line in theirs} - {"", "defaults", "pkgs/main"}
        return [
            *self.conda(specs, *sorted(channels)),
            *self.install([x for x in lines if x not in theirs], (), *flags),
        ]

    def uninstall(self, names: Sequence[str]) -> list[Step]:
        conda = {name: own for name, own, _ in self.facts.installer.from_conda}
        theirs = [conda[n] for n in names if n in conda]
        others = [n for n in names if n not in conda]
        # With --force, conda leaves what depends on them.
        steps = self.run("conda", "remove", "--yes", "--force", *theirs) if theirs else []
        return steps + (self._pip("uninstall", *others) if others else [])

    def conda(self, specs: Sequence[str], *channels: str) -> list[Step]:
        examined = self.facts.examined
        where = ("--prefix", examined.prefix) if examined else ()
        options = (word for channel in channels for word in ("--channel", channel))
        return self.run("conda", "install", "--yes", *where, *options, *specs) if specs else []

    def build(
        self, source: str, variables: Mapping[str, str], *, again: bool, is_folder: bool
    ) -> list[Step]:
        """Against what is installed, and with nothing that was compiled before."""
        flags = ["--no-build-isolation"]
        if again:
            flags += ["--no-cache-dir", "--force-reinstall", "--no-deps"]
        if again and not is_folder and " @ " not in source:
            flags += ["--no-binary", package_of(source)]
        steps = self._pip("install", *flags, source)
        if is_folder and again:
            clean = self.run(*self.python, "setup.py", "clean", "--all")[0].text
            into = command_line(("cd", source), self.platform)
            steps = [Step(clean if source == "." else f"({into} && {clean})"), *steps]
        return [*self.export(variables), *steps]

    def export(
        self, values: Mapping[str, str], before: Mapping[str, str] | None = None
    ) -> list[Step]:
        """`before` is put in front of what its variables hold."""
        if self.windows:
            whole = {name: self._placed(value) for name, value in values.items()}
            whole |= {name: f"{self._placed(v)};%{name}%" for name, v in (before or {}).items()}
            return [Step(f'set "{name}={value}"') for name, value in whole.items()]
        words = [f"{name}={self._quoted(value)}" for name, value in values.items()]
        words += [
            f'{name}={self._quoted(v)}"${{{name}:+:${name}}}"' for name, v in (before or {}).items()
        ]
        return [Step(f"export {' '.join(words)}")] if words else []

    def unset(self, name: str) -> list[Step]:
        return [Step(f'set "{name}="' if self.windows else f"unset {name}")]

    def wheels_first(self, folder: str = "") -> list[Step]:
        """Puts NVIDIA's wheels first on the search path; those in `folder`, if it is given."""
        python = command_line(self.python, self.platform)
        # The code stands inside the shell's own kind of quotes.
        q, inner, separator = ("'", "bin", ";") if self.windows else ('"', "lib", ":")
        module = "os" if folder else "nvidia"
        root = f"os.path.abspath({q}{folder}/nvidia{q})" if folder else "list(nvidia.__path__)[0]"
        found = f"glob.glob({root} + {q}/*/{inner}{q})"
        code = f"import glob, {module}; print(*{found}, sep={q}{separator}{q})"
        if self.windows:
            asked = f'{python} -c "{code}"'
            return [Step(f'for /f "delims=" %p in (\'{asked}\') do set "PATH=%p;%PATH%"')]
        rest = "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        return [Step(f'export LD_LIBRARY_PATH="$({python} -c {shlex.quote(code)}){rest}"')]

    def _placed(self, value: str) -> str:
        """On Windows."""
        own = "%CONDA_PREFIX%" if self.facts.installer.has_conda else "%VIRTUAL_ENV%"
        return value.replace(PREFIX, self.facts.examined.prefix if self.facts.examined else own)

    def _quoted(self, value: str) -> str:
        if self.facts.examined:
            return shlex.quote(value.replace(PREFIX, self.facts.examined.prefix))
        if PREFIX not in value:
            return shlex.quote(value)
        python = command_line(self.python, self.platform)
        own = (
            "$CONDA_PREFIX"
            if self.facts.installer.has_conda
            else f"$({python} -c 'import sys; print(sys.prefix)')"
        )
        pieces = re.split(f"({_SITE.pattern}|{re.escape(PREFIX)})", value)
        return "".join(
            f'"{own}"'
            if piece == PREFIX
            else f'"$({python} -c {shlex.quote(_NVIDIA)})"'
            if number % 2
            else shlex.quote(piece)
            for number, piece in enumerate(pieces)
            if piece
        )


def _options(indexes: Iterable[Index]) -> list[str]:
    """A package's own page stands for the index that it is in."""
    pairs = (
        ("--extra-index-url", link.rstrip("/").rpartition("/")[0])
        if link.endswith("/")
        else ("--find-links", link)
        for index in indexes
        for link in index.links
    )
    return [word for pair in dict.fromkeys(pairs) for word in pair]
