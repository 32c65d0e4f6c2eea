"""AMD's kernels: bundles made by hand, bundles made by LLVM, and real wheels."""

import io
import re
import struct
import subprocess
import sys
import zipfile
import zlib
from collections import Counter

import pytest
import zstandard
from elftools.elf.elffile import ELFFile

from envfit.binaries.bundles import bundles
from envfit.binaries.source import Corrupt, Plain

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the tools are Linux's")
HOST = "host-x86_64-unknown-linux-gnu"


def plain(*archs, code=b"CCOB" * 50):
    ids = [HOST.encode(), *(f"hipv4-amdgcn-amd-amdhsa--{arch}".encode() for arch in archs)]
    start = 32 + sum(24 + len(one) for one in ids)
    entries = (struct.pack("<QQQ", start, len(code), len(one)) + one for one in ids)
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)) + b"".join(entries) + code


def compressed(data, version, method):
    body = zstandard.compress(data) if method else zlib.compress(data)
    sizes = {1: struct.pack("<I", len(data)), 2: struct.pack("<II", 24 + len(body), len(data))}
    size = sizes.get(version, struct.pack("<QQ", 32 + len(body), len(data)))
    return b"CCOB" + struct.pack("<HH", version, method) + size + bytes(8) + body


def read(data):
    return bundles(Plain(io.BytesIO(data), len(data)), range(len(data)))


def padded(*parts):
    return b"".join(part + bytes(-len(part) % 4096) for part in parts)


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("method", [0, 1])
def test_each_format(version, method):
    one, other = plain("gfx90a:xnack-", "gfx9-4-generic"), plain("gfx1100")
    found = read(padded(compressed(one, version, method), other, one))
    assert found == {frozenset({"gfx90a", "gfx9-4-generic"}): 2, frozenset({"gfx1100"}): 1}


@pytest.mark.parametrize(
    "data",
    [
        plain("gfx1100")[:60],
        plain("gfx1100")[:-10],
        b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", 1 << 60) + bytes(100),
        compressed(plain("gfx1100"), 9, 1),
        compressed(b"no bundle", 3, 1),
        compressed(plain("gfx1100"), 3, 1)[:32] + b"x" * 500,
    ],
    ids=range(6),
)
def test_damage_is_refused(data):
    with pytest.raises(Corrupt):
        read(data)


@pytest.fixture
def library(tmp_path):
    (tmp_path / "kernels").write_bytes(padded(plain("gfx906", "gfx10-3-generic")))
    source = '.section .hip_fatbin,"a"\n.incbin "kernels"\n'
    command = ["cc", "-shared", "-xassembler", "-", "-o", "libops.so"]
    subprocess.run(command, input=source, text=True, cwd=tmp_path, check=True)
    return "libops.so"


@pytest.mark.parametrize(
    ("gpu", "code", "cause"),
    [
        ("'RX 6600'", 0, None),
        ("gfx1100", 1, "gpu-too-new"),
        ("gfx900", 1, "gpu-too-old"),
        ("4090", 1, "wrong-vendor-build"),
    ],
)
def test_a_verdict_for_each_gpu(envfit, library, gpu, code, cause):
    result = envfit(f"inspect {library} --gpu {gpu} --json")
    assert result.json["targets"] == ["gfx906", "gfx10-3-generic"]
    assert (result.code, result.json["gpus"][0]["cause"]) == (code, cause)


def by_llvm(tool, section, folder):
    """The linker starts each bundle on a page, and the tool lists one at a time."""
    starts = [
        at for at in range(0, len(section), 4096) if section.startswith((b"CCOB", b"__CLA"), at)
    ]
    found = Counter()
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        if section.startswith(b"CCOB", start):  # it takes no padding after one of these
            end = start + int.from_bytes(section[start + 8 : start + 12], "little")
        (folder / "bundle").write_bytes(section[start:end])
        listed = subprocess.check_output([tool, "--list", "--type=o", "--input=bundle"], cwd=folder)
        found[frozenset(re.findall(r"amdhsa--([\w-]+)", listed.decode()))] += 1
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    "release", ["jax-rocm7-plugin==0.12.0", "jax-rocm7-plugin==0.9.2", "cupy-rocm-7-0==14.2.0"]
)
def test_real_wheels_agree_with_llvm(envfit, program, tmp_path, release):
    tool = program("clang-offload-bundler", "clang-tools>=21")
    tags = (f"--platform=manylinux{one}_x86_64" for one in ("_2_27", "_2_28", "2014"))
    download = ["download", "-q", "--no-deps", "--only-binary=:all:", "--python-version=3.12"]
    subprocess.run([sys.executable, "-m", "pip", *download, *tags, release], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    theirs = {}
    with zipfile.ZipFile(wheel) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".so")):
            section = ELFFile(io.BytesIO(archive.read(name))).get_section_by_name(".hip_fatbin")
            if section:
                theirs[name] = by_llvm(tool, section.data(), tmp_path)
    ours = {
        library["name"]: {frozenset(one["targets"]): one["count"] for one in library["bundles"]}
        for library in envfit("inspect --json", wheel).json["libraries"]
    }
    assert ours == theirs and theirs


@pytest.mark.slow
@pytest.mark.parametrize("version", ["", "2", "3"])
def test_what_llvm_writes(program, tmp_path, monkeypatch, version):
    tool = program("clang-offload-bundler", "clang-tools>=21")
    (tmp_path / "code").write_bytes(b"CCOB" + bytes(range(256)) * 4000)
    monkeypatch.setenv("COMPRESSED_BUNDLE_FORMAT_VERSION", version or "3")
    amd = "hipv4-amdgcn-amd-amdhsa"
    targets = f"--targets={HOST},{amd}--gfx942,{amd}--gfx1201"
    flags = ["--type=bc", targets, *["--input=code"] * 3, "--output=bundle"]
    subprocess.run([tool, *flags, *["--compress"] * bool(version)], cwd=tmp_path, check=True)
    data = (tmp_path / "bundle").read_bytes()
    assert data.startswith(b"CCOB") == bool(version)
    assert read(padded(data, data)) == {frozenset({"gfx942", "gfx1201"}): 2}
