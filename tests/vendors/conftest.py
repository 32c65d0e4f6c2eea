import platform

import pytest
from vendors.sysfs import Tree

from envfit.hardware.detect import detect_host


@pytest.fixture
def tree(tmp_path_factory, monkeypatch):
    """What every command takes for this host's / until the test ends."""
    root = tmp_path_factory.mktemp("root")
    assumed, _, timeout = detect_host.__defaults__
    monkeypatch.setattr(detect_host, "__defaults__", (assumed, root, timeout))
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    for name in ("ROCR_VISIBLE_DEVICES", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
    return Tree(root)
