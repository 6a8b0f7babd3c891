import json
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest

from relspace.apps.cli import main
from relspace.data import reading
from relspace.errors import UserError
from relspace.pretrain.corpus import grouping, prepare
from relspace.pretrain.corpus.stored import Corpus
from relspace.runtime.ray_session import ray_session
from tests.pretrain.corpora import linked_facts, make_corpus, write_facts


def rows_by_relation(corpus):
    groups = np.split(corpus.arrays["by_relation"], np.cumsum(list(corpus.relations.values()))[:-1])
    return {label: sorted(rows.tolist()) for label, rows in zip(corpus.relations, groups, strict=True)}


def sentences_of(corpus):
    tokens = corpus.sentences.tokens
    return [(tokens[row[0] : row[5]].tolist(), (row - row[0]).tolist()) for row in corpus.sentences.cuts]


def test_what_is_left_out_is_counted(model, tmp_path, capsys):
    facts = [("a", "b", "x")] * 4 + [
        ("c", "d", "y"),
        ("e", "f", ["x", "y"]),
        ("g", "G", "x"),
        ("h", "i", "NA"),
    ]
    data = write_facts(tmp_path / "data.jsonl", facts)
    words = ["--data", data, "--model", model, "--out", tmp_path / "corpus", "--max-per-pair", 3, "--json"]
    assert main(["prepare", *map(str, words)]) == 0

    told = json.loads(capsys.readouterr().out)
    assert told["left_out"] == {"equal names": 1, "over the cap": 1}
    assert (told["instances"], told["without_relation"]) == (7, 1)
    assert rows_by_relation(Corpus(tmp_path / "corpus")) == {"x": [0, 1, 2, 5], "y": [4, 6]}


def test_exclusions_remove_pairs_and_on_request_relations(model, tmp_path):
    facts = [(f"h{i}", f"t{i}", "xyz"[i % 3]) for i in range(12)]
    data = write_facts(tmp_path / "data.jsonl", facts)
    held_out = write_facts(tmp_path / "test.jsonl", [("h0", "t0", "x"), ("t4", "h4", "x")])

    pairs = make_corpus([data], model, tmp_path / "pairs", exclude=(held_out,))
    relations = make_corpus([data], model, tmp_path / "relations", exclude_relations=(held_out,))

    assert pairs.relations == {"x": 3, "y": 3, "z": 4}
    assert pairs.manifest["left_out"] == {"excluded sentence": 1, "excluded entity pair": 1}
    assert pairs.provenance()["inputs"]["exclude"][0]["name"] == "test.jsonl"
    assert relations.relations == {"y": 3, "z": 4}
    with pytest.raises(UserError, match="already tokenised"):
        make_corpus([pairs.folder], model, tmp_path / "again", exclude=(held_out,))


def test_small_buckets_give_the_same_groups(model, tmp_path, monkeypatch):
    facts = linked_facts()
    data = write_facts(tmp_path / "data.jsonl", facts)
    whole = make_corpus([data], model, tmp_path / "whole")
    monkeypatch.setattr(grouping, "ROWS_IN_MEMORY", 7)
    bucketed = make_corpus([data], model, tmp_path / "bucketed")

    expected = {
        label: [i for i, fact in enumerate(facts) if fact[2] == label] for label in ("r0", "r1", "r2")
    }
    for corpus in (whole, bucketed):
        assert rows_by_relation(corpus) == expected
        groups = np.split(corpus.arrays["by_pair"], corpus.arrays["pair_ends"][:-1])
        assert sorted(map(len, groups)) == [2, 3, 4, 5, 6, 7, 8, 8, 8]
        assert all(len({facts[row] for row in group}) == 1 for group in groups)
    assert Counter(np.diff(whole.arrays["neighbour_ends"], prepend=0)) == Counter(
        np.diff(bucketed.arrays["neighbour_ends"], prepend=0)
    )


def test_ray_workers_make_the_same_corpus_and_name_the_same_faults(model, sample, tmp_path, monkeypatch):
    odd = [("a", "b", ["wrote", "new"]), *[("g", "G", "wrote")] * 120, ("h", "i", "NA"), ("j", "k", "new")]
    data = [sample, write_facts(tmp_path / "odd.jsonl", odd)]
    held_out = (write_facts(tmp_path / "test.jsonl", odd[-1:]),)
    alone = make_corpus(data, model, tmp_path / "alone", exclude=held_out)
    monkeypatch.setattr(reading, "BLOCK_CHARACTERS", 5000)
    with ray_session(None) as address:
        monkeypatch.setattr(prepare, "ray_session", lambda _: nullcontext(address))
        assert make_corpus(data, model, tmp_path / "on_ray", exclude=held_out).manifest == alone.manifest
        write_facts(data[1], [*odd, ("l", "m", "New")])
        with pytest.raises(UserError, match="spel"):
            make_corpus(data, model, tmp_path / "spelt")
        data[1].write_text(data[1].read_text().replace('"New"', '"new"') + "{\n")
        with pytest.raises(UserError, match=r"odd\.jsonl, line 125: broken JSON"):
            make_corpus(data, model, tmp_path / "broken")


def test_files_and_corpora_join(model, sample, corpus, tmp_path):
    data = write_facts(tmp_path / "data.jsonl", [("a", "b", "wrote"), ("c", "d", "new"), ("e", "f", "NA")])
    joined = make_corpus([data, corpus.folder], model, tmp_path / "joined")
    direct = make_corpus([data, sample], model, tmp_path / "direct")
    assert sentences_of(joined) == sentences_of(direct)
    assert rows_by_relation(joined) == rows_by_relation(direct)


def test_a_corpus_is_refused_for_another_tokenizer(corpus, tiny_roberta, tmp_path):
    with pytest.raises(UserError, match="tokenizer is not"):
        make_corpus([corpus.folder], tiny_roberta, tmp_path / "corpus")


def test_a_truncated_corpus_is_refused(model, sample, tmp_path):
    tokens = make_corpus([sample], model, tmp_path / "corpus").folder / "tokens.bin"
    tokens.write_bytes(tokens.read_bytes()[:-4])
    with pytest.raises(UserError, match=r"tokens\.bin should have"):
        Corpus(tmp_path / "corpus")


def test_the_leak_free_corpus_shares_nothing_with_its_test_set(model, real_data, tmp_path):
    data, held_out = real_data / "leak_free/trex_pretrain.jsonl.gz", real_data / "fewrel/val_wiki.json.gz"
    corpus = make_corpus([data], model, tmp_path / "corpus", exclude_relations=(held_out,))
    assert corpus.manifest["left_out"] == {"equal names": 11}
    assert (corpus.manifest["instances"], len(corpus.relations)) == (92_503, 25)
