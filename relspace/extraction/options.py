"""The flags of the commands that take raw documents."""

from dataclasses import dataclass
from pathlib import Path

from relspace.data.folders import check_exists
from relspace.errors import UserError, flag

DEFAULT_TAGGER = "dslim/bert-base-NER@d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc"


@dataclass(frozen=True)
class TextOptions:
    """How entities are found in raw documents. By default: dslim/bert-base-NER, and patterns for dates."""

    names: Path | None = None
    """A list of names, one a line, or a table of each entity's id, names and type."""
    spacy: str | None = None
    """A spaCy pipeline, such as en_core_web_sm."""
    ner: str | None = None
    """A hub model or folder that tags entities."""
    entity_types: tuple[str, ...] = ()
    """Keep only entities of these types, such as PER ORG LOC MISC DATE NUM."""
    ignore_case: bool = False
    """Match --names in any letter case."""
    text_field: str | None = None
    """The field or column that holds a document's text, if it is not `text` or the like."""

    def check(self, documents: list[Path], has_names: bool = False) -> None:
        check_exists(*documents, self.names)
        if sum(map(bool, (self.names or has_names, self.spacy, self.ner))) > 1:
            raise UserError(f"give one source of entities: {flag('names')}, {flag('spacy')} or {flag('ner')}")
