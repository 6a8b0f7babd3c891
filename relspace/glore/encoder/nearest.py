"""A graph's paths in a FAISS index, by the cosine of their embeddings."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson

from relspace.errors import check_positive
from relspace.glore.encoder.model import PathEncoder
from relspace.glore.folders import PATH_INDEX
from relspace.glore.graph.stored import PathGraph
from relspace.model.vectors import unit
from relspace.retrieval.compressed import Compressed
from relspace.retrieval.layout import describe_part, new_part
from relspace.retrieval.neighbours import Neighbours
from relspace.retrieval.plan import choose_plan, default_budget
from relspace.retrieval.rows import Extent, Rows, RowWriter
from relspace.retrieval.tuning import tune

ENCODER = "encoder"
RELATIONS_KEPT = 3
# The compressed codes split a vector into parts of this many numbers.
DIMENSION_STEP = 16


def _searchable(vectors: np.ndarray) -> np.ndarray:
    return np.pad(unit(vectors), ((0, 0), (0, -vectors.shape[1] % DIMENSION_STEP)))


def _record(graph: PathGraph, path: str) -> bytes:
    relations = dict(islice(graph.distribution(path).items(), RELATIONS_KEPT))
    record = {"path": path, "count": graph.count(path), "relations": relations}
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)


class PathIndex:
    """Exact for a small graph, and compressed like the index of sentences for a large one."""

    def __init__(self, encoder: PathEncoder, neighbours: Neighbours, recall: float) -> None:
        self.encoder, self._neighbours, self.recall = encoder, neighbours, recall

    @classmethod
    def load(cls, folder: Path | str, device: str | None = None) -> Self:
        folder = Path(folder)
        with PATH_INDEX.loading(folder) as fields:
            encoder = PathEncoder.load(folder / ENCODER, device)
            recall = fields["search"]["recall"] if fields["search"] else 1.0
            return cls(encoder, Neighbours(folder, fields, encoder.device), recall)

    @classmethod
    def build(cls, encoder: PathEncoder, graph: PathGraph, folder: Path | str) -> Self:
        """The folder gets its own copy of the encoder."""
        fields: dict[str, Any] = {}
        with PATH_INDEX.saving(folder, fields) as partial:
            extent = Extent(new_part("rows"), encoder.dimension + -encoder.dimension % DIMENSION_STEP)
            writer = RowWriter(partial, extent)
            for paths, vectors in encoder.embed_blocks(graph.edges.rows):
                writer.append(_searchable(vectors), [_record(graph, path) for path in paths])
            rows, search = Rows(partial, extent), None
            if plan := choose_plan(len(rows), extent.dimension, default_budget()):
                index = Compressed.train(rows, plan, encoder.device)
                index.catch_up(rows, encoder.device)
                effort, recall = tune(index, rows, encoder.device)
                index.write(partial / (name := new_part("search")))
                search = describe_part(partial, name)
                search |= {"plan": asdict(plan), "effort": asdict(effort), "recall": round(recall, 4)}
            encoder.save(partial / ENCODER)
            fields.update(rows=asdict(extent), search=search)
        return cls.load(folder, str(encoder.device))

    def __len__(self) -> int:
        return len(self._neighbours.rows)

    def nearest(self, paths: Sequence[str], k: int = 10) -> list[list[dict[str, Any]]]:
        """For each path, the `k` nearest others, each with `path`, `score`, `count` and top `relations`."""
        check_positive(k=k)
        rows, results = self._neighbours.rows, []
        found = self._neighbours.search(_searchable(self.encoder.embed(paths)), k + 1)
        for path, scores, numbers in zip(paths, *found, strict=True):
            records = zip(map(orjson.loads, rows.records(rows.read(numbers))), scores.tolist(), strict=True)
            hits = [
                record | {"score": min(score, 1.0)} for record, score in records if record["path"] != path
            ]
            results.append(hits[:k])
        return results
