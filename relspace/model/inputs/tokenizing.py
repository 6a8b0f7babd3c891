"""Instances to token ids, with the entities' places kept. Markers come later, in `marking`."""

import hashlib
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import orjson
from tokenizers import Encoding, Regex, Tokenizer, models, pre_tokenizers

from relspace.data.instance import Instance
from relspace.model.inputs.packing import bounds_of

CACHED_BYTES = 2**26
# What Python needs for a cached word besides its characters and ids.
WORD_BYTES = 110
# Flags a word with no space before it, which byte-level vocabularies spell differently.
UNSPACED = "\n"


@dataclass(frozen=True)
class Tokenized:
    tokens: np.ndarray
    cuts: np.ndarray
    """A row a sentence, of places in `tokens`: start, head start and end, tail start and end, end."""
    types: np.ndarray | None = None
    """A row a sentence: the names of the head's and the tail's types."""

    def __len__(self) -> int:
        return len(self.cuts)

    def __getitem__(self, sentences: np.ndarray | slice) -> Self:
        types = None if self.types is None else self.types[sentences]
        return type(self)(self.tokens, self.cuts[sentences], types)

    @property
    def lengths(self) -> np.ndarray:
        return self.cuts[:, 5] - self.cuts[:, 0]


def spans_of(instances: Sequence[Instance]) -> np.ndarray:
    spans = [(each.head.start, each.head.end, each.tail.start, each.tail.end) for each in instances]
    return np.array(spans, np.int64).reshape(-1, 4)


def _split(texts: Sequence[str], cuts: np.ndarray, spaced_start: bool) -> tuple[list[str], list[int]]:
    """The words of the five pieces that four ascending `cuts` make of each text, and the pieces' bounds."""
    # One flat list: a list for each piece would keep the garbage collector busy.
    words: list[str] = []
    piece_bounds = [0]
    for text, (a, b, c, d) in zip(texts, cuts.tolist(), strict=True):
        for start, end in ((0, a), (a, b), (b, c), (c, d), (d, None)):
            piece = text[start:end].split()
            if (
                piece
                and not text[start].isspace()
                and not (text[start - 1].isspace() if start else spaced_start)
            ):
                piece[0] = UNSPACED + piece[0]
            words += piece
            piece_bounds.append(len(words))
    return words, piece_bounds


def _split_special_pieces(tokenizer: Tokenizer, specials: list[str]) -> None:
    """A Unigram vocabulary holds "</s>" as a piece like any other, so cut it after its first character."""
    if starts := "|".join(f"{re.escape(each[0])}(?={re.escape(each[1:])})" for each in specials):
        steps = [tokenizer.pre_tokenizer, pre_tokenizers.Split(Regex(starts), "merged_with_previous")]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(list(filter(None, steps)))


def _without_leading_space(tokenizer: Tokenizer) -> Tokenizer | None:
    """SentencePiece starts every text with its space sign. This twin, on the same vocabulary, does not."""
    if "Metaspace" not in str(tokenizer.pre_tokenizer):
        return None
    twin = Tokenizer(tokenizer.model)
    twin.normalizer, twin.pre_tokenizer = (
        tokenizer.normalizer,
        pre_tokenizers.Metaspace(prepend_scheme="never"),
    )
    return twin


class SentenceTokenizer:
    """Cuts the text at the entities' ends and at spaces, and tokenises each distinct word once."""

    def __init__(self, definition: str, word_spaces: bool = True, true_spaces: bool = False) -> None:
        """`definition` is the text of a `tokenizer.json`. Without `word_spaces`, no word has its space.

        Without `true_spaces`, SentencePiece sees a space at each edge of an entity, as old models learnt."""
        self.definition, self.word_spaces = definition, word_spaces
        self.arguments = definition, word_spaces, true_spaces
        self._tokenizer = Tokenizer.from_str(definition)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # "[SEP]" in a sentence is text
        self._unspaced = _without_leading_space(self._tokenizer) if true_spaces else None
        if isinstance(self._tokenizer.model, models.Unigram):
            specials = [x.content for x in self._tokenizer.get_added_tokens_decoder().values() if x.special]
            for each in filter(None, (self._tokenizer, self._unspaced)):
                _split_special_pieces(each, specials)
        self._words: dict[str, bytes] = {}
        self._cached_bytes = 0

    def __reduce__(self) -> tuple[type[Self], tuple[str, bool, bool]]:
        return type(self), self.arguments

    def fingerprint(self) -> str:
        """Equal for tokenizers that give the same ids, whichever library version saved them."""
        vocabulary = sorted(self._tokenizer.get_vocab(with_added_tokens=False).items())
        probe = self._tokenizer.encode("Émile's CAFÉ, 東京 2.5", add_special_tokens=False).ids
        return hashlib.sha256(orjson.dumps([vocabulary, probe])).hexdigest()

    def __call__(self, instances: Sequence[Instance]) -> Tokenized:
        sentences = self.tokenize([instance.text for instance in instances], spans_of(instances))
        types = np.array([(each.head.type, each.tail.type) for each in instances], object).reshape(-1, 2)
        return Tokenized(sentences.tokens, sentences.cuts, types)

    def ids(self, text: str) -> list[int]:
        """Of words that stand inside a sentence."""
        words = text.split()
        return array("i", b"".join(map(self._learn(set(words)).__getitem__, words))).tolist()

    def tokenize(self, texts: Sequence[str], spans: np.ndarray) -> Tokenized:
        order = np.argsort(spans, axis=1, kind="stable")
        words, piece_bounds = _split(texts, np.take_along_axis(spans, order, 1), self._unspaced is not None)
        runs = list(map(self._learn(set(words)).__getitem__, words))
        bounds = bounds_of(np.fromiter(map(len, runs), np.int64, len(runs)) // 4)[piece_bounds]
        starts = bounds[:-1].reshape(-1, 5)
        entities = np.take_along_axis(starts[:, 1:], np.argsort(order, axis=1), 1)
        cuts = np.column_stack([starts[:, 0], entities, bounds[5::5]])
        return Tokenized(np.frombuffer(b"".join(runs), np.int32), cuts)

    def offsets(self, instances: Sequence[Instance]) -> np.ndarray:
        """For each token of `self(instances)`, its half-open span of characters. A lone space's is empty."""
        texts = [each.text for each in instances]
        words, piece_bounds = _split(texts, np.sort(spans_of(instances), axis=1), self._unspaced is not None)
        within, starts = {}, []
        for word, spelling, encoding in self._encoded(set(words), Tokenizer.encode_batch):
            space = spelling.startswith(" ")
            within[word] = array("i", [max(0, end - space) for span in encoding.offsets for end in span])
        for text, (first, last) in zip(texts, pairwise(piece_bounds[::5]), strict=True):
            place = 0
            for word in words[first:last]:
                bare = word.removeprefix(UNSPACED)
                starts.append(place := text.index(bare, place))
                place += len(bare)
        runs = list(map(within.__getitem__, words))
        shifts = np.repeat(np.array(starts, np.int32), np.fromiter(map(len, runs), np.int64, len(runs)))
        return (np.frombuffer(b"".join(runs), np.int32) + shifts).reshape(-1, 2)

    def _encoded(
        self, words: Iterable[str], encode: Callable[..., Any]
    ) -> Iterator[tuple[str, str, Encoding]]:
        """Each word, as the tokenizer is given it, and what that makes of it."""
        spaced, unspaced = list[str](), list[str]()
        for word in words:
            (unspaced if word[0] == UNSPACED else spaced).append(word)
        for tokenizer, some, spelled in (
            (self._tokenizer, spaced, [" " * self.word_spaces + word for word in spaced]),
            (self._unspaced or self._tokenizer, unspaced, [word[1:] for word in unspaced]),
        ):
            if some:
                yield from zip(
                    some, spelled, encode(tokenizer, spelled, add_special_tokens=False), strict=True
                )

    def _learn(self, words: set[str]) -> dict[str, bytes]:
        if self._cached_bytes > CACHED_BYTES:
            self._words, self._cached_bytes = {}, 0
        known = self._words
        new = [word for word in words if word not in known]
        for word, _, encoding in self._encoded(new, Tokenizer.encode_batch_fast):
            known[word] = array("i", encoding.ids).tobytes()
        self._cached_bytes += sum(WORD_BYTES + 2 * len(word) + len(known[word]) for word in new)
        return known
