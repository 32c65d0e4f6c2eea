import json
import os
import shutil
import sys

import pytest
from loopback import Loopback
from team import lab


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("ENVFIT_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "team-cache"))


@pytest.fixture
def server(monkeypatch, tmp_path_factory):
    """Every index on loopback, and a cache that starts empty."""
    if sys.version_info >= (3, 14):
        pytest.skip("the index serves the running Python, and the lab's releases end at 3.13")
    with Loopback(tmp_path_factory.mktemp("server")) as served:
        served.request = lab.publish_lab(served)
        monkeypatch.setenv("ENVFIT_MIRROR", " ".join([*served.mirrors, f"pytorch={served.extra}"]))
        monkeypatch.setenv("ENVFIT_CACHE_DIR", str(served.folder / "cache"))
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
        yield served


@pytest.fixture
def saved(tmp_path):
    """Save machines as `envfit detect --json` would, and give the flag that names them."""

    def save(*machines, name="machines.jsonl"):
        (tmp_path / name).write_text("\n".join(json.dumps(m.to_json()) for m in machines))
        return f"--machine {name}"

    return save


@pytest.fixture
def frozen(tmp_path):
    """A checkout with the frozen pair of files."""
    for name in ("envfit.toml", "envfit.lock"):
        shutil.copy(lab.FROZEN / "format-1" / name, tmp_path)
    return tmp_path
