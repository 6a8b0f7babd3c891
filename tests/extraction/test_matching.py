from dataclasses import replace

import pytest

import relspace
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
