"""Instances to token ids, with the entities' places kept. Markers come later, in `marking`."""

import hashlib
import re
from array import array
from codecs import utf_32_le_decode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, filterfalse
from operator import attrgetter
from typing import Any, Self

import numpy as np
import orjson
from tokenizers import Encoding, Regex, Tokenizer, models, pre_tokenizers

from relspace.data.instance import Instance
from relspace.model.inputs.packing import bounds_of, concatenated_ranges
from relspace.model.inputs.words import CODEC, split_texts

CACHED_BYTES = 2**26
# What Python needs for a cached word besides its characters and ids.
WORD_BYTES = 110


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
    spans = map(attrgetter("head.start", "head.end", "tail.start", "tail.end"), instances)
    return np.fromiter(chain.from_iterable(spans), np.int64, 4 * len(instances)).reshape(-1, 4)


def _gathered(runs: list[bytes], chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chosen runs of int32 end to end, and their lengths."""
    sizes = np.fromiter(map(len, runs), np.int64, len(runs)) // 4
    places = concatenated_ranges(bounds_of(sizes)[chosen], lengths := sizes[chosen])
    return np.frombuffer(b"".join(runs), np.int32)[places], lengths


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
        self._words: dict[bytes, bytes] = {}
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
        return array("i", b"".join(self._runs([f" {word}".encode(*CODEC) for word in text.split()]))).tolist()

    def tokenize(self, texts: Sequence[str], spans: np.ndarray) -> Tokenized:
        words = split_texts(texts, spans, self._unspaced is not None)
        tokens, counts = _gathered(self._runs(words.distinct), words.numbers)
        return Tokenized(tokens, bounds_of(counts)[words.pieces])

    def offsets(self, instances: Sequence[Instance]) -> np.ndarray:
        """For each token of `self(instances)`, its half-open span of characters. A lone space's is empty."""
        words = split_texts(
            [each.text for each in instances], spans_of(instances), self._unspaced is not None
        )
        within = {}
        for word, spelling, encoding in self._encoded(words.distinct, Tokenizer.encode_batch):
            space = spelling.startswith(" ")
            within[word] = array(
                "i", [max(0, end - space) for span in encoding.offsets for end in span]
            ).tobytes()
        ends, counts = _gathered([within[word] for word in words.distinct], words.numbers)
        return (ends + np.repeat(words.starts.astype(np.int32), counts)).reshape(-1, 2)

    def _encoded(
        self, words: list[bytes], encode: Callable[..., Any]
    ) -> Iterator[tuple[bytes, str, Encoding]]:
        """Each word, as the tokenizer is given it, and what that makes of it."""
        spaced, unspaced = dict[bytes, str](), dict[bytes, str]()
        for word in words:
            if (text := utf_32_le_decode(word, CODEC[1])[0])[0].isspace():
                spaced[word] = " " * self.word_spaces + text.strip()
            else:  # byte-level vocabularies spell it differently
                unspaced[word] = text.strip()
        for tokenizer, some in ((self._tokenizer, spaced), (self._unspaced or self._tokenizer, unspaced)):
            if spelled := list(some.values()):
                yield from zip(
                    some, spelled, encode(tokenizer, spelled, add_special_tokens=False), strict=True
                )

    def _runs(self, words: list[bytes]) -> list[bytes]:
        """Each word's ids, as int32."""
        if self._cached_bytes > CACHED_BYTES:
            self._words, self._cached_bytes = {}, 0
        known = self._words
        new = list(filterfalse(known.__contains__, words))
        encoded = self._encoded(new, Tokenizer.encode_batch_fast)
        known |= (learnt := {word: array("i", encoding.ids).tobytes() for word, _, encoding in encoded})
        self._cached_bytes += WORD_BYTES * len(new) + sum(map(len, chain(new, learnt.values())))
        return list(map(known.__getitem__, words))
