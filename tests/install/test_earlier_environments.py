"""An environment of format 1 is judged by the packages that its receipt records."""

import json
from pathlib import Path

import pytest

from envfit.hardware.probes.system import native_platform

pytestmark = pytest.mark.skipif(native_platform() != "linux-64", reason="it was built for linux-64")
RECEIPT = Path(__file__).parents[1] / "frozen/format-1/environment/envfit.json"
ASKED = "install --cpu --no-verify --offline --json -f onnxruntime==1.32.0"


@pytest.fixture
def earlier(home, tmp_path):
    """The receipt, and the records of the packages that it names."""
    prefix, receipt = tmp_path / ".envfit", json.loads(RECEIPT.read_text())
    for name in ("bin", "conda-meta"):
        (prefix / name).mkdir(parents=True)
    (prefix / "bin/python").touch(0o755)
    for name in receipt["installed"]:
        if name.endswith(".json"):
            (prefix / "conda-meta" / name).write_text("{}")
        else:
            (prefix / receipt["site"] / name).mkdir(parents=True)
            (prefix / receipt["site"] / name / "RECORD").touch()
    (requests,) = prefix.glob("lib/*/site-packages/requests-*")
    needs = ("PySocks; extra == 'socks'", "chardet; extra == 'use-chardet-on-py3'")
    (requests / "METADATA").write_text(
        "Name: requests\n" + "".join(f"Requires-Dist: {line}\n" for line in needs)
    )
    (prefix / "envfit.json").write_text(json.dumps(receipt | {"prefix": str(prefix)}))
    return prefix


@pytest.mark.parametrize("more", ["--with tqdm --with requests[socks]", "--with 'tqdm>4'", ""])
def test_one_that_has_all_that_is_asked_is_not_rebuilt(envfit, earlier, more):
    assert envfit(f"{ASKED} {more}").json["action"] == "unchanged"
    assert envfit("run --json python").json["command"] == [str(earlier / "bin/python")]


@pytest.mark.parametrize(
    "more",
    ["--with pandas", "--with 'tqdm<4'", "--with requests[use-chardet-on-py3]", "--python 3.12"],
)
def test_one_that_lacks_something_is(envfit, earlier, more):
    assert envfit(f"{ASKED} {more}").json["error"]["cause"] == "not-cached"
