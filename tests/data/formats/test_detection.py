"""The same sentences in every format, and saved in every way, give the same instances."""

import csv
import gzip
import json
import unicodedata

import numpy
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

import relspace
from relspace.data.marked_text import to_marked
from relspace.errors import UserError
from tests.data.samples import (
    EXPECTED,
    HEADER,
    ROWS,
    characters,
    delimited,
    lines,
    mark,
    opennre,
    read,
    shown,
    words,
    write,
)


def each(make):
    return [make(*row) for row in ROWS]


def token_record(text, head, tail, label):
    h, t = ({"name": name.lower(), "pos": words(text, name)} for name in (head, tail))
    return {"token": text.split(), "h": h, "t": t, "relation": label}


def fewrel_record(text, head, tail, _):
    h, t = ([name.lower(), "Q1", [list(range(*words(text, name)))]] for name in (head, tail))
    return {"tokens": text.split(), "h": h, "t": t}


def cp_record(text, head, tail, label):
    h, t = ({"name": name, "id": "Q1", "pos": [list(range(*words(text, name)))]} for name in (head, tail))
    return {"tokens": text.split(), "h": h, "t": t, "r": label}


def tacred_record(text, head, tail, label):
    (a, b), (c, d) = words(text, head), words(text, tail)
    tokens = text.replace("(", "-LRB-").replace(")", "-rrb-").split()
    offsets = {"subj_start": a, "subj_end": b - 1, "obj_start": c, "obj_end": d - 1}
    return {"id": "x", "relation": label, "token": tokens, **offsets, "subj_type": "PER", "obj_type": "ORG"}


def klue_record(text, head, tail, label):
    subject, target = (
        {"word": name, "start_idx": text.index(name), "end_idx": characters(text, name)[1] - 1, "type": "PER"}
        for name in (head, tail)
    )
    return {"guid": "g", "sentence": text, "subject_entity": subject, "object_entity": target, "label": label}


def chemprot_record(text, head, tail, label):
    marked = text.replace(head, f"<< {head} >>").replace(tail, f"[[ {tail} ]]")
    return {"text": marked, "label": label, "metadata": []}


def trex_record(text, head, tail, label):
    evidence = {"sub_surface": head, "obj_surface": tail, "masked_sentence": text.replace(tail, "[MASK]")}
    return {"evidences": [evidence], "sub_uri": "Q1", "obj_uri": "Q2", "predicate_id": label}


def rebel_record(text, head, tail, label):
    subject, target = (
        {"uri": "Q1", "surfaceform": n, "boundaries": characters(text, n)} for n in (head, tail)
    )
    return {"triples": [{"subject": subject, "predicate": {"uri": label}, "object": target}], "text": text}


def inclusive_record(text, head, tail, label):
    h, t = ({"pos": [text.index(name), characters(text, name)[1] - 1]} for name in (head, tail))
    return {"text": text, "h": h, "t": t, "relation": label}


def dialogue(text, head, tail, label):
    return [[text], [{"x": head, "y": tail, "r": [label], "t": [""]}]]


def offset_row(text, head, tail, label):
    return [text, *characters(text, head), *characters(text, tail), label]


OFFSET_HEADER = ["text", "head_start", "head_end", "tail_start", "tail_end", "label"]
FILES = {
    "characters.jsonl": ("OpenNRE", lines(each(opennre))),
    "tokens.txt": ("OpenNRE", lines(each(token_record))),
    "array.json": ("OpenNRE", json.dumps(each(opennre), indent=1)),
    "indented.jsonl": ("OpenNRE", "\n".join(json.dumps(record, indent=2) for record in each(opennre))),
    "wrapped.json": ("OpenNRE", json.dumps({"data": each(opennre)})),
    "named_wrapper.json": ("JSON", json.dumps({"notes": [{"text": t, "label": r} for t, r in EXPECTED]})),
    "inclusive.jsonl": ("OpenNRE", lines(each(inclusive_record))),
    "text_and_tokens.jsonl": ("OpenNRE", lines({**token_record(*row), "text": row[0]} for row in ROWS)),
    "fewrel.json": ("FewRel", json.dumps({row[3]: [fewrel_record(*row)] for row in ROWS})),
    "fewrel_indented.json": ("FewRel", json.dumps({row[3]: [fewrel_record(*row)] for row in ROWS}, indent=1)),
    "mtbdata.json": ("CP/MTB", json.dumps(each(cp_record))),
    "distant.json": ("CP/MTB", json.dumps({"P0": [], **{row[3]: [cp_record(*row)] for row in ROWS}})),
    "tacred.json": ("TACRED", json.dumps(each(tacred_record))),
    "klue.json": ("KLUE-RE", json.dumps(each(klue_record), indent=4)),
    "klue.csv": ("KLUE-RE", delimited([klue_record(*ROWS[0]), *(r.values() for r in each(klue_record))])),
    "chemprot.txt": ("ChemProt", lines(each(chemprot_record))),
    "trex.jsonl": ("T-REx", lines(each(trex_record))),
    "rebel.jsonl": ("REBEL", lines(each(rebel_record))),
    "dialogre.json": ("DialogRE", json.dumps(each(dialogue))),
    "semeval.txt": ("SemEval", "".join(f'1\t"{text}"\n{label}\nComment:\n\n' for text, label in EXPECTED)),
    "finre.txt": (
        "FinRE",
        "".join(f"{head}\t{tail}\t{label}\t{text}\n\n" for text, head, tail, label in ROWS),
    ),
    "flat.jsonl": ("JSON lines", lines(dict(zip(HEADER, row, strict=True)) for row in ROWS)),
    "names.csv": ("table", delimited([HEADER, *ROWS])),
    "semicolons.csv": ("table", delimited([HEADER, *ROWS], delimiter=";")),
    "quoted.tsv": ("table", delimited([HEADER, *ROWS], delimiter="\t", quoting=csv.QUOTE_ALL)),
    "unquoted.tsv": ("table", "".join("\t".join(row) + "\n" for row in [HEADER, *ROWS])),
    "titled.csv": (
        "table",
        "sep=,\n" + delimited([["Relations"], [], [n.upper() + " " for n in HEADER], *ROWS]),
    ),
    "reversed.csv": ("table", delimited([*([*row[::-1], ""] for row in [HEADER, *ROWS]), [""] * 5])),
    "offsets.csv": ("table", delimited([OFFSET_HEADER, *each(offset_row)])),
    "marked.csv": ("table", delimited([("Example", "Label"), *EXPECTED])),
    "marked.txt": ("table", delimited(EXPECTED)),
    "label_first.txt": ("table", delimited([row[::-1] for row in EXPECTED], delimiter=";")),
    "joined.csv": ("table", delimited([HEADER, *ROWS[:2], HEADER, *ROWS[2:]])),
    "korean.csv": ("table", delimited([("문장", "주어", "목적어", "관계"), *ROWS])),
    "chinese.csv": ("table", delimited([("句子", "实体1", "实体2", "关系"), *ROWS])),
    "numpy.csv": ("table", delimited([HEADER, *([numpy.array(row[0].split()), *row[1:]] for row in ROWS)])),
    "label_first.tsv": ("table", "".join(f"{label}\t{text}\n" for text, label in EXPECTED)),
    "numbered.tsv": ("table", "".join(f"{n}\t{text}\t{label}\n" for n, (text, label) in enumerate(EXPECTED))),
}
SAVED = {
    "plain": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: text.replace("\n", "\n \n").rstrip().encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_instances(tmp_path, name):
    kind, content = FILES[name]
    for way, save in SAVED.items():
        path = write(tmp_path / way / name, save(content))
        assert shown(path) == EXPECTED, way
        assert read(path)[1].format == kind


@pytest.mark.parametrize("name", ["tokens.txt", "names.csv", "semeval.txt", "chemprot.txt"])
def test_accents_stored_apart_are_composed(tmp_path, name):
    assert shown(write(tmp_path / name, unicodedata.normalize("NFD", FILES[name][1]))) == EXPECTED


@pytest.mark.parametrize("name", ["characters.jsonl", "tokens.txt", "tacred.json", "klue.json", "finre.txt"])
def test_options_for_a_table_leave_standard_files_alone(tmp_path, name):
    options = {"text_column": "Satz", "offset_unit": "byte", "offset_end": "exclusive"}
    assert shown(write(tmp_path / name, FILES[name][1]), **options) == EXPECTED


MARKED = EXPECTED[1][0]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        (
            f"text,labels\n{MARKED},\"[1, 2]\"\n{MARKED},[]\n{MARKED},['a' 'b']\n",
            [("1", "2"), (), ("a", "b")],
        ),
        (f"text,label\n{MARKED},1.0\n{MARKED},1\n{MARKED},None\n", [("1",), ("1",), ("None",)]),
        (f"s1\t{MARKED}\ns2\t{MARKED}\n", [(), ()]),
        (f"P1\t{MARKED}\nP2\t{MARKED}\n", [("P1",), ("P2",)]),
        (json.dumps({"sentences": [{"text": MARKED}]}), [()]),
        (lines([{"text": ROWS[1][0], "head": [33, 43], "tail": [8, 17]}]), [()]),
        (f'1\t"{MARKED}"\nCommentator\nComment: none\n', [("Commentator",)]),
    ],
)
def test_labels_are_neither_lost_nor_made_up(tmp_path, content, labels):
    assert shown(write(tmp_path / "a.txt", content)) == [(MARKED, *row) for row in labels]


def test_a_workbook_keeps_its_line_breaks_and_has_a_size_limit(tmp_path, monkeypatch):
    workbook, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    workbook.active.append(HEADER)
    workbook.active.append(["Ada_x000D_\nmet Bob", "Ada", "Bob", "r"])
    workbook.save(path)
    assert shown(path) == [("<e1>Ada</e1>\r\nmet <e2>Bob</e2>", "r")]
    monkeypatch.setattr("relspace.data.containers.MAX_WORKBOOK_BYTES", path.stat().st_size)
    with pytest.raises(UserError, match=r"a\.xlsx unpacks to more than"):
        read(path)


def test_a_document_with_too_many_pairs_is_refused(tmp_path):
    record = {"sentence": ["a"] * 1001, "ner": [[n, n, "x"] for n in range(1001)], "relations": []}
    with pytest.raises(UserError, match=r"line 1: .* limit of 1,000,000 entity pairs"):
        read(write(tmp_path / "a.jsonl", lines([record])))


def test_marked_lines(tmp_path):
    path = write(tmp_path / "lines.txt", "".join(mark(*row[:3]) + "\n" for row in ROWS))
    assert shown(path) == [(text,) for text, _ in EXPECTED]


def test_parquet_with_nested_entities_and_class_numbers(tmp_path):
    records = [{**record, "label": number} for number, record in enumerate(each(klue_record))]
    stored = json.dumps({"info": {"features": {"label": {"names": [row[3] for row in ROWS]}}}})
    table = pyarrow.Table.from_pylist(records).replace_schema_metadata({"huggingface": stored})
    pyarrow.parquet.write_table(table, tmp_path / "data")
    assert shown(tmp_path / "data") == EXPECTED


def test_workbook_finds_its_sheet_and_never_mixes_two(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Notes", "written in March"])
    for title, rows in (("train", each(offset_row)), ("test", each(offset_row)[:1])):
        sheet = book.create_sheet(title)
        for row in [[], OFFSET_HEADER, *rows]:
            sheet.append([None, *row])
        book.save(path)
        assert shown(path, sheet="train" if title == "test" else None) == EXPECTED
    with pytest.raises(UserError, match=r"\['train', 'test'\].*--sheet"):
        read(path)


def test_tacred_keeps_types_and_word_annotations(tmp_path):
    record = tacred_record("Ada ( she ) wed William", "Ada", "William", "per:spouse")
    record |= {"stanford_pos": list("ABCDEF"), "stanford_head": ["5", "3", "1", "3", "0", "5"]}
    (instance,), _ = read(write(tmp_path / "t.json", json.dumps([record])))
    assert (instance.head.type, instance.tail.type, instance.id) == ("PER", "ORG", "x")
    words = [(instance.text[word.start : word.end], word.pos, word.parent) for word in instance.words]
    assert words[3:5] == [(")", "D", 3), ("wed", "E", 0)]


def test_tacred_with_exclusive_ends_is_told_apart(tmp_path):
    records = [{**r, "subj_end": r["subj_end"] + 1, "obj_end": r["obj_end"] + 1} for r in each(tacred_record)]
    assert shown(write(tmp_path / "t.jsonl", lines(records * 25))) == EXPECTED * 25


def test_scierc_counts_words_across_sentences(tmp_path):
    document = {
        "sentences": [["Hello", "."], ["Deep", "nets", "aid", "parsing"]],
        "ner": [[], [[2, 3, "Method"], [5, 5, "Task"]]],
        "relations": [[], [[2, 3, 5, 5, "USED-FOR"], [2, 3, 5, 5, "PART-OF"]]],
    }
    assert shown(write(tmp_path / "dev.json", lines([document]))) == [
        ("<e1>Deep nets</e1> aid <e2>parsing</e2>", "USED-FOR", "PART-OF"),
        ("<e2>Deep nets</e2> aid <e1>parsing</e1>", "NA"),
    ]


def test_docred_without_labels_is_unlabelled_and_a_wrong_index_is_refused(tmp_path):
    vertices = [[{"name": name, "pos": [at, at + 1], "sent_id": 0}] for at, name in ((0, "A"), (2, "B"))]
    document = {"sents": [["A", "met", "B"]], "vertexSet": vertices}
    assert shown(write(tmp_path / "test.json", json.dumps([document])))[0] == ("<e1>A</e1> met <e2>B</e2>",)
    document["labels"] = [{"h": 0, "t": 2, "r": "P1"}]
    with pytest.raises(UserError, match="no entity 2"):
        read(write(tmp_path / "dev.json", json.dumps([document])))


def test_dialogre_appends_a_missing_argument_and_finds_the_trigger(tmp_path):
    pair = {"x": "Speaker 1", "y": "Mo", "r": ["per:boss", "per:friends"], "t": ["", "my pal"]}
    turns = ["Speaker 10: More?", "Speaker 1: He is my pal."]
    (instance,), report = read(write(tmp_path / "d.json", json.dumps([[turns, [pair]]])))
    assert to_marked(instance) == "Speaker 10: More?\n<e1>Speaker 1</e1>: He is my pal.\n<e2>Mo</e2>"
    assert instance.text[slice(*instance.trigger)] == "my pal"
    assert instance.labels == ("per:friends", "per:boss")
    assert +report.counts == {"appended": 1}


def test_dialogre_takes_the_trigger_s_occurrence_nearest_to_an_argument(tmp_path):
    pair = {"x": "Mo", "y": "Jo", "r": ["per:friends"], "t": ["pal"]}
    (instance,), _ = read(
        write(tmp_path / "d.json", json.dumps([[["A: Hi pal.", "B: So Mo is Jo's pal."], [pair]]]))
    )
    assert instance.trigger == (len(instance.text) - 4, len(instance.text) - 1)


def test_cp_folder_is_one_corpus_labelled_by_its_ranges(tmp_path):
    records = [{**record, "r": "ignored"} for record in each(cp_record)]
    write(tmp_path / "CP/cpdata.json", json.dumps(records))
    write(tmp_path / "CP/rel2scope.json", json.dumps({row[3]: [n, n + 1] for n, row in enumerate(ROWS)}))
    write(tmp_path / "MTB/mtbdata.json", FILES["mtbdata.json"][1])
    write(tmp_path / "MTB/entpair2scope.json", '{"Q1#Q1": [0, 4]}')
    write(tmp_path / "MTB/entpair2negpair.json", '{"Q1#Q1": []}')
    assert shown(tmp_path) == shown(tmp_path / "CP") == shown(tmp_path / "MTB") == EXPECTED
    write(tmp_path / "exclude_fewrel_distant.json", FILES["distant.json"][1])
    assert shown(tmp_path) == EXPECTED
    write(tmp_path / "CP/rel2scope.json", '{"P1": [0, 3]}')
    with pytest.raises(UserError, match=r"record 4.*no range"):
        read(tmp_path / "CP")


def test_cp_rows_are_repaired_by_name_or_left_out(tmp_path):
    records = each(cp_record)
    records[0]["t"]["pos"] = [[40]]
    records[3]["h"]["name"] = "Predator"
    path = write(tmp_path / "mtbdata.json", json.dumps(records))
    assert shown(path) == EXPECTED[:3]
    assert +read(path)[1].counts == {"repaired": 1, "left_out": 1}


def test_raw_and_tokenised_copies_give_the_same_vector(tmp_path, tiny_bert):
    raw = write(tmp_path / "raw.txt", "<e1>Bill  Gates</e1>, they say, founded <e2> Microsoft</e2>.\n")
    record = token_record("Bill Gates , they say , founded Microsoft .", "Bill Gates", "Microsoft", "r")
    instances, _ = read([raw, write(tmp_path / "tokens.jsonl", lines([record]))])
    first, second = relspace.load(tiny_bert).encode(instances)
    assert first == pytest.approx(second, abs=1e-5)
