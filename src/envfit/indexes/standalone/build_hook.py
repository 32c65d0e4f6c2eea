"""Asks the build backend of the project in the current folder what else it needs (PEP 517).

Runs on Python 3.6 and later. Arguments: the folder of build tools, the `[build-system]` table as
JSON, and the file to write the answer to.
"""

import importlib
import json
import site
import sys
from pathlib import Path


def main(tools: str, table: str, answer: str) -> None:
    system = json.loads(table)
    site.addsitedir(tools)
    sys.path[:0] = [str(Path(path).resolve()) for path in system.get("backend-path", ())]
    module, _, attributes = system["build-backend"].partition(":")
    backend = importlib.import_module(module)
    for name in filter(None, attributes.split(".")):
        backend = getattr(backend, name)
    hook = getattr(backend, "get_requires_for_build_wheel", list)
    Path(answer).write_text(json.dumps(list(hook())), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
