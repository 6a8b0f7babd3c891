"""Dependency parses in CoNLL-U files, and finding the one that belongs to a text."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from relspace.data.files import error_at, numbered_lines, quote
from relspace.data.instance import Word
from relspace.errors import UserError

COLUMNS = 10
WORD_ID = re.compile(r"(\d{1,9})(?:([-.])(\d{1,9}))?", re.ASCII)


@dataclass
class Sentence:
    """`letters` is its text without white space, and the words' spans lie in that."""

    letters: str = ""
    words: list[Word] = field(default_factory=list)


def _letters(text: str) -> str:
    return unicodedata.normalize("NFC", "".join(text.split()))


def _sentence(path: Path, rows: list[tuple[int, str]]) -> Sentence:
    forms, words = list[str](), list[Word]()
    length = joint_end = 0
    span = 0, 0
    last_parent = 0, 0
    for number, line in rows:
        cells = line.strip().split("\t") if "\t" in line else line.split()
        if len(cells) != COLUMNS or not (place := WORD_ID.fullmatch(cells[0])):
            raise error_at(path, number, f"a CoNLL-U line has {COLUMNS} columns, and the first is a number")
        if place[2] == ".":  # an empty node, which only the enhanced graph has
            continue
        if int(place[1]) != len(words) + 1:
            cause = f"expected word {len(words) + 1}, found {cells[0]}; a blank line ends each sentence"
            raise error_at(path, number, cause)
        if len(words) >= joint_end:  # the words of a multi-word token all get its span
            forms.append(_letters(cells[1]))
            span = length, length + len(forms[-1])
            length = span[1]
        if place[2]:
            joint_end = int(place[3])
            continue
        if not (parent := WORD_ID.fullmatch(cells[6])) or parent[2]:
            raise error_at(path, number, f"a word's HEAD must be a number, not {quote(cells[6])}")
        last_parent = max(last_parent, (int(cells[6]), number))
        words.append(Word(*span, None if cells[3] == "_" else cells[3], None, int(cells[6]), cells[7]))
    if last_parent[0] > len(words):
        raise error_at(path, last_parent[1], f"HEAD is {last_parent[0]} in a sentence of {len(words)} words")
    return Sentence("".join(forms), words)


def read_conllu(path: Path) -> Iterator[Sentence]:
    rows: list[tuple[int, str]] = []
    for number, line in numbered_lines(path, verbatim=True):
        if line.isspace() and rows:
            yield _sentence(path, rows)
            rows = []
        elif not line.isspace() and not line.startswith("#"):
            rows.append((number, line))
    if rows:
        yield _sentence(path, rows)


class Treebank:
    """A file's sentences, found by their letters, so neither order nor spacing has to match."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sentences = [sentence for sentence in read_conllu(path) if sentence.letters]
        if not self._sentences:
            raise UserError(f"{path} holds no parsed sentence")
        self._numbers: dict[str, list[int]] = {}
        for number, sentence in enumerate(self._sentences):
            self._numbers.setdefault(sentence.letters, []).append(number)
        self._lengths = sorted({len(letters) for letters in self._numbers})

    def _covering(self, letters: str) -> list[Sentence]:
        """One sentence, or several that follow each other in the file."""
        if letters in self._numbers:
            return [self._sentences[self._numbers[letters][0]]]
        for length in self._lengths:
            for first in self._numbers.get(letters[:length], ()) if length < len(letters) else ():
                last, done = first, 0
                while last < len(self._sentences) and letters.startswith(self._sentences[last].letters, done):
                    done, last = done + len(self._sentences[last].letters), last + 1
                if done == len(letters):
                    return self._sentences[first:last]
        return []

    def words(self, text: str) -> tuple[Word, ...]:
        places = [place for place, character in enumerate(text) if not character.isspace()]
        sentences = self._covering("".join(text.split()))
        if not sentences:
            raise UserError(f"{self._path} has no parse of {quote(text)}")
        words: list[Word] = []
        done = 0
        for sentence in sentences:
            before = len(words)
            for word in sentence.words:
                end = places[done + word.end - 1] + 1 if word.end else 0
                start = places[done + word.start] if word.start < word.end else end
                parent = word.parent and word.parent + before
                words.append(Word(start, end, word.pos, None, parent, word.dependency))
            done += len(sentence.letters)
        return tuple(words)
