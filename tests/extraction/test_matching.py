import re
from dataclasses import replace

import numpy as np
import pytest

import relspace
from relspace.data.instance import Entity, Instance
from relspace.extraction.candidates import Passage
from relspace.extraction.distance import near_pairs
from relspace.extraction.examples import example_truth, fit_correction
from relspace.extraction.matching import RIVAL_HEAD, PhraseScorer, against_rivals
from relspace.extraction.schema import schema_of
from relspace.finetune.classifier import SavableModel

NAMES = [
    {"name": n, "type": t} for n, t in [("Ada", "PERSON"), ("Bo", "PERSON"), ("Akme", "ORG"), ("Yate", "GPE")]
]
TEXTS = ["Ada founded Akme with Bo in Yate, and Ada married Bo."]


def extract(model, *relations, **settings):
    return relspace.extract(TEXTS, *relations, model=model, names=NAMES, **{"min_score": 0} | settings)


def watched(model, monkeypatch):
    seen, encode = [], model.encode

    def recording(rows, hide_names=False):
        rows = list(rows)
        seen.extend((row.name(row.head), row.name(row.tail)) for row in rows if row.text == TEXTS[0])
        return encode(rows, hide_names=hide_names)

    monkeypatch.setattr(model, "encode", recording)
    return seen


def test_a_sentence_gives_two_entities_a_relation_once(matcher):
    triples = extract(matcher, ["founded", "wrote"])
    facts = [(frozenset([each["head"], each["tail"]]), each["relation"]) for each in triples]
    assert len(set(facts)) == len(facts) == 2 * 6


def test_pairs_that_the_types_rule_out_are_never_encoded(matcher, monkeypatch):
    seen = watched(matcher, monkeypatch)
    triples = extract(matcher, schema=[{"phrase": "based in", "head": "organisation", "tail": "LOC"}])
    assert [(each["head"], each["tail"]) for each in triples] == seen == [("Akme", "Yate")]
    with pytest.raises(relspace.UserError, match="'DRUG'"):
        extract(matcher, schema=[{"phrase": "takes", "tail": "DRUG"}])


def test_a_symmetric_relation_comes_in_the_order_of_the_text(matcher):
    triples = extract(matcher, schema=[{"phrase": "married", "symmetric": "yes"}])
    assert len(triples) == 6 and all(x["symmetric"] and x["h"]["pos"] < x["t"]["pos"] for x in triples)


def test_one_pass_of_a_mirrored_encoder_gives_what_two_would(matcher, monkeypatch):
    wanted = extract(matcher, ["founded"])
    monkeypatch.setattr(type(matcher.marking), "mirrored", False)
    twice = SavableModel(replace(matcher.stored))
    seen = watched(twice, monkeypatch)
    assert extract(twice, ["founded"]) == [x | {"score": pytest.approx(x["score"], abs=2e-4)} for x in wanted]
    assert {pair[::-1] for pair in seen} == set(seen)


def test_examples_name_their_relations_or_must_fit_those_given(matcher):
    examples = [
        {"text": "<e1>Eve</e1> wrote <e2>Emma</e2>.", "relation": "author_of"},
        {"text": "<e1>Eve</e1> read <e2>Emma</e2>.", "relation": "NA"},
    ]
    assert {each["relation"] for each in extract(matcher, examples=examples)} == {"author_of"}
    assert {each["relation"] for each in extract(matcher, ["author of"], examples=examples)} == {"author of"}
    with pytest.raises(relspace.UserError, match="'author_of', which is none of the relations"):
        extract(matcher, ["founded"], examples=examples)


def test_examples_put_their_own_sentences_right_and_easy_ones_change_nothing(matcher, monkeypatch):
    monkeypatch.setattr("relspace.extraction.examples.RIDGE", 1e-4)  # a random encoder's vectors are alike
    monkeypatch.setattr("relspace.extraction.examples.SHIFT_SHARE", 0)
    stated, unrelated = "<e1>Ada</e1> founded <e2>Akme</e2>.", "Of <e1>Bo</e1> in <e2>Yate</e2> was born."
    examples = [{"text": stated, "relation": "founded"}, {"text": unrelated, "relation": "NA"}]
    examples.append({"text": "Of <e2>Bo</e2> in <e1>Yate</e1> was born.", "relation": "NA"})
    texts = ["Ada founded Akme.", "Of Bo in Yate was born."]
    triples = relspace.extract(texts, examples=examples, model=matcher, names=NAMES)
    assert [(each["head"], each["tail"]) for each in triples] == [("Ada", "Akme")]
    easy = fit_correction(np.eye(2, 8), np.array([[9.0], [-9.0]]), np.array([[1], [-1]]))
    assert not easy.weights.any() and not easy.shifts.any()


def test_a_weaker_head_for_the_same_tail_loses_score():
    text, (a, b, c) = "a b c", (Entity(start, start + 1) for start in (0, 2, 4))
    pairs = [Instance(text, a, c), Instance(text, b, c), Instance("d e f", b, c)]
    logits = np.array([[[5.0], [-9]], [[3], [-9]], [[3], [-9]]])
    assert against_rivals(pairs, logits)[:, 0, 0].tolist() == [5, 3 - 2 * RIVAL_HEAD, 3]


def passage_of(text):
    found = [
        Entity(*x.span(), type="DATE" if x[0].isdigit() else "PER") for x in re.finditer(r"[A-Z\d]", text)
    ]
    return Passage("", 0, text, found, [text[each.start] for each in found])


def test_distant_pairs_and_the_items_of_a_list_are_left_out():
    passage = passage_of("A met B, C and D at E by F in 9")
    pairs = {passage.full_names[a] + passage.full_names[b] for a, b in near_pairs(passage)}
    assert pairs == {"AB", "AC", "AD", "AE", "AF", "BE", "CE", "DE", "BF", "CF", "DF", "EF", "F9"}


def test_a_phrase_says_whether_a_date_can_be_its_tail(matcher, monkeypatch):
    monkeypatch.setattr("relspace.extraction.phrases.SAME_RELATION_COSINE", 0.99999)
    phrases = {"born on": True, "jailed in": True, "year of entry": True, "born in": False, "sued": False}
    for phrase, takes_dates in phrases.items():
        scorer = PhraseScorer(matcher, schema_of([phrase]), ["PER", "DATE"])
        assert bool(scorer.pairs_of(passage_of("A in 9"))) == takes_dates, phrase


def test_rows_about_one_pair_are_merged():
    a, b = Entity(0, 1), Entity(2, 3)
    rows = [Instance("a b", b, a, ("x",)), Instance("a b", b, a, ("both",)), Instance("c d", a, b)]
    pairs, truth = example_truth(rows, ["x", "y", "both"], np.array([False, False, True]))
    assert [(each.text, each.head) for each in pairs] == [("a b", a), ("c d", a)]
    assert truth.tolist() == [[-1, 0, 1], [1, -1, 1], [-1, -1, -1], [0, 0, -1]]
