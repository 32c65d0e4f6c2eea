import subprocess
import sys
from pathlib import Path

import pytest
import tomli
from hypothesis import given
from hypothesis import strategies as st

from envfit.errors import InputError
from envfit.hardware.gpu_catalogue import catalogue
from envfit.hardware.gpu_mentions import find_gpus
from envfit.hardware.gpu_names import gpu_named, identify, parse_gpu
from envfit.matrices import load_matrix

CASES = tomli.loads(Path(__file__).with_name("names.toml").read_text("utf-8"))
GENERATOR = [sys.executable, Path(__file__).parents[2] / "scripts" / "refresh", "gpus"]


@pytest.mark.parametrize(("name", "capabilities"), CASES["typed"].items())
def test_typed_name(matrix, name, capabilities):
    if not capabilities:
        with pytest.raises(InputError):
            parse_gpu(name, matrix)
        return
    gpu = parse_gpu(name, matrix)
    assert " ".join(map(str, gpu.capabilities)) == capabilities
    if not gpu.capability:
        # A printed command can name it only by this.
        assert parse_gpu(gpu.name, matrix).capabilities == gpu.capabilities


@pytest.mark.parametrize(("text", "names"), CASES["text"].items())
def test_names_in_text(matrix, text, names):
    assert [text[start:end] for start, end, _ in find_gpus(text, matrix)] == names


@pytest.mark.parametrize(
    ("typed", "shown"),
    [("3090", "GeForce RTX 3090"), ("v100", "Tesla V100"), ("rtx 6000", "RTX 6000")],
)
def test_short_name_is_spelled_out_as_far_as_it_is_certain(matrix, typed, shown):
    assert parse_gpu(typed, matrix).name == shown


@pytest.mark.parametrize(
    ("typed", "hint"),
    [("RTX 3009", "GeForce RTX 3090"), ("4090 ti", "GeForce RTX 4090"), ("banana", "(8.6)")],
)
def test_unknown_name_gets_suggestions(matrix, typed, hint):
    with pytest.raises(InputError) as caught:
        parse_gpu(typed, matrix)
    assert hint in caught.value.hint


def test_every_card_is_found_by_its_id_its_name_and_its_cut_name(matrix):
    table = catalogue(matrix)
    named = [card for card in table.cards if card.name]
    assert len(named) > 500
    for card in named:
        capability = table.chips[card.chip]
        assert capability in matrix.architectures
        assert capability in gpu_named(card.name, matrix).capabilities, card
        assert capability in identify(card.name[:15] + "...", matrix).capabilities, card
        if card.pci_id:
            assert identify("", matrix, pci_id=card.pci_id).capability == capability


def test_data_centre_cards_are_told_from_others(matrix):
    names = ["T4", "A100", "H200", "GB200", "RTX A6000", "T400", "3090", "GB10"]
    assert [parse_gpu(name, matrix).data_centre for name in names] == [True] * 4 + [False] * 4


def test_overlay_adds_a_card_and_keeps_the_others(tmp_path):
    (tmp_path / "new.toml").write_text(
        'source = "its box"\n[[gpu]]\nchip = "GB202"\ncards = ["2bff: GeForce RTX 5099"]\n'
    )
    matrix = load_matrix(tmp_path)
    names = ("5099", "10de:2bff", "5090")
    assert {str(parse_gpu(name, matrix).capability) for name in names} == {"12.0"}


@given(st.lists(st.sampled_from([*CASES["typed"], " ", "-", "²", "٣"]) | st.text(max_size=4)))
def test_any_text_is_named_or_refused(matrix, parts):
    text = "".join(parts)
    assert all(gpu.capabilities for _, _, gpu in find_gpus(text, matrix))
    gpu = gpu_named(text, matrix)
    assert gpu is None or (gpu.capabilities and gpu.name.isprintable())


def test_generator_splits_merged_names_and_skips_what_is_no_gpu(tmp_path):
    (tmp_path / "pci.ids").write_text(
        "#\tVersion: 2026.01.01\n10de  NVIDIA Corporation\n"
        "\t0a20  GT216 [GeForce GT 220]\n"
        "\t1247  GF116M [GeForce GT 555M/635M]\n\t\t1043 212b  GeForce 620M\n"
        "\t1aef  GA102 High Definition Audio Controller\n"
        "\t2200  GA102\n\t2235  GA102GL [A40]\n"
        "\t2520  GA106M [GeForce RTX 3060 Mobile / Max-Q]\n"
        "10df  Emulex\n\t1234  GA102 [GeForce RTX 3090]\n"
    )
    written = subprocess.check_output([*GENERATOR, tmp_path / "pci.ids"], text=True)
    assert tomli.loads(written)["gpu"] == [
        {"chip": "GA102", "cards": ["2200:"], "data_centre": ["2235: A40"]},
        {"chip": "GA106", "cards": ["2520: GeForce RTX 3060 Laptop"]},
        {
            "chip": "GF116",
            "cards": ["1247: GeForce GT 555M", "1247: GeForce GT 635M", "GeForce 620M"],
        },
    ]
