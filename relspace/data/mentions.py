"""An entity's name against one sentence: does it agree with a span, and where does it occur?"""

import re
import unicodedata
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, islice

from relspace.data.files import quote
from relspace.data.spans import Span, restore_brackets
from relspace.errors import UserError, flag

MAX_OCCURRENCES = 1000

# Thai, Lao, Tibetan, Burmese, Khmer, Chinese, Japanese and Korean: a name may end anywhere in a run of these.
_UNSPACED = "\u0e00-\u109f\u1100-\u11ff\u1780-\u17ff\u2e80-\ud7ff\uf900-\ufaff\U00020000-\U0003ffff"
# `\w` leaves out separate accents and the vowel signs of Indic scripts.
_LETTER = f"(?:[^\\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])"
_INSIDE_WORD = re.compile(f"(?<={_LETTER}){_LETTER}")
_ENGLISH_ENDING = re.compile(r"(?:e?s|ed|ing)\b")
_ENDING = re.compile("[^\\W\\d_\u3400-\u9fff]{0,3}|['’]s?")


def inside_word(text: str, place: int) -> bool:
    """Whether `place` cuts a word of a script that sets its words apart."""
    return _INSIDE_WORD.match(text, place) is not None


@lru_cache(maxsize=65_536)
def _fold_character(character: str) -> str:
    parts = unicodedata.normalize("NFKD", character.casefold())
    return "".join(part for part in parts if not part.isspace() and not "\u0300" <= part <= "\u036f")


def _fold(text: str) -> str:
    """Without case, spacing and accents."""
    return "".join(map(_fold_character, text))


def _share_stem(first: str, second: str) -> bool:
    differences = (place for place, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    stem = next(differences, min(len(first), len(second)))
    return first == second or (stem >= 3 and all(_ENDING.fullmatch(word[stem:]) for word in (first, second)))


def cuts_word(text: str, start: int, end: int) -> bool:
    return _INSIDE_WORD.match(text, end) is not None or _INSIDE_WORD.match(text, start) is not None


def check_name(text: str, span: Span, name: object, role: str, counts: Counter[str]) -> None:
    """Refuse a name that differs from its span by more than case, spacing or inflection."""
    start, end = span
    mention, name = text[start:end], str(name).strip()
    if name.lower() == mention.lower() or not name or _fold(restore_brackets(name)) == _fold(mention):
        return
    # A span that stops short looks like another form of the word, so rule that out first.
    stops_short = len(mention) < len(name) and text.startswith(name, start)
    cut = stops_short or cuts_word(text, start, end)
    words, named = ([_fold(word) for word in part.split()] for part in (mention, name))
    if cut or len(words) != len(named) or not all(map(_share_stem, words, named)):
        raise UserError(
            f"the {role}'s span holds {quote(mention)}, but its name is {quote(name)}; "
            f"if the spans are right, set {flag('trust_offsets', True)}"
        )
    counts["inexact"] += 1


def verbatim_spans(text: str, name: str) -> Iterator[Span]:
    start = text.find(name) if name else -1
    while start >= 0:
        yield start, start + len(name)
        start = text.find(name, start + len(name))


def _folded_spans(text: str, name: str) -> Iterator[Span]:
    folded = _fold(name)
    reached = array("i", accumulate(map(len, map(_fold_character, text))))
    for first, last in verbatim_spans(_fold(text), folded):
        start, end = bisect_right(reached, first), bisect_left(reached, last) + 1
        while end < len(text) and unicodedata.combining(text[end]):
            end += 1
        if _fold(text[start:end]) == folded:
            yield start, end


def _whole_words(text: str, spans: Iterator[Span]) -> list[Span]:
    whole = (span for span in spans if not cuts_word(text, *span))
    return list(islice(whole, MAX_OCCURRENCES))


def occurrences(text: str, name: str, *, inside_words: bool = False) -> list[Span]:
    """Where `name` stands as whole words: as written, or else in another case, spacing or inflection."""
    if found := _whole_words(text, verbatim_spans(text, name)):
        return found
    if inside_words and name in text:
        return list(islice(verbatim_spans(text, name), MAX_OCCURRENCES))
    loose = list(_folded_spans(text, name))
    inflected = (
        (start, ending.end()) for start, end in loose if (ending := _ENGLISH_ENDING.match(text, end))
    )
    return _whole_words(text, iter(loose)) or _whole_words(text, inflected)


def nearest(spans: Sequence[Span], *others: Span) -> Span:
    return min(spans, key=lambda span: min(abs(span[0] - other[0]) for other in others))


def find_trigger(text: str, words: str, head: Span, tail: Span) -> Span:
    """Where `words` stand between the mentions, or else nearest to one."""
    if not (found := occurrences(text, words)):
        raise UserError(f"the trigger {quote(words)} is not in its sentence {quote(text)}")
    start, end = min(head[1], tail[1]), max(head[0], tail[0])
    return nearest([span for span in found if start <= span[0] and span[1] <= end] or found, head, tail)


def first_apart(candidates: Sequence[Span], *avoided: Sequence[Span]) -> Span:
    """The first candidate clear of the first list of spans, failing that of the next; else just the first."""
    for others in avoided:
        for start, end in candidates:
            if all(end <= other_start or other_end <= start for other_start, other_end in others):
                return start, end
    return candidates[0]


def _outside(spans: Sequence[Span], longer: Sequence[Span]) -> Sequence[Span]:
    """Those that are no part of a longer name, if there are any."""
    starts = [start for start, _ in longer]
    free = [span for span in spans if not (n := bisect_left(starts, span[1])) or longer[n - 1][1] <= span[0]]
    return free or spans


def nearest_pair(heads: Sequence[Span], tails: Sequence[Span]) -> tuple[Span, Span]:
    """Of two names' occurrences, in order, the two with the least text between. An overlap comes last."""
    if len(heads) == len(tails) == 1:
        return heads[0], tails[0]
    if tails[0][1] - tails[0][0] > heads[0][1] - heads[0][0]:
        heads = _outside(heads, tails)
    else:
        tails = _outside(tails, heads)

    def gap(pair: tuple[Span, Span]) -> tuple[bool, int, Span]:
        between = max(pair[0][0], pair[1][0]) - min(pair[0][1], pair[1][1])
        return between < 0, between, min(pair)

    places = ((head, bisect_left(tails, head)) for head in heads)
    return min(((head, tail) for head, n in places for tail in tails[max(n - 2, 0) : n + 2]), key=gap)
