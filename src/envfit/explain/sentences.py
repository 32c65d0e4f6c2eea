"""From a reason to its sentences."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from string import Formatter
from typing import Any

from envfit.explain import names
from envfit.explain.catalogue import TEMPLATES
from envfit.matrices import Matrix
from envfit.model.platforms import SYSTEMS
from envfit.model.project import LeftOut
from envfit.model.reason import Reason
from envfit.model.versions import minor
from envfit.solver.answer import Offer

# How a field is shown. `{found:generation,or}` shows each item of a list so, and joins them.
STYLES: dict[str, Callable[[Any, Matrix], str]] = {
    "": lambda value, matrix: sentence(value, matrix) if isinstance(value, Reason) else str(value),
    "text": lambda reasons, matrix: " ".join(sentences(reasons, matrix)),
    "clauses": lambda reasons, matrix: " and ".join(sentences(reasons, matrix)),
    "clause": lambda text, _: text.removesuffix("."),
    "minor": lambda version, _: minor(version),
    "short": lambda version, _: str(version).removesuffix(".0"),
    "bare": lambda versions, _: str(versions).removeprefix("==").removesuffix(".*"),
    "span": lambda pythons, _: names.span(pythons),
    "platform": lambda platform, _: SYSTEMS[platform].title,
    "generation": names.generation,
    "capabilities": lambda targets, _: ", ".join(map(str, sorted({t.capability for t in targets}))),
    "arch": names.arch,
    "runtime": lambda build, _: names.runtime(build).partition(" ")[0],
    "visible": lambda host, _: f"{'CUDA' if host.vendor == 'nvidia' else 'ROCR'}_VISIBLE_DEVICES",
    "driver": lambda host, _: names.driver_name(host),
    "subject": lambda host, _: f"The {host.cards[0].gpu.name}" if host.cards else "This machine",
    "names": lambda machines, _: names.named(machines),
    "holders": lambda reasons, _: names.named([name for r in reasons for name in r.machines]),
    "title": lambda framework, matrix: matrix.frameworks[framework].title,
    "release": lambda pair, matrix: f"{matrix.frameworks[pair[0]].title} {pair[1]}",
    "name": lambda build, matrix: matrix.name_of(build),
    "label": lambda build, matrix: f"{matrix.name_of(build)} ({build.variant})",
    "stack": names.stack_title,
    "asked": names.asked_for,
    "index": lambda name, matrix: matrix.index(name).title if name else "its index",
    "api": lambda api, matrix: (
        f"{api.package or matrix.frameworks[api.framework].title} {api.versions}"
    ),
    "package": lambda line, _: names.package(line),
    "form": names.binding,
    "duration": lambda minutes, _: (
        f", which takes about {names.duration(minutes)} on one core" if minutes else ""
    ),
    "tools": lambda build, _: names.tools(build.cuda, build.platform),
    "imported": lambda line, _: f"{line.name} ({line.place})",
    "conflict": lambda row, _: f"{row.summary}. {row.patch}".strip(" ."),
    "use": lambda uses, _: names.first_use(uses),
    "lines": lambda uses, _: "; ".join(names.lines_of(uses)),
}
_IMPORTS_SHOWN = 5
_JOINS = {"list": ", ", "and": " and ", "or": " or "}


def sentence(reason: Reason, matrix: Matrix) -> str:
    return " ".join(sentences([reason], matrix))


def sentences(reasons: Iterable[Reason], matrix: Matrix) -> list[str]:
    """Each only once: a node's eight GPUs give eight equal reasons."""
    found: list[str] = []
    for reason in reasons:
        if worded := FUNCTIONS.get(reason.kind):
            found += worded(reason, matrix)
        else:
            found.append(_Template(reason, matrix).format(TEMPLATES[reason.kind]).strip())
    return list(dict.fromkeys(found))


class _Template(Formatter):
    def __init__(self, reason: Reason, matrix: Matrix) -> None:
        self.reason, self.matrix = reason, matrix

    def get_value(self, key: int | str, args: object, kwargs: object) -> Any:
        return getattr(self if key in ("name", "chip", "hardware") else self.reason, str(key))

    def format_field(self, value: Any, format_spec: str) -> str:
        style, _, join = format_spec.partition(",")
        *first, last = [
            STYLES[style](one, self.matrix) for one in (value if join else [value])
        ] or [""]
        return f"{', '.join(first)}{_JOINS[join]}{last}" if first else last

    @property
    def name(self) -> str:
        return self.format("{artifact:name}")

    @property
    def chip(self) -> str:
        """`The Tesla T4 is Turing (7.5)`. Some names were sold with several chips."""
        which = (
            "One kind of" if self.reason.gpu and len(self.reason.gpu.capabilities) > 1 else "The"
        )
        return self.format(which + " {gpu.name} is {capability:generation}")

    @property
    def hardware(self) -> str:
        gpu, host = self.reason.gpu, self.reason.host
        names = {gpu.name} if gpu else {card.gpu.name for card in host.cards} if host else set()
        cards = {c.gpu.name for c in host.cards if not c.gpu.integrated} if host and not gpu else ()
        names = {*cards} or names
        return names.pop() if len(names) == 1 else "machine"


def summary(offer: Offer, matrix: Matrix) -> str:
    """Its advice, then its stack."""
    plan, advice = offer.plan, sentence(offer.advice, matrix) if offer.advice else ""
    cudnn = f", cuDNN {minor(plan.cudnn)}" if plan.cudnn else ""
    text = f"{advice} {names.stack_title(plan, matrix)}{cudnn}, Python {plan.python}.".strip()
    if plan.compiled:
        text = f"{text[:-1]}, {', '.join(map(matrix.name_of, plan.compiled))}."
    if hidden := [fit.gpu.name for fit in plan.gpus if fit.hidden and fit.gpu.visible]:
        text += f" It does not use the {' and the '.join(dict.fromkeys(hidden))}."
    return text


def left_out(note: Reason, matrix: Matrix) -> list[LeftOut]:
    """The lines that the readers left out, with those that the solver did."""
    own = (LeftOut(r.found.place, r.found.written, sentence(r, matrix)) for r in note.because)
    return sorted({*note.found, *own})


def _ignored(reason: Reason, matrix: Matrix) -> Iterator[str]:
    def listed(lines: Sequence[LeftOut]) -> str:
        first, texts = lines[0], ", ".join(dict.fromkeys(line.written for line in lines))
        if not first.written:
            return str(first.place)
        return f"{texts} ({first.place if len(lines) == 1 else first.place.file})"

    by_reason: dict[str, dict[str, list[LeftOut]]] = {}
    for line in left_out(reason, matrix):
        by_reason.setdefault(line.why, {}).setdefault(line.place.file, []).append(line)
    for why, files in by_reason.items():
        yield f"Ignored {'; '.join(map(listed, files.values()))}, because {why}."


def _missing(reason: Reason, matrix: Matrix) -> Iterator[str]:
    shown, more = reason.found[:_IMPORTS_SHOWN], len(reason.found) - _IMPORTS_SHOWN
    listed = ", ".join(f"{one.module} ({one.where})" for one in shown)
    rest = f" and {more} more, which --json lists" if more > 0 else ""
    known = " ".join(f"--with {one.package}" for one in shown if one.package)
    advice = (
        f"If you need them, add {known}"
        if known
        else "If one is missing, add its package with --with"
    )
    yield (
        "The code imports modules that no requirement names, though another package may install "
        f"them: {listed}{rest}. {advice}."
    )


def _no_build(reason: Reason, matrix: Matrix) -> Iterator[str]:
    template = _Template(reason, matrix)
    have = "has" if len(reason.found) == 1 else "have"
    others = (
        f"{{found:title,and}} {have} one"
        if reason.found
        else "It knows none of any other framework either"
    )
    yield template.format(
        f"envfit knows no build of {{artifact.name:title}} for the {{hardware}} on "
        f"{{host.machine.platform:platform}}. {others}. {{because:text}}"
    ).strip()


def _trouble(reason: Reason, matrix: Matrix) -> Iterator[str]:
    assert reason.gpu and reason.host
    yield names.trouble(reason.gpu, reason.host.machine.platform)


def _toolkit(reason: Reason, matrix: Matrix) -> Iterator[str]:
    wanted = "driver {driver} or later" if reason.driver else "a newer driver"
    strict = " with --strict-driver" if reason.kind == "driver.strict" else ""
    has = "supports CUDA up to {found:minor}" if reason.found else "is older"
    yield _Template(reason, matrix).format(
        f"CUDA {{needed:minor}} needs {wanted}{strict}. {{host:driver}} {has}."
    )


def _driver_range(reason: Reason, matrix: Matrix) -> Iterator[str]:
    limits = [f"{reason.driver} or later"] if reason.driver else []
    limits += [f"up to version {reason.needed}"] if reason.needed else []
    yield f"It needs an NVIDIA driver: {', '.join(limits)}."


def _other_driver(reason: Reason, matrix: Matrix) -> Iterator[str]:
    limit = f", up to version {reason.needed}" if reason.needed else ""
    loss = f"; the {reason.gpu.name} would stop working" if reason.gpu else ""
    yield f"Install driver {reason.driver} or later{limit}{loss}. Then:"


def _closest(reason: Reason, matrix: Matrix) -> list[str]:
    first, *rest = sentences(reason.because, matrix)
    return [f"The closest build is {STYLES['label'](reason.artifact, matrix)}. {first}", *rest]


def _holders(reason: Reason, matrix: Matrix) -> Iterator[str]:
    machines: dict[str, list[str]] = {}
    for holder in reason.because:
        machines.setdefault(sentence(holder, matrix), []).extend(holder.machines)
    return (f"Held back by {names.named(same)}. {text}" for text, same in machines.items())


def _remedy(reason: Reason, matrix: Matrix) -> Iterator[str]:
    fault = reason.found
    yield f"{', '.join(fault.pip + fault.conda) or 'Remedied'}: {fault.summary}"


def _evidence(reason: Reason, matrix: Matrix) -> Iterator[str]:
    build = reason.artifact
    assert build
    basis = (
        "its wheel"
        if build.evidence == "measured"
        else "conda-forge's recipe, and its kernels are checked after installing"
        if build.from_conda
        else "documentation, not from its wheel"
    )
    if build.trial == "passed":
        basis += f". It was installed and run on a CPU on {build.trial_date}"
    yield f"The facts about {matrix.name_of(build)} come from {basis}."


def _proven(reason: Reason, matrix: Matrix) -> Iterator[str]:
    build = reason.artifact
    assert build
    which = "this release" if reason.found == build.version else reason.found
    yield (
        f"The dependencies of {matrix.name_of(build)} are limited to the versions that {which} "
        "was tested with."
    )


def _left_behind(reason: Reason, matrix: Matrix) -> Iterator[str]:
    assert reason.artifact and reason.host
    kind = "GPU build" if reason.artifact.uses_gpu else "build"
    wsl = "; newer releases need WSL2" if reason.host.machine.platform == "win-64" else ""
    template = f"{{artifact.name:title}} has no {kind} for {{host.machine.platform:platform}}"
    yield f"{_Template(reason, matrix).format(template)} after {reason.found}{wsl}."


FUNCTIONS: dict[str, Callable[[Reason, Matrix], Iterable[str]]] = {
    "driver.toolkit": _toolkit,
    "driver.strict": _toolkit,
    "machine.needs": _driver_range,
    "machine.trouble": _trouble,
    "idle.no-build": _no_build,
    "refusal.closest": _closest,
    "project.lines": lambda reason, _: (f"- {item}" for item in names.lines_of(reason.found)),
    "advice.driver": _other_driver,
    "fleet.offer": lambda reason, matrix: [summary(reason.found, matrix)],
    "why.holders": _holders,
    "why.remedy": _remedy,
    "why.evidence": _evidence,
    "why.proven": _proven,
    "warning.holders": _holders,
    "warning.missing": _missing,
    "warning.left-behind": _left_behind,
    "warning.left-out": _ignored,
}
