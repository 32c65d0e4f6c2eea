"""The companions and APIs agree with the releases that they speak of."""

from packaging.requirements import Requirement

from envfit.matrices import companions
from envfit.matrices.tables.projects import API, COMPANION, NEEDS


def test_a_companion_meets_its_frameworks_own_requirement(matrix):
    checked = 0
    for companion in matrix.rows(COMPANION):
        builds = {
            b.version: b for b in matrix.builds(companion.framework) if b.platform == "linux-64"
        }
        for row in matrix.rows(NEEDS, companion.framework):
            for needed in (Requirement(t) for t in row.requires if t.startswith(companion.name)):
                if needed.name == companion.name:
                    best = companions.matching(companion, builds[row.version])[0]
                    assert not best.is_disjoint(needed.specifier), (companion.name, row.version)
                    checked += 1
    assert checked > 50


def test_every_release_of_torch_has_its_torchvision(matrix):
    (torchvision,) = (row for row in matrix.rows(COMPANION) if row.name == "torchvision")
    builds = [build for build in matrix.builds("torch") if build.platform == "linux-64"]
    assert builds and all(companions.matching(torchvision, build) for build in builds)


def test_a_name_belongs_to_one_api(matrix):
    names = [name for api in matrix.rows(API) for name in api.watched]
    assert len(names) == len(set(names)) > 0
