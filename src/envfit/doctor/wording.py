"""A diagnosis in words: what was read, and a reply for a public thread."""

import re
from collections.abc import Iterator

from envfit.doctor.suspect import Suspect
from envfit.matrices import Matrix
from envfit.model.diagnosis import Diagnosis, Finding
from envfit.model.facts import Evidence, Facts
from envfit.model.platforms import SYSTEMS
from envfit.model.versions import minor

# From the start of a path to its last separator, spaces and all: `C:\Users\Ann Lee\env\`.
_FOLDERS = re.compile(r"(?:\b[A-Za-z]:\\|\\\\|(?<![\w.])~?/).*[/\\]")
_ADDRESS = re.compile(r"[\w.-]{1,64}@[\w.-]{1,64}")


def overview(facts: Facts, matrix: Matrix) -> str:
    """`PyTorch 1.7.1 for CUDA 10.2, Python 3.8, GeForce RTX 3090, driver 455.23.04`."""
    parts = []
    for install in facts.installs if facts.examined else facts.installs[:1]:
        cuda = f" for CUDA {install.cuda.value}" if install.cuda and install.cuda.firm else ""
        parts.append(Suspect(install, facts, matrix).name + cuda)
    parts += [f"Python {minor(facts.python.value)}"] if facts.python else []
    parts += dict.fromkeys(gpu.value.name for gpu in (*facts.gpus, *facts.others))
    parts += ["no GPU"] if facts.host and facts.no_gpu else []
    parts += [f"driver {facts.driver.value}"] if facts.driver else []
    parts += [SYSTEMS[facts.platform.value].title] if facts.platform else []
    return ", ".join(parts)


def verdict(found: Diagnosis) -> str:
    """The sentence that stands where there is no finding."""
    if found.facts.examined:
        where = "this environment"
        return (
            f"No problem found in {where}."
            if found.facts.installs
            else f"No framework is in {where}."
        )
    if found.questions:
        return (
            "The report shows no error that envfit knows, and too few facts to judge its versions."
        )
    return "No problem found: the report shows no error that envfit knows, and its versions fit."


def reply(found: Diagnosis, matrix: Matrix) -> str:
    """Markdown. It quotes only the words that matter, and no folder, which may name a person."""
    blocks = [] if found.findings else [verdict(found)]
    for finding in found.findings:
        blocks += _blocks(finding)
    blocks += [f"**To be sure:** {_text(question)}" for question in found.questions]
    read = overview(found.facts, matrix)
    blocks.append(
        f"<sub>From `envfit doctor`{f', which read: {_text(read)}' if read else ''}.</sub>"
    )
    text = "\n\n".join(blocks) + "\n"
    if examined := found.facts.examined:
        # The commands hold paths: those of the environment, and of the user's search path.
        for folder in sorted({examined.prefix, *examined.library_path}, key=len, reverse=True):
            inside = folder == examined.prefix
            if inside or (len(folder) > 1 and not folder.startswith(examined.prefix)):
                text = text.replace(folder, "PREFIX" if inside else "...")
    return text


def _blocks(finding: Finding) -> Iterator[str]:
    yield f"**{finding.title}** ({finding.confidence}). {_text(finding.summary)}"
    if quotes := list(dict.fromkeys(map(_quote, finding.evidence))):
        yield "\n".join(f"- {quote}" for quote in quotes)
    if finding.fixes:
        yield "What to do, the smallest step first:" if finding.fixes[1:] else "What to do:"
    for number, fix in enumerate(finding.fixes, 1):
        command = f"\n   ```\n   {fix.command}\n   ```" if fix.command else ""
        yield f"{number}. {_text(fix.summary)}{command}"


def _quote(evidence: Evidence) -> str:
    words = _ADDRESS.sub("...", _FOLDERS.sub(".../", evidence.words or evidence.text))
    return f"{evidence.place}: `{words.replace('`', '')}`"


def _text(text: str) -> str:
    return re.sub(r"[\\`*<>\[\]@$]", r"\\\g<0>", text)
