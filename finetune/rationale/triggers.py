"""Triggers, the words that signal a relation: read from the rows or derived, and scored."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import regex

from relspace.data.cooccurrence import Cooccurrence
from relspace.data.instance import Instance
from relspace.data.mentions import occurrences
from relspace.data.spans import Span

FEWEST_SENTENCES, LEAST_SHARE = 5, 0.5

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(rf"[\w--{_UNSPACED}]+|{_UNSPACED}", regex.VERSION1)
_TWO_CHARACTERS = regex.compile(f"{_UNSPACED}{{2}}")


class Trigger(NamedTuple):
    span: Span
    name: str
    label: str


def trigger_name(text: str, span: Span) -> str:
    return " ".join(text[slice(*span)].lower().split())


def overlap(first: Span, second: Span) -> bool:
    return first[0] < second[1] and second[0] < first[1]


def annotated_triggers(rows: Sequence[Instance]) -> list[Trigger | None]:
    """A row's trigger is that of its first label."""
    return [
        Trigger(each.trigger, trigger_name(each.text, each.trigger), each.labels[0]) if each.trigger else None
        for each in rows
    ]


def _words_between(row: Instance) -> dict[str, Span]:
    """In a script without spaces, each character and each two neighbours count as a word."""
    start, end = min(row.head.end, row.tail.end), max(row.head.start, row.tail.start)
    if start >= end:
        return {}
    pairs = _TWO_CHARACTERS.finditer(row.text, start, end, overlapped=True)
    return {match[0].lower(): match.span() for match in (*pairs, *_WORD.finditer(row.text, start, end))}


def derived_triggers(rows: Sequence[Instance], no_relation: str | None) -> list[Trigger | None]:
    """For each row with a relation, the word between the mentions that most surely goes with it.

    A sentence counts once for a word and a label, or a list of names would vouch for itself. Rows without
    a relation would drown most words, so they count only if there is no second relation to compare with."""
    relations = {label for each in rows for label in each.labels} - {no_relation}
    ignored = no_relation if len(relations) > 1 else None
    counted = [[label for label in each.labels if label != ignored] for each in rows]
    words = [_words_between(each) if labels else {} for each, labels in zip(rows, counted, strict=True)]
    sightings = {
        (word, label, each.text)
        for each, labels, between in zip(rows, counted, words, strict=True)
        for label in labels
        for word in between
    }
    if not sightings:
        return [None] * len(rows)
    graph = Cooccurrence.of((word, label) for word, label, _ in sightings)
    # Of words that always come together, the longest is least likely to be a function word.
    strengths = {
        (word, label): (share, total, len(word))
        for word, total in zip(graph.rows, graph.totals.tolist(), strict=True)
        if total >= FEWEST_SENTENCES
        for label, share in graph.distribution(word).items()
        if share >= LEAST_SHARE and label != no_relation
    }

    def best(between: dict[str, Span], labels: list[str]) -> Trigger | None:
        found = [
            Trigger(between[w], w, label) for label in labels for w in between if (w, label) in strengths
        ]
        return max(found, key=lambda each: strengths[each.name, each.label], default=None)

    return list(map(best, words, counted))


def trigger_match(rows: Sequence[Instance], found: Sequence[Span | None]) -> dict[str, Any]:
    """Percentages of the rows with a trigger, and in `none_agreed` of those without one.

    Any occurrence of the annotated words counts, since DialogRE does not say which is meant."""
    annotated = exact = overlapping = agreed = 0
    for row, span in zip(rows, found, strict=True):
        annotated += bool(row.trigger)
        agreed += not (row.trigger or span)
        if row.trigger and span:
            same = trigger_name(row.text, span) == trigger_name(row.text, row.trigger)
            places = [row.trigger, *occurrences(row.text, row.text[slice(*row.trigger)])]
            exact += same
            overlapping += same or any(overlap(span, place) for place in places)
    others = len(rows) - annotated
    return {
        "annotated": annotated,
        "exact": 100 * exact / annotated,
        "overlapping": 100 * overlapping / annotated,
        "none_agreed": 100 * agreed / others if others else None,
    }
