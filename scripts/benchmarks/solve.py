"""`envfit solve --framework torch` beside rigsolve 1.0.0."""

from plumbing.timing import install, race, verdict, workbench

ROUNDS = 40
RATIO, MEGABYTES = 0.5, 60


def main(_arguments: list[str]) -> int:
    with workbench() as (folder, envfit):
        rigsolve = install(folder.with_name("rigsolve"), "rigsolve==1.0.0") / "rigsolve"
        solve = [envfit, "solve", "--framework", "torch"]
        commands = {
            "rigsolve solve --want torch": [rigsolve, "solve", "--want", "torch"],
            "envfit solve --framework torch": solve,
            "  with --gpu 3090 --driver 535": [*solve, "--gpu", "3090", "--driver", "535"],
        }
        theirs, ours, _ = timings = race(list(commands.values()), folder, ROUNDS)
    for label, timing in zip(commands, timings, strict=True):
        print(f"{label:32}{timing}  {timing.wall / theirs.wall:.2f}x")
    met = ours.wall <= RATIO * theirs.wall and ours.megabytes < MEGABYTES
    return verdict(f"at most {RATIO} of rigsolve's time, in under {MEGABYTES} MB", met)
