"""Real uv and rattler, against indexes on loopback."""

import json
import subprocess
from dataclasses import replace
from datetime import date

import pytest
import tomli_w
from loopback import Loopback
from packaging.version import Version

from envfit.errors import EnvfitError, InputError
from envfit.indexes.packages import open_packages
from envfit.indexes.records import Resolution
from envfit.indexes.settings import Settings
from envfit.model.plan import Index

pytestmark = pytest.mark.slow
SHOP = Index("toyshop", "https://toys.example/whl", ("cpu/toy/",))


@pytest.fixture
def packages(server):
    with open_packages(Settings.load()) as packages:
        yield packages


def pins(packages):
    return [f"{package.name}=={package.version}" for package in packages]


def test_records_name_no_mirror_and_install_through_another(server, packages, plan, tmp_path):
    path = server.wheel("direct", "1.0", page="other/", hashed=False)
    url = SHOP.url + path.removeprefix("/extra")
    wanted = plan("toy==3.0+cpu", f"direct @ {url}", indexes=(SHOP,))
    resolution = packages.resolve(wanted)
    text = tomli_w.dumps(resolution.to_json())
    assert "127.0.0.1" not in text and url in text
    sizes = [size for _, size in resolution.downloads()]
    assert len(sizes) == len(resolution.conda) + len(resolution.pip) and min(sizes) > 0
    assert Resolution.from_json(json.loads(json.dumps(resolution.to_json()))) == resolution
    assert packages.locate(wanted, resolution)["toy-3.0+cpu-py3-none-any.whl"].startswith(SHOP.url)

    with Loopback(tmp_path / "other") as other:
        other.files, other.pages = server.files, server.pages
        other.wheel("six", "2.0")
        with open_packages(other.settings(f"toyshop={other.extra}")) as elsewhere:
            elsewhere.install(resolution, tmp_path / "env.new", tmp_path / "env")
    assert not any("repodata" in path for path in other.requests)
    installed = {path.stem for path in tmp_path.glob("env.new/lib/*/*/*.dist-info")}
    assert installed == {"direct-1.0", "six-1.0", "toy-3.0+cpu"}


def test_another_platform_and_an_older_glibc(server, packages, plan):
    server.python("win-64")
    server.wheel("fast", "1.0", tag="py3-none-manylinux_2_17_x86_64")
    server.wheel("fast", "2.0", tag="py3-none-manylinux_2_28_x86_64")
    server.wheel("fast", "3.0", tag="py3-none-win_amd64", requires=["six; os_name == 'nt'"])
    for version, glibc in (("1", "2.17"), ("2", "2.28")):
        server.conda("lib", version, depends=[f"__glibc >={glibc}"])
    windows = packages.resolve(plan("fast", platform="win-64"))
    assert pins(windows.pip) == ["fast==3.0", "six==1.0"]
    assert {package.subdir for package in windows.conda} == {"win-64"}
    for glibc, expected in ((None, "2"), (Version("2.17"), "1")):
        linux = packages.resolve(plan("fast", conda=("lib",), platform="wsl"), glibc=glibc)
        assert (*pins(linux.pip), pins(linux.conda)[0]) == (
            f"fast=={expected}.0",
            f"lib=={expected}",
        )


def test_earlier_pins_stay_until_they_are_let_go(server, packages, plan):
    server.conda("lib", "1")
    wanted = plan("toy", conda=("lib",))
    first = packages.resolve(wanted)
    server.wheel("six", "2.0")
    server.conda("lib", "2")
    assert packages.resolve(wanted, first) == first
    moved = packages.resolve(wanted, first.without("six", "lib"))
    assert {"six==2.0", "lib==2"} <= {*pins(moved.pip), *pins(moved.conda)}


def test_constraints_and_a_date(server, packages, plan):
    for name in ("six", "tool"):
        server.wheel(name, "2.0", day="2021-06-01")
        server.wheel(name, "3.0", day="2021-06-02")
    dated = plan(
        "toy==3.0+cpu", "tool", as_of=date(2021, 6, 1), as_of_exempt=("tool",), indexes=(SHOP,)
    )
    assert pins(packages.resolve(dated).pip) == ["six==2.0", "tool==3.0", "toy==3.0+cpu"]
    limited = plan("toy", constraints=("six<2", "tool<3"))
    assert pins(packages.resolve(limited).pip) == ["six==1.0", "toy==2.0"]


def test_a_guessed_date_moves_on_and_an_excluded_package_stays_out(server, packages, plan):
    for version, day in (("1", "2021-06-01"), ("2", "2023-06-01")):
        server.wheel("late", version, day=day, requires=["toy"])
    early = plan("late", as_of=date(2021, 1, 1), excluded=("toy",))
    with pytest.raises(EnvfitError, match="cannot be installed"):
        packages.resolve(early)
    assert pins(packages.resolve(replace(early, as_of_default=True)).pip) == ["late==1"]


def test_what_conda_installs_is_kept_unless_it_is_ruled_out(server, packages, plan):
    server.conda("six", "1.0", depends=["python >=3"])
    server.wheel("six", "2.0")
    assert "six==1.0" in pins(packages.resolve(plan("toy", conda=("six",))).pip)
    server.wheel("alone", "1.0")
    ruled_out = plan("alone", conda=("six",), constraints=("six>1.0",))
    assert pins(packages.resolve(ruled_out).pip) == ["alone==1.0", "six==2.0"]


def test_an_older_wheel_beats_compiling_but_not_a_pure_sdist(server, packages, plan):
    for name in ("compiled", "pure"):
        server.wheel(name, "1.0")
        server.sdist(name, "2.0")
    server.wheel("compiled", "2.0", tag="py3-none-win_amd64")
    assert pins(packages.resolve(plan("compiled", "pure")).pip) == ["compiled==1.0", "pure==2.0"]


def test_each_sdist_is_built_with_its_own_pinned_tools(server, packages, plan, tmp_path):
    server.wheel("asked", "1.0")
    for version in ("1.0", "2.0"):
        server.wheel("tool", version)
    check = "import tool; assert tool.__version__ == {!r}".format
    server.sdist("old", "1", build_requires=["tool<2"], build=check("1.0"))
    server.sdist(
        "new", "1", build_requires=["tool"], dynamic_requires=["asked"], build=check("2.0")
    )
    resolution = packages.resolve(plan("old", "new"))
    assert [pins(p.build) for p in resolution.pip] == [["asked==1.0", "tool==2.0"], ["tool==1.0"]]
    server.wheel("tool", "3.0")
    with open_packages(Settings.load(cache=tmp_path / "cold")) as cold:
        cold.install(resolution, tmp_path / "env.new", tmp_path / "env")
    assert len(list(tmp_path.glob("env.new/lib/*/*/*.dist-info"))) == 2


def test_a_repository_keeps_its_commit_and_a_folder_stays_relative(
    server, packages, plan, tmp_path
):
    def git(*words):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        return subprocess.check_output(["git", "-C", "repo", *identity, *words], text=True).strip()

    for name in ("repo", "my code"):
        (tmp_path / name).mkdir()
        project = f'[project]\nname = "{name[:2]}"\nversion = "1"\n'
        (tmp_path / name / "pyproject.toml").write_text(project)
    git("init", "-qb", "main")
    git("add", ".")
    git("commit", "-qm", "first")
    address = f"git+{tmp_path.as_uri()}/repo"
    for line in (address, f"re @ {address}@main"):
        wanted = plan(line, "-e ./my code")
        first = packages.resolve(wanted)
        assert [p.requirement for p in first.pip] == [
            "-e ./my code",
            f"re @ {address}@{git('rev-parse', 'HEAD')}",
        ]
        git("commit", "--allow-empty", "-qm", "later")
        assert packages.resolve(wanted, first) == first


@pytest.mark.parametrize(
    ("pip", "conda", "cause", "said"),
    [
        ("six>5", "pip", "unresolvable", "six>5"),
        ("six", "absent=9", "unresolvable", "absent"),
        ("six", "a >=>1", "bad-input", "conda"),
        ("six===>", "pip", "bad-input", "six"),
        ("broken", "pip", "build-failed", "--without broken"),
    ],
)
def test_failures_say_why(server, packages, plan, pip, conda, cause, said):
    server.sdist("broken", "1", build="import torch")
    with pytest.raises(EnvfitError) as caught:
        packages.resolve(plan(pip, conda=(conda,)))
    error = caught.value
    assert error.cause == cause
    assert said in error.message + error.detail + error.hint


def test_a_requirement_is_never_an_option_or_a_secret(server, packages, plan):
    secret = server.url.replace("//", "//ann:secret@")
    for line in (f"--extra-index-url {server.extra}", "six\n-r x", f"a @ {secret}/a.whl"):
        with pytest.raises(InputError) as caught:
            packages.resolve(plan(line))
        assert "secret" not in caught.value.message
