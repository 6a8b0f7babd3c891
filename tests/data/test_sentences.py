import pytest
from hypothesis import given
from hypothesis import strategies as st

from relspace.data.sentences import split_sentences


def sentences(text, *protected):
    return [text[start:end] for start, end in split_sentences(text, *protected)]


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. J. R. R. Okafor met Prof. Lind at St. Anne's.", "Rain fell."],
        ["She joined the U.S. Navy in Jan. 1990.", "It paid 3.5 times more."],
        ["He moved to the U.S.", "The job was at Acme Inc.", "They liked him."],
        ["Ask P. A. Moss, e.g. About No. 5.", "Why?", "Because!"],
        ['"Stop!" she said.', '"We are here."', "Nobody moved..."],
        ["Ada Voss (geb. Hartig, c. 1900) wrote it.[12]", "E. coli grew.", "mRNA did not."],
        ["the cat met dr. smith.", "it ran ."],
        ["1. Open the door.", "2. Leave."],
        ["그는 서울에서 태어났다.", "그녀는 부산에 산다."],
        ["वह घर गया।", "वह सो गया।"],
    ],
)
def test_sentences_joined_by_a_space_come_apart(expected):
    assert sentences(" ".join(expected)) == expected


def test_chinese_needs_no_spaces():
    expected = ["他说：“我们到了。”", "涨了3.5倍！", "真的吗?", "是的。"]
    assert sentences("".join(expected)) == expected


def test_headings_end_at_the_line_and_wrapped_lines_do_not():
    wrapped = "The company was started in a shed behind the old station by\nAda Voss and\nher brother."
    assert sentences(f" History \n{wrapped}\n\nno stop\n \nAcme Inc.\nBolt Ltd.\n") == [
        "History",
        wrapped,
        "no stop",
        "Acme Inc.",
        "Bolt Ltd.",
    ]


def test_a_sentence_on_each_line_needs_no_full_stop():
    lines = ["Ada Voss started the company in a shed behind the old railway station", "Bo Ek joined later"]
    assert sentences("\n".join(lines)) == lines


def test_no_cut_falls_inside_a_protected_span():
    text = "She saw Panic! At the Disco. It rained."
    assert len(sentences(text)) == 3
    assert sentences(text, [8], [27]) == ["She saw Panic! At the Disco.", "It rained."]


@given(st.text('aA1 .!?。\n\t\r"()[]中'))
def test_sentences_hold_everything_but_white_space_once(text):
    found = sentences(text)
    assert all(sentence and sentence == sentence.strip() for sentence in found)
    assert "".join("".join(found).split()) == "".join(text.split())
