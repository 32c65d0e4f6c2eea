import json
import os
import re
import ssl
from pathlib import Path

import certifi
import pytest
from hypothesis import given
from hypothesis import settings as tuned
from hypothesis import strategies as st

from envfit.errors import InputError
from envfit.indexes import preferences, uv
from envfit.indexes.settings import Settings

M = "https://mirror.example"
PIP, OLD_PIP, UV = (
    ("AppData/Roaming/pip/pip.ini", "pip/pip.ini", "AppData/Roaming/uv/uv.toml")
    if os.name == "nt"
    else (".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml")
)


@pytest.fixture
def write(home, monkeypatch):
    monkeypatch.delenv("PIP_CONFIG_FILE")

    def write(name, text, encoding="utf-8"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text.encode(encoding))

    return write


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
@pytest.mark.parametrize(
    ("name", "text", "index", "url"),
    [
        (PIP, f"[global]\nindex-url = {M}/simple/", "pypi", f"{M}/simple"),
        (
            OLD_PIP,
            f"[global]\nindex-url=x\n[install]\nIndex_URL: {M}/a%20b",
            "pypi",
            f"{M}/a%20b",
        ),
        (UV, f'[[index]]\nurl = "x"\n[[index]]\nurl = "{M}"\ndefault = true', "pypi", M),
        (UV, f'[pip]\nindex-url = "{M}"', "pypi", M),
        ("../pyproject.toml", f'[tool.uv]\nindex-url = "{M}"', "pypi", M),
        (".condarc", f"channel_alias: {M}/", "conda-forge", f"{M}/conda-forge"),
        (
            ".condarc",
            f"custom_channels:\n  conda-forge: {M}/cloud",
            "conda-forge",
            f"{M}/cloud/conda-forge",
        ),
        (
            ".condarc",
            f"channels:\n - defaults\n - {M}/conda-forge/",
            "conda-forge",
            f"{M}/conda-forge",
        ),
        (".mambarc", f"mirrored_channels:\n  conda-forge: [{M}/cf]", "conda-forge", f"{M}/cf"),
    ],
)
def test_a_mirror_is_read_from_each_tools_file(write, name, text, index, url, encoding, end):
    write(name, text.replace("\n", end), encoding)
    assert Settings.load().mirrors[index] == url


def test_a_flag_beats_a_variable_which_beats_a_file(write, monkeypatch):
    write(PIP, f"[global]\nindex-url = {M}/pip")
    write(UV, f'index-url = "{M}/uv"')
    assert Settings.load().mirrors["pypi"] == f"{M}/uv"
    monkeypatch.setenv("PIP_INDEX_URL", f"{M}/variable")
    assert Settings.load().mirrors["pypi"] == f"{M}/variable"
    assert Settings.load([f"PyPI={M}/flag"]).mirrors["pypi"] == f"{M}/flag"


def test_uvs_named_index_keeps_its_login(home, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"our-lab={M}")
    monkeypatch.setenv("UV_INDEX_OUR_LAB_USERNAME", "ann")
    monkeypatch.setenv("UV_INDEX_OUR_LAB_PASSWORD", "p@ss")
    settings = Settings.load()
    assert settings.mirrors["pypi"] == "https://ann:p%40ss@mirror.example"
    assert "p%40ss" not in repr(settings) + settings.unreachable("pypi").message


def test_one_tools_proxy_serves_all(write):
    write(".condarc", "proxy_servers:\n  https: proxy.example:3128")
    assert uv.variables(Settings.load())["HTTPS_PROXY"] == "http://proxy.example:3128"


def test_a_private_authority_is_trusted_beside_the_public_ones(write, home):
    private = ssl.DER_cert_to_PEM_cert(b"our own authority").strip()
    write("lab.pem", private)
    write(".condarc", f"ssl_verify: {home}/lab.pem")
    bundle = Path(Settings.load().variables()["SSL_CERT_FILE"]).read_text()
    assert private in bundle
    assert bundle.count("BEGIN CERT") > certifi.contents().count("BEGIN CERT")
    (home / "lab.pem").unlink()
    with pytest.raises(InputError, match=r"lab\.pem"):
        Settings.load().variables()


def test_uv_is_told_nothing_that_would_change_the_packages(home, monkeypatch):
    for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_TORCH_BACKEND", "UV_HTTP_TIMEOUT"):
        monkeypatch.setenv(name, "set")
    passed = [name for name, value in uv.variables(Settings.load()).items() if value == "set"]
    assert passed == ["UV_HTTP_TIMEOUT"]


@pytest.mark.parametrize(("own", "assumed"), [("", "14.0"), ("26.1", "14.0"), ("12.7.6", "12.7.6")])
def test_wheels_are_for_macos_14_unless_this_mac_is_older(home, monkeypatch, own, assumed):
    monkeypatch.delenv("MACOSX_DEPLOYMENT_TARGET", raising=False)
    monkeypatch.setattr("platform.mac_ver", lambda: (own, (), ""))
    assert uv.variables(Settings.load())["MACOSX_DEPLOYMENT_TARGET"] == assumed


@pytest.mark.parametrize(
    ("name", "text"),
    [(PIP, "index-url = https://a:secret@x"), (UV, "x = secret"), (".condarc", "[secret")],
)
def test_a_broken_file_is_named_but_not_quoted(write, name, text):
    write(name, text)
    with pytest.raises(InputError, match=f"line 1 of .*{re.escape(str(Path(name)))}") as caught:
        Settings.load()
    assert "secret" not in caught.value.message + caught.value.detail


_KEYS = ["channels", "channel_alias", "custom_channels", "mirrored_channels", "proxy_servers"]
_KEYS += ["ssl_verify", "conda-forge", "https"]
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_KEYS), inner),
    max_leaves=4,
)


@tuned(max_examples=40)
@given(text=_VALUES.map(json.dumps) | st.text(max_size=30))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "settings"
    path.write_bytes(text.encode())
    for parse in (preferences._conda_file, preferences._pip_file, preferences._uv_file):
        try:
            (found,) = preferences._files([path], parse)
            assert isinstance(found.channel + found.pypi + found.https_proxy, str)
        except InputError as error:
            assert str(path) in error.message


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("https://a:secret@x/simple?k=v", "NAME=URL"),
        ("pytorh=https://x", "Did you mean pytorch"),
        ("pypi=a:secret@mirror.example/simple", "neither"),
        ("pypi=https://a:secret@x:port/", "neither"),
    ],
)
def test_a_bad_mirror_flag(home, text, said):
    with pytest.raises(InputError) as caught:
        Settings.load([text], indexes={"pytorch": "https://a.example"})
    assert said in caught.value.message + caught.value.hint
    assert "secret" not in caught.value.message
