"""Benchmarks with a layout all their own: ChemProt, DialogRE, SemEval and continual FewRel."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from relspace.data.files import numbered_lines, quote
from relspace.data.formats.source import Counts
from relspace.data.instance import Entity, Instance
from relspace.data.json_lines import parse_record
from relspace.data.labels import as_labels, tidy
from relspace.data.marked_text import is_marked, parse_marked
from relspace.data.mentions import first_apart, nearest, occurrences
from relspace.data.spans import Span
from relspace.errors import UserError

SEMEVAL_SENTENCE = re.compile(r'\s*(\d+)\s+"([^\t]*)"\s*')
_NUMBERED = re.compile(r"\s*\d+\s+\S")
_CHEMPROT_MARKERS = (("e1", "<< ", " >>"), ("e2", "[[ ", " ]]"))


def has_chemprot_markers(text: str) -> bool:
    return all(opening in text and closing in text for _, opening, closing in _CHEMPROT_MARKERS)


def parse_chemprot_markers(text: str) -> Instance:
    """The text may itself hold `>>` or `<<`, as in a ranking, so take the first and tightest pair."""
    for tag, opening, closing in _CHEMPROT_MARKERS:
        end = text.find(closing, text.find(opening) + len(opening))
        start = text.rfind(opening, 0, end)
        if start < 0 or end < 0:
            raise UserError(f"the text lacks '{opening}...{closing}' around an entity")
        text = f"{text[:start]}<{tag}>{text[start + len(opening) : end]}</{tag}>{text[end + len(closing) :]}"
    return parse_marked(text)


def _first_mentions(heads: Sequence[Span], tails: Sequence[Span]) -> tuple[Span, Span]:
    """A dialogue's labels hold for the whole, so each argument is marked where it enters."""
    if tails[0][1] - tails[0][0] > heads[0][1] - heads[0][0]:
        return first_apart(heads, tails, tails[:1]), tails[0]
    return heads[0], first_apart(tails, heads, heads[:1])


def parse_dialogre(dialogue: Sequence[Any], counts: Counts) -> list[Instance]:
    """`[turns, pairs]`. An argument that the dialogue lacks is appended, so that no pair is lost.

    An instance has one trigger, which is its first label's, so a label that has one goes first."""
    turns, pairs = dialogue
    spoken, instances = "\n".join(turns), []
    for pair in pairs:
        text, places = spoken, []
        for name in (pair["x"].strip(), pair["y"].strip()):
            if not name:
                raise UserError("an argument is empty")
            found = occurrences(spoken, name)
            if not found:
                text += f"\n{name}"
                found = [(len(text) - len(name), len(text))]
            places.append(found)
        counts["appended"] += text is not spoken
        counts["ambiguous"] += any(len(found) > 1 for found in places)
        head, tail = _first_mentions(*places)
        labels, trigger = as_labels(pair.get("r")), None
        for label, words in zip_longest(pair.get("r") or (), pair.get("t", ())):
            if words and (found := occurrences(spoken, words)):
                labels = tuple(sorted(labels, key=as_labels(label).__contains__, reverse=True))
                trigger = nearest(found, head, tail)
                break
        instances.append(
            Instance(
                text,
                Entity(*head, type=tidy(pair.get("x_type"))),
                Entity(*tail, type=tidy(pair.get("y_type"))),
                labels,
                trigger=trigger,
            )
        )
    return instances


def semeval_records(path: Path, encoding: str | None) -> Iterator[tuple[int, list[str]]]:
    """Each sentence's line with the line after it, which is its label; comments are passed over."""
    first, lines = 0, list[str]()
    for number, line in numbered_lines(path, encoding):
        if line.lstrip().startswith("Comment:"):
            continue
        if len(lines) == 2 or (lines and (_NUMBERED.match(line) or is_marked(line))):
            yield first, lines
            lines = []
        first = first if lines else number
        lines.append(line)
    if lines:
        yield first, lines


def parse_semeval(lines: list[str], _: Counts) -> list[Instance]:
    found = SEMEVAL_SENTENCE.fullmatch(lines[0])
    if not found:
        raise UserError(f"expected a number and a sentence in double quotes, found {quote(lines[0].strip())}")
    instance = parse_marked(found[2])
    instance.id, instance.labels = found[1], as_labels(lines[1:])
    return [instance]


def parse_marked_line(line: str, _: Counts) -> list[Instance]:
    return [parse_marked(line.strip())]


def is_continual_fewrel(cells: Sequence[str]) -> bool:
    return len(cells) == 9 and all("".join(cells[column].split()).isdecimal() for column in (0, 1, 4, 6))


def continual_fewrel_names(path: Path) -> dict[str, str]:
    """Its labels are line numbers of relation_name.txt."""
    beside = path.with_name("relation_name.txt")
    return {str(number): name.strip() for number, name in numbered_lines(beside)} if beside.is_file() else {}


def parse_continual_fewrel(cells: Sequence[str], counts: Counts, names: dict[str, str]) -> list[Instance]:
    label, _, text, head, head_words, tail, tail_words, head_id, tail_id = (cell.strip() for cell in cells)
    if names and label not in names:
        raise UserError(f"the label {label} has no line in relation_name.txt")
    record = {
        "token": text.split(" "),
        "h": [head, head_id, [list(map(int, head_words.split()))]],
        "t": [tail, tail_id, [list(map(int, tail_words.split()))]],
        "relation": names.get(label, label),
    }
    return [parse_record(record, counts)]
