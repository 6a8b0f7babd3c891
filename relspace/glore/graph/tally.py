"""Counting one batch of instances, and adding batches up. The same here and on Ray's workers."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from relspace.data.cooccurrence import Cooccurrence
from relspace.data.facts import check_spellings
from relspace.data.files import quote
from relspace.data.inputs import Items
from relspace.data.instance import Instance
from relspace.data.labels import choose_no_relation
from relspace.data.options import ReadOptions
from relspace.errors import UserError, flag
from relspace.glore.graph.counted import CountedPairs
from relspace.glore.graph.pairs import Facts, HeldOut, Triple, entity_keys, read_triples
from relspace.glore.options import DEFAULT_PIPELINE, Filters
from relspace.glore.paths.parsing import paths_by_parsing
from relspace.glore.paths.shortest import SEPARATOR, NoPath

NONE = "None"
LEFT_OUT = {
    "held_out": "held out",
    "unlabelled": "without a label",
    **{why.name: why.value for why in NoPath},
    "too_long": "with a path that is too long",
    "too_rare": "with a path that is too rare",
}


@dataclass
class Tally:
    occurrences: Counter[tuple[str, tuple[str, ...]]] = field(default_factory=Counter)
    """Of each path with each set of relations."""
    left_out: Counter[str] = field(default_factory=Counter)
    instances: int = 0
    met_tables: set[str] = field(default_factory=set)
    """The held-out tables with an entity that an instance has."""
    pairs: CountedPairs = field(default_factory=CountedPairs)

    def add(self, other: "Tally") -> None:
        self.occurrences.update(other.occurrences)
        self.left_out.update(other.left_out)
        self.instances += other.instances
        self.met_tables |= other.met_tables
        self.pairs.add(other.pairs)


@dataclass(frozen=True)
class Counting:
    facts: Facts | None
    held_out: HeldOut | None
    filters: Filters
    pipeline: str = DEFAULT_PIPELINE
    no_relation: str | None = None

    @classmethod
    def prepare(
        cls,
        first: Instance,
        facts: Path | Items | Iterable[Triple] | None,
        exclude: Iterable[Path | Items | Instance | Triple],
        filters: Filters,
        pipeline: str,
        options: ReadOptions,
    ) -> Self:
        """The `first` instance shows whether to go by ids, where a table has both ids and names."""
        if isinstance(facts, Path | Items):
            facts = read_triples(facts, first.head.id is not None, options.encoding)
        known = None if facts is None else Facts(facts)
        held_out = HeldOut(exclude, options) if exclude else None
        return cls(known, held_out, filters, pipeline, options.no_relation)

    def tally(self, instances: Sequence[Instance], paths: Sequence[str | NoPath]) -> Tally:
        """`paths` are those of the instances' own parses. spaCy parses the instances that have none."""
        tally, labels = Tally(instances=len(instances)), [instance.labels for instance in instances]
        wanted = np.ones(len(instances), bool)
        entities = entity_keys(instances if self.facts or self.held_out else ())
        if self.held_out:
            wanted = ~self.held_out.covers(instances, entities)
            tally.left_out["held_out"] = int((~wanted).sum())
            tables = self.held_out.tables
            tally.met_tables = {name for name, table in tables.items() if table.name_any(entities)}
        if self.facts:
            labels = self.facts.relations_of(entities)
        else:
            labelled = np.array(list(map(bool, labels)), bool)
            tally.left_out["unlabelled"] = int((wanted & ~labelled).sum())
            wanted &= labelled
        rows = np.flatnonzero(wanted).tolist()
        found = paths_by_parsing(
            [instances[row] for row in rows], [paths[row] for row in rows], self.pipeline
        )
        counted = []
        for row, path in zip(rows, found, strict=True):
            if isinstance(path, NoPath):
                tally.left_out[path.name] += 1
            elif path.count(SEPARATOR) >= self.filters.max_length:
                tally.left_out["too_long"] += 1
            else:
                tally.occurrences[path, labels[row]] += 1
                counted.append(instances[row])
        tally.pairs = CountedPairs.of(counted)
        return tally

    def edges(self, tally: Tally) -> tuple[Cooccurrence, dict[str, int], CountedPairs]:
        """The whole corpus's graph, with NONE as its first column, the counts of instances, and the pairs."""
        for name in self.held_out.tables if self.held_out else ():
            if name not in tally.met_tables:
                raise UserError(
                    f"no entity of {name} occurs in the data, so nothing would be held out; "
                    "both must give entities by the same ids or names"
                )
        classes = self._classes({labels for _, labels in tally.occurrences})
        totals, counted, rare = dict[str, int](), dict[tuple[str, str], int](), 0
        for (path, _), count in tally.occurrences.items() if self.filters.min_count > 1 else ():
            totals[path] = totals.get(path, 0) + count
        for (path, labels), count in tally.occurrences.items():
            if totals and totals[path] < self.filters.min_count:
                rare += count
                continue
            for relation in classes[labels]:
                counted[path, relation] = counted.get((path, relation), 0) + count
        left_out = {why: tally.left_out[why] for why in LEFT_OUT} | {"too_rare": rare}
        relations = sorted({relation for _, relation in counted} - {NONE})
        if not relations:
            raise UserError(self._why_empty(tally.instances, left_out, bool(counted)))
        report = {"instances": tally.instances, "counted": tally.occurrences.total() - rare, **left_out}
        return Cooccurrence.of(counted, columns=[NONE, *relations]), report, tally.pairs

    def _classes(self, label_sets: set[tuple[str, ...]]) -> dict[tuple[str, ...], list[str]]:
        found = {label for labels in label_sets for label in labels}
        check_spellings("the table of facts" if self.facts else "the data", sorted(found))
        known = found.union(self.facts.relations if self.facts else ())
        if found and (missing := [name for name in self.filters.relations if name not in known]):
            cause = f"{quote(missing[0])}, which is none of {quote(sorted(known))}"
            raise UserError(f"{flag('relations')} names {cause}")
        kept = set(self.filters.relations or found) - {NONE, self.no_relation}
        if self.no_relation is None or (found and not self.facts):
            kept.discard(choose_no_relation(found, self.no_relation))
        return {labels: [label for label in labels if label in kept] or [NONE] for labels in label_sets}

    def _why_empty(self, instances: int, left_out: dict[str, int], has_paths: bool) -> str:
        if has_paths and self.facts:
            return (
                "no pair with a path has a fact; facts and data must give entities by the same ids or names"
            )
        if has_paths:
            return "no instance with a path has a relation"
        hint = (
            f"; give {flag('facts')}, or labels (see {flag('label_column')})"
            if left_out["unlabelled"]
            else ""
        )
        return f"none of the {instances:,} instances was counted: {describe_left_out(left_out)}{hint}"


def describe_left_out(counts: dict[str, int]) -> str:
    return "; ".join(f"{counts[why]:,} {words}" for why, words in LEFT_OUT.items() if counts.get(why))
