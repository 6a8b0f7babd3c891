"""Shortest dependency paths, such as `<-nsubj>##founded##<dobj>`.

Edges and inner words alternate. `<-label>` climbs to a governor and `<label>` descends to a dependent.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import lru_cache
from typing import Any

from relspace.data.files import quote
from relspace.data.instance import Entity, Instance
from relspace.data.spans import whole_number
from relspace.errors import UserError
from relspace.glore.paths.trees import NotATree, Tree, as_token

SEPARATOR = "##"
_EDGE = r"<[^<>]+>"
_JOINT = re.compile(rf"##({_EDGE})(?:##(?=.)|$)")
_COLON_JOINT = re.compile(rf":({_EDGE})(?::|$)")


class NoPath(Enum):
    """Why an instance has no path."""

    unparsed = "without a parse"
    broken = "with a parse that is no tree"
    same_word = "with both mentions on one word, or one on none"
    apart = "with the mentions in different sentences"


def describe_skipped(counts: Mapping[str, int]) -> list[str]:
    """`counts` goes by the names of NoPath."""
    return [f"no path: {counts[why.name]:,} {why.value}" for why in NoPath if counts.get(why.name)]


def has_parse(instance: Instance) -> bool:
    return any(word.parent is not None for word in instance.words)


class Parse:
    """A text's words, given as the columns of `Word`, and the paths between its spans."""

    def __init__(
        self,
        text: str,
        starts: Sequence[int],
        ends: Sequence[int],
        parents: Sequence[Any],
        labels: Sequence[Any],
    ) -> None:
        self._tree: Tree | NoPath = NoPath.unparsed
        if parents.count(None) == len(parents):
            return
        try:
            if type(parents[0]) is not int or type(starts[0]) is not int:  # as pandas may have saved them
                starts, ends, parents = (
                    [whole_number(n, "word") for n in each] for each in (starts, ends, parents)
                )
            self._starts, self._ends = list(starts), list(ends)
            if len(starts) != len(parents) or self._starts != sorted(starts) or self._ends != sorted(ends):
                raise NotATree
            governors, names = [parent - 1 for parent in parents], list(map(str.lower, labels))
            self._tree = Tree(lambda word: text[starts[word] : ends[word]], governors, names)
        except (NotATree, TypeError, UserError):  # also if a parent is no whole number, or a label no text
            self._tree = NoPath.broken

    def _ancestry(self, tree: Tree, span: Entity) -> list[int]:
        """Of the word that stands for a span: the highest that it touches, and of those the last."""
        inside = range(bisect_right(self._ends, span.start), bisect_left(self._starts, span.end))
        highest: list[int] = []
        for word in inside:
            if tree.parents[word] not in inside:
                line = tree.ancestry(word)
                highest = highest if 0 < len(highest) < len(line) else line
        return highest

    def path(self, head: Entity, tail: Entity) -> str | NoPath:
        tree = self._tree
        if isinstance(tree, NoPath):
            return tree
        up, down = self._ancestry(tree, head), self._ancestry(tree, tail)
        if not up or not down or up[0] == down[0]:
            return NoPath.same_word
        if up[-1] != down[-1]:
            return NoPath.apart
        while up and down and up[-1] == down[-1]:
            top, _ = up.pop(), down.pop()
        steps: list[str] = []
        for word in up:
            steps += as_token(tree.form(word)), f"<-{tree.label(word)}>"
        steps.append(as_token(tree.form(top)))
        for word in reversed(down):
            steps += f"<{tree.label(word)}>", as_token(tree.form(word))
        return SEPARATOR.join(steps[1:-1])


_recent_parse = lru_cache(maxsize=1)(Parse)  # a sentence's pairs mostly follow each other


def find_path(instance: Instance) -> str | NoPath:
    if not instance.words:
        return NoPath.unparsed
    columns = zip(*[(w.start, w.end, w.parent, w.dependency) for w in instance.words], strict=True)
    try:
        return _recent_parse(instance.text, *columns).path(instance.head, instance.tail)
    except TypeError:  # a list or an object where a parent or a label belongs
        return NoPath.broken


def shortest_path(instance: Instance) -> str | None:
    """The path from head to tail in the instance's `words`, without the two entities."""
    path = find_path(instance)
    return path if isinstance(path, str) else None


def tokens(path: str) -> list[str]:
    return path.split(SEPARATOR)


def read_path(text: str) -> str:
    """A path as GloRE or FB15k-237 writes it, in the form that `shortest_path` gives.

    FB15k-237's paths may run from [YYY] to [XXX]; those are turned round.
    """
    text = text.strip()
    ends = text[:5].upper(), text[-5:].upper()
    if sorted(ends) == ["[XXX]", "[YYY]"]:
        pieces = _COLON_JOINT.split(text[5:-5])
    else:
        pieces = _JOINT.split(SEPARATOR + text)
    if len(pieces) < 3 or pieces[0] or pieces[-1] or not all(pieces[1:-1]):
        raise UserError(f"{quote(text)} is not a dependency path such as '<-nsubj>##founded##<dobj>'")
    steps = pieces[1:-1]
    steps[::2] = [f"<{as_token(edge[1:-1])}>" for edge in steps[::2]]
    steps[1::2] = map(as_token, steps[1::2])
    if ends[0] == "[YYY]":
        steps.reverse()
        steps[::2] = ["<" + edge[2:] if edge[1] == "-" else "<-" + edge[1:] for edge in steps[::2]]
    return SEPARATOR.join(steps)
