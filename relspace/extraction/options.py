"""The flags of the commands that take raw documents."""

from dataclasses import dataclass
from pathlib import Path

from relspace.data.folders import check_exists
from relspace.errors import UserError


@dataclass(frozen=True)
class TextOptions:
    """How entities are found in raw documents. Give one of --names, --spacy and --ner."""

    names: Path | None = None
    """A list of names, one a line, or a table of each entity's id, names and type."""
    spacy: str | None = None
    """A spaCy pipeline, such as en_core_web_sm."""
    ner: str | None = None
    """A hub model or folder that tags entities, such as dslim/bert-base-NER."""
    entity_types: tuple[str, ...] = ()
    """Keep only entities of these types."""
    ignore_case: bool = False
    """Match --names in any letter case."""
    text_field: str | None = None
    """The field or column that holds a document's text, if it is not `text` or the like."""

    def check(self, documents: list[Path]) -> None:
        check_exists(*documents, self.names)
        if sum(map(bool, (self.names, self.spacy, self.ner))) != 1:
            raise UserError(
                "raw text needs one source of entities: --names FILE, --spacy en_core_web_sm, "
                "or --ner dslim/bert-base-NER"
            )
