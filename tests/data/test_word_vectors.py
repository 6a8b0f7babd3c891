import pytest

from relspace.data.word_vectors import read_word_vectors
from relspace.errors import UserError


def test_glove_s_and_word2vec_s_layouts(tmp_path):
    (file := tmp_path / "vectors.txt").write_text("\ufeff3 2\r\nBorn 1 2 \r\n\r\n. . .\t3\t4\nborn 5 6\n")
    assert {word: each.tolist() for word, each in read_word_vectors(file).items()} == {
        "born": [1, 2],
        ". . .": [3, 4],
    }
    assert list(read_word_vectors(file, {"born", "met"})) == ["born"]


@pytest.mark.parametrize("line", ["met 0.1", "met 0.1 0.2 0.3", "met 0.1 nan", "met 0,1 0,2"])
def test_a_line_of_another_width_or_without_numbers_is_named(tmp_path, line):
    (file := tmp_path / "vectors.txt").write_text(f"born 0.5 0.6\n{line}\n")
    with pytest.raises(UserError, match="line 2"):
        read_word_vectors(file, {"born", "met"})
