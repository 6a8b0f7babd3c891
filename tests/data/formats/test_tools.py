"""The exports of annotation tools, and the layouts of joint extraction and biomedical corpora."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ray import cloudpickle

from relspace.data.options import ReadOptions
from relspace.data.reading import ReadReport, read_blocks
from relspace.errors import UserError
from tests.data.samples import CASES, lines, read, shown, write

LAYOUTS = CASES / "layouts"
TWO = {("Mira Oakhurst", "founded", "Tessel Labs"), ("Tessel Labs", "based_in", "Ardlow")}
COUGH = {("Velmorin", "CID", "dry cough")}
# The format, the stated triples and the number of unrelated pairs.
EXPECTED = {
    "casrel.json": ("CasRel", TWO, 4),
    "triples_lists.jsonl": ("triples", TWO, 4),
    "triples_objects.jsonl": ("triples", TWO, 4),
    "spert.json": ("SpERT", TWO, 4),
    "glirel.jsonl": ("GLiREL", TWO, 4),
    "doccano.jsonl": ("doccano", TWO, 4),
    "prodigy.jsonl": ("Prodigy", TWO, 4),
    "label_studio.json": ("Label Studio", TWO, 4),
    "brat": ("brat", TWO, 4),
    "duie.jsonl": ("DuIE", {("雾港", "导演", "苏岚"), ("雾港", "出品公司", "青禾影业")}, 4),
    "pubtator.txt": ("PubTator", COUGH, 1),
    "bioc.xml": ("BioC", COUGH, 1),
    "ddi.xml": ("DDI", {("Velmorin", "mechanism", "tarsamide")}, 1),
    "drugprot": ("DrugProt", {("Velmorin", "INHIBITOR", "QRT4")}, 1),
}


def stated(instances):
    return {(x.name(x.head), label, x.name(x.tail)) for x in instances for label in x.labels if label != "NA"}


def first_record(name):
    record = json.loads((LAYOUTS / name).read_text().splitlines()[0])
    return record[0] if type(record) is list else record


@pytest.mark.parametrize("name", EXPECTED)
def test_every_layout_gives_its_triples_and_the_other_pairs(name):
    kind, triples, unrelated = EXPECTED[name]
    instances, report = read(LAYOUTS / name)
    assert (report.format, stated(instances), len(instances)) == (kind, triples, len(triples) + unrelated)
    assert len(ids := [each.id for each in instances if each.id]) == len(set(ids))
    assert not any("case report" in each.text for each in instances)


@pytest.mark.parametrize("name", [name for name in EXPECTED if "." in name])
@given(at=st.floats(0, 1), cut=st.integers(0, 12), extra=st.sampled_from(["", '"', "\n", "9", "-", "\t"]))
def test_a_damaged_export_gives_valid_spans_or_a_message(tmp_path_factory, name, at, cut, extra):
    content = (LAYOUTS / name).read_text()
    place = int(at * len(content))
    path = write(tmp_path_factory.getbasetemp() / name, content[:place] + extra + content[place + cut :])
    try:
        instances, _ = read(path)
    except UserError as error:
        assert name in str(error)
        return
    assert all(0 <= x.start < x.end <= len(each.text) for each in instances for x in (each.head, each.tail))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_block_of_rows_travels_with_its_parser(name):
    blocks = [
        cloudpickle.loads(cloudpickle.dumps(x)) for x in read_blocks([LAYOUTS / name], ReadOptions(), True)
    ]
    assert [each for block in blocks for each in block.instances(ReadReport())] == read(LAYOUTS / name)[0]


@pytest.mark.parametrize("folder", ["brat", "drugprot"])
def test_a_set_of_files_is_read_once_however_it_is_named(folder):
    files = sorted((LAYOUTS / folder).iterdir())
    assert all(shown(given) == shown(LAYOUTS / folder) for given in (files, files[::-1], *files))


def test_a_document_is_cut_into_sentences_and_loses_no_relation(tmp_path):
    write(tmp_path / "d.txt", "Ada left.\r\nIt rained. Dr. Bo met Eve. Alpha or beta rays fell.")
    entities = "T1\tP 0 3\tAda\nT2\tP 22 28\tDr. Bo\nT3\tP 33 36\tEve\nT4\tX 38 43;52 56\tAlpha rays\n"
    write(
        tmp_path / "d.ann",
        entities + "R1\tknows Arg2:T3 Arg1:T1\t\n*\tpeer T2 T3\nA1\tOld T1\n#1\tNote T1\tok\n",
    )
    write(tmp_path / "annotation.conf", "[entities]")
    assert shown(tmp_path) == [
        ("<e1>Dr. Bo</e1> met <e2>Eve</e2>.", "peer"),
        ("<e2>Dr. Bo</e2> met <e1>Eve</e1>.", "peer"),
        ("<e1>Ada</e1> left.\r\nIt rained. Dr. Bo met <e2>Eve</e2>.", "knows"),
    ]
    assert +read(tmp_path)[1].counts == {"across": 1}


def test_concepts_hold_for_all_their_mentions(tmp_path):
    text = "7|t|Zed harms\n7|a|Zed gave rash and itch. Rash faded.\n"
    mentions = [
        "0\t3\tZed\tC\tD1",
        "10\t13\tZed\tC\tD1",
        "19\t32\trash and itch\tD\tD2|D3",
        "34\t38\tRash\tD\t-1",
    ]
    rows = [*mentions, "CID\tD1\tD2", "Link\tD1\tD3\tNovel", "CID\tD1\tD9"]
    path = write(tmp_path / "a.txt", text + "".join(f"7\t{row}\n" for row in rows))
    assert shown(path)[0] == ("<e1>Zed</e1> gave <e2>rash and itch</e2>.", "CID", "Link")
    assert (len(shown(path)), +read(path)[1].counts) == (2, {"unpaired": 1})


def test_a_browser_s_offsets_and_a_span_that_cuts_a_word(tmp_path):
    record = first_record("doccano.jsonl")
    moved = [
        x | {"start_offset": x["start_offset"] + 3, "end_offset": x["end_offset"] + 3}
        for x in record["entities"]
    ]
    path = write(tmp_path / "a.jsonl", lines([record | {"text": "😀 " + record["text"], "entities": moved}]))
    assert stated(read(path)[0]) == TWO
    record["entities"][0]["end_offset"] -= 1
    with pytest.raises(UserError, match="'Mira Oakhurs' cuts a word"):
        read(write(path, lines([record])))


def test_label_studio_s_other_annotations(tmp_path):
    task = first_record("label_studio.json")
    (done,) = task["annotations"]
    done["result"][3:] = [{"from_id": "e0", "to_id": "e1", "type": "relation", "direction": "bi"}]
    task["data"] = {"story": task["data"]["text"]}
    tasks = [task, task | {"annotations": [done | {"was_cancelled": True}]}, task | {"annotations": []}]
    instances, report = read(write(tmp_path / "a.json", json.dumps(tasks)))
    assert stated(instances) == {
        ("Mira Oakhurst", "related", "Tessel Labs"),
        ("Tessel Labs", "related", "Mira Oakhurst"),
    }
    assert +report.counts == {"rejected": 2}


def test_a_triple_s_own_offsets_are_used_and_a_missing_name_is_refused(tmp_path):
    triple = {"head": {"text": "Ada", "start": 17, "end": 20}, "tail": {"text": "Bo"}, "relation": "met"}
    path = write(tmp_path / "a.jsonl", lines([{"text": "Ada met Bo, then Ada left", "triples": [triple]}]))
    assert shown(path)[0] == ("Ada met <e2>Bo</e2>, then <e1>Ada</e1> left", "met")
    with pytest.raises(UserError, match="line 1: the tail 'Eve' is not in its sentence"):
        read(write(path, lines([{"text": "Ada met Bo", "triples": [["Ada", "met", "Eve"]]}])))


def test_a_relation_to_nothing_is_refused(tmp_path):
    folder = shutil.copytree(LAYOUTS / "drugprot", tmp_path / "d")
    write(folder / "relations.tsv", "101\tINHIBITOR\tArg1:T1\tArg2:T7\n")
    with pytest.raises(UserError, match="the entity 'T7'"):
        read(folder)
    write(folder / "relations.tsv", "102\tINHIBITOR\tArg1:T1\tArg2:T2\n")
    with pytest.raises(UserError, match=r"annotates \['102'\]"):
        read(folder)


def test_public_files_lose_no_relation(real_data):
    for name, kind, relations in (
        ("fire/fire_dev.json.gz", "SpERT", 1225),
        ("drugprot/dev.bioc.xml.gz", "BioC", 1759),
    ):
        instances, report = read(real_data / "open" / name)
        assert (report.format, sum(x != "NA" for each in instances for x in each.labels)) == (kind, relations)
    with pytest.raises(UserError, match="broken XML"):  # cut off at its source
        read(real_data / "open/drugprot/train.bioc.xml.gz")


TEXT = "Bo met Ada, and then Ada founded Acme."
ADA, ACME = {"start": 21, "end": 24}, {"start": 33, "end": 37}
RELATIVES = {
    "TPLinker": {
        "relation_list": [
            {"subject": "Ada", "object": "Acme", "predicate": "founded"}
            | {"subj_char_span": [21, 24], "obj_char_span": [33, 37]}
            | {"subj_tok_span": [6, 7], "obj_tok_span": [8, 9]}
        ]
    },
    "CoType": {"relationMentions": [{"em1Text": "Ada", "em2Text": "Acme", "label": "founded"}]},
    "InstructUIE": {
        "relations": [{"head": {"name": "Ada", "pos": [21, 24]}, "type": "founded", "tail": {"name": "Acme"}}]
    },
    "InstructIE": {"relation": [{"head": "Ada", "relation": "founded", "tail": "Acme"}]},
    "lists": {"relations": [["Ada", "founded", "Acme"]]},
    "ids": {
        "entities": [ACME | {"id": "T2"}, ADA | {"id": "T1"}],
        "relations": [{"head": "T1", "tail": "T2", "label": "founded"}],
    },
    "places": {"entities": [ADA, ACME], "relations": [{"head": 0, "tail": 1, "type": "founded"}]},
}


@pytest.mark.parametrize("name", RELATIVES)
def test_relatives_of_the_layouts_after_rows_that_state_nothing(tmp_path, name):
    record = {"text": TEXT} | RELATIVES[name]
    nothing = {key: [] for key in record} | {"text": "It rained."}
    path = write(tmp_path / "a.jsonl", lines([nothing] * 30 + [record]))
    assert sorted(shown(path)) == [
        ("Bo met Ada, and then <e1>Ada</e1> founded <e2>Acme</e2>.", "founded"),
        ("Bo met Ada, and then <e2>Ada</e2> founded <e1>Acme</e1>.", "NA"),
    ]


def test_glirel_s_relations_are_checked_by_their_own_mentions(tmp_path):
    record = first_record("glirel.jsonl")
    record["relations"][0]["head"]["mention"] = "Ardlow"
    with pytest.raises(UserError, match="holds 'Mira Oakhurst', but its name is 'Ardlow'"):
        read(write(tmp_path / "a.jsonl", lines([record])))


@pytest.mark.parametrize(
    ("text", "shift"), [("Hi.\r\n", 5), ("Hi.\r\n", 4), ("\ufeffHi.\n", 4), ("\ufeffHi.\n", 5)]
)
def test_brat_s_offsets_may_count_a_carriage_return_or_a_byte_order_mark(tmp_path, text, shift):
    write(tmp_path / "d.txt", text + "Ada met Bo.")
    entities = f"T1\tP {shift} {shift + 3}\tAda\nT2\tP {shift + 8} {shift + 10}\tBo\n"
    write(tmp_path / "d.ann", entities + "R1\tmet Arg1:T1 Arg2:T2\n")
    assert shown(tmp_path)[0] == ("<e1>Ada</e1> met <e2>Bo</e2>.", "met")


def test_label_studio_s_other_exports(tmp_path):
    task = first_record("label_studio.json")
    stored = task["annotations"][0] | {"task": {"id": 1, "data": task["data"]}}
    assert stated(read(write(tmp_path / "1", json.dumps(stored)))[0]) == TWO
    spans = [each["value"] for each in stored["result"] if "value" in each]
    minimal = task["data"] | {"label": spans, "annotator": 1, "annotation_id": 1}
    with pytest.raises(UserError, match="leaves the relations out of JSON-MIN"):
        read(write(tmp_path / "min.json", json.dumps([minimal])))


def test_an_unknown_file_gets_no_advice_that_cannot_work(tmp_path):
    with pytest.raises(UserError, match="holds facts, not sentences"):
        read(LAYOUTS / "ntriples" / "facts.nt")
    row = {"text": TEXT, "source_file": "a.txt", "target_string": "<triplet> Ada <subj> Acme <obj> founded"}
    with pytest.raises(UserError, match="do not give both entities") as refusal:
        read(write(tmp_path / "a.jsonl", lines([row])))
    assert "--head-column" not in str(refusal.value)
