"""BERT's masked-LM corruption. Markers, blanks and special tokens are neither hidden nor drawn."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from tokenizers import Tokenizer

from relspace.errors import UserError
from relspace.model.inputs.marking import Marked
from relspace.model.inputs.vocabulary import Vocabulary
from relspace.pretrain.sampling.randomness import below, key_of, uniform

MASKED_SHARE, REPLACED_SHARE = 0.8, 0.1


@dataclass(frozen=True)
class Masking:
    probability: float
    mask: int
    is_ordinary: np.ndarray
    ordinary: np.ndarray

    @classmethod
    def of(cls, vocabulary: Vocabulary, probability: float) -> Self:
        marking, tokenizer = vocabulary.marking, Tokenizer.from_str(vocabulary.tokenizer.definition)
        if marking.mask is None:
            raise UserError("this model's tokenizer has no mask token, which pre-training needs")
        is_ordinary = np.ones(tokenizer.get_vocab_size(), bool)
        is_ordinary[[id for id, token in tokenizer.get_added_tokens_decoder().items() if token.special]] = (
            False
        )
        is_ordinary[[marking.head_open, marking.head_close, marking.head_blank]] = False
        is_ordinary[[marking.tail_open, marking.tail_close, marking.tail_blank]] = False
        return cls(probability, marking.mask, is_ordinary, np.flatnonzero(is_ordinary))

    def apply(self, marked: Marked, key: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Corrupts `marked.ids`, and returns the chosen places and the ids that stood there.

        A token's fate depends on its row in the global batch, not on the rank or chunk that holds it.
        """
        places = marked.text_places
        counters = np.repeat((rows << 32) - marked.bounds[:-1], np.diff(marked.bounds))[places] + places
        draws = uniform(key, counters)
        chosen = np.flatnonzero(draws < self.probability)
        chosen = chosen[self.is_ordinary[marked.ids[places[chosen]]]]
        places, fates = places[chosen], draws[chosen] / self.probability
        targets = marked.ids[places]
        others = self.ordinary[below(key_of(key), counters[chosen], len(self.ordinary))]
        outcomes = [fates < MASKED_SHARE, fates < MASKED_SHARE + REPLACED_SHARE]
        marked.ids[places] = np.select(outcomes, [self.mask, others], targets)
        return places, targets
