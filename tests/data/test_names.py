import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relspace.data.key_table import KeyTable
from relspace.data.names import NameMatcher


def found(names, text, **options):
    mentions = NameMatcher(names, **options).find(text)
    return [text[start:end] for start, end in zip(mentions.starts, mentions.ends, strict=True)]


@pytest.mark.parametrize(
    ("names", "text", "expected"),
    [
        (["York", "New York", "New York Times"], "New York Timeshare in York", ["New York", "York"]),
        (["Ann", "é"], "Anna, Joann, Ann2, café and Ann's", ["Ann"]),
        (["C++", "C", ".NET"], "C++ or C# on .NET", ["C++", "C", ".NET"]),
        (["J. K. O'Neil-Ray"], "😀 J.K.\u00a0O’Neil–Ray", ["J.K.\u00a0O’Neil–Ray"]),
        (["New York"], "New\nYork, NewYork, New\n \nYork", ["New\nYork"]),
        (["北京", "北京大学", "IBM"], "他在北京大学和ＩＢＭ工作，住在北京。", ["北京大学", "ＩＢＭ", "北京"]),
        (
            ["서울", "삼성", "LG"],
            "서울에서는 삼성이 LG와 남서울 삼성전자 서울이었다",
            ["서울", "삼성", "LG", "서울"],
        ),
        (["राम"], "रामायण में राम", ["राम"]),
        (["-", "", "x" * 501], "- " + "x" * 501, []),
        ([unicodedata.normalize("NFD", "Zoë")], "Zoë", ["Zoë"]),
        ([], "", []),
    ],
)
def test_longest_whole_names(names, text, expected):
    assert found(names, text) == expected


def test_case_matters_unless_ignored():
    assert found(["émile"], "ÉMILE") == []
    assert found(["émile", "Οδός"], "ÉMILE ΟΔΌΣ", ignore_case=True) == ["ÉMILE", "ΟΔΌΣ"]


def test_names_that_match_alike_share_a_spelling():
    matcher = NameMatcher(["A B", "?", "A  B", "A"])
    first, unusable, second, other = matcher.spellings
    assert (first, unusable, matcher.spelling_count) == (second, -1, 2)
    assert matcher.find("A A B").spellings.tolist() == [other, first]


WORDS = st.sampled_from(["a", "b", "ab", "ba", "中"])


@given(st.lists(st.lists(WORDS, min_size=1, max_size=4), max_size=8), st.lists(WORDS, max_size=30))
def test_agrees_with_a_plain_search(names, words):
    expected, at = [], 0
    while at < len(words):
        longest = max((name for name in names if words[at : at + len(name)] == name), key=len, default=[])
        expected += [" ".join(longest)] if longest else []
        at += len(longest) or 1
    assert found(map(" ".join, names), " ".join(words)) == expected


KEYS = st.integers(0, 2**64 - 1)


@given(st.sets(KEYS), st.lists(KEYS))
def test_key_table_agrees_with_a_list(keys, others):
    keys = sorted(keys)
    asked = [*keys, *others, 0, 2**64 - 1]
    positions = KeyTable(np.array(keys, np.uint64)).find(np.array(asked, np.uint64))
    assert positions.tolist() == [keys.index(key) if key in keys else -1 for key in asked]
