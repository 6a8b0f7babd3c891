import os
import shutil
from itertools import count
from pathlib import Path

import pytest

import relspace
from relspace.model.folder.stored import load_model
from relspace.retrieval import encoding, layout, plan
from relspace.retrieval.building import IndexWriter
from relspace.retrieval.keys import Filter
from tests.searching import build, sentences, spread_model

NEW = sentences(100, seed=2)


def change(folder, verb, *arguments):
    with layout.sole_writer(folder):
        writer = IndexWriter(folder)
        getattr(writer, verb)(*arguments)
    return writer.changes


def ids(folder):
    return sorted(hit["id"] for hit in relspace.open_index(folder).search(NEW[0], 10**6))


def finds_themselves(folder, instances):
    answers = relspace.open_index(folder).search_many(instances, 1)
    return [hits[0]["text"] for hits in answers] == [each.text for each in instances]


def interrupted(instances, after):
    yield from instances[:after]
    raise KeyboardInterrupt


def test_added_rows_are_found_and_not_added_twice(either_index):
    before = ids(either_index)
    assert change(either_index, "add", NEW[:60]).added == 60
    changes = change(either_index, "add", NEW)
    assert (changes.added, changes.already_there) == (40, 60)
    assert ids(either_index) == sorted(before + [each.id for each in NEW])
    assert finds_themselves(either_index, NEW)


def test_removed_rows_are_gone_from_results_filters_and_disk(either_index, rows):
    kept = [row for row in rows[: len(ids(either_index))] if row.labels != ("x",)]
    change(either_index, "remove", Filter.of(label="x"))
    assert ids(either_index) == sorted(row.id for row in kept)
    assert finds_themselves(either_index, kept[-100:])
    hits = relspace.open_index(either_index).search(NEW[0], 1000, label=["rare", "x"])
    assert sorted(hit["id"] for hit in hits) == sorted(row.id for row in kept if row.labels == ("rare",))
    assert not any(b'"relation":"x"' in path.read_bytes() for path in either_index.glob("rows-*/*"))
    change(either_index, "add", NEW)
    assert finds_themselves(either_index, NEW + kept[:50])


def test_an_index_can_be_emptied_and_filled_again(either_index):
    change(either_index, "remove", Filter.of(type="PER"))
    assert relspace.open_index(either_index).search("born in") == []
    change(either_index, "add", NEW)
    assert len(ids(either_index)) == len(NEW)


def test_a_growing_index_becomes_compressed(exact_index, rows, tmp_path):
    change(folder := shutil.copytree(exact_index, tmp_path / "index"), "add", rows[:2500])
    assert "IVF" in relspace.open_index(folder).summary()["kind"]
    assert finds_themselves(folder, rows[250:350])


def test_an_open_index_outlives_changes_and_can_catch_up(either_index):
    index = relspace.open_index(either_index)
    before = index.search(NEW[0], label="x")
    assert index.reopened() is index
    change(either_index, "remove", Filter.of(label="x"))
    assert index.search(NEW[0], label="x") == before
    newer = index.reopened()
    assert newer.search(NEW[0], label="x") == [] and newer.model is index.model


def test_an_interrupted_build_resumes(encoder, rows, exact_index, tmp_path, monkeypatch):
    monkeypatch.setitem(encoding.BATCH_ROWS, "cpu", 50)
    with pytest.raises(KeyboardInterrupt):
        build(tmp_path, encoder, interrupted(rows, 170))
    with pytest.raises(relspace.UserError, match="unfinished"):
        relspace.open_index(tmp_path)
    vectors = next(tmp_path.glob("rows-*/vectors.bin"))
    os.truncate(vectors, vectors.stat().st_size - 1)  # a torn write
    encoded, encode = [], encoding.Encoding.encode
    monkeypatch.setattr(
        encoding.Encoding, "encode", lambda self, rows: encoded.extend(rows) or encode(self, rows)
    )
    assert build(tmp_path, encoder, rows[:300]).resumed >= 149 and len(encoded) <= 151
    assert ids(tmp_path) == ids(exact_index) and finds_themselves(tmp_path, rows[:300])


def test_resuming_uses_no_vector_of_other_rows_or_another_encoder(
    encoder, tiny_bert, rows, tmp_path, monkeypatch
):
    monkeypatch.setitem(encoding.BATCH_ROWS, "cpu", 50)
    other = spread_model(tiny_bert, tmp_path / "other", scale=10)
    for name, model, resumed in (("a", encoder, 20), ("b", other, 0)):
        with pytest.raises(KeyboardInterrupt):
            build(tmp_path / name, encoder, interrupted(rows, 170))
        assert build(tmp_path / name, model, rows[:20] + NEW).resumed == resumed
        assert len(ids(tmp_path / name)) == 120 and finds_themselves(tmp_path / name, rows[:20] + NEW)


@pytest.mark.parametrize("verb", ["add", "remove", "build"])
def test_a_kill_at_any_step_leaves_the_old_index_or_the_new(
    either_index, encoder, tmp_path, monkeypatch, verb
):
    """A copy of the folder, taken before each step that makes something last, is what a kill would leave."""
    arguments = {"add": [NEW[:20]], "remove": [Filter.of(id="0-7")], "build": [load_model(encoder), NEW]}[
        verb
    ]
    old, numbers = ids(either_index), count()

    def copying_first(step):
        def copied(*given, **options):
            shutil.copytree(either_index, tmp_path / f"killed-{next(numbers)}")
            return step(*given, **options)

        return copied

    with monkeypatch.context() as patch:
        for owner, name in ((os, "truncate"), (Path, "replace"), (Path, "unlink"), (shutil, "rmtree")):
            patch.setattr(owner, name, copying_first(getattr(owner, name)))
        change(either_index, verb, *arguments)
    new, seen = ids(either_index), []
    for folder in tmp_path.glob("killed-*"):
        seen.append(ids(folder))
        change(folder, verb, *arguments)
        assert ids(folder) == new
    assert old in seen and new in seen and all(each in (old, new) for each in seen)


def test_a_second_writer_is_refused(either_index):
    with layout.sole_writer(either_index), pytest.raises(relspace.UserError, match="another job"):
        change(either_index, "add", NEW)


def test_another_encoder_of_the_same_width_cannot_add(either_index, encoder, tiny_bert):
    with pytest.raises(relspace.UserError, match="not the encoder"):
        change(either_index, "add", NEW, str(tiny_bert))
    assert change(either_index, "add", NEW[:5], str(encoder)).added == 5


def test_the_plan_follows_size_and_budget(monkeypatch):
    monkeypatch.undo()
    assert plan.choose_plan(20_000, 1536, 2**30) is None
    assert plan.choose_plan(20_000, 1536, 2**26).refine_bits == 4
    for dimension in (256, 1536):
        assert plan.choose_plan(10**6, dimension, 2**40).memory(10**6, dimension) < 10**6 * dimension
    assert plan.choose_plan(10**6, 1536, plan.parse_size("200 MB")).refine_bits == 0
    with pytest.raises(relspace.UserError, match="raise memory"):
        plan.choose_plan(10**6, 1536, plan.parse_size("1m"))
