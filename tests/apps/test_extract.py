import gzip
import importlib.util
import json
from dataclasses import replace

import pytest

import relspace
from relspace.apps.cli import main
from relspace.data.reading import read_instances
from relspace.extraction import entities
from relspace.extraction.candidates import Candidates
from relspace.extraction.options import TextOptions
from tests.searching import EXAMPLES, answer_of, missing, refusal_of, train_classifier

TEXT = "😀 Nothing here. Ada met Dr. Bo in St. Louis; Ada left.\n\n北京是中国的首都。"
NAMES = "id,name,type\nQ1,Ada,PER\nQ2,Dr. Bo,PER\nQ3,St. Louis,LOC\nQ4,北京,LOC\nQ5,中国,LOC\nQ6,中国,ORG\n"


@pytest.fixture(scope="module")
def model(tiny_bert, tmp_path_factory):
    return train_classifier(tiny_bert, tmp_path_factory.mktemp("extract"))


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "a.txt").write_text(TEXT)
    (tmp_path / "names.csv").write_text(NAMES)
    return tmp_path / "docs", tmp_path / "names.csv"


def pairs_of(documents, **options):
    candidates = Candidates([documents], TextOptions(**options))
    return [(each.name(each.head), each.name(each.tail)) for each, _ in candidates], candidates.counts


def test_candidates_are_the_directed_pairs_of_distinct_entities_in_a_sentence(inputs):
    documents, names = inputs
    pairs, counts = pairs_of(documents, names=names)
    assert counts["sentences"] == 3 and len(pairs) == 4 * 3 - 2 + 2
    assert {(tail, head) for head, tail in pairs} == set(pairs) and ("Ada", "Ada") not in pairs
    assert set(pairs_of(documents, names=names, entity_types=("per",))[0]) == {
        ("Ada", "Dr. Bo"),
        ("Dr. Bo", "Ada"),
    }
    *_, (last, _) = Candidates([documents], TextOptions(names=names))
    assert (last.head.id, last.head.type, last.tail.id, last.tail.type) == (None, None, "Q4", "LOC")


def test_types_match_across_taggers_and_one_that_matches_nothing_is_refused(inputs):
    assert len(pairs_of(inputs[0], names=inputs[1], entity_types=("PERSON",))[0]) == 4
    with pytest.raises(relspace.UserError, match=r"'DRUG'.*'LOC', 'ORG', 'PER'"):
        pairs_of(inputs[0], names=inputs[1], entity_types=("PER", "DRUG"))


def test_triples_have_the_classifiers_answers_and_offsets_into_the_document(model, inputs):
    classifier = relspace.load(model)
    classifier.decision, classifier.no_relation = replace(classifier.decision, threshold=0), None
    settings = {"model": classifier, "names": inputs[1]}
    triples = relspace.extract(inputs[0], min_score=0, **settings)
    for triple, prediction in zip(triples, classifier.predict(triples), strict=True):
        assert (triple["relation"], triple["score"]) == (
            prediction.relation,
            pytest.approx(prediction.score, abs=1e-3),
        )
        assert all(TEXT[slice(*triple[end]["document_pos"])] == triple[end]["name"] for end in "ht")
    facts = {(frozenset([each["head"], each["tail"]]), each["relation"]) for each in triples}
    assert len(facts) == len({each["triple_id"] for each in triples}) == len(triples) >= 4
    middle = sorted(triple["score"] for triple in triples)[1] + 5e-5
    kept = relspace.extract(inputs[0], min_score=middle, **settings)
    assert kept == [each for each in triples if each["score"] > middle]
    classifier.no_relation = triples[0]["relation"]
    assert triples[0] not in relspace.extract(inputs[0], min_score=0, **settings)


def test_a_bad_document_costs_only_itself(inputs, caplog, monkeypatch):
    documents, names = inputs
    good = json.dumps({"text": "Ada met Dr. Bo."}).encode()
    lines = [b'{"text": "cut', good, b'{"text": 7}', b"[7]", b'{"text": "\xff"}', b'{"text": "poison"}', good]
    (documents / "b.jsonl").write_bytes(b"\n".join(lines))
    (documents / "c.txt").write_bytes(b"\xff\xfe\x00")
    (documents / "d.txt").write_text("Ada and Dr. Bo and " * 40 + "so on. Ada saw St. Louis.")
    source = entities.listed_names(names, False)
    poisoned = source._replace(find=lambda texts: source.find(texts * (1 // ("poison" not in texts))))
    monkeypatch.setattr(entities, "listed_names", lambda *_: poisoned)
    pairs, counts = pairs_of(documents, names=names)
    assert (counts["documents"], counts["bad_documents"], counts["sentences_too_large"]) == (4, 6, 1)
    assert len(pairs) == 12 + 2 + 2 + 2 and "b.jsonl, line 3" in caplog.text


def test_the_command_writes_the_same_triples_everywhere(model, inputs, tmp_path, capsys):
    (documents, names), out = inputs, tmp_path / "triples.jsonl.gz"
    rows = list(read_instances(EXAMPLES / "train.jsonl"))[:20]
    (documents / "b.txt").write_text(" ".join(row.text for row in rows))
    names.write_text("\n".join(row.name(entity) for row in rows for entity in (row.head, row.tail)))
    words = ["extract", "--model", model, "--text", documents, "--names", names]
    triples = answer_of(capsys, *words)
    assert triples and answer_of(capsys, *words, "--out", out)["triples"] == len(triples)
    assert main(list(map(str, words))) == 0
    assert list(map(json.loads, capsys.readouterr().out.splitlines())) == triples
    assert list(map(json.loads, gzip.decompress(out.read_bytes()).splitlines())) == triples
    assert "--overwrite" in refusal_of(capsys, *words, "--out", out)
    assert "is an input" in refusal_of(capsys, *words, "--out", documents / "b.txt", "--overwrite")


def test_the_command_names_what_is_missing(model, tiny_bert, inputs, tmp_path, capsys):
    def refusal(model, *words):
        return refusal_of(capsys, "extract", "--model", model, "--text", inputs[0], *words)

    assert "one source of entities" in refusal(model, "--names", inputs[1], "--spacy", "x")
    assert "without a head" in refusal(tiny_bert, "--names", inputs[1])
    assert "cannot match phrases" in refusal(model, "--names", inputs[1], "--relations", "met")
    assert "say which relations" in refusal("relspace-en")
    assert "see --schema" in refusal(model, "--relations", "relations.csv")
    assert "names no format" in refusal(model, "--out", tmp_path / "out.ttl")
    assert "does not classify tokens" in refusal(model, "--ner", tiny_bert)
    assert "spacy download absent" in refusal(model, "--spacy", "absent")
    (inputs[0] / "a.txt").write_bytes(b"\xff")
    assert "no document" in refusal(model, "--names", inputs[1], "--out", tmp_path / "out.jsonl")
    assert not (tmp_path / "out.jsonl").exists()


def test_a_file_that_ends_early_fails_the_job_and_leaves_no_output(model, inputs, tmp_path, capsys):
    lines = "".join(json.dumps({"text": f"Ada met Dr. Bo {n} times."}) + "\n" for n in range(200))
    (inputs[0] / "b.jsonl.gz").write_bytes(gzip.compress(lines.encode())[:-100])
    words = ["--model", model, "--text", inputs[0], "--names", inputs[1], "--out", tmp_path / "out.csv"]
    assert "b.jsonl.gz" in refusal_of(capsys, "extract", *words) and not (tmp_path / "out.csv").exists()


def test_spacy_finds_typed_entities(tmp_path):
    if not importlib.util.find_spec("en_core_web_sm"):
        missing("spaCy's en_core_web_sm is not installed")
    (tmp_path / "a.txt").write_text("It rained 😀. Bill Gates founded Microsoft.")
    pairs, _ = pairs_of(tmp_path, spacy="en_core_web_sm", entity_types=("PERSON", "ORG"))
    assert pairs == [("Bill Gates", "Microsoft"), ("Microsoft", "Bill Gates")]


def test_each_label_of_a_multi_label_answer_is_a_triple_with_its_own_score(model, inputs):
    classifier = relspace.load(model)
    classifier.decision = replace(classifier.decision, loss="multi-label", no_relation=None)
    classifier.no_relation = None
    triples = relspace.extract(["Ada met Dr. Bo."], model=classifier, names=inputs[1])
    wanted = [
        scores[x["relation"]] for x, scores in zip(triples, classifier.probabilities(triples), strict=True)
    ]
    assert len(triples) > 2 and [x["score"] for x in triples] == pytest.approx(wanted, abs=1e-3)
