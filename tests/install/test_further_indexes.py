"""Private packages: real uv, with a stranger's `labtools` 99.0 on the public index."""

import re
import socket
import threading

import pytest
import tomli
from loopback import Loopback

from envfit.indexes import conda, settings

pytestmark = pytest.mark.slow
INSTALL = "install --cpu --no-verify --json"
UV = '[project]\nname = "x"\nversion = "1"\ndependencies = ["toy==1.0", "labtools"]\n'
TIED = UV + '[tool.uv.sources]\nlabtools = {index = "lab"}\n'
UV_INDEX = '[[tool.uv.index]]\nname = "lab"\nurl = "URL"\n'
POETRY = """[tool.poetry.dependencies]
toy = "1.0"
labtools = {version = "*", source = "lab"}
[[tool.poetry.source]]
name = "lab"
url = "URL"
priority = "PRIORITY"
"""
PLAIN = {"requirements.txt": "toy==1.0\nlabtools"}
WAYS = {
    "uv, explicit": {"pyproject.toml": TIED + UV_INDEX + "explicit = true"},
    "uv": {"pyproject.toml": UV + UV_INDEX},
    "uv, named elsewhere": {"pyproject.toml": TIED, "UV_INDEX": "lab=URL"},
    "uv, named as PyPI": {"pyproject.toml": UV + UV_INDEX.replace("lab", "pypi")},
    "poetry, explicit": {"pyproject.toml": POETRY.replace("PRIORITY", "explicit")},
    "poetry, supplemental": {"pyproject.toml": POETRY.replace("PRIORITY", "supplemental")},
    "extra index": {"requirements.txt": "--extra-index-url URL\ntoy==1.0\nlabtools"},
    "find-links": {"requirements.txt": "toy==1.0\nlabtools -f URL/extra/links/"},
    "a folder": {"requirements.txt": "-f ./wheels\ntoy==1.0\nlabtools"},
    "environment.yml": {
        "environment.yml": "dependencies:\n- pip: ['--extra-index-url URL', toy==1.0, labtools]"
    },
    "flag": PLAIN | {"--index": "lab=URL"},
    "flag, a folder": PLAIN | {"--index": "lab=wheels"},
    "UV_INDEX": PLAIN | {"UV_INDEX": "URL"},
    "UV_EXTRA_INDEX_URL": PLAIN | {"UV_EXTRA_INDEX_URL": "URL"},
    "PIP_EXTRA_INDEX_URL": PLAIN | {"PIP_EXTRA_INDEX_URL": "URL"},
    "PIP_FIND_LINKS": PLAIN | {"PIP_FIND_LINKS": "wheels"},
    "uv.toml": PLAIN | {"uv.toml": '[[index]]\nurl = "URL"'},
    "pip.conf": PLAIN
    | {"pip.conf": "[global]\nextra-index-url = URL", "PIP_CONFIG_FILE": "pip.conf"},
}


@pytest.fixture
def lab(server, tmp_path):
    server.wheel("labtools", "99.0")
    with Loopback(tmp_path / "lab") as lab:
        for page in (None, "links/"):
            lab.wheel("labtools", "1.0", requires=["six"], day="2030-01-01", page=page)
        (tmp_path / "wheels").mkdir()
        for path, body in lab.files.items():
            (tmp_path / "wheels" / path.rpartition("/")[2]).write_bytes(body)
        yield lab


@pytest.fixture
def arrange(lab, tmp_path, monkeypatch):
    """Write a way's files and set its variables. Gives its flags."""

    def arrange(way, url=None):
        flags = []
        for name, text in (WAYS[way] if isinstance(way, str) else way).items():
            simple = url or lab.pypi
            text = text.replace("URL/", simple.removesuffix("simple")).replace("URL", simple)
            if name.startswith("--"):
                flags.append(f"{name}={text}")
            elif name.isupper():
                monkeypatch.setenv(name, text)
            else:
                (tmp_path / name).write_text(text)
        return flags

    return arrange


def pins(result):
    assert result.code == 0, result.out
    return {p["name"]: (p["version"], p.get("index")) for p in result.json["packages"]["pip"]}


def asked_publicly(server):
    return any("labtools" in path for path in server.requests)


@pytest.mark.parametrize("way", WAYS)
def test_a_private_name_comes_only_from_its_index(envfit, server, arrange, prefix, version, way):
    result = envfit(INSTALL, "--prefix", prefix, *arrange(way))
    found = pins(result)
    assert (version("labtools"), found["six"], asked_publicly(server)) == (
        "1.0",
        ("1.0", None),
        False,
    )
    assert f"From the index '{found['labtools'][1]}': labtools 1.0" in result.err


def test_index_url_takes_the_place_of_pypi(envfit, server, lab, arrange):
    arrange({"requirements.txt": "-i URL\ntoy==1.0\nlabtools"})
    lab.wheel("toy", "1.0")
    assert envfit(INSTALL).json["error"]["cause"] == "unresolvable"  # it lacks six
    lab.wheel("six", "0.5")
    assert {version for version, _ in pins(envfit(INSTALL)).values()} == {"1.0", "0.5"}
    assert not any(path.startswith("/simple") for path in server.requests)


def test_an_explicit_index_serves_only_what_is_tied_to_it(envfit, lab, arrange):
    lab.wheel("six", "0.5")
    arrange("uv, explicit")
    assert pins(envfit(INSTALL, "--dry-run"))["six"] == ("1.0", None)


@pytest.mark.parametrize("way", ["flag", "PIP_EXTRA_INDEX_URL"])
def test_a_release_that_it_lacks_is_not_sought_elsewhere(envfit, server, arrange, way):
    error = envfit(INSTALL, "--with=labtools>2", *arrange(way)).json["error"]
    assert "never taken from elsewhere" in error["hint"] and "--without-index" in error["hint"]
    assert not asked_publicly(server)


def test_a_further_index_never_supplies_the_framework(envfit, lab, arrange):
    lab.wheel("toy", "1.0+cpu")
    assert pins(envfit(INSTALL, *arrange("flag")))["toy"] == ("1.0", None)


@pytest.mark.parametrize("way", ["flag", "PIP_FIND_LINKS"])
def test_another_build_on_a_further_index_hides_none_of_the_frameworks_own(
    envfit, lab, arrange, tmp_path, way
):
    path = lab.wheel("toy", "1.0+cpu")
    (tmp_path / "wheels" / path.rpartition("/")[2]).write_bytes(lab.files[path])
    flags = arrange(WAYS[way] | {"requirements.txt": "toy==3.0"})
    assert pins(envfit(INSTALL, *flags))["toy"] == ("3.0+cpu", None)


@pytest.mark.parametrize(("needs", "code"), [("labtools", 0), ("labtools>2", 1)])
def test_a_wheelhouse_hides_no_build_tool_and_keeps_its_own_names(
    envfit, server, lab, arrange, needs, code
):
    for index in (server, lab):
        index.wheel("numpy", "1.0")
        index.wheel("builder", "2.0")
    server.wheel("builder", "1.0")
    server.sdist("source", "1.0", build_requires=["builder<2"], requires=[needs])
    arrange(WAYS["PIP_EXTRA_INDEX_URL"] | {"requirements.txt": "toy==1.0\nsource"})
    result = envfit(INSTALL)
    assert result.code == code, result.err
    if code:
        assert "labtools" in result.err and "99.0" not in result.err
    else:
        packages = {p["name"]: p for p in result.json["packages"]["pip"]}
        assert (packages["source"]["build"][0]["version"], packages["labtools"]["version"]) == (
            "1.0",
        ) * 2


def test_a_wheelhouses_copy_holds_no_package_back(envfit, server, lab, arrange):
    for index in (server, lab):
        index.wheel("numpy", "1.0")
    server.wheel("numpy", "2.0")
    server.wheel("plugin", "0.1")
    server.wheel("plugin", "2.0", requires=["numpy>=2"])
    arrange(WAYS["PIP_EXTRA_INDEX_URL"] | {"requirements.txt": "toy==1.0\nplugin"})
    assert pins(envfit(INSTALL))["plugin"] == ("2.0", None)


def test_nor_does_it_drive_the_resolver_to_an_sdist_that_fails(envfit, server, lab, arrange):
    for index in (server, lab):
        index.wheel("numpy", "1.0", tag="cp27-cp27m-manylinux1_x86_64")
    server.wheel("numpy", "2.0")
    server.sdist("plugin", "0.1", build="raise SystemExit('too old')")
    server.wheel("plugin", "2.0", requires=["numpy"])
    arrange(WAYS["PIP_EXTRA_INDEX_URL"] | {"requirements.txt": "toy==1.0\nplugin"})
    assert pins(envfit(INSTALL))["plugin"] == ("2.0", None)


def test_a_frameworks_own_index_is_no_further_one(envfit, server, arrange):
    server.wheel("six", "99.0", page="cpu/six/")
    own = {"requirements.txt": "--extra-index-url https://toys.example/whl/cpu\ntoy==3.0"}
    arrange(own | {"PIP_EXTRA_INDEX_URL": f"{server.extra}/cpu"})
    assert pins(envfit(INSTALL)) == {"six": ("1.0", None), "toy": ("3.0+cpu", None)}


def test_copies_of_pypis_files_in_pips_settings_hide_nothing(envfit, server, lab, arrange):
    for index in (server, lab):
        index.wheel("numpy", "1.0", tag="cp27-cp27m-manylinux1_x86_64")
        index.wheel("tool", "1.0")
    server.wheel("numpy", "2.0")
    server.wheel("tool", "2.0")
    arrange("PIP_EXTRA_INDEX_URL")
    found = pins(envfit(INSTALL, "--with=numpy", "--with=tool"))
    assert (found["numpy"], found["tool"], found["labtools"][0]) == (("2.0", None),) * 2 + ("1.0",)


@pytest.mark.parametrize(
    "way", ["uv, explicit", "flag", "a folder", "find-links", "PIP_EXTRA_INDEX_URL"]
)
def test_a_lock_names_each_packages_index(envfit, server, arrange, tmp_path, monkeypatch, way):
    assert envfit("lock --cpu", *arrange(way)).code == 0
    (stack,) = tomli.loads((tmp_path / "envfit.lock").read_text())["stacks"]
    (index,) = stack["further_indexes"]
    assert {p["name"]: p.get("index") for p in stack["pip"] if "index" in p} == {
        "labtools": index["name"]
    }
    assert str(tmp_path) not in index["url"]
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
    monkeypatch.setenv("ENVFIT_CACHE_DIR", str(tmp_path / "a colleague's"))
    assert envfit("lock --check").code == 0
    assert pins(envfit(INSTALL))["labtools"] == ("1.0", index["name"])
    assert not asked_publicly(server)
    exported = envfit("export --format requirements").out
    option = "--find-links" if way in ("a folder", "find-links") else "--extra-index-url"
    assert f"{option} {index['url']}" in exported


def test_a_changed_tie_makes_a_lock_stale(envfit, arrange):
    arrange("uv, explicit")
    envfit("lock --cpu")
    arrange({"pyproject.toml": UV + UV_INDEX + "explicit = true"})
    assert envfit("lock --check").code == 1


@pytest.mark.parametrize("login", ["address", "variables", "netrc", "placeholders"])
def test_a_login_is_used_and_never_stored(envfit, lab, arrange, home, tmp_path, monkeypatch, login):
    lab.login, url = "ann:S3CRET", lab.pypi
    arrange("uv, explicit")
    error = envfit("lock --cpu --json").json["error"]
    assert (error["cause"], "UV_INDEX_LAB_PASSWORD" in error["hint"]) == ("index-refused", True)
    if login == "netrc":
        (home / ".netrc").write_text("machine 127.0.0.1 login ann password S3CRET")
    elif login == "variables":
        arrange({"UV_INDEX_LAB_USERNAME": "ann", "UV_INDEX_LAB_PASSWORD": "S3CRET"})
    else:
        monkeypatch.setenv("TOKEN", "S3CRET")
        url = url.replace("//", "//ann:S3CRET@" if login == "address" else "//ann:${TOKEN}@")
    arrange("uv, explicit", url)
    said = envfit("lock --cpu --json")
    monkeypatch.setenv("ENVFIT_CACHE_DIR", str(tmp_path / "second"))
    installed = envfit(INSTALL)
    assert pins(installed)["labtools"] == ("1.0", "lab")
    holders = [p.name for p in tmp_path.rglob("*") if p.is_file() and b"S3CRET" in p.read_bytes()]
    assert holders == {"address": ["pyproject.toml"], "netrc": [".netrc"]}.get(login, [])
    assert "S3CRET" not in "".join(map(str, (*said, *installed)))


def test_a_token_in_the_path_is_taken_from_where_it_was_set(envfit, lab, arrange, tmp_path):
    token = "S3CRETtoken0123"
    lab.pages[f"/{token}/simple/labtools/"] = lab.pages.pop("/simple/labtools/")
    flags = arrange("flag", f"{lab.url}/{token}/simple")
    assert envfit("init --cpu", *flags).code == envfit("lock", *flags).code == 0
    assert token not in "".join(
        (tmp_path / f"envfit.{kind}").read_text() for kind in ("toml", "lock")
    )
    assert "--index lab=URL" in envfit(INSTALL).json["error"]["hint"]
    assert pins(envfit(INSTALL, *flags))["labtools"] == ("1.0", "lab")


@pytest.mark.parametrize("way", ["extra index", "find-links", "PIP_EXTRA_INDEX_URL"])
@pytest.mark.parametrize("fault", ["down", "401", "403", "sign-in"])
def test_one_that_fails_stops_the_install(envfit, server, lab, arrange, monkeypatch, way, fault):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    lab.gate = fault
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        arrange(
            way, f"http://127.0.0.1:{deaf.getsockname()[1]}/simple" if fault == "down" else None
        )
        result = envfit(INSTALL)
    error = result.json["error"]
    assert (result.code, asked_publicly(server)) == (3, False)
    assert {"down": "Cannot reach"}.get(fault, fault) in error["message"]
    assert (way if way.isupper() else "requirements.txt:") in error["message"]
    flag = error["hint"].split()[-2:]
    assert flag == ["--without-index", "127.0.0.1"]
    assert pins(envfit(INSTALL, "--dry-run", *flag))["labtools"] == ("99.0", None)


def test_a_folder_that_is_gone_is_no_empty_index(envfit, server, arrange):
    result = envfit(INSTALL, *arrange(PLAIN | {"--index": "lab=gone"}))
    assert (result.code, asked_publicly(server)) == (3, False)


@pytest.mark.parametrize("flags", [[], ["--without-index=lab"]], ids=["unknown", "set aside"])
def test_a_tied_package_never_falls_back(envfit, server, arrange, flags):
    arrange("uv, explicit" if flags else {"pyproject.toml": TIED})
    result = envfit(INSTALL, *flags)
    assert (result.code, asked_publicly(server)) == (2, False)
    assert "--index lab=URL" in result.json["error"]["hint"]


@pytest.mark.parametrize("name", ["pypi", "conda-forge"])
@pytest.mark.parametrize("fault", ["401", "403", "sign-in"])
def test_a_mirror_that_refuses_is_no_conflict(envfit, server, lab, name, fault):
    lab.gate = fault
    mirror = f"--mirror={name}={lab.pypi if name == 'pypi' else lab.channel}"
    result = envfit(INSTALL, "-f", "toy==1.0", mirror)
    error = result.json["error"]
    assert (result.code, error["cause"]) == (3, "index-refused")
    assert f"index '{name}'" in error["message"] and fault in error["message"]


@pytest.mark.parametrize("name", ["pypi", "conda-forge"])
def test_a_mirror_that_never_answers(envfit, server, lab, monkeypatch, name):
    over = threading.Event()
    lab.before = lambda path: over.wait(60)
    monkeypatch.setattr(conda, "_PATIENCE", 1)
    monkeypatch.setattr(settings, "PATIENCE", 1)
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "1")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    result = envfit(INSTALL, "-f", "toy==1.0", f"--mirror={name}={lab.pypi}")
    waiting = not over.is_set()
    over.set()
    assert (result.code, f"index '{name}'" in result.json["error"]["message"]) == (3, waiting)


@pytest.mark.parametrize("way", ["PIP_CONSTRAINT", "UV_CONSTRAINT", "uv.toml"])
def test_the_users_constraints_hold(envfit, server, arrange, way):
    server.wheel("six", "0.5")
    assert pins(envfit(INSTALL, "-f", "toy<3"))["six"][0] == "1.0"
    limits = {"limits.txt": "six<1  # ours\ntoy<2", way: "limits.txt"}
    arrange({way: 'constraint-dependencies = ["six<1", "toy<2"]'} if "." in way else limits)
    assert pins(envfit(INSTALL, "-f", "toy<3")) == {"six": ("0.5", None), "toy": ("1.0", None)}
    assert way in envfit(INSTALL, "-f", "toy==1.0", "--with=six>=1").json["error"]["hint"]


def test_a_missing_path_is_not_asked_of_pypi(envfit, server, arrange):
    arrange({"requirements.txt": "toy==1.0\nlabtools @ file:///home/ann/src/labtools"})
    result = envfit(INSTALL)
    assert ("labtools" in pins(result), asked_publicly(server)) == (False, False)
    assert "labtools" in result.json["plans"][0]["left_out"][0]["text"]


def test_a_rebuild_without_the_flag_asks_pypi_for_no_private_name(
    envfit, server, lab, prefix, version
):
    lab.wheel("top", "1.0", requires=["labtools"])
    envfit(INSTALL, "-f", "toy==1.0", "--with=top", f"--index=lab={lab.pypi}", "--prefix", prefix)
    assert envfit(INSTALL, "-f", "toy==2.0", "--prefix", prefix).code == 0
    assert (version("top"), version("labtools"), asked_publicly(server)) == ("1.0", "1.0", False)


def test_an_sdist_is_built_with_the_labs_tools(envfit, server, lab, arrange, prefix, version):
    lab.sdist("source", "1.0", build_requires=["labtools"], build="import labtools")
    arrange({"requirements.txt": "--extra-index-url URL\ntoy==1.0\nsource"})
    assert pins(envfit(INSTALL, "--prefix", prefix))["source"] == ("1.0", "127.0.0.1")
    assert (version("source"), asked_publicly(server)) == ("1.0", False)


@pytest.mark.parametrize("form", ["pip", "conda", "docker"])
def test_a_file_that_cannot_hold_a_tie_is_refused(envfit, arrange, form):
    arrange("uv, explicit")
    result = envfit("solve --cpu --format", form)
    assert (result.code, result.out, "--format uv" in result.err) == (2, "", True)


def test_uvs_file_holds_the_tie(envfit, lab, arrange):
    arrange("uv, explicit")
    table = tomli.loads(envfit("solve --cpu --format uv").out)["tool"]["uv"]
    assert table["sources"]["labtools"] == {"index": "lab"}
    assert [(i["name"], i["url"], i["explicit"]) for i in table["index"]] == [
        ("lab", lab.pypi, True)
    ]


def test_an_earlier_lock_with_a_strangers_package_is_not_installed(envfit, arrange, tmp_path):
    arrange({"pyproject.toml": UV})
    envfit("lock --cpu")
    lock = tmp_path / "envfit.lock"
    lock.write_text(re.sub(r"(?ms)^recorded = \[.*?\]\n", "", lock.read_text()))
    assert envfit("lock --check").code == 0
    arrange("uv, explicit")
    assert "labtools is PyPI's" in envfit(INSTALL).json["error"]["detail"]
    exported = envfit("export --format requirements")
    assert (exported.code, exported.out, "labtools is PyPI's" in exported.err) == (1, "", True)
    assert envfit("lock").code == 0
    assert pins(envfit(INSTALL))["labtools"] == ("1.0", "lab")
