"""A rebuild keeps what the user added, or stops before it changes anything."""

import json
import os
import shlex
import shutil
import subprocess

import pytest
from loopback import SITE, make_wheel
from uv import find_uv_bin

from envfit.indexes.packages import open_packages
from envfit.indexes.records import Resolution

pytestmark = pytest.mark.slow
COMPILED = "py3-none-linux_x86_64"


@pytest.fixture
def toy(envfit, server, prefix):
    start = f"install --cpu --no-verify --json --prefix {shlex.quote(str(prefix))}"
    return lambda release, *more: envfit(f"{start} -f toy=={release}", *more)


@pytest.fixture
def pip(server, prefix, tmp_path):
    """Install by hand, from the public index or from a folder that envfit knows nothing of."""

    def install(*words, private=None):
        if private:
            filename, body = make_wheel(*private[:2], **private[2])
            (tmp_path / "private").mkdir(exist_ok=True)
            (tmp_path / "private" / filename).write_bytes(body)
            words = ("--no-index", "--find-links", tmp_path / "private", private[0], *words)
        flags = ["--python", prefix / "bin/python", "--no-config", "--no-cache", "--quiet"]
        variables = os.environ | {"UV_DEFAULT_INDEX": server.pypi}
        subprocess.run([find_uv_bin(), "pip", "install", *flags, *words], env=variables, check=True)

    return install


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def snapshot(prefix):
    return {path: path.lstat().st_mtime_ns for path in prefix.rglob("*")}


def refused(result):
    assert (result.code, result.json["error"]["cause"]) == (1, "would-lose-work"), result.out
    assert "--discard-additions" in result.json["error"]["hint"]
    return result.json["error"]["detail"]


def test_files_at_any_depth_outlive_two_rebuilds(toy, prefix):
    toy("1.0")
    names = ["etc/conda/activate.d/env.sh", "conda-meta/state", "bin/mine.sh", "lib/libmine.so"]
    names += [f"{SITE}/mine.pth", f"{SITE}/mine.py", "share/models/w.pt", "notes.txt"]
    for name in names:
        write(prefix / name, f"# {name}")
    (prefix / "share/link").symlink_to("models")
    (prefix / "empty").mkdir()
    for release in ("2.0", "1.0"):
        assert toy(release).json["action"] == "installed"
        assert [(prefix / name).read_text() for name in names] == [f"# {n}" for n in names]
        assert (prefix / "share/link").is_symlink() and (prefix / "empty").is_dir()
    assert [path.name for path in prefix.glob("notes*")] == ["notes.txt"]


def test_a_private_package_is_kept_and_never_asked_of_the_index(toy, pip, server, python, prefix):
    toy("1.0")
    pip(private=("labtools", "1.0", {"requires": ["six"], "scripts": ["labtools"]}))
    server.wheel("labtools", "99.0")
    for release in ("2.0", "1.0"):
        assert toy(release).code == 0
        assert python("import labtools; print(labtools.__version__)") == "1.0"
    assert subprocess.check_output([prefix / "bin/labtools"], text=True).strip() == str(prefix)
    assert not any("labtools" in path for path in server.requests)


def test_an_editable_package_stays_editable(toy, pip, python, tmp_path):
    toy("1.0")
    backend = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"'
    write(tmp_path / "own/pyproject.toml", f'[project]\nname="own"\nversion="1"\n{backend}')
    write(tmp_path / "own/src/own/__init__.py", "")
    pip("-e", tmp_path / "own")
    toy("2.0")
    assert python("import own; print(own.__file__)") == str(tmp_path / "own/src/own/__init__.py")


def test_the_new_packages_are_resolved_to_suit_an_addition(toy, pip, server, version):
    toy("1.0")
    pip(private=("labtools", "1.0", {"requires": ["six<1.5"]}))
    server.wheel("six", "1.4")
    server.wheel("six", "1.5")
    toy("2.0")
    assert version("six") == "1.4"


def test_a_public_addition_moves_if_it_must(toy, pip, server, version):
    server.wheel("plugin", "1.0", requires=["toy<2"])
    toy("1.0")
    pip("plugin")
    server.wheel("plugin", "2.0", requires=["toy>=2"])
    result = toy("2.0")
    assert (version(), version("plugin")) == ("2.0", "2.0")
    assert "plugin 1.0 becomes 2.0" in result.json["warnings"][0]


@pytest.mark.parametrize(
    "parts", [{"requires": ["toy<2"]}, {"requires": ["toy"], "tag": COMPILED}], ids=str
)
def test_a_private_one_that_cannot_follow_stops_the_rebuild(
    toy, pip, server, prefix, version, parts
):
    toy("1.0")
    pip(private=("labtools", "1.0", parts))
    for release in ("1.0", "2.0"):  # a stranger's
        server.wheel("labtools", release)
    before = snapshot(prefix)
    assert "labtools" in refused(toy("2.0"))
    assert snapshot(prefix) == before
    assert "labtools 1.0 is left out" in toy("2.0", "--discard-additions").json["warnings"][0]
    assert (version(), list(prefix.glob(f"{SITE}/labtools*"))) == ("2.0", [])


def conda_install(server, prefix, tmp_path, plan, name, channel=None):
    with open_packages(server.settings()) as packages:
        found = packages.resolve(plan(conda=(name,))).conda
        own = Resolution(tuple(package for package in found if package.name == name))
        packages._rattler.install(own, tmp_path / "one", prefix)
    shutil.copytree(tmp_path / "one", prefix, dirs_exist_ok=True)
    (record,) = prefix.glob(f"conda-meta/{name}-*.json")
    if channel:
        record.write_text(json.dumps(json.loads(record.read_text()) | {"channel": channel}))


def test_a_conda_package_is_resolved_again(toy, server, prefix, plan, tmp_path):
    toy("1.0")
    server.conda("tree", "1")
    conda_install(server, prefix, tmp_path, plan, "tree")
    for release in ("2.0", "1.0"):
        assert toy(release).code == 0
        assert (prefix / "share/tree.txt").read_text() == "1"


def test_one_from_another_channel_is_never_asked_of_conda_forge(
    toy, server, prefix, plan, tmp_path
):
    toy("1.0")
    server.conda("tree", "1")
    conda_install(server, prefix, tmp_path, plan, "tree", "https://conda.example/mylab/")
    assert "tree is from a conda channel other than" in refused(toy("2.0"))


def test_a_second_with_keeps_the_first(toy, server, version, prefix):
    server.wheel("first", "1.0", requires=["helper"])
    for name in ("helper", "second"):
        server.wheel(name, "1.0")
    toy("1.0", "--with=first")
    toy("1.0", "--with=second")
    toy("2.0")
    assert [version(name) for name in ("first", "helper", "second")] == ["1.0"] * 3
    assert toy("2.0").json["action"] == "unchanged"
    assert toy("2.0", "--discard-additions").json["action"] == "installed"
    assert not list(prefix.glob(f"{SITE}/first*"))


def test_a_lock_wins_over_a_change_by_hand_and_keeps_the_rest(envfit, server, pip, prefix, version):
    envfit("lock -f toy==1.0 --cpu")
    install = f"install --cpu --no-verify --json --prefix {shlex.quote(str(prefix))}"
    envfit(install)
    server.wheel("six", "2.0")
    server.wheel("extra", "1.0")
    pip("six==2.0", "extra")
    result = envfit(install).json
    assert (result["action"], version("six"), version("extra")) == ("installed", "1.0", "1.0")
    assert result["warnings"] == [
        "Among the packages that you added, six 2.0 becomes 1.0, since envfit.lock decides."
    ]
    assert envfit(install).json["action"] == "unchanged"


def test_with_no_lock_a_change_by_hand_stands(toy, server, pip, version):
    server.wheel("six", "0.9")
    toy("1.0")
    pip("six==0.9")
    toy("2.0")
    assert version("six") == "0.9"


def test_a_file_in_the_way_stops_the_rebuild(toy, server, prefix, version):
    toy("1.0")
    write(prefix / SITE / "extra.py")
    server.wheel("extra", "1.0")
    assert "extra.py is in the way" in refused(toy("1.0", "--with=extra"))
    assert toy("1.0", "--with=extra", "--discard-additions").code == 0
    assert version("extra") == "1.0"
    assert [path.read_text() for path in prefix.glob(f"{SITE}/extra.py.*")] == ["mine"]


def edit(path):
    with path.open("a") as file:
        file.write("\n__version__ = 'edited'\n")


def test_an_edit_stays_in_its_environment(toy, prefix, version, tmp_path):
    toy("1.0")
    toy("1.0", "--prefix", tmp_path / "other")
    edit(prefix / SITE / "six.py")
    (prefix / SITE / "README.txt").write_text("conda's, edited")
    toy("1.0", "--prefix", tmp_path / "third")
    for other in ("other", "third"):
        assert "edited" not in (tmp_path / other / SITE / "six.py").read_text()
        assert (tmp_path / other / SITE / "README.txt").read_text() == ""
    assert "Your edits were kept" in toy("1.0").json["warnings"][0]
    for release in ("2.0", "1.0"):
        toy(release)
        assert version("six") == "edited"
    toy("1.0", "--reinstall")
    assert version("six") == "1.0"
    assert "edited" in (prefix / SITE / "six.py.edited").read_text()


def test_an_edit_of_a_package_that_moves_stops_the_rebuild(toy, prefix, version):
    toy("1.0")
    edit(prefix / SITE / "toy.py")
    assert "toy.py was edited" in refused(toy("2.0"))
    assert version() == "edited"


@pytest.mark.parametrize("name", [f"{SITE}/six.py", f"{SITE}/README.txt", "bin/toy"])
def test_a_missing_file_is_put_back(toy, prefix, name):
    toy("1.0")
    (prefix / name).unlink()
    result = toy("1.0").json
    assert (result["action"], (prefix / name).exists()) == ("installed", True)
    assert f"lacks {name}" in result["warnings"][0]


def test_a_build_that_pip_has_overwritten_is_repaired(toy, server, pip, version):
    server.wheel("toy-cpu", "1.0", files={"toy.py": "__version__ = 'cpu'"})
    toy("1.0")
    pip("toy-cpu")
    assert version() == "cpu"
    assert "toy-cpu has overwritten toy" in toy("1.0").json["warnings"][0]
    assert (version(), toy("1.0").json["action"]) == ("1.0", "unchanged")


@pytest.mark.parametrize("harm", [os.unlink, edit], ids=["removed", "changed"])
@pytest.mark.parametrize("name", ["uv/**/six.py", "conda/**/README.txt", "uv/**/six*/METADATA"])
def test_a_damaged_cache_is_mended(toy, prefix, tmp_path, version, name, harm):
    toy("1.0")
    shutil.rmtree(prefix)
    files = list(tmp_path.glob(f"cache/{name}"))
    assert files
    for path in files:
        harm(path)
    assert toy("1.0", "--offline").code == 3
    assert toy("1.0").code == 0
    assert (version("six"), (prefix / SITE / "README.txt").read_text()) == ("1.0", "")


def test_the_caches_python_is_mended_too(toy, tmp_path):
    toy("1.0")
    (config,) = tmp_path.glob("cache/pythons/*/pyvenv.cfg")
    config.unlink()
    assert (toy("2.0").code, config.exists()) == (0, True)


@pytest.mark.parametrize("name", ["x $(touch MARK) y", "ü `touch MARK` $x;touch MARK", "a$b"])
def test_a_path_stays_text_in_every_launcher(envfit, server, tmp_path, name):
    server.python_tool("tool")
    (tmp_path / "environment.yml").write_text("dependencies: [tool]")
    line = "install --cpu --no-verify -f toy==1.0 --project . --prefix"
    assert envfit(line, tmp_path / name).code == 0
    for command in ("toy", "tool", "tool-config"):
        printed = subprocess.check_output([tmp_path / name / "bin" / command], text=True)
        assert set(printed.splitlines()) == {str(tmp_path / name)}
    assert not list(tmp_path.rglob("MARK"))
