"""A module of `trying/` and envfit as one file, which needs nothing but Python to run."""

import shutil
import subprocess
import sys
import tempfile
import zipapp
from pathlib import Path

from plumbing.checkout import ROOT

# Only installs need these, and they are most of the bytes.
_INSTALLERS = ("bin", "rattler")
_MAIN = """import sys, tempfile, zipfile
if sys.version_info < (3, 10):
    sys.exit("This needs Python 3.10 or later. It can try an older one's folder, with --prefix.")
with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
    zipfile.ZipFile(sys.path[0]).extractall(folder)
    sys.path[0] = folder
    from trying.{} import main
    sys.exit(main(sys.argv[1:]))
"""


def write(module: str, target: Path) -> None:
    """What is compiled in it has a fallback in Python, but for the reader of AMD's kernels."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "build", "--wheel", "--out-dir", folder / "dist", ROOT], check=True)
        # The oldest Python needs the most packages.
        install = [*uv, "pip", "install", "--python", sys.executable, "--python-version=3.10"]
        wheel, site = next(folder.glob("dist/*.whl")), folder / "site"
        subprocess.run([*install, "--target", site, wheel], check=True)
        for part in _INSTALLERS:
            shutil.rmtree(site / part)
        next(site.glob("envfit-*/direct_url.json")).unlink()  # it names a folder of this machine
        for package in ("plumbing", "trying"):
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / "scripts" / package, site / package, ignore=ignore)
        (site / "__main__.py").write_text(_MAIN.format(module))
        zipapp.create_archive(site, target, "/usr/bin/env python3", compressed=True)
