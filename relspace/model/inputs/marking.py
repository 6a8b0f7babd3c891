"""The one path from tokenised sentences to the encoder's input: markers, blanks and the window."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from relspace.errors import UserError, flag
from relspace.model.inputs.packing import PackedBatch, bounds_of, concatenated_ranges
from relspace.model.inputs.tokenizing import Tokenized

SHORTEST_WINDOW = 12
# The four markers cut a sentence into five segments.
SEGMENTS = np.arange(5)
OUTER = (SEGMENTS == 0) | (SEGMENTS == 4)
UNKNOWN_TYPE = "UNK"


@dataclass(frozen=True)
class Style:
    """A departure from the plain marking: other ids at the entities, or less of the sentence."""

    name: str
    runs: dict[str, list[list[int]]]
    """For each entity type, the ids that replace the four markers and the two blanks."""
    typed: bool = False
    names: bool = True
    context: bool = True
    end_token: bool = True
    word_spaces: bool = True

    @cached_property
    def table(self) -> tuple[dict[str, int], np.ndarray, np.ndarray]:
        """Each type's first run, the bounds of all runs, and their ids."""
        runs = [run for six in self.runs.values() for run in six]
        ids = np.array([each for run in runs for each in run], np.int64)
        firsts = {name: 6 * number for number, name in enumerate(self.runs)}
        return firsts, bounds_of(np.array([len(run) for run in runs])), ids

    def choose_runs(self, sentences: Tokenized) -> np.ndarray:
        """Six run numbers a sentence."""
        firsts = self.table[0]
        chosen = np.full((len(sentences), 2), firsts[UNKNOWN_TYPE])
        if self.typed and sentences.types is not None:
            chosen.flat[:] = [firsts.get(name, firsts[UNKNOWN_TYPE]) for name in sentences.types.flat]
        return chosen[:, [0, 0, 1, 1, 0, 1]] + np.arange(6)


@dataclass(frozen=True)
class Marking:
    """The ids that are not text, and the most tokens a marked sentence may have."""

    start: int
    end: int
    mask: int | None
    head_open: int
    head_close: int
    tail_open: int
    tail_close: int
    head_blank: int
    tail_blank: int
    max_length: int
    style: Style | None = None
    true_spaces: bool = False
    """As for `SentenceTokenizer`. A marking that was stored without it keeps its answers."""

    def __post_init__(self) -> None:
        if isinstance(self.style, dict):  # as a manifest holds it
            object.__setattr__(self, "style", Style(**self.style))
        longest_run = int(np.diff(self.style.table[1]).max()) if self.style else 1
        shortest = SHORTEST_WINDOW + 2 * (longest_run - 1)
        if self.max_length < shortest:
            raise UserError(f"{flag('max_length')} must be at least {shortest}, to hold both entities")

    @property
    def entity_ids(self) -> list[int]:
        return [
            self.head_open,
            self.head_close,
            self.tail_open,
            self.tail_close,
            self.head_blank,
            self.tail_blank,
        ]

    @property
    def mirrored(self) -> bool:
        """Head and tail are marked alike, so the reversed pair's vector is this one's halves swapped."""
        return self.style is None and self == self.mirror()

    def mirror(self) -> Self:
        return replace(self, tail_open=self.head_open, tail_close=self.head_close, tail_blank=self.head_blank)

    @property
    def ids(self) -> list[int]:
        """Every id that `mark` can insert."""
        return [self.start, self.end, *self.entity_ids, *(self.style.table[2].tolist() if self.style else ())]


@dataclass(frozen=True)
class Marked:
    ids: np.ndarray
    bounds: np.ndarray
    markers: np.ndarray
    """A row a sentence, of places in `ids`: the head's opening and closing marker, then the tail's.

    Where a style has no markers, the opening place is the mention's first token."""
    text_places: np.ndarray
    """The places in `ids` that hold the sentences' own tokens."""
    mentions: np.ndarray
    """Like `markers`, for the half-open ranges that lie between them."""
    text_sources: np.ndarray
    """For each of `text_places`, the place in the sentences' `tokens` that it came from."""

    def packed(self) -> PackedBatch:
        """Asks for the opening markers, so that `states.view(n, -1)` are the relation vectors."""
        return PackedBatch(self.ids, self.bounds, self.markers[:, ::2].ravel())


def mark(sentences: Tokenized, marking: Marking, blanks: np.ndarray | None = None) -> Marked:
    """`blanks` says, for each sentence, whether to hide its head and whether to hide its tail."""
    style = marking.style
    blanks = np.zeros((len(sentences), 2), bool) if blanks is None else blanks
    if style is None:
        return _lay_out(sentences, marking, blanks, marking.max_length - 6 - blanks.sum(1))

    _, run_bounds, run_ids = style.table
    blanks = blanks | (not style.names)
    runs = style.choose_runs(sentences)
    used = np.column_stack([np.ones((len(sentences), 4), bool), blanks])
    lengths = np.diff(run_bounds)[runs] * used
    room = marking.max_length - 1 - style.end_token - lengths.sum(1)
    plain = _lay_out(sentences, marking, blanks, room, style.context)

    # Each marker and blank of the plain form grows or shrinks to its run.
    slots = np.column_stack([plain.markers, plain.markers[:, ::2] + 1])[used]
    sizes = np.ones_like(plain.ids)
    sizes[slots], sizes[plain.bounds[1:] - 1] = lengths[used], style.end_token
    moved, ids = bounds_of(sizes), np.repeat(plain.ids, sizes)
    sources = concatenated_ranges(run_bounds[runs[used]], lengths[used])
    ids[concatenated_ranges(moved[slots], lengths[used])] = run_ids[sources]
    bounds = moved[plain.bounds]
    markers = np.minimum(moved[plain.markers], bounds[1:, None] - 1)
    return Marked(ids, bounds, markers, moved[plain.text_places], moved[plain.mentions], plain.text_sources)


def _lay_out(
    sentences: Tokenized, marking: Marking, blanks: np.ndarray, room: np.ndarray, context: bool = True
) -> Marked:
    """The plain form, with at most `room` of each sentence's own tokens."""
    count, cuts = len(sentences), sentences.cuts
    turn = _marker_turns(cuts[:, 1:5])
    edges = np.sort(cuts, axis=1)
    inside = (turn[:, ::2, None] < SEGMENTS) & (turn[:, 1::2, None] >= SEGMENTS)
    kept = np.where((inside & blanks[:, :, None]).any(1), 0, np.diff(edges))
    if not context:
        kept *= inside.any(1)
    long = kept.sum(1) > room
    kept[long] = _window(kept[long], inside[long].any(1), room[long])

    # A shortened segment keeps both its ends; an outer one keeps the end that touches an entity.
    front = (kept + 1) // 2
    front[:, 0], front[:, 4] = 0, kept[:, 4]
    back = kept - front

    # Each segment follows one token that is not text: the start token, or a marker and maybe its blank.
    row = np.arange(count)[:, None]
    inserted = np.ones((count, 5), np.int64)
    inserted[row, turn[:, ::2] + 1] += blanks
    sizes = inserted + kept
    sizes[:, 4] += 1
    places = bounds_of(sizes.ravel())
    slots, bounds = places[:-1].reshape(count, 5), places[::5]
    markers = slots[row, turn + 1]

    ids = np.empty(places[-1], np.int64)
    ids[bounds[:-1]], ids[bounds[1:] - 1] = marking.start, marking.end
    ids[markers] = marking.head_open, marking.head_close, marking.tail_open, marking.tail_close
    ids[markers[blanks[:, 0], 0] + 1] = marking.head_blank
    ids[markers[blanks[:, 1], 2] + 1] = marking.tail_blank
    text_places = concatenated_ranges((slots + inserted).ravel(), kept.ravel())
    starts = np.stack([edges[:, :-1], edges[:, 1:] - back], axis=2).ravel()
    sources = concatenated_ranges(starts, np.stack([front, back], 2).ravel())
    ids[text_places] = sentences.tokens[sources]
    return Marked(ids, bounds, markers, text_places, markers + np.array([1, 0, 1, 0]), sources)


def _marker_turns(spans: np.ndarray) -> np.ndarray:
    """Each marker's turn, 0 to 3. At one place, markers close before they open, and they nest."""
    head_start, head_end, tail_start, tail_end = spans.T
    head_outside = (head_start < tail_start) | ((head_start == tail_start) & (head_end >= tail_end))
    ties = np.where(head_outside[:, None], [2, 1, 3, 0], [3, 0, 2, 1])
    ties[:, 1::2] += 4 * (spans[:, ::2] == spans[:, 1::2])  # a name without tokens still opens first
    return np.argsort(np.argsort(spans * 8 + ties, axis=1), axis=1)


def _window(lengths: np.ndarray, mentions: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Give the room to the mentions first, then to the text between them, then to the text around."""
    kept = np.zeros_like(lengths)
    for chosen in (mentions, ~mentions & ~OUTER, OUTER):
        kept += _share(lengths * chosen, room - kept.sum(1))
    return kept


def _share(wishes: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Split each row's room evenly among its wishes; what a small wish leaves goes to the larger."""
    given = np.zeros_like(wishes)
    row = np.arange(len(wishes))
    for served, column in enumerate(np.argsort(wishes, axis=1, kind="stable").T):
        fair = (room - given.sum(1)) // (wishes.shape[1] - served)
        given[row, column] = np.minimum(wishes[row, column], fair)
    return given
