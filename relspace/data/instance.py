"""The one record that every reader yields and every stage takes."""

from dataclasses import dataclass, field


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
    """A text with two entities in it, and the labels of the relation from the first to the second.

    Args:
        text: A sentence, or a few.
        head: The first entity, as a half-open span of `text`.
        tail: The second entity.
        labels: The relations that hold; empty if they are not known.
        id: The row's own id, which predictions repeat.
        trigger: The span of the words that signal the relation.
        words: The words with their tags and their parse.
        inside_words: Let an entity begin or end inside a word. Otherwise such a span is taken for a mistake
            in its offsets, except in Chinese, Japanese, Korean and Thai. Readers set this, having checked.

    Example:
        >>> instance = Instance("Ada Voss founded Acme.", Entity(0, 8), Entity(17, 21), ("founded",))
        >>> instance.name(instance.tail)
        'Acme'
    """

    text: str
    head: Entity
    tail: Entity
    labels: tuple[str, ...] = ()
    id: str | None = None
    trigger: tuple[int, int] | None = None
    words: tuple[Word, ...] = ()
    inside_words: bool = field(default=False, compare=False, repr=False)

    def name(self, entity: Entity) -> str:
        return self.text[entity.start : entity.end]
