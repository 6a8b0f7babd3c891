"""What the service computes, on the newest version of the index that it could open."""

import threading
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from relspace.data.instance import Instance
from relspace.data.json_lines import Record
from relspace.errors import UserError
from relspace.finetune.classifier import Classifier
from relspace.retrieval import layout
from relspace.retrieval.answering import Answer
from relspace.retrieval.index import Index
from relspace.retrieval.queries import Query
from relspace.retrieval.votes import count_votes, labels_of

SAMPLED_ROWS = 2_000
EXAMPLES = 5
LONGEST_EXAMPLE = 120


class Version(NamedTuple):
    opened: Index
    classifier: Classifier | None
    info: dict[str, Any]


def plane(answer: Answer) -> list[list[float]]:
    """The query and its hits on their first two principal components, within a square from -1 to 1."""
    vectors = np.vstack([answer.query_vector, answer.hit_vectors]).astype(np.float64)
    vectors -= vectors.mean(0)
    variances, directions = np.linalg.eigh(vectors @ vectors.T)
    places = np.pad(directions * np.sqrt(variances.clip(0)), ((0, 0), (1, 0)))[:, :-3:-1]
    places *= np.where(places[0] > 0, -1, 1)
    places -= (places.max(0) + places.min(0)) / 2
    return (places / max(np.abs(places).max(), 1e-3)).round(3).tolist()


def suggestions(sample: list[Record]) -> dict[str, Any]:
    """Labels and types to filter by, and short sentences of different labels to start from."""
    examples: dict[str, Record] = {}
    for record in sorted(sample, key=lambda record: len(record["text"]) > LONGEST_EXAMPLE):
        examples.setdefault(next(iter(labels_of(record)), record["text"]), record)
    types = {record[end].get("type") for record in sample for end in "ht"} - {None}
    labels = [vote["label"] for vote in count_votes(sample)]
    return {"labels": labels, "types": sorted(types), "examples": list(examples.values())[:EXAMPLES]}


class SearchEngine:
    def __init__(self, folder: Path, device: str | None = None) -> None:
        self._device, self._listing_names = device, threading.Lock()
        self.version = self._prepared(Index(folder, device), None)

    def refresh(self) -> bool:
        """Switch to a newer version, if one was published. Running requests end on the old one."""
        index = self.version.opened.reopened()
        if is_new := index is not self.version.opened:
            self.version = self._prepared(index, self.version)
        return is_new

    def _prepared(self, index: Index, previous: Version | None) -> Version:
        if previous and previous.opened.model is index.model:
            classifier = previous.classifier
        else:
            classifier = Classifier.load(index.model_folder, self._device) if index.has_head else None
        style = index.model.marking.style
        info = {
            "name": index.folder.resolve().name,
            "version": layout.digest(index.manifest),
            **index.summary(),
            "per": index.per,
            "classifies": index.has_head,
            "needs_types": bool(style and style.typed),
            "explains": bool(classifier and classifier.explains),
            **suggestions(index.sample(SAMPLED_ROWS)),
        }
        if index.per == "sentence":  # most pairs of raw text are unrelated, and no place to start
            info["examples"] = []
        return Version(index, classifier, info)

    def search(self, wanted: list[tuple[Query, bool]]) -> list[Record]:
        answers = self.version.opened.answer([query for query, _ in wanted])
        return [
            {
                "hits": answer.hits,
                "votes": count_votes(answer.hits),
                **({"map": plane(answer)} if mapped else {}),
            }
            for answer, (_, mapped) in zip(answers, wanted, strict=True)
        ]

    def names(self, typed: str, role: Literal["entity", "head", "tail"]) -> list[Record]:
        with (
            self._listing_names
        ):  # the first call reads every record, and the next keystroke must wait for it
            return self.version.opened.names(typed, role=role)

    def discover(self, requests: list[None]) -> list[list[Record]]:
        return [self.version.opened.discover()] * len(requests)

    def encode(self, instances: list[Instance]) -> list[np.ndarray]:
        return list(self.version.opened.model.encode(instances))

    def encode_without_names(self, instances: list[Instance]) -> list[np.ndarray]:
        return list(self.version.opened.model.encode(instances, hide_names=True))

    def classify(self, instances: list[Instance]) -> list[Any]:
        return self._classifier().predict(instances)

    def explain(self, instances: list[Instance]) -> list[Any]:
        return self._classifier().explain(instances)

    def _classifier(self) -> Classifier:
        if not (classifier := self.version.classifier):
            raise UserError("this index's model has no head; index with a model from `relspace finetune`")
        return classifier
