"""Reads the instances that a corpus is made of, and counts those that it leaves out."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from relspace.data.identity import name_key
from relspace.data.labels import choose_no_relation, is_no_relation, is_vague, no_relation_label
from relspace.data.options import ReadOptions
from relspace.data.overlap import Exclusion
from relspace.data.reading import ReadReport, check_readable, expand_paths, read_instances
from relspace.errors import UserError, flag
from relspace.pretrain.corpus.stored import NO_RELATION, Corpus, is_corpus
from relspace.pretrain.settings import CorpusOptions
from relspace.runtime.manifest import file_digest

SENTENCES_PER_PART = 20_000


@dataclass
class TextPart:
    """Instances as flat lists, which travel to a worker far quicker than objects do."""

    texts: list[str] = field(default_factory=list)
    spans: list[int] = field(default_factory=list)
    entities: list[str] = field(default_factory=list)
    label_counts: list[int] = field(default_factory=list)
    relations: list[int] = field(default_factory=list)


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

    def parts(self, *, labelled: bool) -> Iterator[TextPart]:
        every_row = replace(self._read, skip_bad_rows=False)  # a skipped test row would leak
        exclusions = [
            Exclusion(read_instances(paths, every_row, report=ReadReport()), relations=by_label)
            for paths, by_label in ((self.options.exclude, False), (self.options.exclude_relations, True))
            if paths
        ]
        numbers: dict[tuple[str, ...], list[int]] = {}
        key, part = lru_cache(2**16)(name_key), TextPart()
        for instance in read_instances(self.files, self._read, report=self.report, labelled=labelled):
            head, tail, text, labels = instance.head, instance.tail, instance.text, instance.labels
            head_name, tail_name = key(text[head.start : head.end]), key(text[tail.start : tail.end])
            if head.start < tail.end and tail.start < head.end:
                self.left_out["overlapping entities"] += 1
            elif head_name == tail_name:
                self.left_out["equal names"] += 1
            elif exclusions and (reason := next(filter(None, (e.reason(instance) for e in exclusions)), "")):
                self.left_out[f"excluded {reason}"] += 1
            else:
                if (relations := numbers.get(labels)) is None:
                    real = filter(self._is_relation, labels)
                    relations = numbers[labels] = [*map(self.number_of, real)] or [NO_RELATION]
                part.texts.append(text)
                part.spans += head.start, head.end, tail.start, tail.end
                part.entities += head.id or head_name, tail.id or tail_name
                part.label_counts.append(len(relations))
                part.relations += relations
                if len(part.texts) == SENTENCES_PER_PART:
                    yield part
                    part = TextPart()
        for exclusion in exclusions:
            exclusion.check_relations_compared()
        if self._read.no_relation and not self.corpora:
            no_relation_label({*self.relation_numbers, *self._no_relation}, self._read.no_relation)
        if part.texts:
            yield part
