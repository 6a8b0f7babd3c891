"""An instance as a person types it: `<e1>Bill Gates</e1> founded <e2>Microsoft</e2>.`"""

import re

from relspace.data.instance import Entity, Instance
from relspace.data.spans import checked_span, compose_accents
from relspace.errors import UserError

TAG = re.compile(r"(</?e[12]>)", re.IGNORECASE)
BRACKET_TAG = re.compile(r"(\[/?E[12]\])")
TAGS = ("<e1>", "</e1>", "<e2>", "</e2>")


def is_marked(text: str) -> bool:
    return bool(TAG.search(text)) or "[/E1]" in text


def parse_marked(text: str) -> Instance:
    if not TAG.search(text):
        text = BRACKET_TAG.sub(lambda tag: f"<{tag[0][1:-1]}>", text)
    pieces = TAG.split(text)
    places: dict[str, int] = {}
    length = 0
    for piece, tag in zip(pieces[::2], pieces[1::2], strict=False):
        length += len(piece)
        if tag.lower() in places:
            raise UserError(f"{tag} occurs twice; mark one head and one tail")
        places[tag.lower()] = length
    if missing := [tag for tag in TAGS if tag not in places]:
        raise UserError(
            f"the text lacks {' '.join(missing)}; mark both entities, as in "
            "'<e1>Ada</e1> married <e2>William</e2>.'"
        )
    plain = "".join(pieces[::2])
    entities = []
    for role, opening, closing in (("head", *TAGS[:2]), ("tail", *TAGS[2:])):
        if places[closing] < places[opening]:
            raise UserError(f"{closing} comes before {opening}")
        entities.append(Entity(*checked_span(plain, places[opening], places[closing], role)))
    return compose_accents(Instance(plain, entities[0], entities[1], inside_words=True))


def to_marked(instance: Instance) -> str:
    head, tail = instance.head, instance.tail
    # At one place, tags close before others open, and the longer entity lies outside.
    tags = sorted(
        [
            (head.start, 1, -head.end, 0, "<e1>"),
            (tail.start, 1, -tail.end, 1, "<e2>"),
            (head.end, 0, -head.start, 1, "</e1>"),
            (tail.end, 0, -tail.start, 0, "</e2>"),
        ]
    )
    marked = instance.text
    for place, *_, tag in reversed(tags):
        marked = marked[:place] + tag + marked[place:]
    return marked
