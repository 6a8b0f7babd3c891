import os

import pytest

from relspace.runtime import cache
from relspace.runtime.cache import cached


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "relspace" / "inference"


@pytest.mark.parametrize("damage", [lambda _: b"", lambda kept: kept[:-1], lambda kept: b"x" + kept[1:]])
def test_an_entry_is_made_once_and_again_when_damaged(folder, damage):
    assert cached("key", lambda: b"first") == cached("key", lambda: b"second") == b"first"
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached("key", lambda: b"third") == cached("key", lambda: b"fourth") == b"third"


def test_the_entry_that_was_used_longest_ago_goes_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 250)
    for key in "ab":
        cached(key, lambda: bytes(100))
    (folder / "notes.bin").write_bytes(bytes(1000))
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    for key in "ac":
        cached(key, lambda: bytes(100))
    assert [len(cached(key, lambda: b"new")) for key in "acb"] == [100, 100, 3]
    assert (folder / "notes.bin").exists()


def test_a_cache_that_cannot_be_written_is_done_without(folder):
    folder.parent.write_text("a file")
    assert cached("key", lambda: b"made") == b"made"
