"""Real libraries, linked against one release of a framework and laid beside another."""

import subprocess
import sys

import pytest

from envfit.binaries.linking import extensions

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="builds ELF libraries")


@pytest.fixture
def library(cc, tmp_path):
    def build(name, source, *needed):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        flags = ["-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-Wl,--no-as-needed"]
        command = [cc, *flags, "-o", path, "-xc", "-", "-xnone", *needed]
        subprocess.run(command, input=source, text=True, check=True)
        return path

    return build


@pytest.fixture
def obstacle(library, tmp_path, matrix):
    old = library("old/libc10.so", "void c10_check(void) {}")

    def find(framework, *needed):
        source = "void c10_check(void), PyErr_Clear(void); void f() { c10_check(); PyErr_Clear(); }"
        packages = {
            "torch": {"libc10.so": library("new/libc10.so", framework)},
            "op": {"_C.so": library("op/_C.so", source, old, *needed)},
            "other": {"x.so": library("other/x.so", "void absent(void); void g() { absent(); }")},
        }
        found = extensions(packages, tmp_path, matrix)
        assert list(found) == ["op"]
        return found["op"] and found["op"][1:3]

    return find


def test_beside_its_own_release_it_loads(obstacle):
    assert obstacle("void c10_check(void) {}") is None


def test_a_symbol_that_another_release_lacks_is_named(obstacle):
    assert obstacle("void c10_check2(void) {}") == ("symbol", "c10_check")


def test_another_cudas_runtime_is_named_and_the_driver_is_not(obstacle, library):
    driver, runtime = (library(f"gone/{name}", "") for name in ("libcuda.so.1", "libcudart.so.9.2"))
    assert obstacle("void c10_check(void) {}", driver) is None
    assert obstacle("void c10_check(void) {}", driver, runtime) == ("library", "libcudart.so.9.2")
