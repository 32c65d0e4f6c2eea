import subprocess
import sys
import zipfile

from loopback import make_wheel

from envfit.builds.editable import rewritten


def test_a_project_in_a_folder_with_accents_is_found_in_any_code_page(tmp_path):
    (source := tmp_path / "Zoë's thèse").mkdir()
    (source / "lab.py").write_text("print('found')")
    name, content = make_wheel("lab", "1")
    (tmp_path / name).write_bytes(content)
    (site := tmp_path / "site").mkdir()
    with zipfile.ZipFile(rewritten(tmp_path / name, source, site)) as wheel:
        wheel.extractall(site)
    assert (site / "__editable__.lab.pth").read_bytes().isascii()
    start = "import site; site.addsitedir('site'); import lab"
    assert subprocess.check_output([sys.executable, "-c", start], cwd=tmp_path).strip() == b"found"
