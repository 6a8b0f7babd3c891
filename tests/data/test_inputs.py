"""Rows in memory are read as a file of them would be."""

import copy
import pickle

import datasets
import numpy as np
import pandas as pd
import pytest

import relspace
from relspace.data.answers import read_answers
from relspace.data.descriptions import describe, read_descriptions
from relspace.data.documents import document_files, read_documents
from relspace.data.facts import read_facts, read_names
from relspace.data.instance import Entity, Instance
from relspace.data.json_lines import to_record
from relspace.data.marked_text import parse_marked, to_marked
from relspace.data.options import ReadOptions
from relspace.data.queries import read_queries
from relspace.data.reading import as_instances
from relspace.errors import UserError
from tests.data.formats.test_detection import each, klue_record, token_record
from tests.data.samples import EXPECTED, HEADER, ROWS, opennre, read, shown, write

RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
TEXT = "Ada Voss met Bob."


def with_classes():
    return datasets.Dataset.from_list(RECORDS).class_encode_column("relation")


@pytest.mark.parametrize(
    "make",
    [
        lambda: RECORDS,
        lambda: iter(each(opennre)),
        lambda: EXPECTED,
        lambda: read(RECORDS)[0],
        lambda: pd.DataFrame(RECORDS).convert_dtypes().assign(head_id=pd.NA),
        lambda: pd.DataFrame(each(klue_record)).itertuples(),
        lambda: pd.DataFrame(EXPECTED),
        lambda: [pd.DataFrame(RECORDS[:2]), pd.DataFrame(each(opennre)[2:])],
        lambda: datasets.Dataset.from_list(each(token_record)).to_pandas(),
        with_classes,
        lambda: with_classes().with_format("numpy"),
    ],
)
def test_every_container_gives_the_same_instances(make):
    assert shown(make()) == EXPECTED


def test_kinds_may_be_mixed_and_are_left_as_they_were():
    own = Instance(TEXT, Entity(np.int64(0), 9), Entity(13, 16), "met")
    before = copy.deepcopy(own)
    assert shown([EXPECTED[0][0], RECORDS[1], own]) == [
        EXPECTED[0][:1],
        EXPECTED[1],
        ("<e1>Ada Voss</e1> met <e2>Bob</e2>.", "met"),
    ]
    assert own == before


def spanned(start, end):
    return [
        Instance(TEXT, Entity(start, end), Entity(13, 16)),
        {"text": TEXT, "h": {"pos": (start, end)}, "t": {"pos": (13, 16)}},
    ]


BAD_ITEMS = {
    "is None": [None, Instance(None, Entity(0, 1), Entity(1, 2))],
    "is nan": [float("nan")],
    "surrogate": ["<e1>a</e1> <e2>b</e2>\ud83d", Instance(TEXT + "\ud83d", Entity(0, 3), Entity(13, 16))],
    "the head is empty": spanned(3, 3) + spanned(3, 4),
    "ends before it starts": spanned(8, 0),
    "outside its text": spanned(0, 99) + spanned(-4, 17),
    "'da Voss' cuts a word": spanned(1, 8),
    "not a whole number": spanned(0.5, 8) + spanned(float("nan"), 8),
    "lacks <e1>": [TEXT],
    "expected a marked sentence": [7],
}


@pytest.mark.parametrize(("cause", "item"), [(cause, x) for cause, items in BAD_ITEMS.items() for x in items])
def test_a_bad_item_is_named_by_its_position(cause, item):
    rows = [*each(opennre), item]
    with pytest.raises(UserError, match=rf"^sentences\[4\]: .*{cause}"):
        as_instances(rows)
    with pytest.raises(UserError, match=rf"^data\[4\]: .*{cause}"):
        read(rows)


def test_spans_inside_words_that_are_meant():
    korean = Instance("장길은 장보고의 고손이다.", Entity(4, 7), Entity(0, 2))
    chinese = {"text": "张三丰创办了华为公司", "h": {"pos": [0, 3]}, "t": {"pos": [6, 8]}}
    marked = "<e1>German</e1>s like <e2>Rome</e2>"
    stated = Instance("Germans like Rome", Entity(0, 6), Entity(13, 17), inside_words=True)
    instances = as_instances([korean, chinese, marked, stated, to_record(stated), *read([marked])[0]])
    assert [x.name(x.head) for x in as_instances(instances)] == ["장보고", "张三丰", *["German"] * 4]


def test_encode_takes_a_frame_and_checks_it(tiny_bert):
    model, frame = relspace.load(tiny_bert), pd.DataFrame(RECORDS)
    np.testing.assert_array_equal(model.encode(frame), model.encode([text for text, _ in EXPECTED]))
    frame.loc[2, "sentence"] = np.nan
    with pytest.raises(UserError, match=r"sentences\[2\]: the row has no sentence"):
        model.encode(frame)


def test_a_mapping_of_splits_is_refused():
    with pytest.raises(UserError, match=r"keys \['train'\].*one split"):
        read(datasets.DatasetDict(train=with_classes()))


def test_facts_names_descriptions_and_answers():
    for facts in (
        [("Ada", "led", "Acme")],
        pd.DataFrame({"object": ["Acme"], "subject": "Ada", "predicate": "led"}),
    ):
        assert [column.to_pylist() for column in read_facts(facts)] == [["Ada"], ["led"], ["Acme"]]
    for names in (
        ["name", "Ada"],
        {"1": ["name", "Ada"]},
        pd.DataFrame({"Name": ["name", "Ada"]}),
        [(1, "name", "Ada")],
    ):
        assert read_names(names).names.to_pylist() == ["name", "Ada"]
    for described in ["born in"], {"born in": None}, pd.DataFrame({"label": ["born in"]}):
        assert read_descriptions(described) == {"born in": describe("born in")}
    for answers in ["a", "b"], {1: "a", 2: ["b"]}, [(1, "a"), (2, "b")], pd.DataFrame({"pred": ["a", "b"]}):
        assert read_answers(answers) == {"1": ("a",), "2": ("b",)}
    for reader, rows in (read_facts, [("a", "r", "b"), ("a", "r", np.nan)]), (read_names, ["Ada", None]):
        with pytest.raises(UserError, match=r"s\[1\]: "):
            reader(rows)


def test_documents(tmp_path):
    files = pickle.loads(pickle.dumps(document_files(iter(["One.", {"id": "b", "body": "Two."}]))))
    assert list(read_documents(files)) == [("0", "One.", 0), ("b", "Two.", 0)]
    for rows in ["One.", None], ["One.", "\udc80"], pd.DataFrame({"text": ["One.", np.nan]}):
        with pytest.raises(UserError, match=r"documents\[1\]: "):
            list(read_documents(rows))
    with pytest.raises(UserError, match="give each as a Path"):
        document_files([str(write(tmp_path / "a.txt", "One."))])


@pytest.mark.parametrize("name", ["q.txt", "q.csv", None])
def test_queries_are_words_or_sentences_below_any_header(tmp_path, name):
    queries = ["founded by", EXPECTED[1][0]]
    data = write(tmp_path / name, "\n".join(["Query", *queries])) if name else queries
    words, sentence = read_queries(data, ReadOptions())
    assert (words, to_marked(sentence), sentence) == (*queries, parse_marked(queries[1]))
