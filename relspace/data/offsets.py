"""How a file counts offsets. A reading is dropped when spans contradict it, and never chosen by a guess."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, product
from typing import Any, NamedTuple, Self

from relspace.data.files import quote
from relspace.data.mentions import check_name, cuts_word
from relspace.data.options import ReadOptions
from relspace.data.report import ROW_ERRORS
from relspace.data.spans import Span, character_span, checked_span, whole_number, word_span
from relspace.errors import UserError, flag

BLANK = (None, "")
PUNCTUATION = frozenset(",.;:!?，。、；：！？")
# A few names end in a full stop. A reading that gives more than one span in this many such an edge is wrong.
ODD_EDGES = 20
NAMED_SPANS_SUFFICE = 40


class Reading(NamedTuple):
    """Its fields are named as the options that state them."""

    offset_unit: str
    offset_end: str = "exclusive"
    offset_start: int = 0


class GivenSpan(NamedTuple):
    text: str
    words: Sequence[str] | None
    start: Any
    end: Any
    name: Any


class _Fit(NamedTuple):
    wrong: int
    cut: int
    odd: int
    spans: list[Span | None]


def readings(
    *units: str, ends: Sequence[str] = ("exclusive", "inclusive"), starts: Sequence[int] = (0, 1)
) -> list[Reading]:
    return [Reading(unit, end, start) for start, unit, end in product(starts, units, ends)]


def _place(reading: Reading, given: GivenSpan, role: str) -> Span:
    (unit, ending, first), (text, words, start, end, name) = reading, given
    start = whole_number(start, role) - first
    if end not in BLANK or not name:
        end = whole_number(end, role) - first + (ending == "inclusive")
    elif unit == "word":
        end = start + len(name.split())
    else:
        start = character_span(text, start, start, unit, role)[0]
        return start, start + len(name)
    if words is not None and unit == "word":
        return word_span(words, start, end, role)
    return character_span(text, start, end, unit, role)


def _fit(reading: Reading, sample: Sequence[GivenSpan], most_faults: int) -> _Fit:
    wrong, cut, odd, spans = 0, 0, Counter[str](), list[Span | None]()
    for given in sample:
        text = given.text
        try:
            place = _place(reading, given, "entity")
            start, end = span = checked_span(text, *place, "entity")
            check_name(text, span, given.name or "", "entity", odd)
        except ROW_ERRORS:
            wrong += 1
            spans.append(None)
        else:
            spans.append(span)
            cut += not given.name and cuts_word(text, start, end)
            odd["edge"] += span != place or not (
                given.name or PUNCTUATION.isdisjoint(text[start] + text[end - 1])
            )
        if wrong + cut + odd["edge"] > most_faults:
            break
    return _Fit(wrong, cut, odd.total(), spans)


def _best_fits(candidates: Iterable[Reading], sample: Sequence[GivenSpan]) -> dict[Reading, _Fit]:
    """Of the readings with about the fewest faults of any kind, those with the fewest certain ones.

    A reading that only trades the first one's faults for odd edges is no better."""
    fits, most = {}, 2 * len(sample) + 1
    for reading in candidates:
        fits[reading] = fit = _fit(reading, sample, most)
        most = min(most, sum(fit[:3]) + len(sample) // ODD_EDGES)
    fits = {reading: fit for reading, fit in fits.items() if sum(fit[:3]) <= most}
    usual = next(iter(fits.values()))
    fits = {x: fit for x, fit in fits.items() if sum(fit[:3]) < sum(usual[:3]) or fit.odd <= usual.odd}
    fewest = min(fit.wrong + fit.cut for fit in fits.values())
    return {reading: fit for reading, fit in fits.items() if fit.wrong + fit.cut == fewest}


def _rivals_of_own(own: Reading, fits: dict[Reading, _Fit], sample: Sequence[GivenSpan]) -> list[Reading]:
    """A format's own reading fits. Files in that format still come with UTF-16 units or inclusive ends."""

    def adds_plain_words(fit: _Fit) -> bool:
        """After a name, a word in lower case is seldom more of it."""
        ends = zip(sample, fits[own].spans, fit.spans, strict=True)
        return any(a and b and given.text[a[1] : b[1]].islower() for given, a, b in ends)

    return [
        reading
        for reading, fit in fits.items()
        if reading.offset_start == own.offset_start
        and reading.offset_unit in (own.offset_unit, "utf16")
        and not (own.offset_unit == "word" and adds_plain_words(fit))
    ]


def _ambiguous(text: str, spans: dict[Reading, Span]) -> UserError:
    examples = {span: reading for reading, span in reversed(spans.items())}
    open_fields = [
        x for n, x in enumerate(Reading._fields) if len({each[n] for each in examples.values()}) > 1
    ]
    ways = (
        f"{quote(text[start:end])} with "
        + " ".join(flag(field, getattr(reading, field)) for field in open_fields)
        for (start, end), reading in sorted(examples.items())
    )
    return UserError(
        f"the offsets can be read in more than one way: {', or '.join(ways)}; "
        "say which, or give the entities' names too"
    )


class Offsets:
    """Turns a file's offsets into checked spans, by the readings that all its rows so far allow."""

    def __init__(self, possible: Sequence[Reading], options: ReadOptions | None = None) -> None:
        self._readings, self._options = list(possible), options
        self._trusted = bool(options and options.trust_offsets)
        self._unit, ending, self._first = possible[0]
        self._end_shift = (ending == "inclusive") - self._first
        self.faults = 0
        """How many spans of the sample no reading could place."""

    @classmethod
    def told_from(
        cls, spans: Iterable[GivenSpan], possible: Sequence[Reading], options: ReadOptions, own: bool = False
    ) -> Self:
        """With `own`, the first of the `possible` readings is the format's documented one."""
        given = (span._replace(name=None) if options.trust_offsets else span for span in spans)
        sample = list(islice(given, NAMED_SPANS_SUFFICE))
        if not (named := all(span.name for span in sample)):
            sample += given
        stated = [getattr(options, field) for field in Reading._fields]
        asked = [x for x in possible if all(a in (None, b) for a, b in zip(stated, x, strict=True))]
        fits = _best_fits(asked or possible, sample)
        if (named or own) and next(iter(fits.values())).wrong:  # the options are meant for another file
            others = _best_fits(possible, sample)
            fits = fits if next(iter(others.values())).wrong else others
        offsets = cls(
            _rivals_of_own(possible[0], fits, sample) if own and possible[0] in fits else [*fits], options
        )
        first = fits[offsets._readings[0]]
        offsets.faults = first.wrong + first.cut
        if not offsets.faults or options.skip_bad_rows:  # or else reading will name the first bad row
            for n, span in enumerate(sample):
                places = {x: place for x in offsets._readings if (place := fits[x].spans[n])}
                if not span.name and len(set(places.values())) > 1:
                    raise _ambiguous(span.text, places)
        return offsets

    def span(
        self,
        text: str,
        words: Sequence[str] | None,
        start: Any,
        end: Any,
        name: Any,
        role: str,
        counts: Counter[str],
    ) -> Span:
        if type(name) is str and type(start) is type(end) is int and (first := start - self._first) >= 0:
            # Most spans hold just their name, by the likeliest reading.
            last = end + self._end_shift
            if (
                self._unit == "char"
                and last - first == len(name)
                and text[first:last] == name == name.strip() != ""
            ):
                return first, last
            if self._unit == "word" and words and first < last <= len(words):
                mention = " ".join(words[first:last])
                if mention.lower() == name.lower() and mention == mention.strip() != "":
                    first += len("".join(words[:first]))
                    return first, first + len(mention)
        given = GivenSpan(text, words, start, end, None if self._trusted or name == "" else name)
        spans, failure = {}, None
        for reading in self._readings:
            try:
                start, end = span = checked_span(text, *_place(reading, given, role), role)
                if given.name is not None:
                    check_name(text, span, given.name, role, counts)
                    return span
                if cuts_word(text, start, end):
                    self._check_cut_is_meant(text[start:end], role)
                spans[reading] = span
            except UserError as error:
                failure = failure or error
        if failure and not spans:
            raise failure
        if len(set(spans.values())) > 1:
            raise _ambiguous(text, spans)
        if failure:
            self._readings = list(spans)
        return spans.popitem()[1]

    def _check_cut_is_meant(self, held: str, role: str) -> None:
        options = self._options
        if not (options and options.offset_unit and options.offset_end):
            way = f", or state both {flag('offset_unit')} and {flag('offset_end')}" if options else ""
            raise UserError(
                f"the {role}'s span {quote(held)} cuts a word; if that is meant, give the entity's name{way}"
            )


CHARACTERS, WORDS = Offsets([Reading("char")]), Offsets([Reading("word")])
