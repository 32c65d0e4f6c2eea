"""`envfit matrix`."""

import csv
import io

import click
import pytest

from envfit.api.grid import grid
from envfit.api.machines import machines
from envfit.api.solve import solve

WHERE = "--platform linux-64 --gpu 1080 --driver 535.161.08"


@pytest.fixture
def overlay(tmp_path):
    """A framework of its own, so that new rows in the matrices change no expected text."""
    builds = [
        ("1.0.0", "10.1", "sm_35 sm_50 sm_60 sm_70", "measured"),
        ("1.0.1", "10.1", "sm_37 sm_50 sm_60 sm_70", "measured"),
        ("1.0.2", "10.1", "sm_37 sm_50 sm_60 sm_70", "measured"),
        ("2.0.0", "13.0", "sm_75 sm_80 compute_80", "published"),
    ]
    text = 'framework = "ops"\nsource = "test"\n[[about]]\ntitle = "Ops"\nmodule = "ops"\n'
    text += '[[fault]]\nid = "f"\neffect = "jit"\ngpus = ">=10"\ncause = "gpu-too-new"\n'
    text += 'summary = "JIT fails."\n'
    for version, cuda, targets, evidence in builds:
        text += f'[[build]]\nversion = "{version}"\nvariant = "cu{cuda[:2]}"\ncuda = "{cuda}"\n'
        text += f'targets = "{targets}"\nevidence = "{evidence}"\nplatform = "linux-64"\n'
        text += 'released = 2020-01-01\npython = "3.10"\npip = ["ops=={version}"]\n'
    (tmp_path / "rows").mkdir()
    (tmp_path / "rows/ops.toml").write_text(text)
    return f"matrix -f ops --overlay rows {WHERE}"


def test_text_reads_without_colour(envfit, overlay):
    assert (
        envfit(overlay).out
        == """\
Ops on linux-64

                        Kepler  Max Pascal    Vol Tur Amp Ada Hop Bla  Rub  Bla
Release CUDA Driver     3.5 3.7 5.0 6.0 [6.1] 7.0 7.5 8.0 8.9 9.0 10.0 10.7 12.0
2.0.0~  13.0 580.65.06^ -   -   -   -   [-]   -   yes yes yes jit jit! jit! jit!
1.0.2   10.1 418.39     -   yes yes yes [yes] yes yes -   -   -   -    -    -
1.0.0   10.1 418.39     yes yes yes yes [yes] yes yes -   -   -   -    -    -

yes: native kernels. jit: compiled by the driver at first use. -: does not run.
A column also stands for later GPUs of its generation, up to the next column.
[ ]: this machine's GPU.
^: needs a newer driver than this machine's.
~: known from documentation; the others were read from the wheel.
! 2.0.0: JIT fails.
"""
    )


def test_colour_changes_no_text_and_obeys_no_color(overlay, tmp_path, monkeypatch):
    from click.testing import CliRunner

    from envfit.cli.matrix import command

    monkeypatch.chdir(tmp_path)
    coloured, plain = (
        CliRunner(env={"NO_COLOR": value}).invoke(command, overlay.split()[1:], color=True).output
        for value in (None, "1")
    )
    assert click.style("yes", fg="green", bold=False) in coloured
    assert click.unstyle(coloured) == plain


def test_csv_json_and_markdown_agree(envfit, overlay):
    rows = envfit(f"{overlay} --all --json").json["rows"]
    assert [row["version"] for row in rows] == ["2.0.0", "1.0.2", "1.0.1", "1.0.0"]
    assert [row["driver_fits"] for row in rows] == [False, True, True, True]
    table = list(csv.DictReader(io.StringIO(envfit(f"{overlay} --all --format csv").out)))
    for row, line in zip(rows, table, strict=True):
        assert row["support"] and row["support"].items() <= line.items()
        assert row["min_driver"] == line["min_driver"]
    assert table[0]["faults"].endswith("12.1: JIT fails.")
    lines = envfit(f"{overlay} --format markdown").out.splitlines()
    assert "| **Pascal [6.1]** |" in lines[2]
    assert lines[5].startswith("| 1.0.2 | 10.1 | 418.39 | - | yes | yes |")
    assert len({line.count("|") for line in lines[2:7]}) == 1


@pytest.mark.parametrize("spec", ["torch==1.3.1+cu101", "torch==2.4.1+cu118", "tensorflow==2.16.2"])
def test_a_cell_says_what_solve_says(spec, matrix):
    found = grid(spec, machines(gpus=["8.6"], platform="linux-64")[0], matrix=matrix)
    (row,) = found.rows
    for column, cell in zip(found.columns, row.cells, strict=True):
        machine = machines(gpus=[str(column.capability)], platform="linux-64")
        plans = solve(spec, machine, allow_jit=True, matrix=matrix).plans
        assert cell.support == (plans[0].gpus[0].support if plans else "none")


def test_a_jetson_and_an_unknown_gpu_get_columns_only_where_they_are(envfit):
    columns = envfit("matrix -f torch==2.6 --gpu 8.7 --gpu 15.0 --json").json["columns"]
    present = [(c["capability"], c["generation"]) for c in columns if c["present"]]
    assert present == [("8.7", "Ampere"), ("15.0", "Unknown")]
    assert "7.2" not in [column["capability"] for column in columns]


def test_a_build_without_cuda_has_no_driver_floor(envfit):
    result = envfit("matrix -f tensorflow-directml --gpu 3090 --platform win-64")
    assert " directml - " in result.out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("matrix", "Name a framework"),
        ("matrix torch", "envfit matrix --framework torch"),
        ("matrix -f torhc --gpu 8.6", "Did you mean torch?"),
        ("matrix -f jax --gpu 8.6 --platform win-64", "--platform linux-64"),
        ("matrix -f jax --format csv --json", "contradict"),
        ("matrix --json add torch==2.6.0", "go after 'add'"),
    ],
)
def test_bad_requests(envfit, line, message):
    result = envfit(line)
    assert result.code == 2
    assert message in result.err


def cells(result, capability):
    return {row["version"]: row["support"][capability] for row in result.json["rows"]}


def test_a_build_that_a_machines_driver_cannot_run_is_no_yes(envfit, overlay, tmp_path):
    line = overlay.replace("1080", "V100 --gpu A100")
    assert "| no |" in envfit(f"{line} --format markdown").out.splitlines()[4]
    assert cells(envfit(f"{line} --json"), "8.0")["2.0.0"] == "none"
    assert cells(envfit(f"{line} --json"), "8.9")["2.0.0"] == "native"
    (tmp_path / "nodes").write_text("a: NVIDIA A100, 525.60.13\nb: NVIDIA L40S, 580.65.06\n")
    row = envfit("matrix -f ops --overlay rows --machine nodes --json").json["rows"][0]
    assert (row["barred"], row["support"]["8.0"], row["support"]["8.9"]) == (
        ["8.0"],
        "none",
        "native",
    )


def test_thor_is_not_served_by_cuda_12(envfit):
    rows = envfit("matrix -f jax==0.11.2 --gpu 'NVIDIA Thor' --driver 580.65.06 --json").json[
        "rows"
    ]
    assert [(row["cuda"], row["support"]["11.0"], row["driver_fits"]) for row in rows] == [
        ("13.0", "native", True),
        ("12.9", "none", True),
    ]
