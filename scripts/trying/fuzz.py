"""Fuzz `inspect` on libraries and wheels: anything but a result or an InputError is a failure.

Needs atheris. Its flags are libFuzzer's; the default is -max_total_time=300.
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["envfit.binaries", "zipfile"]):
    import fatbins

    import envfit.binaries.wheel  # noqa: F401
    from envfit.api.inspect import inspect
from envfit.errors import InputError
from envfit.matrices import Matrix
from envfit.model.machine import Gpu, Machine
from envfit.model.versions import Capability

MATRIX = Matrix()
MACHINES = [Machine(gpus=(Gpu("GPU", (Capability(8, 6),)),))]


def main(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        corpus, target = Path(scratch, "corpus"), Path(scratch, "target")
        corpus.mkdir()
        for number, seed in enumerate(fatbins.seeds()):
            (corpus / str(number)).write_bytes(seed)

        def run(data):
            target.write_bytes(data)
            with suppress(InputError):
                inspect(target, MACHINES, matrix=MATRIX).to_json()

        limits = ["-max_total_time=300", "-timeout=5", "-rss_limit_mb=500"]
        atheris.Setup([sys.argv[0], *limits, *arguments, str(corpus)], run)
        atheris.Fuzz()
