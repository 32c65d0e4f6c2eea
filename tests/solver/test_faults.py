"""A release with a known bug is passed over where the bug shows, and only there."""

from dataclasses import replace

import pytest
from packaging.version import Version

import envfit as api


def chosen(wanted, gpu="3090", platform="linux-64", glibc=None):
    (machine,) = api.machines(gpus=[gpu], driver="570.86.10", platform=platform)
    (plan,) = api.solve(wanted, replace(machine, glibc=glibc and Version(glibc))).plans
    return f"{plan.builds[0].version}+{plan.builds[0].variant}"


@pytest.mark.parametrize(
    ("wanted", "where", "there", "elsewhere"),
    [
        ("torch<=2.4.0", {"platform": "win-64"}, "2.3.1+", "2.4.0+"),
        ("torch<=2.3.0", {"platform": "win-64"}, "2.2.2+", "2.3.0+"),
        ("torch==1.13.1", {"gpu": "4090"}, "1.13.1+cu116", "1.13.1+cu117"),
        ("torch<1.13", {"glibc": "2.41"}, "1.9.1+", "1.12.1+"),
    ],
)
def test_a_bug_moves_the_choice_only_where_it_shows(wanted, where, there, elsewhere):
    assert chosen(wanted, **where).startswith(there)
    assert chosen(wanted).startswith(elsewhere)


def test_an_unknown_glibc_is_not_taken_for_a_new_one():
    assert chosen("torch<1.13") == chosen("torch<1.13", glibc="2.36")
