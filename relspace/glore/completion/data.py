"""Facts and textual triples as rows of numbers, with each fact in exactly one of train, dev and test."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relspace.data.facts import check_spellings
from relspace.data.files import quote
from relspace.data.key_table import spread
from relspace.errors import UserError, flag
from relspace.glore.completion.settings import HeldOutShares

FACTS = pa.schema(dict.fromkeys(("head", "relation", "tail"), pa.large_string()))
TEXT = pa.schema(dict.fromkeys(("head", "path", "tail"), pa.large_string()) | {"count": pa.int64()})
PARTS = ("train", "dev", "test")
MOST_HELD_OUT = 20_000


@dataclass(frozen=True)
class Knowledge:
    """A row of `facts` or `text` is the positions of a head, a relation or path, and a tail."""

    entities: pa.Array
    relations: pa.Array
    facts: dict[str, np.ndarray]
    """By part."""
    paths: pa.Array
    text: np.ndarray
    counts: np.ndarray
    """How often each row of `text` was seen."""
    drawn: bool
    """Whether some held-out facts were drawn here, not given."""
    moved: int
    """Facts that were given in several parts, and now stand in the last of them only."""

    def named(self, facts: np.ndarray) -> list[tuple[str, str, str]]:
        columns = zip((self.entities, self.relations, self.entities), facts.T, strict=True)
        return list(zip(*(names.take(numbers).to_pylist() for names, numbers in columns), strict=True))


class Multimap:
    """Whole numbers to lists of whole numbers, looked up many at a time."""

    def __init__(self, keys: np.ndarray, values: np.ndarray) -> None:
        order = np.argsort(keys, kind="stable")
        self._keys, self._values = keys[order], values[order]

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For every value of every key, the key's position in `keys`, and the value."""
        starts = np.searchsorted(self._keys, keys)
        lengths = np.searchsorted(self._keys, keys, "right") - starts
        places, owners = spread(starts, lengths)
        return owners, self._values[places]


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first.astype(np.int64) << 32 | second


def unordered_pairs(triples: np.ndarray) -> np.ndarray:
    heads, tails = triples[:, 0], triples[:, 2]
    return pair_keys(np.minimum(heads, tails), np.maximum(heads, tails))


def among(triples: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which rows of `triples` are rows of `others`."""
    rows, relations = Multimap(pair_keys(others[:, 0], others[:, 2]), others[:, 1]).find(
        pair_keys(triples[:, 0], triples[:, 2])
    )
    return np.bincount(rows[relations == triples[rows, 1]], minlength=len(triples)) > 0


def vocabulary(*columns: pa.ChunkedArray) -> pa.Array:
    """Sorted, so that the order of a file's rows changes nothing."""
    chunks = [chunk for column in columns for chunk in column.chunks]
    return pc.unique(pa.chunked_array(chunks, pa.large_string())).sort()


def numbered(table: pa.Table, entities: pa.Array, relations: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The distinct triples of the first three columns, sorted, and which of them each row is."""
    head, relation, tail = (
        pc.index_in(column, names).to_numpy().astype(np.int64)
        for column, names in zip(table.columns[:3], (entities, relations, entities), strict=True)
    )
    queries = np.unique(pair_keys(head, relation), return_inverse=True)[1]
    _, firsts, inverse = np.unique(pair_keys(queries, tail), return_index=True, return_inverse=True)
    return np.stack([head, relation, tail], axis=1)[firsts], inverse


def gather(
    facts: pa.Table,
    text: pa.Table | None = None,
    dev: pa.Table | None = None,
    test: pa.Table | None = None,
    split: HeldOutShares | None = None,
) -> Knowledge:
    """From tables with the columns of FACTS and TEXT. A part that is None is drawn from `facts`."""
    if not len(facts):
        raise UserError("there is no fact: no sentence is labelled with a relation")
    split, text = split or HeldOutShares(), TEXT.empty_table() if text is None else text
    given = {part: table for part, table in zip(PARTS, (facts, dev, test), strict=True) if table is not None}
    entities = vocabulary(*(table[end] for table in (*given.values(), text) for end in ("head", "tail")))
    relations, paths = vocabulary(*(table["relation"] for table in given.values())), vocabulary(text["path"])
    check_spellings("the knowledge base", relations.to_pylist())
    distinct, inverse = numbered(pa.concat_tables(given.values()), entities, relations)
    parts, moved = np.full(len(distinct), -1), np.zeros(len(distinct), bool)
    for part, rows in zip(given, np.split(inverse, np.cumsum([*map(len, given.values())])), strict=False):
        moved[rows] |= parts[rows] >= 0
        parts[rows] = PARTS.index(part)
    pool = np.random.default_rng(split.split_seed).permutation(np.flatnonzero(parts == 0))
    for part, share in (("test", split.test_share), ("dev", split.dev_share)):
        if part not in given:
            drawn, pool = np.split(pool, [min(round(share * len(distinct)), MOST_HELD_OUT)])
            parts[drawn] = PARTS.index(part)
    if not len(pool):
        raise UserError("no fact is left to train on: all are among the dev and test facts")
    if dev is not None and PARTS.index("dev") not in parts:
        raise UserError("every dev fact is also a test fact, and test facts may choose nothing")
    for part in ("dev", "test"):
        if part in given and not pc.any(pc.is_in(given[part]["relation"], facts["relation"])).as_py():
            raise UserError(f"the {flag(part)} facts share no relation with the training facts")
    triples, inverse = numbered(text, entities, paths)
    if len(triples) and not np.isin(triples[:, ::2], distinct[:, ::2]).any():
        raise UserError(
            f"the text and the facts share no entity: the text has {quote(text['head'][0].as_py())}, the "
            f"facts {quote(facts['head'][0].as_py())}; give both by the same ids or names"
        )
    met = np.concatenate([distinct[parts == 0], triples])[:, ::2]
    for part in list(given)[1:]:
        if not np.isin(distinct[parts == PARTS.index(part), ::2], met).any():
            raise UserError(
                f"no entity of the {flag(part)} facts, such as {quote(given[part]['head'][0].as_py())}, "
                "is in a training fact or in the text; give all by the same ids or names"
            )
    counts = np.bincount(inverse, text["count"].to_numpy())
    by_part = {part: distinct[parts == number] for number, part in enumerate(PARTS)}
    any_drawn = any(len(by_part[part]) for part in PARTS if part not in given)
    return Knowledge(entities, relations, by_part, paths, triples, counts, any_drawn, int(moved.sum()))
