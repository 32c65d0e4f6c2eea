"""`envfit lock` beside conda-lock, from warm caches. Needs micromamba and the indexes."""

import json
import shutil
import sys

from plumbing.timing import measure, race, verdict, workbench

ROUNDS = 2
# conda-lock knows no manylinux_2_27, and so cannot lock later releases at all.
LOCKED = ["--framework", "tensorflow==2.18", "--with", "pandas", "--gpu", "4090", "--driver", "580"]


def main(_arguments: list[str]) -> int:
    micromamba = shutil.which("micromamba") or sys.exit("micromamba is not on PATH.")
    with workbench("[conda-lock]") as (folder, envfit):
        # The same packages, by envfit's own environment.yml.
        measure([envfit, "solve", *LOCKED, "-o", "environment.yml"], folder)
        # conda-lock would fetch this table of names, and assume an older glibc.
        (names := folder / "names.json").write_text("{}")
        virtual = {"subdirs": {"linux-64": {"packages": {"__glibc": "2.28"}}}}
        (folder / "virtual-packages.yml").write_text(json.dumps(virtual))
        rival = [envfit.with_name("conda-lock"), "lock", "--conda", micromamba, "-p", "linux-64"]
        rival += ["-f", "environment.yml", "--pypi_to_conda_lookup_file", names.as_uri()]

        def afresh(_command) -> None:
            for name in ("envfit.lock", "conda-lock.yml"):
                (folder / name).unlink(missing_ok=True)

        ours, theirs = race([[envfit, "lock", *LOCKED], rival], folder, ROUNDS, before=afresh)
    print(f"envfit lock, one stack    {ours}\nconda-lock lock, the same {theirs}")
    return verdict("less time than conda-lock", ours.wall < theirs.wall)
