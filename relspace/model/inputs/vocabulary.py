"""A model's tokenizer and marking: all that is needed to turn text into its input."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from relspace.errors import UserError
from relspace.model.inputs.marking import Marking
from relspace.model.inputs.tokenizing import SentenceTokenizer

TOKENIZER, TOKENIZER_SETTINGS = "tokenizer.json", "tokenizer_config.json"


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: SentenceTokenizer
    tokenizer_settings: dict[str, Any]
    """Unused here, but transformers needs them to load the tokenizer from our folder."""
    marking: Marking

    @classmethod
    def read(cls, folder: Path, marking: Marking) -> Self:
        definition = (folder / TOKENIZER).read_text(encoding="utf-8")
        try:
            settings = json.loads((folder / TOKENIZER_SETTINGS).read_bytes())
            word_spaces = marking.style is None or marking.style.word_spaces
            return cls(SentenceTokenizer(definition, word_spaces), settings, marking)
        except Exception as error:  # tokenizers raises no narrower type
            raise UserError(f"the tokenizer in {folder} is damaged: {error}") from None

    def write(self, folder: Path) -> None:
        (folder / TOKENIZER).write_text(self.tokenizer.definition, encoding="utf-8")
        (folder / TOKENIZER_SETTINGS).write_text(json.dumps(self.tokenizer_settings, indent=2))

    def with_max_length(self, max_length: int) -> Self:
        return replace(self, marking=replace(self.marking, max_length=max_length))
