"""From a file's offsets to checked character spans."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain, pairwise
from typing import Any
from unicodedata import normalize

from relspace.data.files import quote
from relspace.data.instance import Entity, Instance, Word
from relspace.errors import UserError

Span = tuple[int, int]

_BRACKETS = {"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"}
_BRACKET = re.compile("|".join(_BRACKETS), re.IGNORECASE | re.ASCII)
_WORD = re.compile(r"\S+")


def restore_brackets(text: str) -> str:
    """Undo the Penn Treebank's -LRB- and its like."""
    return _BRACKET.sub(lambda found: _BRACKETS[found[0].lower()], text)


def join_words(words: Sequence[str]) -> tuple[str, Sequence[str]]:
    """The text of a list of words, and the words as they stand in it."""
    if type(words) is not list:
        raise UserError(f"the words must be a list, not {quote(words)}")
    text = " ".join(words)
    if "B-" in text or "b-" in text:
        words = [_BRACKETS[word.lower()] if _BRACKET.fullmatch(word) else word for word in words]
        text = " ".join(words)
    return text, words


def whole_number(value: Any, role: str) -> int:
    """An offset, which a spreadsheet may have turned into "12" or 12.0."""
    if type(value) is int:
        return value
    try:
        if type(value) is not bool and float(value).is_integer():
            return int(float(value))
    except (TypeError, ValueError):
        pass
    raise UserError(f"the {role}'s offset {quote(value)} is not a whole number")


def _outside(role: str, start: int, end: int, size: int, unit: str) -> UserError:
    problem = "ends before it starts" if end < start else f"is outside its text of {size} {unit}"
    return UserError(f"the {role}'s span [{start}, {end}) {problem}")


def checked_span(text: str, start: int, end: int, role: str) -> Span:
    """The span without white space at its edges."""
    if type(start) is not int or type(end) is not int:
        start, end = whole_number(start, role), whole_number(end, role)
    if not 0 <= start <= end <= len(text):
        raise _outside(role, start, end, len(text), "characters")
    mention = text[start:end]
    bare = mention.strip()
    if not bare:
        raise UserError(f"the {role} is empty")
    if bare is not mention:
        start += mention.index(bare)
    return start, start + len(bare)


def word_span(words: Sequence[str], start: int, end: int, role: str) -> Span:
    """Where words [start, end) lie once all are joined by single spaces."""
    if type(start) is not int or type(end) is not int:
        start, end = whole_number(start, role), whole_number(end, role)
    if not 0 <= start <= end <= len(words):
        raise _outside(role, start, end, len(words), "words")
    if start == end:
        raise UserError(f"the {role} is empty")
    first = len("".join(words[:start])) + start
    return first, first + len(" ".join(words[start:end]))


def character_span(text: str, start: int, end: int, unit: str, role: str) -> Span:
    """Turn offsets that count `unit`s of `text` into offsets that count characters."""
    if unit == "char":
        return start, end
    if unit == "word":
        words = [word.span() for word in _WORD.finditer(text)]
        if not 0 <= start < end <= len(words):
            raise _outside(role, start, end, len(words), "words")
        return words[start][0], words[end - 1][1]
    encoding, width = ("utf-8", 1) if unit == "byte" else ("utf-16-le", 2)
    encoded = text.encode(encoding)
    if not 0 <= start <= end <= len(encoded) // width:
        raise _outside(role, start, end, len(encoded) // width, f"{unit} units")
    try:
        return len(encoded[: start * width].decode(encoding)), len(encoded[: end * width].decode(encoding))
    except UnicodeDecodeError:
        raise UserError(f"the {role}'s span [{start}, {end}) cuts a character in two") from None


def compose_accents(instance: Instance) -> Instance:
    """Join accents that are stored apart from their letters, as macOS does, and move the spans with them."""
    text = instance.text
    if len(normalize("NFC", text)) >= len(text):
        return instance
    parts: list[Entity | Word] = [instance.head, instance.tail, *instance.words]
    spans = [(part.start, part.end) for part in parts]
    cuts = sorted({0, len(text), *chain(*spans), *(instance.trigger or ())})
    pieces = [normalize("NFC", text[start:end]) for start, end in pairwise(cuts)]
    moved = dict(zip(cuts, accumulate(map(len, pieces), initial=0), strict=True))
    head, tail = (replace(e, start=moved[e.start], end=moved[e.end]) for e in (instance.head, instance.tail))
    words = tuple(replace(word, start=moved[word.start], end=moved[word.end]) for word in instance.words)
    trigger = instance.trigger and (moved[instance.trigger[0]], moved[instance.trigger[1]])
    return replace(instance, text="".join(pieces), head=head, tail=tail, trigger=trigger, words=words)
