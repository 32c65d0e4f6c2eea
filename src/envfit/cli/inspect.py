"""`envfit inspect`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import click

from envfit.api.inspect import inspect
from envfit.binaries.inspection import GpuVerdict, Inspection
from envfit.binaries.kernels import Binary, Package
from envfit.binaries.source import Progress
from envfit.binaries.support import GpuSupport
from envfit.cli import base, options, output
from envfit.files import MB

_COLOURS = {"native": "green", "jit": "yellow", "none": "red", "unknown": "yellow"}
# Less than this is over before a bar is seen.
_QUICK = 20 * MB


@click.command(
    "inspect",
    cls=base.Command,
    epilog=options.examples(
        "envfit inspect  # the active environment, for this machine",
        "envfit inspect flash_attn-*.whl --gpu 5090  # a wheel, for another GPU",
        "envfit inspect torch==1.3.1 --gpu 3.5  # a release on the index",
        "envfit inspect build/my_ops.so --groups  # every list of targets in a library",
        exits="0 it supports every GPU, 1 it does not, 3 its kernels cannot be read",
    ),
)
@click.argument("target", required=False)
@options.where
@click.option(
    "--groups",
    is_flag=True,
    help="List each library's groups of kernels, by the GPUs they are for.",
)
@options.mirror
@options.overlay
@options.as_json
def command(as_json: bool, groups: bool, **flags: Any) -> int:
    """Show which GPUs a wheel, library or environment has kernels for.

    TARGET is a wheel, a .so or .dll, an environment's folder, or NAME==VERSION on an index.
    None of its code is run.
    """
    matrix = options.take_matrix(flags)
    machines = options.take_machines(flags, matrix)
    with bars() as progress:
        result = inspect(**flags, machines=machines, progress=progress, matrix=matrix)
    if as_json:
        output.json(result.to_json())
    else:
        _show(result, groups)
    return result.exit_code


@contextmanager
def bars() -> Iterator[Progress]:
    """A bar on stderr for each long step; off a terminal, only its label."""
    open_bars: dict[str, Any] = {}

    def progress(label: str, done: int, total: int) -> None:
        if total < _QUICK:
            return
        if label not in open_bars:
            shown.close()
            output.line(f"{label} ({total // MB:,} MB)", err=True)
            bar = click.progressbar(length=total, file=sys.stderr, hidden=not sys.stderr.isatty())
            open_bars[label] = shown.enter_context(bar)
        open_bars[label].update(done - open_bars[label].pos)

    with ExitStack() as shown:
        yield progress


def _words(items: Iterable[object]) -> str:
    return " ".join(map(str, items))


def _show(result: Inspection, groups: bool) -> None:
    several = len(result.packages) != 1
    for index, package in enumerate(result.packages):
        if several and package.name.startswith("nvidia-") and not package.targets:
            continue  # a runtime or a compiler
        output.paragraph(package.title, bold=True)
        if several:
            _rows(_summary(replace(package, requires=()), None))
            _rows(_supports([verdict.each[index] for verdict in result.gpus]))
        else:
            _rows(_summary(package, result.unknown))
        for library in package.libraries if groups or not several else ():
            if library.groups or library.bundles:
                output.line()
                output.paragraph(
                    library.name + ("" if library.core or library.bundles else " (optional)"), "  "
                )
                _rows(_details(library, groups), "    ")
        output.line()
    if several:
        output.line(f"{result.target} as a whole", bold=True)
        served = _words((*result.targets, *result.archs)) or ("" if result.unknown else "no GPU")
        _rows([("runs on", served), ("unknown", result.unknown or "")])
        output.line()
    for verdict in result.gpus:
        _verdict(verdict, named=len({other.machine for other in result.gpus}) > 1)
    if (result.targets or result.archs) and not result.gpus:
        output.line("To see if it runs on a GPU, name one: --gpu 3090, --gpu 8.6 or --gpu gfx1100.")


def _rows(rows: Iterable[tuple[str, str]], indent: str = "  ") -> None:
    for label, text in rows:
        if text:
            output.paragraph(text, f"{indent}{label:10}")


def _summary(package: Package, unknown: str | None) -> list[tuple[str, str]]:
    served = _words((*package.targets, *package.archs))
    served = served or ("unknown" if package.libraries or unknown else "no GPU")
    return [
        ("runs on", served),
        ("PTX", str(package.ptx or "") if "compute" in served else ""),
        ("needs", _words(package.needs)),
        ("requires", _words(line.partition(";")[0].replace(" ", "") for line in package.requires)),
        ("broken", str(package.unloadable or "")),
        *(("unknown", text) for text in package.unreadable or [unknown or ""]),
    ]


def _supports(fits: list[GpuSupport]) -> list[tuple[str, str]]:
    return [
        (support, ", ".join(fit.gpu.name for fit in fits if fit.support == support))
        for support in _COLOURS
    ]


def _details(library: Binary, groups: bool) -> list[tuple[str, str]]:
    extra = [target for target in library.holds if target not in library.serves]
    special = {arch for archs, _ in library.bundles for arch in archs} - {*library.archs}
    rows = [
        ("runs on", _words((*library.serves, *library.archs)) or "unknown"),
        ("partly on", _words((*extra, *sorted(special)))),
        ("PTX", _words(library.ptx_versions)),
        ("needs", _words(library.needs)),
    ]
    for group in library.groups if groups else ():
        ptx = f", PTX {group.ptx}" if group.ptx else ""
        held = _words(group.targets) or "no finished kernels"
        rows.append((f"{group.count:,} x", f"{held} ({group.size / MB:.1f} MB{ptx})"))
    return rows + [(f"{n:,} x", _words(archs)) for archs, n in (library.bundles if groups else ())]


def _verdict(verdict: GpuVerdict, *, named: bool) -> None:
    fit = verdict.whole
    capability = str(fit.gpu.capability or fit.gpu.arch)
    gpu = fit.gpu.name + ("" if capability in fit.gpu.name else f" ({capability})")
    place = f"{verdict.machine}, " if named else ""
    output.line(f"{place}{gpu}: {fit.support}", fg=_COLOURS[fit.support], bold=True)
    if fit.reason:
        output.paragraph(fit.reason, "  ")
    for text in fit.warnings:
        output.warn(text)
