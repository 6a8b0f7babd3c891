import numpy as np
import pytest

import relspace
from relspace.data.descriptions import describe
from relspace.data.json_lines import to_record
from relspace.data.marked_text import to_marked
from relspace.metrics.episodes import neighbour_precision
from relspace.model.vectors import unit
from relspace.retrieval import answering, neighbours
from relspace.retrieval.compressed import Effort
from relspace.retrieval.evaluation import evaluate
from relspace.retrieval.queries import ORDINARY_RELATIONS
from relspace.retrieval.rows import Rows
from tests.searching import build, matching_model, sentences

QUERIES = sentences(100, seed=1)


@pytest.fixture(scope="module")
def model(encoder):
    return relspace.load(encoder)


@pytest.fixture(scope="module")
def vectors(model, rows):
    return unit(model.encode(rows))


def numbers(hits):
    return [int(hit["id"].partition("-")[2]) for hit in hits]


def recall(answers, cosines):
    true = np.argsort(-cosines)[:, :10]
    return np.mean([np.isin(best, numbers(hits)).mean() for best, hits in zip(true, answers, strict=True)])


def test_hits_are_the_nearest_records_with_their_cosines(either_index, model, rows, vectors):
    index = relspace.open_index(either_index)
    cosines = unit(model.encode(QUERIES)) @ vectors[: len(index)].T
    answers = list(index.search_many(QUERIES))
    assert recall(answers, cosines) >= 0.95 and index.summary()["recall"] >= 0.95
    for hits, true in zip(answers, cosines, strict=True):
        scores = [hit.pop("score") for hit in hits]
        assert scores == sorted(scores, reverse=True) == pytest.approx(true[numbers(hits)], abs=1e-3)
        assert hits == [to_record(rows[number]) for number in numbers(hits)]


@pytest.mark.parametrize(("budget", "kind"), [(280_000, "PQ32x4fs"), (150_000, "PQ16x4fs")])
def test_a_tight_budget_is_kept_and_recall_too(encoder, model, rows, vectors, tmp_path, budget, kind):
    build(tmp_path, encoder, rows, budget)
    index = relspace.open_index(tmp_path)
    assert index.summary()["kind"].endswith(kind)
    assert next(tmp_path.glob("search-*/*")).stat().st_size <= budget
    assert recall(index.search_many(QUERIES), unit(model.encode(QUERIES)) @ vectors.T) >= 0.95


def test_a_query_gets_the_same_hits_alone_and_in_every_form(either_index):
    index = relspace.open_index(either_index)
    for query, hits in zip(QUERIES[:10], index.search_many(QUERIES), strict=False):
        for form in (query, to_record(query), to_marked(query), [query]):
            assert numbers(index.search(form)) == numbers(hits)


def test_words_and_means_get_more_candidates_whatever_shares_their_batch(compressed_index, monkeypatch):
    index, counts, rescore = relspace.open_index(compressed_index), [], neighbours.rescore
    monkeypatch.setattr(
        neighbours, "rescore", lambda *given: counts.append(given[2].shape) or rescore(*given)
    )
    list(index.search_many([QUERIES[0], "born in", QUERIES[:2]]))
    assert counts == [(1, index.neighbours._effort.rescored), (2, 3 * index.neighbours._effort.rescored)]


def test_k_beyond_the_index_returns_each_row_once(either_index):
    index = relspace.open_index(either_index)
    assert sorted(numbers(index.search(QUERIES[0], k=10**9))) == list(range(len(index)))


def test_lists_that_run_out_never_pass_for_rows(compressed_index, model, vectors):
    index = relspace.open_index(compressed_index)
    index.neighbours._effort = Effort(probes=1, refined=10, rescored=10)
    cosines = vectors @ unit(model.encode(QUERIES[:1]))[0]
    found = numbers(index.search(QUERIES[0], k=1000))
    assert len(set(found)) == 1000 and found[0] == cosines.argmax()


@pytest.mark.parametrize("most_scanned", [20, 2000])
@pytest.mark.parametrize(
    ("options", "passes"),
    [
        ({"label": "RARE"}, lambda row: row.labels == ("rare",)),
        ({"label": ["x", "y"], "type": "a"}, lambda row: row.labels[0] in "xy" and row.tail.type == "A"),
        ({"entity": ["t3", "Qh4"]}, lambda row: row.name(row.tail) == "t3" or row.head.id == "Qh4"),
        ({"head": ["h3", "t4"], "tail_type": "b"}, lambda row: row.head.id == "Qh3" and row.tail.type == "B"),
        ({"tail": ["t3", "Qh4"], "head_type": "per"}, lambda row: row.name(row.tail) == "t3"),
    ],
)
def test_filters_fill_k_with_the_nearest_rows_that_pass(
    either_index, model, rows, vectors, monkeypatch, options, passes, most_scanned
):
    monkeypatch.setattr(neighbours, "MOST_SCANNED_ROWS", most_scanned)
    index = relspace.open_index(either_index)
    passing = np.flatnonzero([passes(row) for row in rows[: len(index)]])
    cosines = unit(model.encode(QUERIES[:20])) @ vectors[passing].T
    for hits, true in zip(index.search_many(QUERIES[:20], **options), cosines, strict=True):
        assert len(hits) == min(10, len(passing)) and set(numbers(hits)) <= set(passing)
        assert [hit["score"] for hit in hits] == pytest.approx(-np.sort(-true)[:10], abs=5e-3)
    assert index.search(QUERIES[0], label="absent") == []


def test_several_examples_are_averaged(exact_index, model, vectors):
    mean = unit(model.encode(QUERIES[:3])).mean(0)
    assert numbers(relspace.open_index(exact_index).search(QUERIES[:3], 1)) == [
        (vectors[:300] @ mean).argmax()
    ]


def test_hidden_names_do_not_count(exact_index):
    index = relspace.open_index(exact_index)
    one, other = "<e1>bill</e1> was born in <e2>microsoft</e2>", "<e1>a b</e1> was born in <e2>gates</e2>"
    assert index.search(one, hide_names=True) == index.search(other, hide_names=True)
    assert index.search(one) != index.search(other)


def test_words_are_a_description_moved_among_the_sentences(exact_index, model, vectors):
    index = relspace.open_index(exact_index)
    assert index.search("founded  by") == index.search("founded by") != index.search("born in")
    phrases = [describe(words.strip()) for words in ["born in", *ORDINARY_RELATIONS.split(",")]]
    described = unit(model.encode(phrases, hide_names=True))
    moved = described[0] - described[1:].mean(0) + vectors[:300].mean(0)
    assert numbers(index.search("born in", 1)) == [(vectors[:300] @ moved).argmax()]


def test_words_stay_where_a_model_that_matches_phrases_puts_them(encoder, rows, tmp_path):
    build(tmp_path / "index", matching_model(encoder, tmp_path / "model"), rows[:50])
    index = relspace.open_index(tmp_path / "index")
    for words in ("born in", "Y born in X"):
        cosines = unit(index.model.encode(rows[:50])) @ index.model.encode_phrases([words])[0]
        assert index.search(words, 1)[0]["score"] == pytest.approx(cosines.max(), abs=1e-3)


@pytest.mark.parametrize("k", [1, 10, 39, 100])
def test_a_sentence_of_raw_text_appears_once_by_its_best_pair(raw_index, monkeypatch, k):
    monkeypatch.setattr(answering, "ROWS_PER_SENTENCE", 2)
    index, best = relspace.open_index(raw_index), {}
    for hit in (pairs := index.search("born in", 1000, per="pair")):
        best.setdefault(hit["text"], hit)
    assert len(pairs) == 240 and index.search("born in", k) == list(best.values())[:k]


def test_names_are_found_and_suggested_by_their_words(encoder, tmp_path):
    pairs = [
        ("Barack Obama", "New York City"),
        ("Obama", "C++"),
        ("Obamas", "Jean-Luc Obama"),
        ("C", "Obama"),
    ]
    index = relspace.build_index([f"<e1>{h}</e1> of <e2>{t}</e2>" for h, t in pairs], tmp_path, encoder)

    def heads(**filters):
        return sorted(hit["h"]["name"] for hit in index.search("born in", **filters))

    assert heads(head="OBAMA") == ["Barack Obama", "Obama"] and heads(tail="obama") == ["C", "Obamas"]
    assert len(heads(entity="Obama")) == 4 and heads(entity="new york") == ["Barack Obama"]
    assert heads(entity="C") == ["C"] and heads(entity="luc") == ["Obamas"]
    assert heads(entity="Obam") == heads(entity="New City") == []
    assert index.names("oba", 2) == [{"name": "Obama", "rows": 2}, {"name": "Barack Obama", "rows": 1}]
    assert [each["name"] for each in index.names("oba", role="tail")] == ["Obama", "Jean-Luc Obama"]
    assert index.names("bama") == [] and len(index.names()) == 7


def test_an_unknown_option_is_refused(exact_index):
    for options, cause in (({"heads": "a"}, "no option 'heads'"), ({"per": "row"}, "must be one of")):
        with pytest.raises(relspace.UserError, match=cause):
            relspace.open_index(exact_index).search("born in", **options)


@pytest.mark.parametrize(
    ("query", "k", "cause"),
    [
        (" ", 1, "empty"),
        ([], 1, "empty"),
        ("<e1>a</e1> b", 1, "lacks <e2>"),
        ("a", 0, "k must"),
        ("\ud800", 1, "surrogate"),
    ],
)
def test_bad_queries_are_refused(exact_index, query, k, cause):
    with pytest.raises(relspace.UserError, match=cause):
        relspace.open_index(exact_index).search(query, k)


def test_votes_count_the_hits_labels(exact_index):
    index = relspace.open_index(exact_index)
    labels, votes = [hit["relation"] for hit in index.search(QUERIES[0], 20)], index.votes(QUERIES[0], 20)
    assert {vote["label"]: vote["votes"] for vote in votes} == {each: labels.count(each) for each in labels}
    assert votes[0]["share"] == max(map(labels.count, labels)) / 20


def test_evaluation_leaves_each_query_out_of_its_own_results(exact_index, rows, vectors):
    labels = np.array([row.labels[0] for row in rows[:300]])
    found = evaluate(relspace.open_index(exact_index), rows[:300], k=5)
    assert found["score"] == pytest.approx(100 * neighbour_precision(vectors[:300], labels, 5), abs=0.3)
    right = labels[np.argsort(-vectors[:300] @ vectors[:300].T)[:, 1:6]] == labels[:, None]
    assert found["mrr"] == pytest.approx(100 * np.mean(right.any(1) / (1 + right.argmax(1))), abs=0.3)


def test_evaluation_looks_past_repeats_of_the_query(encoder, rows, tmp_path):
    other = sentences(1, seed=5)[0]
    other.labels = rows[1].labels
    build(tmp_path, encoder, [rows[1]] * 9 + [other])
    assert evaluate(relspace.open_index(tmp_path), [rows[1]], k=1)["score"] == 100


def test_opening_reads_only_two_records(compressed_index, monkeypatch):
    counts, records = [], Rows.records
    monkeypatch.setattr(Rows, "records", lambda self, rows: counts.append(len(rows)) or records(self, rows))
    monkeypatch.setattr(Rows, "blocks", None)
    relspace.open_index(compressed_index)
    assert counts == [2]
