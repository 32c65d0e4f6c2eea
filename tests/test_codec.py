import copy
import json
from pathlib import Path
from typing import NamedTuple

import pytest
import tomli
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from envfit import codec
from envfit.environments.receipt import Receipt
from envfit.errors import InputError
from envfit.locks.text import dumps, read_lock
from envfit.model.fields import Name
from envfit.model.platforms import Platform
from envfit.model.stack import Variables

FROZEN = Path(__file__).parent / "frozen/format-1"


class Node(NamedTuple):
    name: Name
    platform: Platform = "linux-64"
    glibc: Version | None = None
    cards: int = 0
    spare: bool = False
    notes: tuple[str, ...] = ()
    env: Variables = ()


class Rack(NamedTuple):
    nodes: tuple[Node, ...]


def test_annotations_are_the_schema():
    row = {"name": "a", "glibc": "2.28", "notes": ["x"], "env": {"A": "1"}}
    node = Node("a", glibc=Version("2.28"), notes=("x",), env=(("A", "1"),))
    assert codec.read(Rack, {"nodes": [row]}) == Rack((node,))


@pytest.mark.parametrize(
    ("key", "value", "says"),
    [
        ("name", "-a", "'-a' is not like a lower-case name"),
        ("platform", ["wsl"], "is not one of linux-64"),
        ("glibc", 2.3, "expected text in quotes, found 2.3"),
        ("cards", True, "expected a whole number"),
        ("spare", "false", "expected true or false"),
        ("notes", "abc", "expected a list"),
        ("notes", ["a\x1b[2J"], "control character"),
        ("env", [["A", "1"]], "expected a table"),
        ("env", {"A B": "1"}, "is not like XLA_FLAGS"),
        ("env", {"A": "1\n"}, "line break"),
    ],
)
def test_a_mistake_is_named_by_row_and_key(key, value, says):
    with pytest.raises(codec.Invalid) as caught:
        codec.read(Rack, {"nodes": [{"name": "a"}, {"name": "b", key: value}]})
    assert str(caught.value).startswith(f"key 'nodes': row 2: key '{key}': ")
    assert says in str(caught.value)


def test_an_unknown_key_is_passed_over_unless_strict():
    data = {"nodes": [{"name": "a", "card": 2}]}
    assert codec.read(Rack, data) == Rack((Node("a"),))
    with pytest.raises(codec.Invalid, match="row 1: unknown key 'card'") as caught:
        codec.read(Rack, data, strict=True)
    assert caught.value.hint == "Did you mean cards?"


def test_part_of_a_value_takes_none_of_its_other_keys():
    part = codec.table(codec.keys_of(Node, ["name", "cards"]))
    assert codec.read(part, {"name": "a", "env": "unchecked"}) == {"name": "a"}


def test_a_receipt_may_name_any_path(tmp_path):
    (tmp_path / "conda-meta").mkdir()
    odd = "a\t\udcff"
    stored = json.loads((FROZEN / "environment/envfit.json").read_text())
    stored |= {"prefix": odd, "entries": [odd], "files": {odd: ""}, "unrecorded": [odd]}
    (tmp_path / "envfit.json").write_text(json.dumps(stored))
    assert Receipt.read(tmp_path).prefix == odd


LOCK = tomli.loads((FROZEN / "envfit.lock").read_text())


@settings(max_examples=30)
@given(st.data(), st.sampled_from([1, -1, 1.5, True, "", "-x", "a\n", [], [1], [{}], {"a": 1}]))
def test_a_lock_with_any_value_changed_is_read_or_refused(tmp_path_factory, data, value):
    document = inner = copy.deepcopy(LOCK)
    while isinstance(inner, dict | list) and inner:
        outer = inner
        key = data.draw(st.sampled_from(list(outer) if type(outer) is dict else range(len(outer))))
        inner = outer[key] if data.draw(st.integers(0, 5)) < 5 else None
    outer[key] = value
    path = tmp_path_factory.mktemp("lock") / "envfit.lock"
    path.write_text(tomli_w.dumps(document))
    try:
        lock = read_lock(path)
    except InputError as error:
        assert str(path) in error.message
    else:
        path.write_text(dumps(lock))
        assert dumps(read_lock(path)) == dumps(lock)
