import json

import pytest

from relspace.errors import UserError
from relspace.extraction.schema import RelationType, read_schema, schema_of
from tests.searching import EXAMPLES

WANTED = [
    RelationType("founded by", "founded by", "who set it up", ("ORG",), ("PER", "ORG")),
    RelationType("married_to", "married to", symmetric=True),
]
ROWS = [
    {"phrase": "founded by", "description": "who set it up", "head_type": "ORG", "tail_type": ["PER", "ORG"]},
    {"phrase": "married_to", "symmetric": True},
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'phrase,description,head,tail,symmetric\n'
                  'founded by,who set it up,ORG,"PER, ORG",\nmarried_to,,*,,yes\n'),
        ("a.csv", "\ufeffMy schema\r\n\r\nRelation;Definition;Subject Type;Object Type;Symmetry;Notes\r\n"
                  "founded by;who set it up;ORG;PER|ORG;;x\r\n;;;;;\r\nmarried_to;;;;TRUE;\r\n"),
        ("a.json", json.dumps(ROWS)),
        ("a.json", json.dumps({"relations": ROWS}, indent=1)),
        ("a.json", json.dumps({row["phrase"]: row for row in ROWS})),
    ],
)  # fmt: skip
def test_a_schema_is_the_same_however_it_is_saved(name, content, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    assert read_schema(tmp_path / name) == read_schema(ROWS) == WANTED


def test_a_descriptions_file_and_a_list_of_phrases_are_schemas(tmp_path):
    assert read_schema(EXAMPLES / "relations.csv")[0][:2] == ("born in", "place of birth")
    (tmp_path / "a.txt").write_text("title\norg:foundedBy\n")
    assert [each.phrase for each in read_schema(tmp_path / "a.txt")] == ["title", "founded by"]
    assert schema_of({"owns": "has shares of"}) == [RelationType("owns", "owns", "has shares of")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("phrase,inverse\nowns,owned by\n", "line 1: the column 'inverse'"),
        ("owns,ORG,ORG\nborn in,PER,LOC\n", "line 1: the row has more cells"),
        ("phrase,symmetric\nowns,maybe\n", "line 2: symmetric is yes"),
        ("phrase,head\nowns,ORG\n,PER\n", "line 3: a relation needs a phrase"),
        ("phrase,head\nowns,ORG\nOwns,PER\n", "one spelling"),
        ("phrase,head\n", "from 1 to"),
    ],
)
def test_a_bad_schema_is_refused_with_its_place(content, cause, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(UserError, match=cause):
        read_schema(tmp_path / "a.csv")
