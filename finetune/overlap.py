"""Says when rows that are scored, or that choose the model, were also trained on. Quick to import."""

import logging
from collections.abc import Sequence

from relspace.data.instance import Instance
from relspace.data.overlap import shared_sentences

log = logging.getLogger(__name__)


def note_overlap(shared: int, rows: Sequence[Instance], role: str, what: str) -> None:
    if shared:
        log.warning(f"overlap: {shared:,} of {len(rows):,} {role} rows have a {what}")


def note_shared(rows: Sequence[Instance], role: str, **others: Sequence[Instance]) -> None:
    for name, other in others.items() if rows else ():
        note_overlap(shared_sentences(rows, other), rows, role, f"{name} sentence")
