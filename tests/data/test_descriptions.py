import pytest

from relspace.data.descriptions import describe, match_descriptions, read_descriptions
from relspace.errors import UserError

EXPECTED = {"P26": describe("spouse", "married to, or was", "P26"), "P40": describe("child", "", "P40")}


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    return read_descriptions(tmp_path / name)


def test_a_description_is_a_sentence_between_two_placeholders():
    each = describe("spouse", "married to")
    assert (each.text, each.name(each.head), each.name(each.tail)) == ("X spouse Y . married to", "X", "Y")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", '{"P26": ["spouse", "married to, or was"], "P40": ["child", "No description defined"]}'),
        ("a.txt", '\ufeff{"P26": {"name": "spouse", "description": "married to, or was"}, "P40": "child"}'),
        ("a.tsv", "P26\tspouse\tmarried to, or was\nP40\tchild\n"),
        ("a.csv", '\ufeffLabel,Name,Description\r\nP26,spouse,"married to, or was"\r\n,,\r\nP40,child,\r\n'),
        ("a.csv", "Relations;;\ndescription;id;name;notes\nmarried to, or was;P26;spouse;x\n;P40;child;y\n"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    assert read(tmp_path, name, content) == EXPECTED


def test_a_label_is_its_own_name_where_there_is_no_other(tmp_path):
    found = read(tmp_path, "a.csv", "relation,description\nplace_of_birth,where born\n")
    assert found["place_of_birth"].text == "X place of birth Y . where born"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "P26\tspouse\nP26\twife\n", "line 2.*twice"),
        ("a.csv", "P26,spouse,married to, or was\n", "line 1.*at most one description"),
        ("a.tsv", "P26\tspouse\n\tchild\n", "line 2.*no label"),
        ("a.tsv", "A title\nP26\tspouse\nP40\tchild\n", "line 1.*no name"),
        ("a.json", '{"P26": 3}', "as text"),
        ("a.json", '{"P26": "spouse", "P26": "wife"}', "twice"),
        ("a.tsv", "born in\tone\nBorn_in\ttwo\n", "line 2.*twice"),
        ("a.csv", "label,a,b,c\nP26,spouse,wed,x\n", "line 1: call the columns"),
        ("a.json", '{"P26": ', "not valid JSON"),
        ("a.csv", "label,name\n", "no relation"),
    ],
)
def test_bad_files_are_named(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


@pytest.mark.parametrize("header", ["relation,explanation", "Relation,What it means", "code,definition"])
def test_a_header_is_no_class(tmp_path, header):
    found = read(tmp_path, "a.csv", f"{header}\nfounded,the person started it\nborn in,place of birth\n")
    assert [each.text for each in found.values()] == [
        "X founded Y . the person started it",
        "X born in Y . place of birth",
    ]


def test_a_class_is_no_header(tmp_path):
    assert list(read(tmp_path, "a.csv", "title,job title\nclass,kind\nlabel,record label\n")) == [
        "title",
        "class",
        "label",
    ]


def test_wordings_and_symmetry_are_left_to_others():
    entries = {"P26": {"name": "spouse", "description": "married to, or was", "wordings": ["X wed Y"]}}
    assert read_descriptions(entries | {"P40": {"name": "child", "symmetric": False}}) == EXPECTED
    assert read_descriptions({"wed": {"wordings": ["X wed Y"]}}) == {"wed": describe("wed")}


def test_data_may_call_a_relation_by_its_name():
    assert list(match_descriptions(EXPECTED, ["Spouse", "other"])) == ["Spouse", "P40"]
    assert list(match_descriptions(EXPECTED, ["spouse", "P26"])) == ["P26", "P40"]
