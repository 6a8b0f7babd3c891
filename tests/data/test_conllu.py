import pytest
from hypothesis import given
from hypothesis import strategies as st

from relspace.data.conllu import Treebank, read_conllu
from relspace.data.files import numbered_lines
from relspace.errors import UserError


def rows(*typed):
    """Each is `id form head label`; an empty one ends a sentence."""
    lines = ["{}\t{}\t_\tX\t_\t_\t{}\t{}\t_\t_".format(*row.split()) if row else "" for row in typed]
    return "\n".join(lines) + "\n"


SPANISH = rows(
    "1 Ana 2 nsubj", "2 va 0 root", "2.1 va _ _", "3-4 al _ _", "3 a 5 case", "4 el 5 det", "5 mar 2 obl"
)


def treebank(tmp_path, content):
    (tmp_path / "a.conllu").write_bytes(content.encode())
    return Treebank(tmp_path / "a.conllu")


def forms(text, words):
    return [(text[word.start : word.end], word.parent) for word in words]


@pytest.mark.parametrize(
    "content",
    [
        SPANISH,
        "\ufeff# text = Ana\r\n" + SPANISH.replace("\n", "\r\n"),
        f"\n\n{SPANISH}\n \n",
        SPANISH.replace("\t", "  "),
    ],
    ids=["plain", "windows", "blank lines", "spaces"],
)
def test_a_joint_token_lends_its_span_and_an_empty_node_is_passed_over(tmp_path, content):
    text = " Ana  va\nal mar"
    found = forms(text, treebank(tmp_path, content).words(text))
    assert found == [("Ana", 2), ("va", 0), ("al", 5), ("al", 5), ("mar", 2)]


def test_a_text_of_several_sentences_has_several_roots(tmp_path):
    bank = treebank(tmp_path, rows("1 Go 0 root", "2 . 1 punct", "", "1 Bo 2 nsubj", "2 ran 0 root"))
    assert forms("Go. Bo ran", bank.words("Go. Bo ran")) == [("Go", 0), (".", 1), ("Bo", 4), ("ran", 0)]
    with pytest.raises(UserError, match=r"no parse of 'Go\. Bo'"):
        bank.words("Go. Bo")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1\tAna\t0\troot\n", "line 1: .*10 columns"),
        (rows("1 Ana 0 root", "2 va 3 dep"), "line 2: HEAD is 3"),
        (rows("1 Ana _ _"), "line 1: .*HEAD must be a number"),
        (rows("1 Ana 0 root", "1 Bo 0 root"), "line 2: expected word 2"),
        ("# text = Ana\n", "no parsed sentence"),
    ],
    ids=["columns", "range", "unparsed", "no blank line", "empty"],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        treebank(tmp_path, content)


@given(st.lists(st.tuples(st.text("aé#_中", min_size=1), st.sampled_from(["", " ", "\u00a0 "])), min_size=1))
def test_words_land_on_their_letters_however_the_text_is_spaced(tmp_path_factory, spaced):
    content = rows(*(f"{number} {form} {number - 1} dep" for number, (form, _) in enumerate(spaced, 1)))
    text = "".join(form + space for form, space in spaced)
    words = treebank(tmp_path_factory.getbasetemp(), content).words(text)
    assert [text[word.start : word.end] for word in words] == [form for form, _ in spaced]


def test_every_sentence_of_a_real_treebank_fits_its_text(real_data):
    file = real_data / "ud_english_pud" / "en_pud-ud-test.conllu.gz"
    texts = [line[8:].strip() for _, line in numbered_lines(file) if line.startswith("# text =")]
    bank = Treebank(file)
    assert len(texts) == sum(1 for _ in read_conllu(file)) == 1_000
    assert sum(len(bank.words(text)) for text in texts) == 21_180
