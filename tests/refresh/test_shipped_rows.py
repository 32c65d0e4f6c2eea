"""What must hold for the frameworks' rows, whoever wrote them."""

import re

import pytest

from envfit.matrices import Matrix
from envfit.matrices.tables.frameworks import PYTHON
from envfit.matrices.tables.wheels import DECLARATION, SERIES
from envfit.measure.rows import served
from envfit.model.versions import Pin, canonical_name

MATRIX = Matrix()
each_framework = pytest.mark.parametrize("framework", MATRIX.frameworks)


def frameworks(having):
    """Those that a test has something to say of."""
    return pytest.mark.parametrize("framework", [f for f in MATRIX.frameworks if having(f)])


@frameworks(lambda name: any(b.evidence == "measured" for b in MATRIX.builds(name)))
def test_a_measured_row_agrees_with_what_its_build_declares_or_says_why(matrix, framework):
    declares = any(row.fact == "targets" for row in matrix.rows(DECLARATION, framework))
    for build in matrix.builds(framework):
        if build.evidence == "measured":
            assert re.fullmatch(r"[0-9a-f]{64}", build.sha256)
            assert f"-{build.version}" in build.file
            if declares and not build.remark:
                assert served(build.targets, matrix).keys() == served(build.declared, matrix).keys()


@each_framework
def test_a_build_installs_its_own_framework_at_its_own_version(matrix, framework):
    pythons = {row.version for row in matrix.rows(PYTHON)}
    assert matrix.builds(framework)
    for build in matrix.builds(framework):
        package = canonical_name(re.match(r"[\w-]+", build.pip[0])[0])
        assert package in matrix.frameworks[framework].packages
        assert "{version}" in build.pip[0]
        assert pythons & {*build.python}
        if build.index:
            assert matrix.index(build.index)
            assert build.pages or "{index}" in build.pip[0]


@each_framework
def test_a_builds_cuda_and_cudnn_are_those_that_it_installs(matrix, framework):
    for build in matrix.builds(framework):
        supplied = dict(spec.split("=") for spec in build.conda if not build.from_conda)
        assert supplied.get("cudatoolkit", str(build.cuda)) == str(build.cuda)
        assert supplied.get("cudnn", str(build.cudnn)) == str(build.cudnn)
        for pin in build.requires:
            if major := re.search(r"-cu(\d\d)$", pin.name):
                assert int(major[1]) == build.cuda.major
            if pin.name.startswith("nvidia-cudnn"):
                line = Pin(pin.name, f"=={build.cudnn}.*")
                assert not pin.specifier.is_disjoint(line.specifier), build


@frameworks(lambda name: MATRIX.rows(SERIES, name))
def test_a_series_has_a_build_to_follow(matrix, framework):
    homes = {(build.platform, build.index) for build in matrix.builds(framework)}
    assert {(series.platform, series.index) for series in matrix.rows(SERIES, framework)} <= homes
