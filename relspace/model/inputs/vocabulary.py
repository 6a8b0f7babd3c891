"""A model's tokenizer and marking: all that is needed to turn text into its input."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from tokenizers import AddedToken, Tokenizer

from relspace.model.folder.source import TOKENIZER, TOKENIZER_SETTINGS
from relspace.model.inputs.marking import Marking
from relspace.model.inputs.tokenizing import SentenceTokenizer


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: SentenceTokenizer
    tokenizer_settings: dict[str, Any]
    """Unused here, but transformers needs them to load the tokenizer from our folder."""
    marking: Marking

    @classmethod
    def read(cls, folder: Path, marking: Marking) -> Self:
        definition = (folder / TOKENIZER).read_text(encoding="utf-8")
        settings = json.loads((folder / TOKENIZER_SETTINGS).read_bytes())
        word_spaces = marking.style is None or marking.style.word_spaces
        return cls(SentenceTokenizer(definition, word_spaces, marking.true_spaces), settings, marking)

    @cached_property
    def _stock(self) -> Tokenizer:
        return Tokenizer.from_str(self.tokenizer.definition)

    @property
    def marker_tokens(self) -> list[str]:
        """The spellings of `marking.entity_ids`. The head's and the tail's may be the same."""
        return [str(self._stock.id_to_token(number)) for number in self.marking.entity_ids]

    def write(self, folder: Path) -> None:
        """The markers become special tokens, so that stock transformers finds them in a text."""
        known = {token.content for token in self._stock.get_added_tokens_decoder().values()}
        new = [token for token in dict.fromkeys(self.marker_tokens) if token not in known]
        self._stock.add_special_tokens([AddedToken(token, special=True, normalized=False) for token in new])
        (folder / TOKENIZER).write_text(self._stock.to_str(), encoding="utf-8")
        (folder / TOKENIZER_SETTINGS).write_text(json.dumps(self.tokenizer_settings, indent=2))

    def with_max_length(self, max_length: int) -> Self:
        return replace(self, marking=replace(self.marking, max_length=max_length))
