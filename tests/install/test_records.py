import pytest

from envfit.indexes import launchers
from envfit.indexes.records import Resolution

SHA = "a" * 64
WHEEL = {"name": "six", "version": "1.0", "files": [{"name": "six.whl", "sha256": SHA}]}
CONDA = dict(name="a", version="1", build="0", subdir="noarch", filename="a.conda", sha256=SHA)  # noqa: C408


def test_keys_of_a_later_release_are_passed_over():
    data = {"indexes": [], "conda": [CONDA], "pip": [WHEEL]}
    later = data | {"pip": [WHEEL | {"signed": True}], "other": 1}
    assert Resolution.from_json(later).to_json() == data


@pytest.mark.parametrize(
    ("data", "says"),
    [
        ({"pip": [WHEEL | {"files": []}]}, "row 1: six needs a version and files"),
        ({"pip": [WHEEL | {"version": "1.0\n--no-index"}]}, "key 'version'"),
        ({"pip": [WHEEL | {"version": 1.0}]}, "key 'version'"),
        ({"pip": [WHEEL | {"url": "--no-index"}]}, "key 'url'"),
        ({"pip": [WHEEL | {"build": [WHEEL | {"name": "-r"}]}]}, "key 'build': row 1: key 'name'"),
        ({"pip": [WHEEL | {"index": "ours"}]}, "'ours' needs a url"),
        ({"pip": ["six"]}, "expected a table"),
        ({"conda": [CONDA | {"sha256": ""}]}, "key 'sha256'"),
        ({"conda": [CONDA | {"filename": "../a.conda"}]}, "key 'filename'"),
        ({"conda": [CONDA | {"size": "big"}]}, "key 'size'"),
        ({"conda": [CONDA | {"size": -1}]}, "key 'size'"),
        ({"conda": [{"name": "a"}]}, "'version' is missing"),
        ({"indexes": [{"name": "a", "url": "https://a.example", "pages": ["a -i"]}]}, "valid url"),
        ({"further_indexes": [{"name": "a", "url": "--no-index"}]}, "key 'url'"),
        ([], "expected a table"),
    ],
)
def test_an_edited_record_is_refused(data, says):
    with pytest.raises(ValueError, match=says):
        Resolution.from_json(data)


def test_a_windows_launcher_keeps_its_length(tmp_path):
    folder, prefix = tmp_path / ".env.new", tmp_path / "env"
    (folder / "Scripts").mkdir(parents=True)
    (folder / "Scripts/a.exe").write_bytes(b"MZ" + bytes(folder) + b"\\python.exe\0")
    launchers.retarget(folder, prefix)
    expected = b"MZ" + bytes(prefix) + b"\\" * 6 + b"python.exe\0"
    assert (folder / "Scripts/a.exe").read_bytes() == expected
