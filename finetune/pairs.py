"""A sentence and its entities, as Python and spaCy give them, to an instance for each ordered pair."""

from collections.abc import Iterable
from itertools import permutations
from typing import Any

from relspace.data.files import quote
from relspace.data.formats.items import check_instance
from relspace.data.instance import Entity, Instance
from relspace.data.spans import whole_number
from relspace.errors import UserError


def _is_spacy(thing: object) -> bool:
    return hasattr(thing, "start_char")


def _entity(given: Any, sentence: Any, text: str) -> Entity:
    if _is_spacy(given):
        start, end = (
            each - getattr(sentence, "start_char", 0) for each in (given.start_char, given.end_char)
        )
        if start < 0 or text[start:end] != given.text:
            raise UserError(f"{quote(given.text)} is not at its place in the text; give its Doc or sentence")
        return Entity(start, end, type=given.label_ or None)
    if isinstance(given, Entity):
        return given
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise UserError(f"expected (start, end) or a spaCy span, found {quote(given)}")
    start, end, kind = (*given, None)[:3]
    return Entity(whole_number(start, "start"), whole_number(end, "end"), type=kind)


def pair_instances(sentence: Any, entities: Iterable[Any]) -> dict[tuple[int, int], Instance]:
    text, found = getattr(sentence, "text", sentence), []
    for position, given in enumerate(entities):
        try:
            found.append(entity := _entity(given, sentence, text))
            check_instance(Instance(text, entity, entity, inside_words=_is_spacy(given)))
        except UserError as error:
            raise UserError(f"entities[{position}]: {error}") from None
    pairs = permutations(range(len(found)), 2)
    return {(head, tail): Instance(text, found[head], found[tail], inside_words=True) for head, tail in pairs}
