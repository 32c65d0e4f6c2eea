from pathlib import Path

import pytest

from envfit import workspace


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([], "."),
        (["a/envfit.lock"], "../.."),
        (["a/envfit.lock", "a/b/.envfit/x"], ".."),
        (["a/envfit.toml", "a/b/c/requirements.txt"], "../.."),
        (["a/envfit.toml", "a/b/.git/HEAD"], "."),
        (["a/envfit.toml", "a/b/.git"], "../.."),  # a submodule
        (["a/.git/HEAD", "a/Requirements.txt"], "../.."),
        (["a/requirements.txt"], "."),
        ([".envfit/x"], "."),  # the home folder's
    ],
)
def test_the_folder_that_a_command_means(tmp_path, monkeypatch, files, expected):
    (tmp_path / "a/b/c").mkdir(parents=True)
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.chdir(tmp_path / "a/b/c")
    assert workspace.root() == Path(expected)
