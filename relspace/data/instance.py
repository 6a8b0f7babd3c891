"""The one record that every reader yields and every stage takes."""

from dataclasses import dataclass


@dataclass(slots=True)
class Entity:
    """A mention, as a half-open span of code points."""

    start: int
    end: int
    id: str | None = None
    type: str | None = None


@dataclass(slots=True)
class Word:
    """A word's span and its annotations. `parent` counts words from 1, and is 0 for the root."""

    start: int
    end: int
    pos: str | None = None
    ner: str | None = None
    parent: int | None = None
    dependency: str | None = None


@dataclass(slots=True)
class Instance:
    text: str
    head: Entity
    tail: Entity
    labels: tuple[str, ...] = ()
    id: str | None = None
    trigger: tuple[int, int] | None = None
    words: tuple[Word, ...] = ()

    def name(self, entity: Entity) -> str:
        return self.text[entity.start : entity.end]
