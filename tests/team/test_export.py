import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import tomli
from loopback import make_wheel
from packaging.pylock import Pylock
from team.lab import FROZEN, LAPTOP, MAC, OLD, V100

from envfit.formats import exports
from envfit.indexes.records import File, PipPackage, Resolution
from envfit.locks.text import read_lock
from envfit.model.platforms import SYSTEMS

ROOT = Path(__file__).parent.parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]


def top(text):
    return " ".join(line[2:] for line in text.splitlines() if line.startswith("# "))


def test_requirements_say_what_they_cannot_carry(frozen, envfit):
    result = envfit("export --format requirements --stack v100")
    assert "torch==2.14.1+cu126 \\\n    --hash=sha256:" in result.out
    for words in ("Python 3.11 or labdata", "build gast", "export LAB_DATA=", "also has win-64"):
        assert words in top(result.out)


def test_an_explicit_file_is_in_order_with_its_requirements_beside_it(frozen, envfit):
    assert envfit("export --format explicit --stack old -o node.txt").code == 0
    head, body = Path("node.txt").read_text().split("@EXPLICIT\n")
    names = [line.rpartition("/")[2].partition("-")[0] for line in body.splitlines()]
    assert names.index("python") < names.index("pip") and "-r node.requirements.txt" in head
    assert "torch==2.7.1+cu118" in Path("node.requirements.txt").read_text()


def test_only_a_mirror_that_is_asked_for_reaches_the_file(frozen, envfit, monkeypatch):
    monkeypatch.setenv("ENVFIT_MIRROR", "pytorch=https://usual.example/whl")
    assert "usual.example" not in envfit("export --format requirements --stack v100").out
    mirror = "--mirror pytorch=https://me:secret@lab.example/whl"
    text = envfit(f"export --format requirements --stack v100 {mirror}").out
    assert "--find-links https://lab.example/whl/cu126/torch/" in text


def test_a_machine_brings_its_hidden_cards(frozen, envfit):
    text = envfit("export --format requirements --gpu K80 --gpu 2060 --driver 470.256.02").out
    assert "export CUDA_VISIBLE_DEVICES=1" in text


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--stack nowhere", "no stack or machine named"),
        ("--stack v100 --stack mac", "holds only one stack"),
        ("--stack v100 --gpu V100", "cannot be combined"),
        ("--stack v100 -o envfit.lock", "envfit did not write it"),
    ],
)
def test_a_wrong_choice_is_refused(frozen, envfit, flags, words):
    result = envfit(f"export --format requirements {flags}")
    assert result.code == 2 and words in result.err


def test_repositories_folders_and_archives_are_carried_or_named():
    archive = File("c.zip", "0" * 64)
    packages = (
        PipPackage("a", "1", url=f"git+https://git.example/a@{'1' * 40}#subdirectory=sub"),
        PipPackage("b", url="./my b", editable=True),
        PipPackage("c", "1", (archive,), "https://files.example/c.zip"),
    )
    stack = read_lock(FROZEN / "format-1" / "envfit.lock").stacks[0]
    stacks = [replace(stack, resolution=Resolution(pip=packages))]
    context = exports.Context(str, lambda stack: {})
    a, b, c = Pylock.from_dict(tomli.loads(exports.pylock(stacks, context))).packages
    assert (a.vcs.url, a.vcs.subdirectory) == ("https://git.example/a", "sub")
    assert (b.directory.path, c.archive.url) == ("./my b", "https://files.example/c.zip")
    text = exports.requirements(stacks, context)
    assert "pip install --no-deps -e './my b'" in top(text)
    assert "\nc @ https://files.example/c.zip \\\n" in text


def run(*command, **variables):
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_pip_and_uv_install_from_a_second_index(server, envfit, saved, tmp_path):
    envfit(f"lock {server.request} {saved(V100)}")
    for format, name in (("requirements", "hashed.txt"), ("pylock", "pylock.toml")):
        assert (
            envfit(f"export --format {format} -o {name} --mirror pytorch={server.extra}").code == 0
        )
    run(sys.executable, "-m", "venv", "by-pip")
    pip = ["install", "--require-hashes", "-r", "hashed.txt"]
    run("by-pip/bin/pip", *pip, PIP_INDEX_URL=server.pypi, PIP_NO_CACHE_DIR="1")
    run(*UV, "venv", "--python", sys.executable, "by-uv")
    run(
        *UV,
        "pip",
        "install",
        "-n",
        "-p",
        "by-uv",
        "-r",
        "pylock.toml",
        UV_DEFAULT_INDEX=server.pypi,
    )
    for folder in ("by-pip", "by-uv"):
        code = "import gast, torch; print(torch.__version__)"
        assert run(f"{folder}/bin/python", "-c", code) == "2.14.1+cu126\n"


@pytest.mark.slow
def test_micromamba_and_conda_lock_install_a_real_framework(envfit, program, tmp_path):
    micromamba = program("micromamba")
    locked = envfit("lock -f onnxruntime --gpu none --json").json
    expected = f"{locked['stacks'][0]['packages']['onnxruntime']}\n"
    code = "import onnxruntime; print(onnxruntime.__version__)"

    assert envfit("export --format explicit -o conda.txt").code == 0
    run(micromamba, "create", "-qy", "-p", tmp_path / "explicit", "--file", "conda.txt")
    run("explicit/bin/pip", "install", "--require-hashes", "-r", "conda.requirements.txt")
    assert run("explicit/bin/python", "-c", code) == expected

    run(*UV, "venv", "--python", sys.executable, "tools")
    run(*UV, "pip", "install", "-p", "tools", f"{ROOT}[conda-lock]")
    run("tools/bin/envfit", "export", "--format", "conda-lock", "-o", "conda-lock.yml")
    run("tools/bin/conda-lock", "install", "--conda", micromamba, "-p", tmp_path / "by-lock")
    assert run("by-lock/bin/python", "-c", code) == expected


def uv(*words, cwd):
    done = subprocess.run([*UV, *words], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_one_uv_project_locks_and_syncs_each_stack(envfit, server, saved, tmp_path, monkeypatch):
    fleet = saved(V100, OLD, LAPTOP, MAC)
    envfit(f"lock {server.request} --with numpy {fleet}")
    (project := tmp_path / "uv").mkdir()
    assert (
        envfit(f"export --format uv --mirror pytorch={server.extra} -o uv/pyproject.toml").code == 0
    )
    monkeypatch.setenv("UV_DEFAULT_INDEX", server.pypi)
    monkeypatch.setenv("UV_CACHE_DIR", str(server.folder / "uv"))
    uv("lock", cwd=project)
    assert envfit(f"check uv {fleet}").code == 0
    commands = re.findall(r"#   uv (sync .*)", (project / "pyproject.toml").read_text())
    for stack, command in zip(read_lock(tmp_path / "envfit.lock").stacks, commands, strict=True):
        triple = SYSTEMS[stack.plan.platform].triple.replace("manylinux", "manylinux_2_28")
        uv(*command.split(), f"--python-platform={triple}", cwd=project)
        found = {path.stem for path in project.glob(".venv/lib/*/site-packages/*.dist-info")}
        assert found == {f"{one.name}-{one.version}" for one in stack.resolution.pip}


@pytest.mark.slow
@pytest.mark.parametrize("way", ["--with 'local @ {wheel}'", "--with local --index lab=wheels"])
def test_pylock_installs_a_local_wheel(envfit, server, saved, tmp_path, way):
    name, body = make_wheel("local", "1.0")
    (tmp_path / "wheels").mkdir()
    (wheel := tmp_path / "wheels" / name).write_bytes(body)
    envfit(f"lock {server.request} {way.format(wheel=wheel.as_uri())} {saved(V100)}")
    assert (
        envfit(f"export --format pylock --mirror pytorch={server.extra} -o pylock.toml").code == 0
    )
    flags = ["--target=site", "--no-cache", f"--default-index={server.pypi}"]
    uv("pip", "install", *flags, "-r", "pylock.toml", cwd=tmp_path)
    assert (tmp_path / "site/local.py").exists()


def test_a_dockerfile_holds_every_file_by_its_hash_and_passes_check(frozen, envfit):
    assert envfit("export --format docker --stack v100 -o Dockerfile").code == 0
    text = Path("Dockerfile").read_text()
    stack = next(s for s in read_lock(frozen / "envfit.lock").stacks if "v100" in s.plan.machines)
    assert all(file.sha256 in text for package in stack.resolution.pip for file in package.files)
    assert all(package.filename in text for package in stack.resolution.conda)
    assert 'ENV LAB_DATA="/opt/envfit/share"' in text
    codes = [envfit(f"check Dockerfile --machine {name}").code for name in ("v100", "old")]
    assert codes == [0, 1]
    assert envfit("export --format docker --stack win-64-cuda12.6").code == 2
