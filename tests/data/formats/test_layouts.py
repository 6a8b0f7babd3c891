import pytest
from hypothesis import given
from hypothesis import strategies as st

from relspace.errors import UserError
from tests.data.samples import EXPECTED, HEADER, ROWS, characters, delimited, read, shown, words, write

OFFSETS = ["text", "Head Start", "Head End", "Tail Start", "Tail End", "label"]


def in_encoding(encoding, width):
    return lambda text, name: [len(text[:at].encode(encoding)) // width for at in characters(text, name)]


COUNT = {
    "char": characters,
    "word": words,
    "byte": in_encoding("utf-8", 1),
    "utf16": in_encoding("utf-16-le", 2),
}


@pytest.mark.parametrize("end", ["exclusive", "inclusive"])
@pytest.mark.parametrize("unit", COUNT)
def test_offset_conventions_are_found_or_given(tmp_path, unit, end):
    rows = []
    for text, head, tail, label in ROWS:
        (a, b), (c, d) = (COUNT[unit](f"😀 {text}", name) for name in (head, tail))
        rows.append([f"😀 {text}", a, f"{b - (end == 'inclusive')}.0", c, d - (end == "inclusive"), label])
    path = write(tmp_path / "t.csv", delimited([OFFSETS, *rows]))
    expected = [(f"😀 {text}", label) for text, label in EXPECTED]
    assert shown(path, offset_unit=unit, offset_end=end, offset_start=0) == expected
    if unit == "word":  # no entity is word 0, so the words may as well count from 1
        with pytest.raises(UserError, match=r"more than one way.*--offset-start"):
            read(path, offset_unit=unit, offset_end=end)
    if (unit, end) != ("word", "exclusive"):
        assert shown(path, offset_start=0 if unit == "word" else None) == expected


@pytest.mark.parametrize("unit", ["char", "word"])
def test_offsets_that_count_from_one(tmp_path, unit):
    rows = []
    for text, head, tail, label in ROWS[:3]:
        (a, b), (c, d) = (COUNT[unit](text, name) for name in (head, tail))
        rows.append([text, a + 1, b, c + 1, d, label, head, tail])
    path = write(tmp_path / "t.csv", delimited([[*OFFSETS, "head", "tail"], *rows]))
    assert shown(path) == EXPECTED[:3]
    write(path, delimited([OFFSETS, *(row[:-2] for row in rows)]))
    assert shown(path, offset_start=1) == shown(path) == EXPECTED[:3]


def test_chinese_offsets_need_names_or_options(tmp_path):
    row = ["据悉山钢重组日钢之后", 2, 4, 6, 8, "重组"]
    expected = [("据悉<e1>山钢</e1>重组<e2>日钢</e2>之后", "重组")]
    path = write(tmp_path / "t.csv", delimited([OFFSETS, row]))
    with pytest.raises(UserError, match=r"more than one way.*--offset-end"):
        read(path)
    assert shown(path, offset_end="exclusive", offset_start=0) == expected
    assert shown(write(path, delimited([[*OFFSETS, "head", "tail"], [*row, "山钢", "日钢"]]))) == expected


def test_an_offset_that_cuts_a_word_must_be_meant(tmp_path):
    rows = [
        [text, *characters(text, head), *characters(text, tail), label] for text, head, tail, label in ROWS
    ]
    path = write(tmp_path / "t.csv", delimited([OFFSETS, *rows, ["Germans like Rome", 0, 6, 13, 17, "x"]]))
    with pytest.raises(UserError, match="line 6: the head's span 'German' cuts a word"):
        read(path)
    assert (
        shown(path, offset_unit="char", offset_end="exclusive")[-1][0]
        == "<e1>German</e1>s like <e2>Rome</e2>"
    )


def test_offsets_of_composed_text_do_not_fit_decomposed_text(tmp_path):
    rows = [OFFSETS, ["Ada met Bob.", 0, 3, 8, 11, "x"], ["Zoe\u0308 met Bob.", 0, 3, 8, 11, "x"]]
    with pytest.raises(UserError, match=r"line 3: .* cuts a word"):
        read(write(tmp_path / "t.csv", delimited(rows)))


def test_columns_are_named_or_numbered_by_option(tmp_path):
    path = write(tmp_path / "t.csv", delimited([["Satz", "Wer", "Wen", "Art"], *ROWS]))
    with pytest.raises(UserError, match=r"cannot tell the format.*--text-column"):
        read(path)
    assert (
        shown(path, text_column="satz", head_column="Wer", tail_column="Wen", label_column="Art") == EXPECTED
    )
    with pytest.raises(UserError, match="line 1: there is no column 'Was'"):
        read(path, text_column="Satz", head_column="Was", tail_column="Wen")
    rows = [
        [*characters(text, head), *characters(text, tail), text, label] for text, head, tail, label in ROWS
    ]
    assert (
        shown(write(path, delimited(rows)), text_column="5", label_column="6", offset_columns="1,2,3,4")
        == EXPECTED
    )


def test_swapped_name_columns_take_their_own_offsets(tmp_path):
    rows = [[*OFFSETS, "head", "tail"], ["Ada met Bob", 0, 3, 8, 11, "x", "Ada", "Bob"]]
    path = write(tmp_path / "t.csv", delimited(rows))
    assert shown(path, head_column="tail", tail_column="head") == [("<e2>Ada</e2> met <e1>Bob</e1>", "x")]


@pytest.mark.parametrize(
    ("text", "head", "tail", "marked", "ambiguous"),
    [
        ("Canada's Ada met Bob.", "Ada", "Bob", "Canada's <e1>Ada</e1> met <e2>Bob</e2>.", 0),
        ("Ada met Bob and Ada left.", "Ada", "Bob", "<e1>Ada</e1> met <e2>Bob</e2> and Ada left.", 1),
        ("New York is not York.", "York", "New York", "<e2>New York</e2> is not <e1>York</e1>.", 1),
        ("Dog bites dog, dog.", "dog", "dog", "Dog bites <e1>dog</e1>, <e2>dog</e2>.", 1),
        ("Bank of China", "Bank of China", "China", "<e1>Bank of <e2>China</e2></e1>", 0),
        ("NEW\xa0 YORK audits", "new york", "audit", "<e1>NEW\xa0 YORK</e1> <e2>audits</e2>", 0),
        ("장길은 장보고의 고손이다.", "장보고", "장길", "<e2>장길</e2>은 <e1>장보고</e1>의 고손이다.", 0),
        ("据悉TCL收购奥马", "TCL", "奥马", "据悉<e1>TCL</e1>收购<e2>奥马</e2>", 0),
    ],
)
def test_names_are_placed_by_one_rule(tmp_path, text, head, tail, marked, ambiguous):
    path = write(tmp_path / "t.csv", delimited([HEADER, [text, head, tail, "r"]]))
    assert shown(path) == [(marked, "r")]
    assert read(path)[1].counts["ambiguous"] == ambiguous


def test_a_cell_is_never_run(tmp_path):
    code = f"{{'word': open({str(tmp_path / 'ran')!r}, 'w')}}"
    with pytest.raises(UserError, match=r"line 2: the head .* is not in its sentence"):
        read(write(tmp_path / "t.csv", delimited([HEADER, ["Ada met Bob", code, "Bob", "r"]])))
    assert not (tmp_path / "ran").exists()


@given(
    pieces=st.lists(st.text("ab é,;\"'\t\n|", max_size=8), min_size=3, max_size=3),
    separator=st.sampled_from(",;\t"),
)
def test_any_text_survives_a_spreadsheet(tmp_path_factory, pieces, separator):
    text = f"{pieces[0]} X {pieces[1]} Y {pieces[2]}"
    row = [text, *characters(text, "X"), *characters(text, "Y"), "r"]
    path = write(
        tmp_path_factory.getbasetemp() / "any.csv", delimited([OFFSETS, row, row], delimiter=separator)
    )
    instances, _ = read(path, offset_unit="char", offset_end="exclusive")
    assert [(each.text, each.name(each.head), each.name(each.tail)) for each in instances] == [
        (text, "X", "Y")
    ] * 2
