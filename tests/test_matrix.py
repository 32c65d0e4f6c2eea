import pytest

from envfit.errors import MatrixError
from envfit.matrices import load_matrix
from envfit.matrices.load import all_tables

ROW = """framework = "torch"
source = "our own wheel"

[[build]]
version = "9.0.0"
variant = "cu126"
platform = "linux-64"
released = 2026-12-01
python = "3.12-3.13"
cuda = "12.6"
targets = "sm_80"
pip = ["torch=={version}"]
"""
SOLVE = "solve -f torch --gpu 8.6 --driver 535.161.08 --platform linux-64 --overlay . --json"


@pytest.mark.parametrize("name", all_tables())
def test_every_shipped_row_is_valid_and_has_a_source(matrix, name):
    table = all_tables()[name]
    rows = matrix.rows(table)
    assert rows
    assert "source" not in table.fields or all(row.source for row in rows)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_overlay_adds_a_release(envfit, tmp_path, encoding):
    (tmp_path / "Mine.TOML").write_text(ROW, encoding, newline="\r\n")
    assert envfit(SOLVE).json["plans"][0]["pip"] == ["torch==9.0.0"]


def test_an_overlay_changes_only_the_keys_that_it_names(envfit, tmp_path):
    (tmp_path / "a.toml").write_text(
        'framework = "torch"\n[[build]]\nversion = "2.14.1"\nvariant = "cu126"\n'
        'platform = "linux-64"\ntrial = "failed"\ntrial_date = 2026-12-01\n'
    )
    assert envfit(SOLVE).json["plans"][0]["frameworks"][0]["version"] == "2.14.0"
    named = envfit(SOLVE, "-f", "torch==2.14.1").json["plans"][0]
    assert any("failed envfit's test install" in warning for warning in named["warnings"])


def test_old_data_is_mentioned(envfit, monkeypatch):
    assert envfit(SOLVE).json["plans"]
    monkeypatch.setattr("envfit.explain.solution._STALE_DAYS", -10_000)
    assert "days old" in envfit(SOLVE).json["notes"][0]


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ('cuda = "12.6"', "cuda = 12.6", "key 'cuda'"),
        ('"sm_80"', '"8.0"', "key 'targets'"),
        ("3.12-3.13", "3.13-3.12", "key 'python'"),
        ("variant =", "varient =", "unknown key 'varient'"),
        ('variant = "cu126"', "", "lacks the key 'variant'"),
        ('source = "our own wheel"', "", "lacks the key 'source'"),
        ('targets = "sm_80"', "", "needs the key 'targets'"),
        ('"torch=={version}"', '"--index-url x"', "key 'pip'"),
        ('"torch=={version}"', r'"torch\nevil"', "key 'pip'"),
        ('framework = "torch"', "", "lacks the key 'framework'"),
        ('framework = "torch"', 'framework = "troch"', "no [[about]] row"),
        ("[[build]]", "[[builds]]", "unknown key 'builds'"),
        ("[[build]]", "[build]", "as [[build]] rows"),
        ("[[build]]", "[[build", "not valid TOML"),
    ],
)
def test_a_bad_row_is_named_by_file_and_key(tmp_path, old, new, says):
    (tmp_path / "mine.toml").write_text(ROW.replace(old, new))
    with pytest.raises(MatrixError) as caught:
        load_matrix(tmp_path)
    assert "mine.toml" in caught.value.message
    assert says in caught.value.message
