"""A document's short names, joined to its full ones where only one fits."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from relspace.data.identity import name_key
from relspace.extraction.entity_types import family, is_value

LEGAL_FORM = re.compile(
    r"(?<=[\w.]),? (?:(?:Inc|Corp|Co|Ltd|LLC|LLP|plc|PLC|AG|GmbH|S\.?A|N\.?V)\.?|Corporation|Limited)$"
)
PLACE_WORDS = frozenset(["new", "north", "south", "east", "west", "central", "greater", "san", "st", "lake"])
MOST_RIVALS = 100


class Name(NamedTuple):
    text: str
    family: str | None
    words: tuple[str, ...]
    sentences: set[object]
    rank: int


def entity_key(name: str) -> str:
    """Equal for `Acme, Inc.` and `ACME`."""
    return name_key(LEGAL_FORM.sub("", name.removeprefix("The ").removeprefix("the ")))


def _words(name: str) -> tuple[str, ...]:
    return tuple(map(name_key, re.findall(r"[^\s.,]+", LEGAL_FORM.sub("", name))))


def _initials(name: str) -> str:
    return "".join(word[0] for word in name.split() if word[0].isupper())


def _is_within(short: tuple[str, ...], long: tuple[str, ...]) -> bool:
    """In order. An initial stands for its word."""
    rest = iter(long)
    return all(any(word in (other, other[0]) for other in rest) for word in short)


def _shortens(short: Name, long: Name) -> bool:
    if short.family != long.family or short.words == long.words:
        return False
    if short.family == "ORG":  # Google Cloud is no Google, which shows if they meet in a sentence
        is_start = long.words[: len(short.words)] == short.words
        return is_start and long.rank < short.rank and short.sentences.isdisjoint(long.sentences)
    if short.family is None and (long.words[0] in PLACE_WORDS or "of" in long.words):
        return False
    fits = short.words[-1] == long.words[-1] or (short.family == "PER" and short.words == long.words[:1])
    return short.family in ("PER", None) and fits and _is_within(short.words, long.words)


def full_names(mentions: Iterable[tuple[str, str | None, object]]) -> dict[tuple[str, str | None], str]:
    """From each mention's name, type and sentence, in order, to the full name of each short name and type."""
    names: dict[tuple[str, str | None], Name] = {}
    for text, kind, sentence in mentions:
        if (text, kind) not in names and not is_value(kind) and (words := _words(text)):
            names[text, kind] = Name(text, family(kind), words, set(), len(names))
        if name := names.get((text, kind)):
            name.sentences.add(sentence)
    by_word, by_initials = defaultdict(list), defaultdict(list)
    for name in (name for name in names.values() if len(name.words) > 1):
        for word in {name.words[0], name.words[-1]}:
            by_word[word].append(name)
        by_initials[_initials(name.text)].append(name)
    found = {}
    for key, short in names.items():
        rivals = by_word.get(short.words[0 if short.family == "ORG" else -1], [])
        if len(rivals) > MOST_RIVALS:
            continue
        fitting = [long for long in rivals if _shortens(short, long)]
        if short.text.isupper() and len(letters := short.text.replace(".", "")) > 1:
            fitting += [long for long in by_initials.get(letters, [])[:MOST_RIVALS] if long.family != "PER"]
        longest = max(fitting, key=lambda name: (len(name.words), len(name.text)), default=None)
        if longest and all(x.words == longest.words or _shortens(x, longest) for x in fitting):
            found[key] = longest.text
    return found
