"""Written by envfit. It finds the modules that were built for an editable package.

They are kept in the environment, so that two environments can share one source. Runs on Python 3.6.
"""

# ruff: noqa: PTH118, PTH120
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict


class Finder:
    def __init__(self, modules: "Dict[str, str]") -> None:
        self.modules = modules

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Any":
        if name not in self.modules:
            return None
        from importlib.machinery import ModuleSpec
        from importlib.util import spec_from_file_location

        if not self.modules[name]:  # a folder that only holds others
            return ModuleSpec(name, None, is_package=True)
        file = os.path.join(os.path.dirname(__file__), self.modules[name])
        return spec_from_file_location(name, file)


def install(modules: "Dict[str, str]") -> None:
    # First, so that what an earlier build left beside the source is passed over.
    sys.meta_path.insert(0, Finder(modules))
