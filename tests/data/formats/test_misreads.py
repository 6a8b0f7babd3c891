"""Inputs that could give a wrong result without a word: each is read rightly or refused."""

import gzip
import json

import openpyxl
import pytest

from relspace.data.options import ReadOptions
from relspace.data.reading import read_every_row
from relspace.errors import UserError
from tests.data.formats.test_detection import cp_record, each, rebel_record, tacred_record, trex_record
from tests.data.samples import CASES, EXPECTED, HEADER, ROWS, delimited, lines, opennre, read, shown, write


def pairs(path, **options):
    return [(each.name(each.head), each.name(each.tail)) for each in read(path, **options)[0]]


def unnamed(text, *offsets):
    return {"text": text, "h": {"pos": offsets[:2]}, "t": {"pos": offsets[2:]}, "relation": "r"}


@pytest.mark.parametrize("before", [0, 1500])
def test_utf16_offsets_show_on_any_row(tmp_path, before):
    first, *_, last = (CASES / "offsets/utf16.jsonl").read_text().splitlines(keepends=True)
    path = write(tmp_path / "a.jsonl", first * before + last)
    assert pairs(path)[-1] == ("Mira Oakhurst", "Tessel Labs")
    write(path, first * 1500 + last + lines([unnamed("😀 Mira joined Tessel.", 2, 6, 14, 20)]))
    with pytest.raises(UserError, match=r"line \d+: the (head|tail)'s span .* cuts a word"):
        read(path)


def test_a_late_row_that_two_readings_fit_is_refused(tmp_path):
    rows = [unnamed("Bo joined Quill.", 0, 2, 10, 15)] * 1500 + [
        unnamed("😀张三丰创办了华为公司了", 2, 5, 8, 10)
    ]
    with pytest.raises(UserError, match=r"line 1501: .* --offset-unit utf16, or .* --offset-unit char"):
        read(write(tmp_path / "a.jsonl", lines(rows)))


def test_chinese_ends_are_asked_for():
    path = CASES / "offsets/chinese_inclusive.jsonl"
    with pytest.raises(
        UserError, match="'张三' with --offset-end exclusive, or '张三丰' with --offset-end inclusive"
    ):
        read(path)
    assert pairs(path, offset_end="inclusive") == [("张三丰", "华为公司"), ("李小龙", "旧金山")]


def test_words_that_may_count_from_one_are_asked_for():
    path, options = CASES / "offsets/from_one.csv", {"offset_unit": "word", "offset_end": "inclusive"}
    with pytest.raises(UserError, match="'Ada Voss' with --offset-start 1"):
        read(path, **options)
    assert pairs(path, **options, offset_start=1) == [("Ada Voss", "Acme"), ("Bob Ray", "Eve Lin")]


@pytest.mark.parametrize("count", [1, 99, 100])
def test_the_number_of_rows_chooses_no_reading(tmp_path, count):
    record = tacred_record(*ROWS[1]) | {"subj_end": 8, "obj_end": 3}
    assert shown(write(tmp_path / "a.json", json.dumps([record] * count))) == EXPECTED[1:2] * count
    record = tacred_record("Ada Voss sold Acme Foods today", "Ada Voss", "Acme Foods", "r")
    with pytest.raises(UserError, match="--offset-end exclusive"):
        read(write(tmp_path / "a.json", json.dumps([record] * count)))


def test_opennre_s_words_are_exclusive_unless_a_name_may_go_on(tmp_path):
    record = {
        "token": ["Ada", "Voss", "sold", "Acme", "Foods", "today"],
        "h": {"pos": [0, 2]},
        "t": {"pos": [3, 5]},
    }
    assert pairs(write(tmp_path / "a.jsonl", lines([record]))) == [("Ada Voss", "Acme Foods")]
    with pytest.raises(UserError, match="'Ada Voss' with --offset-end inclusive"):
        read(write(tmp_path / "a.jsonl", lines([record | {"h": {"pos": [0, 1]}, "t": {"pos": [3, 4]}}])))


def test_offsets_count_the_words_that_stand_beside_the_text(tmp_path):
    record = {
        "text": "Ada, a poet, met Bob at it.",
        "tokens": ["Ada", ",", "a", "poet", ",", "met", "Bob", "at", "it", "."],
    }
    path = write(tmp_path / "a.jsonl", lines([record | {"head_span": [0, 1], "tail_span": [6, 7]}]))
    assert pairs(path, offset_unit="word", offset_end="exclusive") == [("Ada", "Bob")]


def test_starts_alone_are_used():
    assert [(x.tail.start, x.tail.end) for x in read(CASES / "offsets/start_only.csv")[0]] == [
        (14, 16),
        (13, 15),
    ]


def test_offsets_under_other_names_are_not_ignored(tmp_path):
    path = write(tmp_path / "t.csv", "text,head,tail,pos1,pos2\nAda met Bob and later Bob.,Ada,Bob,0,22\n")
    with pytest.raises(UserError, match=r"\['pos1', 'pos2'\] look like offsets"):
        read(path)
    assert [read(path, offset_columns=x)[0][0].tail.start for x in ("pos1,pos2", "off")] == [22, 8]


def test_of_a_name_that_occurs_twice_the_nearest_is_taken():
    first, second = (text for text, _ in shown(CASES / "offsets/name_twice.csv"))
    assert first.endswith("in <e2>Paris</e2>.") and second.endswith("joined <e2>Acme</e2>.")


def test_full_names_and_a_column_that_swaps():
    path = CASES / "offsets/full_names.json"
    with pytest.raises(UserError, match="set --swap-column invert_relation"):
        read(path)
    with pytest.raises(UserError, match="set --trust-offsets"):
        read(path, swap_column="invert_relation")
    expected = [("Redby Mills", "Tessel"), ("Quill Press", "Fenn"), ("Fenn", "Tessel")]
    assert pairs(path, swap_column="invert_relation", trust_offsets=True) == expected
    assert pairs(path, swap_column="off", trust_offsets=True)[0] == expected[0][::-1]


def test_a_direction_swaps_opennre_s_rows_too(tmp_path):
    path = write(
        tmp_path / "a.jsonl", lines(opennre(*ROWS[2]) | {"direction": x} for x in ("(e1,e2)", "(e2,e1)"))
    )
    with pytest.raises(UserError, match="--swap-column"):
        read(path)
    assert pairs(path, swap_column="direction") == [("Zoë", "Köln"), ("Köln", "Zoë")]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (
            "labels/numbered.csv",
            {"label_names": CASES / "labels/from_one.json"},
            "line 2: the label 0 has no name",
        ),
        ("labels/batch*.csv", {}, r"batch2\.csv, line 2: the label 'Born in' was spelt 'born in'"),
        ("tables/quotes.csv", {}, "line 2: a quoted cell runs on to line 5"),
        ("tables/rows_two_sheets.xlsx", {}, r"\['A', 'B'\]; choose one with --sheet"),
        ("tables/cp1252.csv", {}, "line 2: not UTF-8.*--encoding"),
        ("tables/cp1252.csv", {"encoding": "rot13"}, "no known encoding"),
    ],
)
def test_refusals(files, options, message):
    with pytest.raises(UserError, match=message):
        read(sorted(CASES.glob(files)), **options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "UTF8"])
@pytest.mark.parametrize(
    "content", [delimited([HEADER, *ROWS]), lines(each(opennre)), json.dumps(each(opennre))]
)
def test_an_encoding_is_used(tmp_path, encoding, content):
    assert (
        shown(write(tmp_path / "a.gz", gzip.compress(content.encode(encoding))), encoding=encoding)
        == EXPECTED
    )


def test_a_second_sheet_without_a_header_is_named(tmp_path):
    book = openpyxl.Workbook()
    for row in [HEADER, *ROWS]:
        book.active.append(row)
    book.create_sheet("more").append(ROWS[0])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(UserError, match="'more'"):
        read(tmp_path / "a.xlsx")


def test_rows_above_the_header_are_no_titles(tmp_path):
    with pytest.raises(UserError, match="line 1: the row lies above the header on line 3"):
        read(write(tmp_path / "sorted.csv", delimited([*ROWS[:2], HEADER, *ROWS[2:]])))


def test_plain_names_for_no_relation_are_one_class(tmp_path):
    files = [
        write(tmp_path / f"{x}.jsonl", lines([opennre(*ROWS[0][:3], x)]))
        for x in ("NA", "no_relation", "other")
    ]
    assert [label for _, label in shown(files)] == ["NA", "NA", "other"]


@pytest.mark.parametrize("make", [trex_record, rebel_record, cp_record])
def test_a_scored_distant_file_loses_no_row(tmp_path, make):
    path = write(tmp_path / "a.jsonl", lines(each(make)).replace('"Köln"', '""').replace('"Zoë",', '"Eve",'))
    assert read(path)[1].counts["left_out"] == 1
    with pytest.raises(UserError, match=r"line 3: .* no row of a file that is scored"):
        list(read_every_row(path, ReadOptions(), labelled=True))


@pytest.mark.parametrize(
    ("content", "seen"),
    [
        ('{"text": "Ada met Bob.", "mentions": [{"at": 0}]}', r"the first row is \{'mentions'"),
        ('{"text": "Ada met Bob."}', "relspace extract"),
        ("Ada, a poet, met Bob.\n", "starts with 'Ada, a poet.*relspace extract"),
        ('<?xml version="1.0"?><benchmark><entry/></benchmark>', "the root <benchmark>"),
    ],
)
def test_an_unknown_file_is_described_and_gets_no_idle_advice(tmp_path, content, seen):
    with pytest.raises(UserError, match=seen) as refusal:
        read(write(tmp_path / "a.txt", content))
    assert "-column" not in str(refusal.value)
