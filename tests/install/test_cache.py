"""`envfit cache`, and a cache that its user can only read."""

import os
import shlex
import subprocess
import time

import pytest
import shapes

pytestmark = pytest.mark.slow
INSTALL = "install --cpu --no-verify -f toy==1.0"


def test_prune_keeps_what_is_in_use_and_what_is_not_envfits(
    envfit, server, tmp_path, prefix, version
):
    cache = tmp_path / "cache"
    assert envfit("cache --json").json["size"] == 0
    envfit(f"{INSTALL} --prefix", prefix)
    (cache / "notes.txt").write_text("mine")
    envfit("cache prune")
    assert envfit(f"{INSTALL} --offline --prefix other").code == 0

    before, long_ago = envfit("cache --json").json["size"], time.time() - 40 * 86_400
    for path in cache.rglob("*"):
        os.utime(path, (long_ago, long_ago), follow_symlinks=False)
    pruned = envfit("cache prune --json").json
    assert shapes.lost("cache", pruned) == []
    assert pruned["freed"] == before - pruned["size"] > 0
    assert not list(cache.rglob("toy.py")) and not list(cache.glob("conda/python-*"))
    assert ((cache / "notes.txt").read_text(), version()) == ("mine", "1.0")
    assert envfit(f"{INSTALL} --prefix third").code == 0
    assert str(cache) in envfit("cache prune --all").out
    assert not list(cache.rglob("toy.py"))


def test_a_read_only_cache_serves_and_the_rest_goes_to_ones_own(
    envfit, server, tmp_path, command, version
):
    cache = shlex.quote(str(tmp_path / "cache"))
    namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*namespace, "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs a mount namespace")

    def as_reader(*words):
        script = f'mount --bind {cache} {cache} && mount -o remount,bind,ro {cache} && exec "$@"'
        done = subprocess.run([*namespace, script, "sh", *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    assert envfit(f"{INSTALL} --prefix first").code == 0
    server.requests.clear()
    as_reader(*command("1.0"), "--offline")
    assert (version(), server.requests) == ("1.0", [])
    assert not any(path.is_symlink() for path in (tmp_path / "envs").rglob("*.py"))
    as_reader(*command("2.0"))
    downloads = [path for path in server.requests if path.endswith((".whl", ".tar.bz2"))]
    assert (version(), {path.split("/")[-1][:7] for path in downloads}) == ("2.0", {"toy-2.0"})
