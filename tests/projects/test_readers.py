import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from envfit.errors import InputError
from envfit.matrices import Matrix
from envfit.matrices.names import Names
from envfit.projects.files import conda, pyproject, requirements, setuptools

NAMES = Names(Matrix())
READERS = {
    "txt": requirements.read,
    "yml": lambda text, file: conda.read(text, file, NAMES),
    "list": lambda text, file: conda.read_list(text, file, NAMES),
    "toml": pyproject.read,
    "cfg": setuptools.read_cfg,
    "py": setuptools.read_py,
}
POETRY = "[tool.poetry.dependencies]\n"


def read(kind, text):
    return READERS[kind](text, "f")


def found(declared):
    return [
        f"{d.place.line} {d}{f' ({d.group})' if d.group else ''}" for d in declared.dependencies
    ]


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("txt", "\nSci_Py [B,a] >= 1.0 , < 2  # why", ["2 sci-py[a,b]<2,>=1.0"]),
        ("txt", "a==1 \\\n\n  --hash=sha256:00 \\\n  --hash=sha256:11\nb", ["1 a==1", "5 b"]),
        ("txt", "(env) PS C:\\repo> pip freeze\na==1", ["2 a==1"]),
        ("txt", "a>=1.2.*\nb>=0.1+cuda110\nc===1.4", ["1 a>=1.2", "2 b>=0.1", "3 c==1.4"]),
        ("txt", "a ; OS_NAME == 'NT'", ['1 a; os_name == "NT"']),
        ("txt", "-e git+git@h.org:o/r.git#egg=R[x]", ["1 -e r[x] @ git+ssh://git@h.org/o/r.git"]),
        (
            "txt",
            "git+https://h/r#egg=a-1.0&subdirectory=s",
            ["1 a @ git+https://h/r#subdirectory=s"],
        ),
        ("txt", "a @ https://h/a.zip ; os_name=='nt'", ['1 a @ https://h/a.zip ; os_name == "nt"']),
        (
            "txt",
            "https://h/A-1%2Bcu9-py3-none-any.whl",
            ["1 a @ https://h/A-1%2Bcu9-py3-none-any.whl"],
        ),
        (
            "list",
            "# platform: linux-64\nfoo=1.2=py37_0\nbar=1=h1_0\nbaz=2=pypi_0",
            ["2 foo==1.2", "4 baz==2"],
        ),
        (
            "yml",
            "dependencies:\n- python=3.10\n- numpy 1.18.*",
            ["2 python==3.10.*", "3 numpy==1.18.*"],
        ),
        ("yml", "Dependencies:\n- NumPy >= 1.2.*, !=1.3.*\n-", ["2 numpy!=1.3.*,>=1.2"]),
        ("yml", "dependencies:\n- numpy=1.17|1.18\n- ffmpeg=4a.b", ["2 numpy==1.18.*", "3 ffmpeg"]),
        ("yml", "dependencies:\n- pytorch=*=*cuda*\n- pip:", ["2 pytorch"]),
        ("yml", "dependencies:\n- numpy=1.18\n- pip:\n  - numpy==1.19", ["4 numpy==1.19"]),
        ("yml", "dependencies: [ca-certificates=1, libffi=3, foo=2]", ["1 foo==2.*"]),
        (
            "toml",
            "[Project]\nrequires-python='>=3.8'\ndependencies=[\n'a>1']",
            ["2 python>=3.8", "4 a>1"],
        ),
        ("toml", "[dependency-groups]\nDev=['a', {include-group='b'}]", ["2 a (dev)"]),
        (
            "toml",
            "[project]\ndependencies=['a', 'b']\n[tool.uv.sources]\n"
            "a={git='https://h/a', rev='c0', subdirectory='s'}\nb={workspace=true}",
            ["2 a @ git+https://h/a@c0#subdirectory=s"],
        ),
        (
            "toml",
            POETRY + "a='^0.2.3'\nb='~1.2.3'\nc='1.2'",
            ["2 a<0.3,>=0.2.3", "3 b<1.3,>=1.2.3", "4 c==1.2"],
        ),
        (
            "toml",
            POETRY + "a='^0.0'\nb='~1'\nc='>= 1 < 3'",
            ["2 a<0.1,>=0.0", "3 b<2,>=1", "4 c<3,>=1"],
        ),
        ("toml", POETRY + "a='^1.0 || ^3.0'", ["2 a<4,>=3.0"]),
        (
            "toml",
            POETRY + "a=[{version='1', python='<3.8', extras=['x']},"
            " {platform='linux', optional=true}]",
            ['2 a[x]==1; python_version < "3.8"', '2 a; sys_platform == "linux" (optional)'],
        ),
        (
            "cfg",
            "[Options]\npython_requires: >=3.6\ninstall-requires =\n  a>=1 # why\n\n  "
            "b @ https://h/b\n[options.extras_require]\ngpu = c\ndocs = file: docs.txt",
            ["2 python>=3.6", "4 a>=1", "6 b @ https://h/b", "8 c (gpu)"],
        ),
        (
            "py",
            "A = ['a']\nB: list = ('b', *A)\n"
            "setup(install_requires=B + ['c'], python_requires='>=3.6.*')",
            ["2 b", "1 a", "3 c", "3 python>=3.6"],
        ),
        (
            "py",
            "X = dict(gpu=['a'], b=f())\nsetup(**{'extras_require': X, 'install_requires': None})",
            ["1 a (gpu)"],
        ),
        ("py", "setup(extras_require={':os_name==\"nt\"': 'a'})", ['1 a; os_name == "nt"']),
        ("py", "A = A\nsetup(install_requires=A)", []),
    ],
)
def test_what_is_read(kind, text, expected):
    assert found(read(kind, text)) == expected


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("txt", "a --hash=sha256:0\nb --hash=sha256:1 --config-settings x=1", ["f:2", "f"]),
        ("txt", "gpg===1.13.1-unknown", ["f:1"]),
        ("txt", "--pre\n-f https://h/x\n-r https://h/r.txt", ["f:1", "f:3"]),
        ("yml", "channels: [pytorch, pyg]\ndependencies: []\nvariables:\n  KEY: x", ["f:1", "f:4"]),
        (
            "py",
            "setup(\ninstall_requires=open('r').readlines(),\ndependency_links=['https://h'])",
            ["f:2", "f:3"],
        ),
        ("py", "R = ['a']\nR.append('b')\nR += ['c']\nsetup(install_requires=R)", ["f:3", "f:2"]),
        (
            "py",
            "R = ['a']\nif x: R = ['b']\nsetup(install_requires=[R, 'c==' + v])",
            ["f:3", "f:3"],
        ),
    ],
)
def test_what_is_not_carried_is_named(kind, text, expected):
    assert sorted(str(line.place) for line in read(kind, text).left_out) == sorted(expected)


def test_other_files_and_folders_are_handed_back():
    declared = read("txt", "-c 'a b.txt'\n-e .[gpu]\nlib/x\n-e tool\na @ file:///C:/w%20x")
    assert [(i.path, i.constraint) for i in declared.includes] == [("a b.txt", True)]
    assert [local.path for local in declared.locals] == [".", "lib/x", "./tool", "C:/w x"]
    dynamic = "[tool.setuptools.dynamic]\ndependencies = {file = 'r.txt'}"
    assert read("toml", dynamic).includes[0].path == "r.txt"
    assert read("toml", POETRY + "a = {path = '../a b'}").locals[0].path == "../a b"
    assert read("cfg", "[options]\ninstall_requires = file: a, b").includes[1].path == "b"
    assert read("toml", "[tool.uv]\nconstraint-dependencies=['a<2']").dependencies[0].constraint


@pytest.mark.parametrize(
    ("kind", "text", "line"),
    [
        ("txt", "a\nnumpy=1.18", 2),
        ("txt", "a\n\nb; python_version", 3),
        ("txt", "a @ b", 1),
        ("txt", "a; os_name == '\x1b'", 1),
        ("txt", "a" * 3000, 1),
        ("yml", "name: a\ndependencies:\n- a\n b: [", 4),
        ("yml", "", 1),
        ("yml", "a: \x01", 1),
        ("yml", "dependencies: numpy", 1),
        ("yml", "dependencies:\n- [a]", 2),
        ("yml", "dependencies:\n- a\n- $(b)", 3),
        ("toml", "[project]\ndependencies = [", 2),
        ("toml", "[project]\ndependencies = 'a'", 2),
        ("toml", "[project]\nrequires-python = 'three'", 2),
        ("toml", "a = " + "[" * 5000, 1),
        ("toml", POETRY + "a = '^one'", 2),
        ("cfg", "install_requires = a", 1),
        ("cfg", "[options]\n\nnonsense", 3),
        ("py", "import os\nprint 'a'", 2),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_file_is_refused_with_its_line(kind, text, line):
    with pytest.raises(InputError, match=rf"^f:{line}: "):
        read(kind, text)


WORDS = """
a torch numpy python pip 1 1.2 0.0.* === == = >= < ~= ^ ~ || , ; @ + cu113 [ ] ( ) { } ' " # \\
-r -e -f --hash= git+ https:// me:hunter2@h/ file: ./ .whl #egg= ?t= :: : - os_name and
"""
PIECES = [*WORDS.split(), *" \n\t\x00\x1b\u00e9\u0663"]
FRAMES = {
    "txt": "{}",
    "list": "{}",
    "yml": "dependencies:\n- {}\n- pip:\n  - {}",
    "toml": "[project]\ndependencies = ['{}']\n" + POETRY + "a = '{}'",
    "cfg": "[options]\ninstall_requires = {}",
    "py": "setup(install_requires=['{}'], python_requires='{}')",
}
NOISE = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@settings(max_examples=150)
@given(st.sampled_from(sorted(FRAMES)), NOISE, NOISE)
def test_any_text_is_refused_or_read_as_plain_requirements(kind, one, other):
    try:
        declared = read(kind, FRAMES[kind].format(one, other))
    except InputError as error:
        assert re.match(r"f\b", error.message) and "://me:hunter2" not in error.message
        return
    for line in declared.dependencies:
        assert str(line).isprintable()
        assert not re.search(r"^-|://me:hunter2", str(line))
        if not (line.url or line.conda):
            assert Requirement(str(line)).specifier == line.versions
