import pytest

CARDS = {
    "v100": "--gpu V100 --driver 535.161.08",
    "t4": "--gpu T4 --driver 550.54.14",
    "a100": "--gpu A100 --driver 535.161.08",
    "old": "--gpu A100 --driver 470.82.01 --glibc 2.17",
    "4090": "--gpu 4090 --driver 580.65.06",
    "5090": "--gpu 5090 --driver 580.65.06",
    "laptop": "--gpu 4090 --driver 581.15 --platform win-64",
    "mac": "--gpu none --platform osx-arm64",
    "cpu": "--gpu none --platform linux-64",
}


@pytest.fixture
def check(envfit):
    """The JSON for one machine, with the exit code and the causes."""

    def run(target, machine, flags=""):
        result = envfit(f"check {target} {CARDS.get(machine, machine)} {flags} --json")
        assert "error" not in result.json, result.out
        (verdict,) = result.json["machines"]
        assert result.code == {True: 0, False: 1, None: 3}[verdict["fits"]]
        causes = [reason["cause"] for reason in verdict["reasons"]]
        answer = causes[0] if causes else "fits"
        return verdict | {"answer": answer, "fixes": result.json["fixes"]}

    return run
