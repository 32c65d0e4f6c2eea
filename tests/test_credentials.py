import pytest

from envfit.credentials import redact

PUBLIC = [
    "git+ssh://ann@x/a",
    "git+https://x.example:8443/a/b@v1.2#subdirectory=c",
    "git@github.com:ann/a.git",
    "https://x/a.whl?raw=true",
    "https://github.com/XiangLi1999Example/a/releases/download/v1/a.whl",
    "https://x.example/packages/ab/cd/0123456789abcdef0123456789abcdef/a-1-py3-none-any.whl",
    "https://x.example/wheels/py310_cu113_pyt1110/download.html",
    "a @ file:///tmp/AbCdEfGh12345678/a.whl",
    "requirements.txt:4: write to ann@example.org",
]


@pytest.mark.parametrize("text", PUBLIC)
def test_what_is_no_secret_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at (https://ann:p@ss@x/a)", "at (https://x/a)"),
        ("https://ann:p/ss@x.example/simple", "https://x.example/simple"),
        ("https://ann:p#ss@x.example/a.whl#sha256=1", "https://x.example/a.whl#sha256=1"),
        ("git+https://token@x/a@v1", "git+https://x/a@v1"),
        ("git+https://ann:pw@x.example/a@main", "git+https://x.example/a@main"),
        ("git+ssh://ann:pw@x/a", "git+ssh://x/a"),
        ("https://x/t/ab-01234567-0123-0123-0123-0123456789ab/forge", "https://x/forge"),
        ("`https://x/a.whl?sig=abc&d=e#sha256=1`", "`https://x/a.whl#sha256=1`"),
        ("https://x/a.whl?raw=true&token=abc", "https://x/a.whl"),
        ("https://x/S3CRETtoken0123/acme/python/simple/", "https://x/***/acme/python/simple/"),
        ("https://x/0123456789abcdef0123/simple", "https://x/***/simple"),
        ("--proxy ann:S3CRET@proxy.example:3128", "--proxy proxy.example:3128"),
    ],
)
def test_a_secret_goes(text, shown):
    assert redact(text) == redact(shown) == shown


PROJECT = """--extra-index-url https://index.example/S3CRETtoken0123/acme/python/simple/
--proxy user:S3CRET@proxy.example:3128
-f https://ann:S3/CRET@files.example/wheels/
tool @ https://ann:S3#CRET@files.example/tool-1.0-py3-none-any.whl
onnxruntime
"""


@pytest.mark.parametrize(
    "form", ["", "--json", *(f"--format {f}" for f in ("pip", "conda", "docker", "uv"))]
)
def test_no_secret_of_a_projects_reaches_a_file_or_a_message(envfit, tmp_path, form):
    (tmp_path / "requirements.txt").write_text(PROJECT)
    flag = (
        "" if form.endswith(("pip", "conda", "docker")) else "--index a=https://a:S3CRET@a.example"
    )
    result = envfit(f"solve --cpu --platform linux-64 {flag} {form}")
    assert result.code == 0 and "index.example" in result.out
    assert "CRET" not in result.out + result.err


@pytest.mark.parametrize("command", ["init --name a", "solve", "lock"])
def test_a_requirement_with_a_token_is_refused_before_anything_is_written(
    envfit, tmp_path, command
):
    line = "tool @ https://x.example/tool-1.0-py3-none-any.whl?token=S3CRET"
    result = envfit(f"{command} --json -f onnxruntime --gpu none --with", line)
    assert (result.code, "S3CRET" in result.out + result.err) == (2, False)
    assert list(tmp_path.iterdir()) == []
