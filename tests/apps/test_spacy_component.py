from dataclasses import replace

import pytest
import spacy
from spacy.tokens import Doc

import relspace
import relspace.apps.spacy_component
from relspace.model.folder.stored import load_model, save_model
from tests.finetune.conftest import files, stored

__all__ = ["files", "stored"]

TEXT = "Nothing here. ab wrote cd . ef of gh ."


def pipeline(files, sentences=True, **config):
    nlp = spacy.blank("en")
    if sentences:
        nlp.add_pipe("sentencizer")
    nlp.add_pipe("entity_ruler").add_patterns(
        [{"label": "PER", "pattern": x} for x in ("ab", "cd", "ef", "gh")]
    )
    nlp.add_pipe("relspace", config={"model": str(files / "classifier"), **config})
    return nlp


def triples(doc):
    return [(head.text, relation, tail.text, tail.label_) for head, relation, tail, _ in doc._.relations]


@pytest.mark.parametrize("sentences", [True, False])
def test_a_doc_gets_the_relations_of_each_sentence_and_keeps_them(files, sentences):
    nlp = pipeline(files, sentences)
    doc, empty = nlp.pipe([TEXT.replace(". ", ".\n\n"), ""])
    assert ("ab", "wrote", "cd", "PER") in triples(doc) and triples(empty) == []
    assert all(
        {head, tail} in ({"ab", "cd"}, {"ef", "gh"}) and label != "NA"
        for head, label, tail, _ in triples(doc)
    )
    assert triples(Doc(nlp.vocab).from_bytes(doc.to_bytes())) == triples(doc) == triples(nlp(doc.text))


def test_a_saved_pipeline_keeps_its_settings(files, tmp_path):
    pipeline(files, min_score=1.0).to_disk(tmp_path)
    assert triples(spacy.load(tmp_path)(TEXT)) == []


def test_phrases_need_no_classifier(files, tiny_bert, tmp_path):
    save_model(replace(load_model(tiny_bert), matching={"bar": 0.0, "temperature": 0.1}), tmp_path / "model")
    doc = pipeline(files, model=str(tmp_path / "model"), relations=["wrote"], min_score=0.0)(TEXT)
    assert [({head, tail}, label) for head, label, tail, _ in triples(doc)] == [
        ({"ab", "cd"}, "wrote"),
        ({"ef", "gh"}, "wrote"),
    ]


def test_predict_pairs_takes_tuples_and_spans(files):
    model, doc = relspace.load(files / "classifier"), pipeline(files)(TEXT)
    expected, second = model.predict_pairs("ab wrote cd .", [(0, 2), (9, 11, "PER")]), [*doc.sents][1]
    assert expected[0, 1].relation == "wrote"
    assert model.predict_pairs(second, second.ents) == expected
    assert len(model.predict_pairs(doc, doc.ents)) == 12
    for bad, cause in (
        ((9, 10), "cuts a word"),
        ((9, 9), "empty"),
        (None, "expected"),
        (doc.ents[0], "not at its place"),
    ):
        with pytest.raises(relspace.UserError, match=rf"entities\[1\]: .*{cause}"):
            model.predict_pairs("ab wrote cd .", [(0, 2), bad])
