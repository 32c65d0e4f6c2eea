"""Reading fat binaries out of libraries and wheels, sound or damaged."""

import io
import random
import struct
import tracemalloc
import zipfile

import fatbins
import pytest
from fatbins import dll, elf, fatbin, library, wheel
from hypothesis import given, settings
from hypothesis import strategies as st

from envfit.api.inspect import inspect
from envfit.binaries import fatbin as reader
from envfit.binaries import names
from envfit.binaries import wheel as wheels
from envfit.binaries.library import read_binary
from envfit.binaries.members import open_member
from envfit.binaries.source import Plain
from envfit.errors import InputError

KERNELS = fatbin("sm_70 sm_80")


def read(data, name="ops.so"):
    return read_binary(name, Plain(io.BytesIO(data), len(data)))


def words(items):
    return " ".join(map(str, items))


def patched(data, offset, layout, value):
    return data[:offset] + struct.pack(layout, value) + data[offset + struct.calcsize(layout) :]


@pytest.mark.parametrize("container", [elf, dll, bytes])
def test_groups_have_their_targets_suffixes_and_ptx(container):
    wide = fatbin("compute_90a sm_100f sm_75 sm_90a", ptx=(8, 7))
    first, second = read(container(wide + KERNELS + bytes(8) + wide)).groups
    assert words(first.targets) == "sm_75 sm_90a sm_100f compute_90a"
    assert (str(first.ptx), first.count, first.size) == ("8.7", 2, 2 * len(wide))
    assert (words(second.targets), second.ptx, second.count) == ("sm_70 sm_80", None, 1)


def test_only_cuda_libraries_are_needs():
    found = read(elf(needs=["libcurl.so.4", "libcudnn.so.8", "libcuda_ops.so", "libcuda.so.1"]))
    assert (found.needs, found.platform) == (("libcuda.so.1", "libcudnn.so.8"), "linux-64")
    found = read(dll(needs=["KERNEL32.dll", "cudart64_110.dll"], delayed=["nvcuda.dll"]))
    assert (found.needs, found.platform) == (("cudart64_110.dll", "nvcuda.dll"), "win-64")
    assert read(elf(needs=["libc.so.6"])) is None


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("torch/lib/libcudart-1b201d85.so.10.1", "cudart 10.1"),
        ("libcudnn_ops_infer.so.8.9.2", "cudnn 8.9"),
        ("cudart64_110.dll", "cudart 11.0"),
        ("cudart64_92.dll", "cudart 9.2"),
        ("cublasLt64_12.DLL", "cublas 12.0"),
        ("cudnn64_7.dll", "cudnn 7.0"),
        ("libcufft.so.11", ""),
    ],
)
def test_versions_in_file_names(path, expected):
    assert words(names.versioned(path) or ()) == expected


def test_kernels_among_constants_are_found_wherever_a_search_window_ends():
    for padding in [*range(500, 516), *range(4596, 4612)]:
        assert words(read(elf(constants=bytes(padding) + KERNELS)).holds) == "sm_70 sm_80"


def test_targets_outside_the_compilers_section_are_listed_apart():
    found = read(elf(KERNELS, constants=KERNELS + fatbin("sm_80 sm_90"))).to_json()
    assert (found["targets"], found["embedded_targets"]) == (["sm_70", "sm_80"], ["sm_90"])
    assert [(group["count"], group["embedded"]) for group in found["groups"]] == [(2, 1), (1, 1)]


def test_a_signature_in_a_compilers_code_is_no_damage():
    found = read(elf(KERNELS, constants=reader.SIGNATURE + b"\xff" * 40))
    assert [group.count for group in found.groups] == [1]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 3_100_000), st.integers(0, 400_000)), max_size=6))
def test_a_compressed_member_reads_like_its_bytes_in_any_order(archive, reads):
    data, packed = archive
    file = io.BytesIO(packed)
    member = zipfile.ZipFile(file).getinfo("big.so")
    steps = []
    with open_member(file, len(packed), member, steps.append) as source:
        for offset, length in reads:
            assert source.read(offset, length) == data[offset : offset + length]
    assert sum(steps) == len(data)


@pytest.fixture(scope="module")
def archive():
    noise = random.Random(0)
    data = b"".join(noise.randbytes(500) + bytes(2500) for _ in range(1000))
    return data, wheel({"big.so": data})


def test_a_wheel_is_read_in_far_less_memory_than_its_library(tmp_path, matrix):
    path = tmp_path / "ops.whl"
    path.write_bytes(wheel({"ops.so": elf(fatbin("sm_80", payload=20_000_000))}))
    tracemalloc.start()
    package = wheels.read_wheel(path, matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert words(package.targets) == "sm_80"
    assert peak < 5_000_000


SOUND = wheel({"ops.so": library("sm_70 sm_80")})
STORED = wheel({"ops.so": library("sm_70 sm_80")}, method=zipfile.ZIP_STORED)
ENTRY = SOUND.index(b"PK\1\2")
DAMAGED = {
    "empty": (b"", "is empty"),
    "text": (b"MZ is how this line starts\n", "not a wheel, nor"),
    "cut wheel": (SOUND[:-30], "cut short"),
    "cut library": (elf(KERNELS)[:400], "shorter than its headers say"),
    "cut DLL": (dll(KERNELS)[:-9], "shorter than its headers say"),
    "cut library in a wheel": (wheel({"a.so": elf(KERNELS)[:400]}), "a.so in target"),
    "huge fat binary": (elf(patched(KERNELS, 8, "<Q", 2**63)), "claims more bytes"),
    "bare huge fat binary": (patched(KERNELS, 8, "<Q", 2**40), "claims more bytes"),
    "huge entry": (dll(patched(KERNELS, 24, "<Q", 2**64 - 1)), "impossible size"),
    "entry of no size": (elf(KERNELS[:20] + bytes(12) + KERNELS[32:]), "impossible size"),
    "half an entry": (elf(patched(KERNELS, 8, "<Q", 140)), "middle of an entry"),
    "architecture": (elf(patched(KERNELS, 44, "<I", 2**31)), "impossible architecture"),
    "too many targets": (elf(fatbin(words(f"sm_{n}" for n in range(10, 200)))), "more targets"),
    "too many kinds": (elf(constants=(reader.SIGNATURE + b"\xff" * 8) * 1001), "limit of 1,000"),
    "checksum": (patched(SOUND, ENTRY + 16, "<I", 7), "checksum"),
    "stored checksum": (patched(STORED, 350, "<B", 7), "checksum"),
    "deflate": (patched(SOUND, 36, "<B", 0xFF), "damaged"),
    "longer than stated": (patched(SOUND, ENTRY + 24, "<I", 100), "decompresses to more"),
    "shorter than stated": (patched(SOUND, ENTRY + 24, "<I", 9000), "ends before"),
    "bomb": (patched(SOUND, ENTRY + 24, "<I", 4 * 10**9), "100 times the wheel's size"),
    "misplaced": (patched(SOUND, ENTRY + 42, "<I", 3), "not where the archive says"),
    "encrypted": (patched(SOUND, ENTRY + 8, "<H", 1), "encrypted"),
}


@pytest.mark.parametrize(("data", "message"), DAMAGED.values(), ids=DAMAGED)
def test_damage_is_refused_with_its_cause(data, message, tmp_path, matrix):
    (tmp_path / "target").write_bytes(data)
    with pytest.raises(InputError, match=message):
        inspect(tmp_path / "target", [], matrix=matrix)


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (wheels, "MEMBER_LIMIT", "ops.so it unpacks"),
        (wheels, "DIRECTORY_LIMIT", "list of files"),
        (reader, "ENTRY_LIMIT", "100 fat binary entries"),
    ],
)
def test_limits(module, limit, message, tmp_path, matrix, monkeypatch):
    monkeypatch.setattr(module, limit, 100)
    (tmp_path / "ops.whl").write_bytes(wheel({"ops.so": elf(KERNELS * 40)}))
    with pytest.raises(InputError, match=message):
        inspect(tmp_path / "ops.whl", [], matrix=matrix)


@settings(max_examples=120)
@given(
    st.sampled_from(fatbins.seeds()),
    st.lists(st.tuples(st.floats(0, 1), st.binary(min_size=1, max_size=8)), max_size=4),
)
def test_any_edit_gives_a_result_or_a_refusal(tmp_path_factory, matrix, seed, edits):
    data = bytearray(seed)
    for place, text in edits:
        start = int(place * len(data))
        data[start : start + len(text)] = text
    path = tmp_path_factory.getbasetemp() / "edited"
    path.write_bytes(data)
    try:
        libraries = inspect(path, [], matrix=matrix).to_json()["libraries"]
    except InputError as error:
        assert data != seed and "edited" in error.message
        return
    assert libraries or data != seed
    for found in libraries:
        assert sum(group["bytes"] for group in found["groups"]) <= max(len(data), 2000)
