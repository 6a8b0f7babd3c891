"""From a file's offsets to checked character spans."""

from collections.abc import Sequence

from relspace.errors import UserError

Span = tuple[int, int]


def checked_span(text: str, start: int, end: int, role: str) -> Span:
    """The span without white space at its edges."""
    if type(start) is not int or type(end) is not int:
        raise UserError(f"the {role}'s offsets must be whole numbers")
    if not 0 <= start <= end <= len(text):
        raise UserError(f"the {role}'s span [{start}, {end}) is outside its text of {len(text)} characters")
    mention = text[start:end]
    bare = mention.strip()
    if not bare:
        raise UserError(f"the {role} is empty")
    if len(bare) < len(mention):
        start += mention.index(bare)
    return start, start + len(bare)


def word_span(words: Sequence[str], start: int, end: int, role: str) -> Span:
    """Where words [start, end) lie once all are joined by single spaces."""
    if not 0 <= start <= end <= len(words):
        raise UserError(f"the {role}'s span [{start}, {end}) is outside its text of {len(words)} words")
    first = len("".join(words[:start])) + start
    return first, first + len(" ".join(words[start:end]))
