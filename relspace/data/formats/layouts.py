"""Telling from a sample of rows how a table gives its entities, and how it counts offsets."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from relspace.data.files import quote
from relspace.data.formats.benchmarks import has_chemprot_markers
from relspace.data.formats.columns import TEXT, bare, find, find_columns, flagged_columns
from relspace.data.formats.flat_records import BLANK, NAME_THE_CONVENTION, Layout, Mention
from relspace.data.json_lines import Record
from relspace.data.marked_text import is_marked
from relspace.data.mentions import check_name, inside_word
from relspace.data.options import ReadOptions
from relspace.data.report import ROW_ERRORS
from relspace.data.spans import Span, checked_span
from relspace.errors import UserError

Sample = list[tuple[str, Sequence[str] | None, Mention]]


class Fit(NamedTuple):
    """How badly a way of counting offsets suits a sample: spans that are wrong, cut, or end oddly."""

    faults: tuple[int, int, int]
    spans: list[Span]


def _fit(layout: Layout, sample: Sample) -> Fit:
    wrong, cut, spans, odd = 0, 0, [], Counter[str]()
    for text, words, mention in sample:
        try:
            start, end = layout.offsets(text, words, mention, "entity")
            spans.append(checked_span(text, start, end, "entity"))
            check_name(text, spans[-1], mention.name, "entity", odd)
        except ROW_ERRORS:
            wrong += 1
            continue
        cut += spans[-1] != (start, end) or inside_word(text, start) or inside_word(text, end)
        odd["punctuation"] += not mention.name and text[end - 1] in ",.;:!?，。、；：！？"
    return Fit((wrong, cut, odd.total()), spans)


def _mentions_with_offsets(layout: Layout, records: Sequence[Record]) -> Sample:
    sample: Sample = []
    for record in records:
        with suppress(*ROW_ERRORS):
            text, words = layout.text(record)
            sample += [
                (text, words, mention) for mention in layout.mentions(record) if mention.start not in BLANK
            ]
    return sample


def _with_convention(layout: Layout, sample: Sample, options: ReadOptions) -> Layout:
    """The way of counting offsets that suits the sample best, as far as the user left it open."""
    unit, end, first = options.offset_unit, options.offset_end, options.offset_start
    listed, named = any(words for _, words, _ in sample), any(mention.name for *_, mention in sample)
    units = [unit] if unit else ["word", "char"] if listed else ["char", "word", "utf16", "byte"]
    ends = [end == "inclusive"] if end else [False, True]

    def fits_from(start: int) -> dict[Layout, Fit]:
        common = replace(layout, first=start, guessed=not (unit and end))
        candidates = [replace(common, unit=each, inclusive=inclusive) for each in units for inclusive in ends]
        return {candidate: _fit(candidate, sample) for candidate in candidates}

    def flawless(fit: Fit) -> bool:
        return not fit.faults[0] and (named or not fit.faults[1])

    fits = fits_from(first or 0)
    from_one = {} if first is not None else {each: fit for each, fit in fits_from(1).items() if flawless(fit)}
    if from_one and not any(map(flawless, fits.values())):
        fits, from_one = from_one, {}
    best = min(fits, key=lambda candidate: (sum(fits[candidate].faults[:2]), fits[candidate].faults))
    # With names or with faults, reading will name the first bad row.
    if flawless(fits[best]) and not named:
        # A user who describes the offsets and leaves out their start means 0.
        rivals = [*fits.values(), *([] if unit or end else from_one.values())]
        if any(fit.faults <= fits[best].faults and fit.spans != fits[best].spans for fit in rivals):
            raise UserError(f"the offsets can be read in more than one way; {NAME_THE_CONVENTION}")
    return best


def _tacred_is_inclusive(sample: Sample, end: str | None) -> bool:
    """Hugging Face's copy has exclusive ends, and shows it by having no entity whose start is its end."""
    if any(mention.start == mention.end for *_, mention in sample):
        return True
    return end == "inclusive" if end else len(sample) < 200


def _marked_column(records: Sequence[Record], options: ReadOptions) -> tuple[str | None, str | None]:
    """The column in which most records have markers, and their style."""
    for style, has_markers in (("tags", is_marked), ("ChemProt", has_chemprot_markers)):
        marked = Counter(
            column
            for record in records
            for column, value in record.items()
            if has_markers(" ".join(map(str, value)) if type(value) is list else str(value))
        )
        columns = [
            column
            for column, count in marked.items()
            if count * 2 >= len(records) and bare(column) == bare(options.text_column or column)
        ]
        if column := find(columns, TEXT) or (columns[0] if len(columns) == 1 else None):
            return column, style
        if columns:
            raise UserError(f"{quote(columns)} all hold marked sentences; choose one with --text-column")
    return None, None


def find_layout(records: Sequence[Record], options: ReadOptions) -> tuple[str | None, Layout]:
    """The name of the public format that the records are in, if any, and their layout."""
    header = list(dict.fromkeys(key for record in records for key in record))
    marked, style = _marked_column(records[:50], options)
    is_tacred = {"token", "subj_start", "obj_end"} <= set(header)
    is_klue = "end_idx" in str(records[0].get("subject_entity"))
    if (is_tacred or is_klue) and set(header).isdisjoint(flagged_columns(options)):
        options = ReadOptions(offset_end=options.offset_end)  # the columns are those of another file
    layout = Layout(find_columns(header, options, marked), style)
    if style:
        return "ChemProt" if style == "ChemProt" else None, layout
    sample = _mentions_with_offsets(layout, records)
    if is_tacred:
        return "TACRED", replace(
            layout, unit="word", inclusive=_tacred_is_inclusive(sample, options.offset_end)
        )
    if is_klue and all(mention.name for *_, mention in sample):
        return "KLUE-RE", _with_convention(layout, sample, ReadOptions(offset_unit="char"))
    return None, _with_convention(layout, sample, options)
