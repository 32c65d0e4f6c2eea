import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import Distribution
from pathlib import Path

import pytest
from uv import find_uv_bin

from envfit import onboard as write_onboarding
from envfit.formats import onboard

ROOT = Path(__file__).parent.parent.parent
ODD = '~it\'s \u2018a\u2019 $(touch ran) `touch ran` $PREFIX "\u00e9" \\'
COMMIT = "1" * 40


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        (None, "envfit==9.9"),
        ({"url": "file:///my%20tools/envfit", "dir_info": {}}, str(Path("/my tools/envfit"))),
        (
            {
                "url": "https://me:secret@git.example/e",
                "vcs_info": {"vcs": "git", "commit_id": COMMIT},
            },
            f"envfit @ git+https://git.example/e@{COMMIT}",
        ),
        (
            {"url": "https://files.example/e.whl", "archive_info": {"hashes": {"sha256": "ab"}}},
            "envfit @ https://files.example/e.whl#sha256=ab",
        ),
    ],
)
def test_the_source_is_the_one_that_the_installer_recorded(tmp_path, monkeypatch, origin, source):
    (tmp_path / "METADATA").write_text("Name: envfit\nVersion: 9.9\n")
    if origin:
        (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(onboard, "distribution", lambda name: Distribution.at(tmp_path))
    assert onboard.own_source() == source


def test_a_wheel_in_the_checkout_is_named_by_a_path_that_holds_anywhere(frozen, envfit):
    (frozen / "envfit.whl").touch()
    result = envfit("onboard --json --source", frozen / "envfit.whl").json
    assert (result["source"], result["warnings"]) == ("./envfit.whl", [])
    assert "other machines may not have" in envfit("onboard --json --source", ROOT).out


def test_nothing_unsafe_is_written_and_nothing_of_the_users_is_replaced(frozen, envfit):
    for flags in ("--source https://me:secret@git.example/e", "--prefix 'a\nb'", "--source=-r"):
        assert envfit(f"onboard {flags}").code == 2
    Path("setup.sh").write_text("mine\n")
    assert envfit("onboard").code == 2 and Path("setup.sh").read_text() == "mine\n"
    assert envfit("onboard --force").code == envfit("onboard").code == 0


@pytest.mark.slow
@pytest.mark.parametrize("prefix", [".envfit", ODD])
def test_shellcheck_finds_nothing(frozen, envfit, program, prefix):
    assert envfit("onboard --prefix", prefix).code == 0
    subprocess.run([program("shellcheck"), "setup.sh"], check=True)


# Lists what a script uses that differs between releases of PowerShell.
USES = """
$wrong = $null
$parser = [Management.Automation.Language.Parser]
$tree = $parser::ParseFile("$PWD/setup.ps1", [ref]$null, [ref]$wrong)
$nodes = $tree.FindAll({ $true }, $true)
$own = ($nodes | Where-Object { $_.GetType().Name -eq 'FunctionDefinitionAst' }).Name
$wrong.Message
foreach ($node in $nodes) {
    switch -Regex ($node.GetType().Name) {
        '^CommandAst' { $node.GetCommandName() | Where-Object { $_ -notin $own } }
        '^CommandParameterAst' { "-$($node.ParameterName)" }
        'Ternary|PipelineChain' { $_ }
        'Binary|Assignment' { "$($node.Operator)" | Where-Object { $_ -match 'Question' } }
        'Member|Index' { if ($node.NullConditional) { 'NullConditional' } }
        '^Variable' { "$node" | Where-Object { $_ -cmatch '^.(Is|PS)[A-Z]' } }
    }
}
"""
# Add a name here only once it is seen in the manual of Windows PowerShell 5.1.
IN_5_1 = """ForEach-Object Join-Path New-Object Out-Null Pop-Location Push-Location Remove-Item
Test-Path Write-Host -Force -LiteralPath -Recurse $PSScriptRoot"""


@pytest.mark.slow
def test_the_script_uses_only_what_windows_powershell_has(frozen, envfit, program):
    def uses():
        words = [program("pwsh", "powershell"), "-NoProfile", "-Command", USES]
        quiet = os.environ | {"POWERSHELL_TELEMETRY_OPTOUT": "1"}
        return set(subprocess.check_output(words, env=quiet, text=True).split())

    assert envfit("onboard --prefix", ODD).code == 0
    assert uses() == set(IN_5_1.split())
    Path("setup.ps1").write_text("$a = $IsWindows ? 1 : 2; $a ??= ${a}?.b; $a && $a")
    newer = "TernaryExpressionAst QuestionQuestionEquals NullConditional PipelineChainAst"
    assert uses() == {"$IsWindows", *newer.split()}


@pytest.mark.slow
@pytest.mark.parametrize(("shell", "only"), [("sh", "python3"), ("sh", "uv"), ("pwsh", "uv")])
def test_a_new_member_runs_one_script(envfit, program, tmp_path, shell, only):
    prefix = "\u2018our\u2019 $(touch ran) env"
    assert envfit("lock -f onnxruntime --gpu none").code == 0
    assert envfit(f"onboard --source {ROOT} --prefix", prefix).code == 0
    checkout, programs = tmp_path / "our [new] project", tmp_path / "bin"
    checkout.mkdir()
    for name in ("envfit.lock", *onboard.SCRIPTS):
        shutil.copy(name, checkout)

    programs.mkdir()
    for name in ("cat", "dirname", "mkdir", "rm", "sed", "tee", "uname"):
        (programs / name).symlink_to(shutil.which(name))
    python = Path(sys._base_executable).resolve()
    (programs / only).symlink_to(find_uv_bin() if only == "uv" else python)
    variables = os.environ | {
        "PATH": str(programs),
        "UV_PYTHON_SEARCH_PATH": str(python.parent),
        "UV_PYTHON_DOWNLOADS": "never",
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
    }
    if shell == "sh":
        command = [program("sh"), checkout / "setup.sh"]
    else:
        command = [program("pwsh", "powershell"), "-NoProfile", "-File", checkout / "setup.ps1"]

    def run(*words):
        done = subprocess.run([*command, *words], env=variables, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    report = checkout / "envfit-report.txt"
    code, said = run("--gpu", "RTX 4090")
    assert code == 1 and str(report) in said, said
    assert "envfit lock --add" in report.read_text() and '"platform"' in report.read_text()

    code, said = run("--cpu")
    assert code == 0 and "Fetching envfit" not in said and not report.exists(), said
    subprocess.run([checkout / prefix / "bin/python", "-c", "import onnxruntime"], check=True)
    assert "is up to date" in run("--cpu")[1]

    write_onboarding(checkout, prefix=f"x{ODD}x", source=str(ROOT))
    refusal = " ".join(run("--cpu", "--dry-run")[1].split())
    assert f" in {checkout}/x{ODD}x: the path has a quote" in refusal
    assert not list(tmp_path.glob("**/ran"))
