"""Build `envfit export --format docker` with buildah, and run its packages in the image.

It needs root, buildah and netavark on PATH, micromamba and debootstrap. The base is made here:
a minimal Debian, with conda-forge's conda.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

from plumbing.timing import verdict, workbench

PROJECT = """
[project]
name = "lab"
version = "1"
description = ""
dependencies = ["onnxruntime==1.22.0", "docopt==0.6.2"]
[build-system]
requires = ["flit_core<4"]
build-backend = "flit_core.buildapi"
"""
# So that the image reaches the indexes as this machine does.
NETWORK = ("/etc/apt/sources.list.d", "/etc/apt/apt.conf.d", "/etc/ssl/certs", "/etc/hosts")
BASE = """FROM scratch
COPY root /
ENV PATH=/opt/conda/bin:/usr/sbin:/usr/bin
ENV SSL_CERT_FILE={0} REQUESTS_CA_BUNDLE={0} PIP_CERT={0}
""".format("/etc/ssl/certs/ca-certificates.crt")


def run(*words: str | Path, **how) -> None:
    subprocess.run(words, check=True, **how)


def make_root(root: Path) -> None:
    release = dict(line.split("=", 1) for line in Path("/etc/os-release").read_text().splitlines())
    run("debootstrap", "--variant=minbase", release["VERSION_CODENAME"], root)
    conda = ["--prefix", root / "opt/conda", "--relocate-prefix", "/opt/conda", "conda"]
    run("micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge", *conda)
    for path in filter(os.path.exists, NETWORK):
        run("cp", "--recursive", "--dereference", "--parents", path, root)


def main(_arguments: list[str]) -> int:
    with workbench() as (folder, envfit):
        (base := folder / "base").mkdir()
        make_root(base / "root")
        (base / "Dockerfile").write_text(BASE)
        (project := folder / "project").mkdir()
        (project / "pyproject.toml").write_text(PROJECT)
        (project / "lab.py").write_text("import docopt, onnxruntime")
        for line in ("init --python 3.11", "lock", "export --format docker -o Dockerfile"):
            run(envfit, *line.split(), cwd=project)
        policy, settings = folder / "policy.json", folder / "containers.conf"
        policy.write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
        helpers = Path(shutil.which("buildah") or "").resolve().parent.parent / "lib/podman"
        settings.write_text(f'[engine]\nhelper_binaries_dir = ["{helpers}"]\n')
        build = ["buildah", "--root", folder / "store", "--storage-driver", "vfs", "build"]
        build += ["--signature-policy", policy, "--isolation", "chroot", "--pull=never"]
        build += ["--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024"]
        variables = os.environ | {"CONTAINERS_CONF": str(settings)}
        run(*build, "--tag", "base", base, env=variables)
        with (project / "Dockerfile").open("a") as file:
            file.write('RUN cd / && python -c "import lab; print(lab.onnxruntime.__file__)"\n')
        done = subprocess.run(
            [*build, "--build-arg", "BASE=localhost/base", project], env=variables
        )
    return verdict("every step runs, and the project imports in the image", done.returncode == 0)
