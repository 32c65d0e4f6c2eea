"""A file gives the same plan however it was saved."""

import pytest

from envfit.api.solve import solve
from envfit.model.machine import Gpu, Machine
from envfit.model.versions import Capability

MACHINE = Machine(gpus=(Gpu("GTX 1080", (Capability(6, 1),)),))
FILES = {
    "requirements.txt": "tensorflow-gpu==1.14.0 \\\n  --hash=sha256:00\nscipy==1.3.1  # fast\n",
    "environment.yml": "dependencies:\n- tensorflow-gpu=1.14.0\n- pip:\n  - scipy==1.3.1\n",
    "pyproject.toml": '[project]\ndependencies = [\n"tensorflow==1.14.0",\n"scipy==1.3.1",\n]\n',
    "poetry/pyproject.toml": '[tool.poetry.dependencies]\ntensorflow = "1.14.0"\nscipy = "1.3.1"\n',
    "setup.cfg": "[options]\ninstall_requires =\n  tensorflow==1.14.0\n  scipy==1.3.1\n",
    "setup.py": 'setup(\n  install_requires=["tensorflow==1.14.0", "scipy==1.3.1"],\n)\n',
}
FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "upper": lambda text: text.upper().replace("INSTALL_REQUIRES=", "install_requires=").encode(),
    "blank-lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", FILES)
def test_a_dependency_file(tmp_path, name, form):
    path = tmp_path / (name.upper() if form == "upper" else name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(FORMS[form](FILES[name]))
    (plan,) = solve(machines=MACHINE, project=path.parent).plans
    assert (str(plan.python), plan.pip[0]) == ("3.7", "tensorflow-gpu==1.14.0")
    assert "scipy==1.3.1" in plan.pip


@pytest.mark.parametrize("form", sorted(FORMS.keys() - {"upper"}))
def test_source_code(tmp_path, form):
    (tmp_path / "a.py").write_bytes(FORMS[form]("import tensorflow as tf\ntf.contrib.slim\n"))
    assert solve(machines=MACHINE, project=tmp_path).plans[0].pip[0] == "tensorflow-gpu==1.15.5"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (bytes(range(256)), "is not a text file"),
        (b"torch\n" * 400_000, "over the limit of 1 MB"),
        (b"torch\n" * 30_000, "over the limit of 20,000 lines"),
        (b"torch\n" * 3_000, "over the limit of 2,000 requirements"),
        (b"", "names no framework"),
    ],
    ids=["binary", "huge", "long", "many", "empty"],
)
def test_a_file_that_is_no_use(envfit, tmp_path, content, message):
    (tmp_path / "requirements.txt").write_bytes(content)
    code, _, err = envfit("solve --gpu 3090")
    assert code == 2
    assert message in " ".join(err.split())


def test_one_file_of_a_requirements_folder_is_read_with_the_code_above_it(tmp_path):
    (tmp_path / "requirements").mkdir()
    (tmp_path / "requirements/base.txt").write_text("tensorflow\nlibs/a-1-py3-none-any.whl\n./gone")
    (tmp_path / "requirements/libs").mkdir()
    (wheel := tmp_path / "requirements/libs/a-1-py3-none-any.whl").touch()
    (tmp_path / "a.py").write_text("import tensorflow.contrib")
    for project in (tmp_path, tmp_path / "requirements/base.txt"):
        (plan,) = solve(machines=MACHINE, project=project).plans
        assert {"tensorflow-gpu==1.15.5", f"a @ {wheel.resolve().as_uri()}"} <= set(plan.pip)
        assert [line.written for line in plan.left_out] == ["./gone"]
