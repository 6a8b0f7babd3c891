import os
import shutil

import pytest

import relspace
from relspace.retrieval import layout
from tests.searching import build, sentences, spread_model

FILES = [
    "index.json",
    "rows-*/vectors.bin",
    "rows-*/records.jsonl",
    "rows-*/keys.bin",
    "search-*/index.faiss",
]
FILES += ["model-*/model.safetensors", "model-*/tokenizer.json"]


@pytest.fixture
def index(compressed_index, tmp_path):
    return shutil.copytree(compressed_index, tmp_path / "index")


@pytest.fixture(scope="module")
def other_index(tiny_bert, rows, tmp_path_factory):
    """The same rows in reverse, by an encoder of the same width: every file has the same size."""
    folder = tmp_path_factory.mktemp("other")
    build(folder / "index", spread_model(tiny_bert, folder / "model", scale=10), rows[::-1], 600_000)
    return folder / "index"


def read_everything(folder):
    return relspace.open_index(folder).search("born in", 10**6, type="PER")


def test_the_folder_can_be_moved_away_from_its_model(tiny_bert, tmp_path):
    build(tmp_path / "here", spread_model(tiny_bert, tmp_path / "model"), sentences(20))
    before = read_everything(tmp_path / "here")
    shutil.rmtree(tmp_path / "model")
    assert read_everything((tmp_path / "here").rename(tmp_path / "dört yer")) == before


@pytest.mark.parametrize("pattern", FILES)
def test_a_truncated_or_missing_file_is_refused_at_opening(index, pattern):
    path = next(index.glob(pattern))
    for harm in (lambda: os.truncate(path, path.stat().st_size - 3), path.unlink):
        harm()
        with pytest.raises(relspace.UserError, match=path.name):
            relspace.open_index(index)


@pytest.mark.parametrize("pattern", FILES)
def test_a_flipped_bit_is_refused_when_it_is_read(index, pattern):
    path = next(index.glob(pattern))
    content = bytearray(path.read_bytes())
    content[len(content) // 2 + content[len(content) // 2 :].index(b"1")] ^= 2
    path.write_bytes(content)
    with pytest.raises(relspace.UserError, match=path.name):
        read_everything(index)


@pytest.mark.parametrize("pattern", FILES[1:-1])
def test_a_file_of_another_index_is_refused(index, other_index, pattern):
    path = shutil.copy(next(other_index.glob(pattern)), next(index.glob(pattern)))
    with pytest.raises(relspace.UserError, match=path.name):
        read_everything(index)


def test_a_file_truncated_after_opening_is_refused(index):
    opened = relspace.open_index(index)
    os.truncate(next(index.glob("rows-*/vectors.bin")), 100)
    with pytest.raises(relspace.UserError, match=r"vectors\.bin"):
        opened.search("born in")


def test_opening_follows_a_writer_that_clears_the_version_away(index, encoder, monkeypatch):
    read = layout.read_index_manifest

    def overtaken(folder):
        monkeypatch.setattr(layout, "read_index_manifest", read)
        manifest = read(folder)
        build(folder, encoder, sentences(5))
        return manifest

    monkeypatch.setattr(layout, "read_index_manifest", overtaken)
    assert len(relspace.open_index(index)) == 5
