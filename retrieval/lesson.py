"""Teaching a query by judging its hits, as `Index.teach` returns it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relspace.data.instance import Instance
from relspace.data.json_lines import Record, to_record
from relspace.data.writing import write_rows
from relspace.errors import UserError
from relspace.model.relation_model import as_instances
from relspace.retrieval.keys import pair_key
from relspace.retrieval.queries import Examples, Query

if TYPE_CHECKING:
    from relspace.retrieval.index import Index

NO_RELATION = "no_relation"


class Lesson:
    """A query, and the judgements of its hits. A later judgement of a row replaces an earlier one.

    Example:
        >>> lesson = index.teach("founded by")
        >>> first, second = lesson.to_judge(2)
        >>> lesson.accept(first).reject(second).search(5)
        >>> lesson.save("founded.jsonl")
    """

    def __init__(self, index: "Index", query: Examples, options: dict[str, Any]) -> None:
        self._index, self._query, self._options = index, query, options
        self._judged: dict[int, tuple[Instance, bool]] = {}

    def accept(self, *hits: Examples) -> "Lesson":
        """These hits, marked sentences or lists of them have the relation."""
        return self._judge(hits, True)

    def reject(self, *hits: Examples) -> "Lesson":
        """These do not."""
        return self._judge(hits, False)

    def _judge(self, hits: tuple[Examples, ...], verdict: bool) -> "Lesson":
        rows = [row for each in hits for row in (each if isinstance(each, list) else [each])]
        self._judged |= {pair_key(each): (each, verdict) for each in as_instances(rows, "hits")}
        return self

    def search(self, k: int = 10) -> list[Record]:
        """The best rows, without the rejected ones."""
        return self._ask(k, to_judge=False)

    def to_judge(self, k: int = 10) -> list[Record]:
        """Rows without a judgement, from which the query would learn the most."""
        return self._ask(k, to_judge=True)

    def _ask(self, k: int, to_judge: bool) -> list[Record]:
        accepted = [each for each, verdict in self._judged.values() if verdict]
        rejected = [each for each, verdict in self._judged.values() if not verdict]
        return self._index.search(
            self._query, k, accepted=accepted, rejected=rejected, to_judge=to_judge, **self._options
        )

    def rows(self, relation: str | None = None) -> list[Record]:
        """The judgements, labelled `relation` or `no_relation`. A query in words names its own relation."""
        if not (name := relation or self._words()):
            raise UserError("name the relation, as in rows('founded by')")
        return [
            to_record(replace(each, labels=(name if verdict else NO_RELATION,)))
            for each, verdict in self._judged.values()
        ]

    def save(self, path: str | Path, relation: str | None = None) -> None:
        """Write `rows` in the format that the file's name gives."""
        write_rows(Path(path), self.rows(relation))

    def _words(self) -> str | None:
        phrases = Query.of(self._query).phrases
        return phrases[0] if phrases else None
