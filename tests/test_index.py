"""Listing and downloading wheels, from an index on loopback."""

from datetime import date

import pytest
from loopback import Loopback, make_wheel

from envfit.errors import UndecidedError
from envfit.indexes.index import Index
from envfit.indexes.settings import Settings

FILES = {"data": bytes(range(256)) * 4000}


@pytest.fixture
def server(tmp_path):
    with Loopback(tmp_path) as server:
        yield server


def test_wheels_come_in_order_of_version_with_what_the_index_says(server):
    server.wheel("my-ops", "1.10", day="2021-02-03")
    path = server.wheel("my-ops", "1.9")
    server.sdist("my-ops", "2.0")
    server.publish("my-ops", *make_wheel("other", "3.0"))
    server.publish("my-ops", "my_ops-4.0-py3-none-any/../../x.whl", b"")
    older, newer = Index(server.settings()).wheels("My_Ops")
    assert (str(older.version), older.size) == ("1.9", len(server.files[path]))
    assert (str(newer.version), newer.uploaded) == ("1.10", date(2021, 2, 3))
    assert Index(server.settings()).wheels("unknown") == []


def test_a_dropped_download_goes_on_from_where_it_stopped(server, tmp_path):
    path = server.wheel("ops", "1.0", files=FILES)
    server.drops[path] = 1
    index, steps = Index(server.settings()), []
    (wheel,) = index.wheels("ops")
    found = index.download(wheel, tmp_path / "to", lambda _, done, total: steps.append(done))
    assert found.read_bytes() == server.files[path]
    assert steps == sorted(set(steps))
    assert index.download(wheel, tmp_path / "to") == found
    assert server.requests.count(path) == 2


def test_half_of_another_file_is_thrown_away(server, tmp_path):
    path = server.wheel("ops", "1.0")
    index = Index(server.settings())
    (wheel,) = index.wheels("ops")
    (tmp_path / f"{wheel.filename}.part").write_bytes(b"stale")
    assert index.download(wheel, tmp_path).read_bytes() == server.files[path]


def test_a_wrong_hash_leaves_no_file(server, tmp_path):
    server.files[server.wheel("ops", "1.0")] += b"more"
    index = Index(server.settings())
    with pytest.raises(UndecidedError, match="hash"):
        index.download(index.wheels("ops")[0], tmp_path / "to")
    assert not list((tmp_path / "to").iterdir())


def test_a_login_is_used_and_never_shown(server, tmp_path):
    server.wheel("ops", "1.0")
    server.login = "me:secret"
    index = Index(server.settings("pypi=" + server.pypi.replace("://", "://me:secret@")))
    (wheel,) = index.wheels("ops")
    assert index.download(wheel, tmp_path).is_file()
    assert "secret" not in wheel.url
    server.login = "me:changed"
    with pytest.raises(UndecidedError) as refused:
        index.wheels("ops")
    assert "401" in refused.value.detail
    assert "secret" not in refused.value.message + refused.value.detail


def test_an_answer_that_is_no_project_page(server):
    server.files["/simple/ops/"] = b"\0\1"
    with pytest.raises(UndecidedError, match="Cannot reach"):
        Index(server.settings()).wheels("ops")


def test_a_mirror_may_be_a_folder(tmp_path):
    name, body = make_wheel("ops", "1.0")
    (tmp_path / "ops").mkdir()
    (tmp_path / "ops" / name).write_bytes(body)
    (tmp_path / "ops/index.html").write_text(f'<a href="{name}">{name}</a>')
    index = Index(Settings.load([f"pypi={tmp_path}"], cache=tmp_path))
    assert index.download(index.wheels("ops")[0], tmp_path / "to").read_bytes() == body
    assert index.wheels("unknown") == []
