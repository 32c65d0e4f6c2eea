"""Break real environments, give `envfit doctor` the error and a `pip list`, and run its first fix.

    scripts/try doctor FOLDER [CASE...]

The cases are in tests/breakages. It needs micromamba and downloads about 25 GB. Each case's report
and log stay in FOLDER, and one that has worked there is not run again.
"""

import shutil
import sys
from pathlib import Path

import breakages
import standin

from plumbing.timing import verdict

GOAL = 0.9


def works(case: breakages.Case, folder: Path, driver: dict[str, str]) -> bool:
    own = folder / case.name
    if not (own / "works").exists():
        shutil.rmtree(own, ignore_errors=True)
        outcome = breakages.attempt(case, own, folder, driver if case.gpu else {})
        (own / "report.txt").write_text(outcome.report)
        (own / "log.txt").write_text(outcome.log)
        if outcome.works:
            (own / "works").touch()
        print(f"{case.name}: {outcome.cause}\n  {outcome.command}")
    print(f"{case.name}: {'works' if (own / 'works').exists() else 'FAILS'}", flush=True)
    return (own / "works").exists()


def main(arguments: list[str]) -> int:
    if not arguments:
        sys.exit(__doc__)
    folder, known = Path(arguments[0]).resolve(), breakages.cases()
    (folder / "driver").mkdir(parents=True, exist_ok=True)
    gpus = [("NVIDIA GeForce RTX 3090", "8.6")]
    driver = standin.environment(
        standin.build(folder / "driver"), gpus=gpus, driver="570.133.07", cuda="12.8"
    )
    results = [works(known[name], folder, driver) for name in arguments[1:] or known]
    print(f"The first fix works in {sum(results)} of {len(results)}.")
    return verdict(f"{GOAL:.0%}", sum(results) >= GOAL * len(results))
