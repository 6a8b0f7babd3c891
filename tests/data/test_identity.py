import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relspace.data.identity import letters_key, name_key, sentence_key


@pytest.mark.parametrize(
    "names",
    [
        ["St. Louis", "st louis", "St . Louis", "St._Louis", "ST.\u00a0LOUIS"],
        ["AT&T", "at & t", "ＡＴ＆Ｔ"],
        ["Zoë O'Hara", "Zoe\u0308 O’Hara", "zoë o ' hara"],
        ["Straße", "STRASSE"],
    ],
)
def test_one_name(names):
    assert len(set(map(name_key, names))) == 1


def test_different_names():
    names = ["राम", "रोम", "C++", "C#", "C", "1.5", "15", "$15", "!!!", "?", "ปู", "ป่า"]
    assert len(set(map(name_key, names))) == len(names)


def test_sentences_differ_by_their_vowel_signs_and_not_by_their_spacing():
    assert sentence_key("राम घर गया।") != sentence_key("रोम घर गया।")
    assert sentence_key("Ada (she) won't.") == sentence_key("ada ( she ) wo n't .")


@given(st.text())
def test_the_key_of_stored_hashes_stays(text):
    assert letters_key(text) == re.sub(r"[\W_]+", "", unicodedata.normalize("NFC", text).lower())
