import gzip
import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relspace.data import files, json_stream
from relspace.data.options import ReadOptions
from relspace.data.reading import check_readable, expand_paths, read_instances
from relspace.errors import UserError
from tests.data.formats.test_detection import FILES
from tests.data.samples import EXPECTED, HEADER, ROWS, delimited, lines, opennre, read, shown, write

GOOD = opennre("Ada audits Bob", "Ada", "Bob", "knows")
LINE = lines([GOOD])
TABLE = delimited([HEADER, ROWS[1]])


def with_head(**head):
    return lines([{**GOOD, "h": head}])


BAD_ROWS = {
    "broken JSON": LINE + '{"text": \n' + LINE,
    r"span \[0, 99\) is outside its text of 14": LINE + with_head(pos=[0, 99]) + LINE,
    r"span \[-3, 3\) is outside": LINE + with_head(pos=[-3, 3]) + LINE,
    "ends before it starts": LINE + with_head(pos=[3, 0]) + LINE,
    "the head is empty": LINE + with_head(pos=[3, 4]) + LINE,
    "offset 0.5 is not a whole number": LINE + with_head(pos=[0.5, 3]) + LINE,
    r"pos must be \[start, end\]": LINE + with_head(pos=[0, 1, 2]) + LINE,
    "lacks the key 'pos'": LINE + with_head(name="Ada") + LINE,
    "holds 'Ada', but its name is 'Eve'": LINE + with_head(name="Eve", pos=[0, 3]) + LINE,
    "holds 'audit', but its name is 'audits'": LINE + with_head(name="audits", pos=[4, 9]) + LINE,
    "'Knows' was spelt 'knows'": LINE + lines([{**GOOD, "relation": "Knows"}]) + LINE,
    "'no relation' was spelt 'NoRelation'": lines(
        {**GOOD, "relation": label} for label in ("NoRelation", "no relation", "knows")
    ),
    "error of a spreadsheet": LINE + lines([{**GOOD, "relation": "#N/A"}]) + LINE,
    "control character": LINE + lines([{**GOOD, "relation": "x\0"}]) + LINE,
    "wrong kind": LINE + "[1]\n" + LINE,
    "nested deeper": LINE + "[" * 5000 + "]" * 5000 + "\n" + LINE,
    "lacks </e2>": "<e1>a</e1> <e2>b</e2>\n<e1>a</e1> <e2>b\n<e1>a</e1> <e2>b</e2>\n",
    "'Ada' is not in its sentence": delimited([HEADER, ["Canada, Bob", "Ada", "Bob", "r"], *ROWS[:2]]),
    "has 5 cells": delimited([HEADER]) + "Ada, too, met Bob,Ada,Bob\n" + delimited(ROWS[:2]),
}


@pytest.mark.parametrize("cause", BAD_ROWS)
def test_a_bad_row_is_named_and_skipped_only_on_request(tmp_path, cause):
    path = write(tmp_path / "data.txt", BAD_ROWS[cause])
    with pytest.raises(UserError, match=rf"data\.txt, line 2: .*{cause}") as refusal:
        read(path)
    instances, report = read(path, skip_bad_rows=True)
    assert (len(instances), report.counts["skipped"], report.first_skipped) == (2, 1, str(refusal.value))


BAD_FILES = {
    "is empty": b"",
    "holds no instance": b" \n\n",
    "data.csv holds no instance": b"[]",
    "line 3: not UTF-8": (TABLE + "Zoë").encode("latin-1"),
    "line 1: not UTF-8": TABLE.encode("utf-16"),
    "damaged gzip": gzip.compress(LINE.encode() * 50)[:-12],
    "damaged Parquet": b"PAR1 and no more",
    "not a readable xlsx": b"PK\x03\x04 and no more",
    "header but no rows": delimited([HEADER]),
    "line 3: a quoted cell is not closed": TABLE + '"Ada met Bob,Ada,Bob,r\n' + TABLE,
    "two columns are named 'relation'": delimited([[*HEADER, "relation"], [*ROWS[0], "x"]]),
    "do not give both entities": "text,label\nAda met Bob,r\n",
    "cannot tell the format": "Just some prose.\n",
    "cannot tell the format.*married": "Ada,married,Bob,Ada married Bob.\n",
    "cannot tell the format.*friend": "<e1>Ada</e1> met <e2>Bob</e2>, her friend.\n",
    "under both 'train' and 'test'": json.dumps({"train": [GOOD], "test": [GOOD]}),
    "all hold marked sentences": json.dumps({"a": [EXPECTED[0][0]], "b": [EXPECTED[1][0]]}),
    "stored by column": json.dumps({"text": {"0": EXPECTED[0][0]}}),
    "expected objects with keys such as text": json.dumps([EXPECTED[0][0]]),
    "code fence": f"```\n{LINE}```\n",
    "line 1: broken JSON": "{'text': 'Ada'}\n",
    "line 3: broken JSON: expected ',' or ']', found the end": f"[\n{LINE}",
    r"line 3 \(record 2\): the head is empty": f"[\n{LINE},{with_head(pos=[1, 1])}]",
    "line 1: the JSON is nested deeper": '[{"a":' + "[" * 200_000,
    "half of a surrogate pair": json.dumps([{**GOOD, "text": "Ada audits Bob\ud83d"}]),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused(tmp_path, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        read(write(tmp_path / "data.csv", BAD_FILES[cause]))
    assert "data.csv" in str(refusal.value)


def test_broken_json_far_into_a_file(tmp_path):
    with pytest.raises(UserError, match="line 70000: broken JSON"):
        read(write(tmp_path / "lines.jsonl", LINE * 69_999 + "{\n"))
    with pytest.raises(UserError, match="line 7000: broken JSON"):
        read(write(tmp_path / "array.json", "[" + f"{LINE}," * 6_999 + "{oops}," + f"{LINE}," * 99))


@pytest.mark.parametrize("start", ['{"text": "', '[{"text": "', "text,head,tail\n"])
def test_a_row_past_the_limit_is_refused(tmp_path, start):
    path = write(tmp_path / "big.gz", gzip.compress((start + "a" * 3 * files.MAX_ROW_CHARACTERS).encode(), 1))
    with pytest.raises(UserError, match="longer than the limit of 16,000,000"):
        read(path)


@given(
    block=st.integers(1, 300), name=st.sampled_from(["array.json", "fewrel_indented.json", "dialogre.json"])
)
def test_json_may_be_cut_into_blocks_anywhere(tmp_path_factory, block, name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "BLOCK_CHARACTERS", block)
        assert shown(write(tmp_path_factory.getbasetemp() / name, FILES[name][1])) == EXPECTED


@pytest.mark.parametrize("name", FILES)
@given(
    at=st.floats(0, 1),
    cut=st.integers(0, 12),
    extra=st.sampled_from(["", '"', "\n", "[", "9", "-", ",", "\t", "\0"]),
)
def test_a_damaged_file_gives_valid_spans_or_a_message(tmp_path_factory, name, at, cut, extra):
    content = FILES[name][1]
    place = int(at * len(content))
    path = write(tmp_path_factory.getbasetemp() / name, content[:place] + extra + content[place + cut :])
    try:
        instances, _ = read(path)
    except UserError as error:
        assert name in str(error)
        return
    for instance in instances:
        for entity in (instance.head, instance.tail):
            assert 0 <= entity.start < entity.end <= len(instance.text) and instance.name(entity).strip()


@pytest.mark.parametrize(("name", "inexact"), [("AUDITS", 0), ("au dits", 0), ("audit", 1), ("auditing", 1)])
def test_a_name_may_differ_by_case_spacing_or_inflection(tmp_path, name, inexact):
    instances, report = read(write(tmp_path / "a.jsonl", with_head(name=name, pos=[4, 10])))
    assert (len(instances), report.counts["inexact"]) == (1, inexact)


def test_a_label_can_be_required(tmp_path):
    path = write(tmp_path / "a.jsonl", LINE + lines([{**GOOD, "relation": ""}]))
    assert [instance.labels for instance in read_instances(path)] == [("knows",), ()]
    with pytest.raises(UserError, match="line 2: the row has no label"):
        list(read_instances(path, labelled=True))


@pytest.mark.parametrize("names", [{"7": "spouse"}, {"7": ["spouse", "is married to"]}, {"spouse": 7}])
def test_labels_can_be_renamed(tmp_path, names):
    path = write(tmp_path / "a.jsonl", lines([{**GOOD, "relation": 7}, GOOD]))
    instances, _ = read(path, label_names=write(tmp_path / "names.json", json.dumps(names)))
    assert [instance.labels for instance in instances] == [("spouse",), ("knows",)]


def test_counts_are_logged_without_a_report(tmp_path, caplog):
    list(read_instances(write(tmp_path / "clean.jsonl", LINE)))
    assert caplog.text == ""
    list(read_instances(write(tmp_path / "a.jsonl", "{\n" + LINE), ReadOptions(skip_bad_rows=True)))
    assert "bad rows skipped: 1; first skipped: " in caplog.text


def test_a_folder_is_its_data_files_in_order(tmp_path):
    data = [write(tmp_path / "a.csv", TABLE), write(tmp_path / "b/part.jsonl", LINE)]
    for side in ("README.md", "rel2id.json", "LICENSE", ".DS_Store", ".git/HEAD", "~$book.xlsx"):
        write(tmp_path / side, "something else")
    write(tmp_path / "empty.jsonl", "")
    assert expand_paths([tmp_path]) == data
    assert read(tmp_path)[1].format == "table, OpenNRE"
    write(tmp_path / "stray.txt", "something else")
    with pytest.raises(UserError, match=r"stray\.txt"):
        read(tmp_path)


def test_a_file_called_relations_is_data_except_in_lama(tmp_path):
    data = [write(tmp_path / "relations.csv", TABLE), write(tmp_path / "relations.jsonl", LINE)]
    assert expand_paths(tmp_path) == data
    assert [write(tmp_path / "P19.jsonl", LINE), data[0]] == expand_paths(tmp_path)


def test_the_files_of_a_folder_spell_a_label_alike(tmp_path):
    write(tmp_path / "a.jsonl", LINE)
    write(tmp_path / "b.jsonl", LINE.replace("knows", "Knows"))
    with pytest.raises(UserError, match=r"b\.jsonl, line 1: .* was spelt 'knows'"):
        read(tmp_path)


def test_paths_are_checked_without_reading(tmp_path):
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe")
    for name, cause in (("missing", "does not exist"), ("folder", "is empty"), ("pipe", "is a pipe")):
        with pytest.raises(UserError, match=f"{name} {cause}"):
            check_readable([tmp_path / name])


def test_text_formats_import_nothing_slow(tmp_path):
    program = (
        "import sys; from relspace.data.reading import read_instances; list(read_instances(sys.argv[1:]));"
        "print({'numpy', 'pyarrow', 'openpyxl', 'torch'} & set(sys.modules))"
    )
    paths = [write(tmp_path / "a.jsonl", LINE), write(tmp_path / "a.csv", TABLE)]
    assert subprocess.check_output([sys.executable, "-c", program, *paths], text=True) == "set()\n"
