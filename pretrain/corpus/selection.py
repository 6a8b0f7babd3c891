"""Reads the instances that a corpus is made of, and counts those that it leaves out."""

import math
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from relspace.data.identity import name_key
from relspace.data.labels import (
    Labels,
    check_spellings,
    choose_no_relation,
    is_no_relation,
    is_vague,
    no_relation_label,
)
from relspace.data.options import ReadOptions
from relspace.data.overlap import Exclusion
from relspace.data.reading import (
    ReadReport,
    RowBlock,
    check_readable,
    expand_paths,
    read_blocks,
    read_instances,
)
from relspace.errors import UserError, flag
from relspace.pretrain.corpus.stored import NO_RELATION, Corpus, is_corpus
from relspace.pretrain.settings import CorpusOptions
from relspace.runtime.manifest import file_digest

_name_key = lru_cache(2**16)(name_key)


@dataclass
class Sifted:
    """What a block of rows held, but for its sentences."""

    label_sets: dict[Labels, int] = field(default_factory=dict)
    """Those of the instances that are kept, numbered as they first occur."""
    kept: "array[int]" = field(default_factory=lambda: array("i"))
    """The label set of each."""
    excluded_labels: set[str] = field(default_factory=set)
    unnamed_labels: set[str] = field(default_factory=set)
    left_out: Counter[str] = field(default_factory=Counter)
    report: ReadReport = field(default_factory=ReadReport)


@dataclass
class TextPart:
    """The instances that are kept, as flat lists."""

    sifted: Sifted = field(default_factory=Sifted)
    texts: list[str] = field(default_factory=list)
    spans: list[int] = field(default_factory=list)
    entities: list[str] = field(default_factory=list)


def sift(block: RowBlock, exclusions: Sequence[Exclusion]) -> TextPart:
    part = TextPart(sifted := Sifted(unnamed_labels=block.book.unnamed))
    for instance in block.instances(sifted.report):
        head, tail, text, labels = instance.head, instance.tail, instance.text, instance.labels
        head_name, tail_name = _name_key(text[head.start : head.end]), _name_key(text[tail.start : tail.end])
        if head.start < tail.end and tail.start < head.end:
            sifted.left_out["overlapping entities"] += 1
        elif head_name == tail_name:
            sifted.left_out["equal names"] += 1
        elif exclusions and (reason := next(filter(None, (e.reason(instance) for e in exclusions)), "")):
            sifted.left_out[f"excluded {reason}"] += 1
            sifted.excluded_labels.update(labels)
        else:
            part.texts.append(text)
            part.spans += head.start, head.end, tail.start, tail.end
            part.entities += head.id or head_name, tail.id or tail_name
            sifted.kept.append(sifted.label_sets.setdefault(labels, len(sifted.label_sets)))
    return part


class Selection:
    def __init__(self, data: Sequence[Path], options: CorpusOptions, read: ReadOptions) -> None:
        if not data:
            raise UserError(f"{flag('data')} needs at least one file")
        check_readable([*data, *options.exclude, *options.exclude_relations])
        self.options, self._read = options, read
        self.corpora = [Corpus(path) for path in data if is_corpus(path)]
        self.files = [path for path in data if not is_corpus(path)]
        if self.corpora and (options.exclude or options.exclude_relations):
            raise UserError(
                f"{self.corpora[0].folder} is already tokenised, so nothing can be excluded from it; "
                "give the exclusions to `relspace prepare`"
            )
        caps = [each.manifest["inputs"].get("max_per_pair") or math.inf for each in self.corpora]
        if len(data) > 1 or options.max_per_pair:
            self._check_caps(caps)
        self.relation_numbers: dict[str, int] = {}
        self._no_relation: set[str] = set()
        self._labels: dict[str, None] = {}
        self._unnamed: set[str] = set()
        self.left_out: Counter[str] = Counter()
        self.report = ReadReport()

    def _check_caps(self, caps: list[float]) -> None:
        """A corpus stores its rows uncapped, so joining it to others would undo its cap."""
        if min(caps, default=math.inf) < (self.options.max_per_pair or math.inf):
            raise UserError(
                f"a corpus of the data is capped; repeat {flag('max_per_pair', min(caps))} for the whole"
            )

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """All that decides the corpus's sentences. Files are known by their content."""

        def describe(paths: Sequence[Path]) -> list[dict[str, Any]]:
            return [{"name": path.name, "sha256": file_digest(path)} for path in expand_paths(paths)]

        corpora = [{"name": each.folder.name, "sha256": each.manifest["sha256"]} for each in self.corpora]
        read = {
            name: describe([value]) if isinstance(value, Path) else value
            for name, value in asdict(self._read).items()
        }
        chosen = {
            "data": describe(self.files) + corpora,
            "exclude": describe(self.options.exclude),
            "exclude_relations": describe(self.options.exclude_relations),
            "max_per_pair": self.options.max_per_pair,
        }
        return {name: value for name, value in (chosen | read).items() if value}

    def number_of(self, label: str) -> int:
        return self.relation_numbers.setdefault(label, len(self.relation_numbers))

    @cached_property
    def _has_plain_no_relation(self) -> bool:
        """Reads ahead, as far as it must. Only data with a label such as `Other` pays for that."""
        instances = read_instances(self.files, self._read, report=ReadReport())
        return any(is_no_relation(x) and not is_vague(x) for each in instances for x in each.labels)

    def _is_relation(self, label: str) -> bool:
        """Beside `no_relation`, `Other` is a relation, as it is in fine-tuning."""
        if self._read.no_relation is None and is_vague(label) and self._has_plain_no_relation:
            return True
        if is_no_relation(label, self._read.no_relation) and label not in self._no_relation:
            self._no_relation.add(label)
            choose_no_relation([label], self._read.no_relation)
        return label not in self._no_relation

    @cached_property
    def exclusions(self) -> list[Exclusion]:
        every_row = replace(self._read, skip_bad_rows=False)  # a skipped test row would leak
        return [
            Exclusion(read_instances(paths, every_row, report=ReadReport()), relations=by_label)
            for paths, by_label in ((self.options.exclude, False), (self.options.exclude_relations, True))
            if paths
        ]

    def blocks(self, *, labelled: bool) -> Iterator[RowBlock]:
        return read_blocks(self.files, self._read, labelled)

    def add(self, sifted: Sifted) -> list[list[int]]:
        """Counts the next block, and returns the relations of each instance that it kept."""
        self.left_out += sifted.left_out
        self.report.add(sifted.report)
        self._unnamed |= sifted.unnamed_labels
        self._labels |= dict.fromkeys(chain(*sifted.label_sets, sorted(sifted.excluded_labels)))
        real = (filter(self._is_relation, labels) for labels in sifted.label_sets)
        relations = [[*map(self.number_of, labels)] or [NO_RELATION] for labels in real]
        return [*map(relations.__getitem__, sifted.kept)]

    def finish(self) -> None:
        """The checks that need all the labels."""
        self.report.counts["unnamed"] = len(self._unnamed)
        check_spellings(**{flag("data"): self._labels})
        for exclusion in self.exclusions:
            exclusion.check_relations_compared(self._labels)
        if self._read.no_relation and not self.corpora:
            no_relation_label({*self.relation_numbers, *self._no_relation}, self._read.no_relation)
