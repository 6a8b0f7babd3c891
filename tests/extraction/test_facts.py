import csv
import json
import xml.etree.ElementTree as ET

import pytest
import rdflib

import relspace
from relspace.data.facts import read_facts
from relspace.data.writing import write_rows
from relspace.extraction.facts import merging
from tests.searching import answer_of, refusal_of

ODD = '=Bo "<&>\\\x07 Eve'


def triple(document, head, relation, tail, score, types=("PER", "ORG"), **more):
    text = f"{head} {relation} {tail}"
    spans = [0, len(head)], [len(text) - len(tail), len(text)]
    h, t = (
        {"name": name, "pos": pos, "type": kind, "document_pos": [100 + place for place in pos]}
        for name, pos, kind in zip((head, tail), spans, types, strict=True)
    )
    return {"text": text, "h": h, "t": t, "relation": relation, "id": document, "score": score, **more}


TRIPLES = [
    triple("a", "Voss", "founded", "Akme, Inc.", 0.7),
    triple("b", "Ada Voss", "founded", "AKME", 0.9),
    triple("c", "Voss", "founded", "Akme, Inc.", 0.6),
    triple("a", "Ada Voss", "married to", ODD, 0.8, ("PER", "PER"), symmetric=True),
    triple("b", ODD, "married to", "Ada Voss", 0.5, ("PER", "PER"), symmetric=True),
    triple("c", "Ada Voss", "born on", "3 May 1990", 0.95, ("PER", "DATE")),
    triple("c", "Jo Voss", "NA", "Akme", 0.99),
    triple("c", "Jo Voss", "works for", "Akme", 0.55),
]
FACTS = {
    ("Ada Voss", "founded", "Akme, Inc.", 2, 0.9),
    ("Voss", "founded", "Akme, Inc.", 1, 0.6),  # its document has two of that name
    (ODD, "married to", "Ada Voss", 2, 0.8),
    ("Ada Voss", "born on", "3 May 1990", 1, 0.95),
    ("Jo Voss", "works for", "Akme, Inc.", 1, 0.55),
}


def gist(facts):
    found = {tuple(fact[key] for key in ("head", "relation", "tail", "count", "score")) for fact in facts}
    return {(x[2], x[1], x[0], *x[3:]) if x[2] == ODD else x for x in found}


def test_triples_merge_by_entity_and_keep_their_evidence():
    facts = relspace.facts(TRIPLES)
    assert gist(facts) == gist(relspace.facts(TRIPLES[::-1])) == FACTS
    for fact in facts:
        assert len(fact["evidence"]) == fact["count"] and fact["evidence"][0]["score"] == fact["score"]
        for each in fact["evidence"]:
            assert each["sentence"][slice(*each["head_pos"])] in fact["head"]
            assert each["tail_document_pos"] == [100 + place for place in each["tail_pos"]]
    assert len(relspace.facts(TRIPLES, min_score=0.75)) == 3


def test_ids_outrank_names_and_only_the_best_evidence_is_kept(monkeypatch):
    monkeypatch.setattr(merging, "MOST_EVIDENCE", 2)
    monkeypatch.setattr(merging, "TRIPLES_AT_ONCE", 2)
    rows = [
        {"subject": name, "subject_id": id, "predicate": "in", "object": "France", "score": n / 10}
        for n, (name, id) in enumerate([("Paris", "Q1"), ("Lutetia", "Q1"), ("Paris", "Q2"), ("Paris", "Q1")])
    ]
    first, second = relspace.facts(rows)
    assert (first["head"], first["head_id"], first["count"], second["head_id"]) == ("Paris", "Q1", 3, "Q2")
    assert [each["score"] for each in first["evidence"]] == [0.3, 0.1]


@pytest.mark.parametrize("suffix", ["jsonl.gz", "json", "csv", "tsv", "parquet"])
def test_every_table_is_read_and_written_and_align_reads_it(suffix, tmp_path, capsys):
    write_rows(source := tmp_path / f"triples.{suffix}", TRIPLES)
    assert relspace.facts(source) == relspace.facts(TRIPLES)
    counts = answer_of(capsys, "facts", "--data", source, "--out", out := tmp_path / f"facts.{suffix}")
    assert counts == {"triples": 7, "facts": 5, "entities": 6}
    read = zip(*(column.to_pylist() for column in read_facts(out)), strict=True)
    assert list(read) == [(x["head"], x["relation"], x["tail"]) for x in relspace.facts(TRIPLES)]


def test_a_spreadsheet_gets_no_formula(tmp_path):
    relspace.write_facts(TRIPLES, tmp_path / "facts.csv")
    rows = list(csv.DictReader((tmp_path / "facts.csv").open()))
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    assert json.loads(rows[0]["evidence"])[0]["document"] == rows[0]["document"]


def test_turtle_holds_the_facts_and_their_evidence(tmp_path):
    relspace.write_facts(TRIPLES, tmp_path / "facts.ttl")
    graph = rdflib.Graph().parse(tmp_path / "facts.ttl")
    rows = graph.query("""
        SELECT DISTINCT ?head ?relation (COALESCE(?name, ?o) AS ?tail) ?count ?score {
            ?s ?p ?o ; rdfs:label ?head . ?p rdfs:label ?relation .
            ?fact rdf:subject ?s ; rdf:predicate ?p ; rdf:object ?o ; rs:count ?count ; rs:score ?score ;
                rs:evidence [ rs:sentence ?sentence ; rs:head_document_start ?start ] .
            OPTIONAL { ?o rdfs:label ?name } }""")
    found = [{key: value.toPython() for key, value in row.asdict().items()} for row in rows]
    assert gist(each | {"score": float(each["score"])} for each in found) == FACTS


def test_graphml_holds_the_facts(tmp_path):
    relspace.write_facts(TRIPLES, tmp_path / "facts.graphml")
    root = ET.parse(tmp_path / "facts.graphml").getroot()
    names = {node.get("id"): node[0].text.replace("\ufffd", "\x07") for node in root.findall(".//{*}node")}
    edges = [(edge.attrib, {x.get("key"): x.text for x in edge}) for edge in root.findall(".//{*}edge")]
    assert (
        gist(
            {"head": names[ends["source"]], "tail": names[ends["target"]], "relation": data["relation"]}
            | {key: json.loads(data[key]) for key in ("count", "score")}
            for ends, data in edges
        )
        == FACTS
    )


def test_bad_input_is_refused_and_no_triples_are_no_facts(tmp_path, capsys):
    source, out = tmp_path / "triples.jsonl", tmp_path / "facts.ttl"
    source.write_text(json.dumps(TRIPLES[0]) + '\n{"text": "no pair"}\n')
    assert "line 2: a triple needs" in refusal_of(capsys, "facts", "--data", source, "--out", out)
    assert ".graphml" in refusal_of(capsys, "facts", "--data", source, "--out", tmp_path / "facts.xml")
    assert "is an input" in refusal_of(capsys, "facts", "--data", source, "--out", source, "--overwrite")
    source.write_text("")
    assert not out.exists() and answer_of(capsys, "facts", "--data", source, "--out", out)["facts"] == 0
