"""What was proven stays proven: real uv, against an index on which dependencies move on."""

import shlex
from datetime import date, timedelta

import pytest
import tomli
from loopback import PYTHON

from envfit.solver.proven import data_day

pytestmark = pytest.mark.slow
TOMORROW = str(date.today() + timedelta(days=1))
TRIED = f"""
[[build]]
version = "1.0"
variant = "cpu"
platform = "linux-64"
trial = "passed"
trial_date = 2024-01-02
trial_python = "{PYTHON}"
proven = ["six==1.0 seven==1.0"]
"""
# Stands in for ONNX Runtime. It fails at the import with six 2, and else only at the checks.
BRITTLE = "import six\nassert six.__version__ < '2', 'six has moved on'\n__version__ = '1'"


@pytest.fixture
def index(server):
    """toy 1.0 was tried with six 1.0, and toy 2.0 never was. A broken six has just come out."""
    with (server.folder / "overlay/toy.toml").open("a") as overlay:
        overlay.write(TRIED)
    server.wheel("six", "2.0", day=TOMORROW, files={"six.py": "raise ImportError('broken')"})
    return server


@pytest.fixture
def resolved(envfit, index):
    def resolve(flags):
        result = envfit(f"install --cpu --dry-run --json {flags}")
        assert result.code == 0, result.out
        return {p["name"]: p["version"] for p in result.json["packages"]["pip"]}

    return resolve


def without_dates(server):
    for files in server.pages.values():
        for file in files:
            del file["upload-time"]


@pytest.mark.parametrize("release", ["1.0", "2.0"], ids=["tried", "never tried"])
def test_a_broken_newer_dependency_is_not_taken(envfit, index, prefix, version, release):
    assert envfit(f"install --cpu --no-verify -f toy=={release} --prefix", prefix).code == 0
    assert version("six") == "1.0"


def test_nor_behind_a_mirror_that_gives_no_dates(resolved, index):
    without_dates(index)
    assert resolved("-f toy==1.0")["six"] == "1.0"
    assert resolved("-f toy==2.0")["six"] == "2.0"


def test_a_trial_on_one_platform_speaks_for_the_others(resolved, index):
    index.python("win-64")
    index.wheel("six", "1.5")
    assert resolved("-f toy==1.0 --platform win-64")["six"] == "1.0"


def test_a_release_that_was_never_tried_resolves_as_of_the_datas_day(resolved, index, matrix):
    index.wheel("six", "1.5", day=str(data_day(matrix)))
    index.wheel("other", "1.0", day=TOMORROW)
    assert resolved("-f toy==2.0") == {"toy": "2.0", "six": "1.5"}
    # Beside other packages, an old release gets those of its time, and a later one only if it must.
    assert resolved("-f toy==2.0 --with other") == {"toy": "2.0", "six": "1.0", "other": "1.0"}


def test_other_packages_are_the_newest_that_go_with_the_proven(resolved, index):
    for release, needs in (("1.0", "six"), ("2.0", "six"), ("3.0", "six>=2")):
        index.wheel("other", release, requires=[needs])
    assert resolved("-f toy==1.0 --with other") == {"toy": "1.0", "six": "1.0", "other": "2.0"}


def test_a_pin_that_needs_more_lifts_only_what_it_must(resolved, index):
    index.wheel("seven", "1.0")
    index.wheel("seven", "2.0")
    index.wheel("eight", "1.0", requires=["seven"])
    index.wheel("eight", "2.0", requires=["seven>=2"])
    index.wheel("other", "1.0", requires=["six>=2", "eight"])
    found = resolved("-f toy==1.0 --with other")
    assert (found["six"], found["seven"], found["eight"]) == ("2.0", "1.0", "1.0")


def test_certificates_and_the_http_stack_stay_current(resolved, index):
    index.wheel("toy", "2.0", requires=["certifi", "urllib3", "six"], tag=f"py{PYTHON[0]}-none-any")
    index.pages["/simple/toy/"].pop(1)
    for name in ("certifi", "urllib3"):
        index.wheel(name, "1.0")
        index.wheel(name, "2.0", day=TOMORROW)
    for flags in ("", "--as-of 2024-06-01"):
        found = resolved(f"-f toy==2.0 {flags}")
        assert (found["certifi"], found["urllib3"], found["six"]) == ("2.0", "2.0", "1.0")


def test_the_newest_can_still_be_had(envfit, resolved, index, tmp_path):
    assert resolved("-f toy==1.0 --as-of today")["six"] == "2.0"

    def locked(flags):
        assert envfit(f"lock {flags}").code == 0
        (stack,) = tomli.loads((tmp_path / "envfit.lock").read_text())["stacks"]
        return next(p["version"] for p in stack["pip"] if p["name"] == "six")

    assert locked("-f toy==1.0 --cpu") == "1.0"
    assert locked("--upgrade toy") == "1.0"
    assert locked("--upgrade six") == "2.0"
    assert locked("--add --name second --gpu none") == "2.0"
    (tmp_path / "envfit.lock").unlink()
    assert locked("-f toy==1.0 --cpu --upgrade") == "2.0"


@pytest.fixture
def brittle(index):
    overlay = index.folder / "overlay/toy.toml"
    rows = overlay.read_text().replace('"toy"', '"onnxruntime"').replace("toy==", "onnxruntime==")
    overlay.write_text(rows.replace('"1.0"', '"90.0"').replace('"2.0"', '"90.1"'))
    index.wheel("six", "2.1")
    for release in ("90.0", "90.1"):
        index.wheel("onnxruntime", release, requires=["six"], files={"onnxruntime.py": BRITTLE})


def test_a_failure_names_what_went_past_and_says_so_last(envfit, brittle, prefix):
    line = "install --cpu -f onnxruntime==90.0 --with six>2 --prefix"
    result = envfit(line, prefix)
    assert result.code == 1
    assert "six  2.1  tested: 1.0" in result.out
    assert "Installed" not in result.out
    assert result.out.splitlines()[-1].startswith("The install failed")

    again = envfit(line, prefix, "--json").json
    assert again["unproven"] == [{"name": "six", "version": "2.1", "proven": "1.0"}]
    proven, other = (shlex.split(fix["command"])[1:] for fix in again["fixes"])
    assert "onnxruntime==90.1" in other and str(prefix) in other
    mended = envfit("", *proven, "--json").json
    assert (mended["prefix"], mended["unproven"]) == (str(prefix), [])
    assert mended["verification"]["log"].count("six has moved on") == 0


def test_doctor_never_offers_the_install_that_failed(envfit, brittle, prefix):
    envfit("install --cpu --no-verify -f onnxruntime==90.1 --prefix", prefix)
    (prefix.parent / "error.txt").write_text(
        "import onnxruntime\nA module that was compiled using NumPy 1.x cannot be run in NumPy 2"
    )
    found = envfit("doctor --json", prefix.parent / "error.txt", "--prefix", prefix).json
    commands = [fix["command"] or "" for finding in found["findings"] for fix in finding["fixes"]]
    (install,) = (command for command in commands if command.startswith("envfit install"))
    mended = "envfit install --framework onnxruntime==90.1 --with numpy<2 --cpu --prefix"
    assert shlex.split(install) == [*mended.split(), str(prefix)]
