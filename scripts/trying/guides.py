"""Follow every guide of the manual, with envfit installed from this repository's git URL.

    scripts/try guides [GUIDE...]

That is the last commit. The tests do the same with a wheel.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import guides
import standin

from plumbing.checkout import ROOT


def main(arguments: list[str]) -> int:
    wrong = []
    with tempfile.TemporaryDirectory() as name:
        folder, uv = Path(name), [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--python", sys.executable, folder / "tool"], check=True)
        source = f"git+{ROOT.as_uri()}"
        subprocess.run([*uv, "pip", "install", "--python", folder / "tool", source], check=True)
        driver = standin.build(folder / "tool")
        for guide in arguments or guides.GUIDES:
            found = list(guides.follow(guide, [folder / "tool/bin/envfit"], folder / guide, driver))
            print(f"{guide}: {'differs' if found else 'as shown'}", *found, sep="\n", flush=True)
            wrong += found
    return bool(wrong)
