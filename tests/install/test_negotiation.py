"""The resolver answers back, and the plan is solved again."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
INSTALL = "install --cpu --no-verify --json"


def versions(result):
    assert result.code == 0, result.out
    return {one["name"]: one["version"] for one in result.json["packages"]["pip"]}


def test_a_package_that_needs_another_release_of_the_framework_gets_it(server, envfit):
    server.wheel("plugin", "1.0", requires=["toy==1.0"])
    first = envfit(f"{INSTALL} -f toy<3 --with plugin")
    assert versions(first)["toy"] == "1.0"
    assert "plugin needs toy==1.0. Trying Toy 1.0" in first.err
    again = envfit(f"{INSTALL} -f toy<3 --with plugin")
    assert (again.json["action"], "Trying" in again.err) == ("unchanged", False)


def test_a_release_that_was_asked_for_stays(server, envfit):
    server.wheel("plugin", "1.0", requires=["toy==1.0"])
    result = envfit(f"{INSTALL} -f toy==2.0 --with plugin")
    assert (result.code, result.json["error"]["cause"]) == (1, "unresolvable")


@pytest.fixture
def clash(server):
    server.wheel("setuptools", "60.0")
    for version, needs in (("1.0", "six<1"), ("2.0", "six>=1")):
        server.wheel("plugin", version, requires=[needs])
    Path("requirements.txt").write_text("toy==2.0\nplugin==1.0\nsix==1.0\n")


def test_a_real_conflict_names_both_lines(clash, envfit):
    error = envfit(INSTALL).json["error"]
    assert "requirements.txt:2 has plugin==1.0" in error["detail"]
    assert "requirements.txt:3 has six==1.0" in error["detail"]


def test_only_the_package_that_its_day_lacks_is_taken_from_later(server, envfit):
    server.wheel("setuptools", "60.0")
    server.wheel("plugin", "1.0", requires=["late"])
    for name, version, day in (("six", "2.0", 2025), ("late", "1.0", 2025), ("late", "2.0", 2026)):
        server.wheel(name, version, day=f"{day}-06-01")
    Path("requirements.txt").write_text("toy==2.0\nplugin\n")
    found = versions(envfit(INSTALL))
    assert (found["six"], found["late"]) == ("1.0", "1.0")


@pytest.fixture
def extension(server):
    """An sdist whose build imports the framework."""
    for name in ("setuptools", "wheel", "packaging", "psutil"):
        server.wheel(name, "1.0")
    return lambda version, build: server.sdist("ext", version, build=f"import toy\n{build}")


def test_a_build_that_imports_the_framework_gets_the_environments(extension, envfit, tmp_path):
    extension("1.0", f"print(toy.__version__, file=open({str(tmp_path / 'built')!r}, 'a'))")
    for release, prefix in (("1.0", "a"), ("1.0", "b"), ("2.0", "c")):
        assert "ext" in versions(
            envfit(f"{INSTALL} -f toy=={release} --with ext --prefix {prefix}")
        )
    assert Path("built").read_text().split() == ["1.0", "2.0"]


def test_a_failed_build_keeps_its_log_and_the_environment(extension, envfit, prefix, version):
    extension("1.0", "raise SystemExit('op.cu:1:10: fatal error: THC/THC.h: No such file')")
    assert envfit(f"{INSTALL} -f toy==1.0 --prefix", prefix).code == 0
    error = envfit(f"{INSTALL} -f toy==2.0 --with ext --prefix", prefix).json["error"]
    assert "THC/THC.h, which this release of the framework lacks" in error["message"]
    assert "THC.h" in Path(error["detail"].rpartition("log is ")[2]).read_text()
    assert version() == "1.0"


def test_a_readmes_pin_gives_way_to_what_a_package_needs(server, envfit):
    server.wheel("setuptools", "60.0")
    server.wheel("six", "2.0")
    server.wheel("plugin", "1.0", requires=["six>=2"])
    Path("requirements.txt").write_text("toy==2.0\nplugin\nsix\n")
    Path("README.md").write_text("pip install six==1.0\n")
    assert versions(envfit(INSTALL))["six"] == "2.0"
