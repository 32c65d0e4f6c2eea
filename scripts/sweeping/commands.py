"""Install real releases to find those that have rotted. See docs/maintainers/sweep.md."""

import json
import sys
import time
from datetime import date
from pathlib import Path

import click

from envfit import files
from envfit.matrices import Matrix
from sweeping import cases, record, resolves, standin
from sweeping.trial import HEADROOM, Bench

folder = click.Path(file_okay=False, resolve_path=True, path_type=Path)
specs = click.argument("specs", nargs=-1)
work = click.option("--work", type=folder, default=".sweep/work", help="Caches and environments.")
results = click.option("--results", type=folder, default=".sweep/results", help="What is done.")
shard = click.option(
    "--shard", type=(int, int), default=(1, 1), metavar="I N", help="Do part I of N."
)


def part(items, shard):
    """Neighbours stay together, since they share most of their downloads."""
    index, total = shard
    if not 1 <= index <= total:
        raise click.BadParameter("I must be from 1 to N.", param_hint="--shard")
    return items[len(items) * (index - 1) // total : len(items) * index // total]


@click.group(help=__doc__, context_settings={"show_default": True})
def sweep():
    pass


@sweep.command()
@specs
@work
@results
@shard
@click.option("--budget", type=click.FloatRange(HEADROOM / 1e9), default=25, help="GB of disk.")
@click.option("--python", metavar="X.Y", help="In place of the plan's. Makes no row.")
@click.option("--retry", is_flag=True, help="Do again what did not pass.")
@click.option("--untried", is_flag=True, help="Only the releases that have no trial yet.")
def run(specs, work, results, shard, budget, python, retry, untried):
    """Try the last patch of each minor release that SPECS allow: all, torch, 'jax==0.4.30'."""
    results.mkdir(parents=True, exist_ok=True)
    bench = Bench(work, Matrix(), budget * 1e9)
    failed = False
    for builds in part(list(cases.releases(bench.matrix, list(specs))), shard):
        for build in [] if untried and any(build.trial for build in builds) else builds:
            bench.matrix = Matrix()  # a fault may have been added meanwhile
            result = outcome(bench, cases.Case(build, python), results, retry)
            failed |= result["outcome"] == "failed" or "newest" in result
            if result["outcome"] != "not-testable":
                break  # otherwise an earlier CUDA may be at hand
    sys.exit(failed)


def outcome(bench, case, results, retry):
    path = results / f"{case.name}.json".replace(" ", "_")
    earlier = json.loads(path.read_text()) if path.exists() else {}
    if earlier and (not retry or (earlier["outcome"] == "passed" and "newest" not in earlier)):
        return earlier
    began, build = time.monotonic(), case.build
    result = {"framework": build.name} | {key: str(getattr(build, key)) for key in record.KEY}
    result |= {"date": date.today().isoformat(), "other_python": bool(case.python)}
    result |= bench.attempt(case, path.with_suffix(".log"))
    files.write_text(path, json.dumps(result, indent=2))
    bench.tidy(case, result["outcome"])
    print(f"{case.name}: {result['outcome']} in {time.monotonic() - began:.0f} s.", end=" ")
    print(
        result.get("note", ""),
        *([f"[with the newest packages: {result['newest']}]"] if "newest" in result else []),
        *([f"[plain: {p.get('note', 'passed')}]"] if (p := result.get("plain")) else []),
        flush=True,
    )
    return result


@sweep.command()
@work
def defaults(work):
    """Install what each framework gives by default, for a GPU and for the CPU, and check it."""
    bench, failed = Bench(work, Matrix(), 2 * HEADROOM), False
    for name, machine in cases.defaults(bench.matrix):
        title, note = bench.default(name, machine, work / "default.log")
        print(f"{title}: {note or 'passed'}", flush=True)
        failed |= bool(note)
    sys.exit(failed)


@sweep.command("record")
@results
def record_results(results):
    """Write the results into the matrices, and print the pass counts."""
    found = record.load(results)
    record.write_rows(found, Matrix())
    print(record.counts(found))


@sweep.command()
@specs
@work
@shard
@click.option("--stand-in", is_flag=True, help="torch and its companions, on a stand-in index.")
def resolve(specs, work, shard, stand_in):
    """Resolve what is not installed: the other platforms, and each Python on Linux x86_64."""
    matrix = Matrix()
    if stand_in:
        todo = part(list(standin.cases(matrix, list(specs))), shard)
        outcomes = standin.outcomes(todo, matrix)
    else:
        todo = part(list(resolves.cases(matrix, list(specs))), shard)
        outcomes = resolves.outcomes(todo, matrix, work)
    tried = failures = 0
    for case, reason in outcomes:
        tried += 1
        if reason:
            failures += 1
            print(f"{case.name}: {reason}", flush=True)
    print(f"{tried - failures} of {tried} plans resolve; {len(todo) - tried} cases have no plan.")
    sys.exit(bool(failures))
