"""What an index lacks is said to be absent, and never blamed on the network or on the user."""

import sys
from dataclasses import replace

import pytest
from loopback import Loopback, make_wheel

from envfit.errors import EnvfitError, UndecidedError
from envfit.indexes import index
from envfit.indexes.settings import Settings
from envfit.indexes.uv import Command
from envfit.model.plan import Index

URL = "https://toys.example/whl"
TORCH = "torch==2.0+cu1"


@pytest.fixture(params=[403, 404])
def server(request, tmp_path):
    with Loopback(tmp_path) as server:
        server.absent = request.param
        server.wheel("torch", "2.0+cu1", page="cu1/torch/")
        for name in ("torch", "xformers", "dali"):
            server.wheel(name, "1.0")
        yield server


def resolve(settings, pages, *lines):
    """The pins, and what was said on the way."""
    steps, pins = [], []
    uv = Command(settings, [Index("pytorch", URL, pages)], steps.append)
    uv(
        ["compile", "{}/in.txt", "-o", "{}/out.txt", "--no-header", f"--python={sys.executable}"],
        {"in.txt": [*uv.links, *lines]},
        lambda folder: pins.extend((folder / "out.txt").read_text().splitlines()),
    )
    return pins, [step.text for step in steps if step.warning]


def failure(server, pages, *lines):
    with pytest.raises(EnvfitError) as caught:
        resolve(server.settings(f"pytorch={server.extra}"), pages, *lines)
    return caught.value


@pytest.mark.parametrize("pin", ["torch==2.7.1+cu118", "torchvision==0.22.1+cu118"])
def test_inspect_says_that_there_is_no_such_wheel(envfit, server, tmp_path, monkeypatch, pin):
    monkeypatch.setenv("ENVFIT_CACHE_DIR", str(tmp_path))
    flags = [*server.flags, f"--mirror=pytorch={server.extra}"]
    result = envfit(f"inspect {pin} --gpu 8.6 --platform linux-64", *flags)
    assert result.code == 2
    assert f"'pytorch' has no wheel of {pin}" in " ".join(result.err.split())


def test_a_403_from_pypi_is_no_absence(tmp_path):
    with Loopback(tmp_path) as server:
        server.absent = 403
        settings = server.settings(f"pypi={server.extra}")
        with pytest.raises(UndecidedError, match=r"refuses the request \(403"):
            index.Index(settings).wheels("torch")
        with pytest.raises(UndecidedError, match=r"index 'pypi' at .* refuses"):
            resolve(settings, (), "torch")


def test_an_optional_page_is_done_without_and_offline_too(server):
    settings = server.settings(f"pytorch={server.extra}")
    asked = (("cu1/torch/", "cu1/xformers/"), TORCH, "xformers==1.0")
    pins, warnings = resolve(settings, *asked)
    assert {TORCH, "xformers==1.0"} <= set(pins)
    assert ["no xformers" in text for text in warnings] == [True]
    assert {TORCH, "xformers==1.0"} <= set(resolve(replace(settings, offline=True), *asked)[0])


def test_offline_a_page_that_was_never_asked_for_is_not_absent(server):
    settings = server.settings(f"pytorch={server.extra}")
    with pytest.raises(UndecidedError, match="cache lacks"):
        resolve(replace(settings, offline=True), ("cu1/torch/",), TORCH)


@pytest.mark.parametrize(
    ("pages", "line", "name"),
    [
        (("cu9/torch/",), "torch==2.0+cu9", "torch"),
        (("cu1/torch/", "cu1/dali/"), "dali==1.0", "dali"),  # though PyPI has one of that name
        (("releases.html",), "jaxlib==1+cuda", ""),
        (("cu1/torch/",), "torch==2.1+cu1", "torch"),
        (("cu1/torch/",), "torch==3.0+cu1", "torch"),
        (("cu1/torch/", "cu1/triton/"), "torch==4.0+cu1", "triton"),
        ((), f"torch @ {URL}/cu1/torch-1.0-py3-none-any.whl", "torch"),
    ],
)
def test_a_build_that_the_index_lacks(server, pages, line, name):
    server.wheel("torch", "3.0+cu1", page="cu1/torch/", tag="cp27-cp27m-win32")
    server.wheel("torch", "4.0+cu1", page="cu1/torch/", requires=["triton==2"])
    server.wheel("triton", "1", page="cu1/triton/")
    error = failure(server, pages, line)
    assert error.message.startswith("The index 'pytorch'")
    assert error.message.endswith(f"lacks this build of {name}." if name else "lacks this build.")
    assert (error.exit_code, "--framework" in error.hint) == (1, True)


def test_a_mirror_that_is_a_folder(tmp_path):
    name, body = make_wheel("torch", "2.0+cu1")
    (tmp_path / "cu1/torch").mkdir(parents=True)
    (tmp_path / "cu1/torch" / name).write_bytes(body)
    with Loopback(tmp_path) as server:
        settings = Settings.load([*server.mirrors, f"pytorch={tmp_path}"], cache=tmp_path / "c")
        assert TORCH in resolve(settings, ("cu1/torch/", "cu1/xformers/"), TORCH)[0]
        with pytest.raises(EnvfitError, match="lacks this build of torch"):
            resolve(settings, ("cu9/torch/",), TORCH)


def test_a_listed_file_that_is_refused_and_a_wrong_login_are_no_absence(server):
    del server.files[server.wheel("torch", "5.0+cu1", page="cu1/torch/")]
    cause = {403: "index-refused", 404: "index-unreachable"}[server.absent]
    assert failure(server, ("cu1/torch/",), "torch==5.0+cu1").cause == cause
    server.login = "me:secret"
    assert failure(server, ("cu1/xformers/",), "xformers").cause == "index-refused"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("old", "one of your requirements"),
        ("dali==7", "If you asked for dali"),
        ("nothing", "If you asked for nothing"),
    ],
)
def test_other_failures_do_not_blame_the_index_or_presume_whose_pin_it_is(server, line, said):
    server.wheel("old", "1", requires=["torch==1.0"])
    error = failure(server, ("cu1/torch/",), TORCH, line)
    assert (error.cause, "lacks" in error.message) == ("unresolvable", False)
    assert said in error.hint
