"""Scored triples from candidate pairs."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from relspace.data.instance import Instance
from relspace.data.json_lines import Record, to_record
from relspace.extraction.candidates import Candidate
from relspace.finetune.classifier import Classifier
from relspace.model.inputs.marking import UNKNOWN_TYPE
from relspace.runtime.progress import Progress

PAIRS_AT_ONCE = {"cpu": 512, "cuda": 8192}
# A model without a label for "no relation" gives every pair some relation, and only its score can object.
FORCED_CHOICE_SCORE = 0.5


def _typed(instance: Instance) -> Instance:
    head, tail = (replace(each, type=each.type or UNKNOWN_TYPE) for each in (instance.head, instance.tail))
    return replace(instance, head=head, tail=tail)


def extract(model: Classifier, candidates: Iterable[Candidate], min_score: float | None) -> Iterator[Record]:
    if min_score is None:
        min_score = FORCED_CHOICE_SCORE if model.no_relation is None else 0.0
    candidates, needs_types = iter(candidates), model.marking.style and model.marking.style.typed
    with Progress("extracting", rate_unit="pairs") as progress:
        while batch := list(islice(candidates, PAIRS_AT_ONCE.get(model.device.type, PAIRS_AT_ONCE["cpu"]))):
            predictions = model.predict([_typed(each) if needs_types else each for each, _ in batch])
            for (instance, offset), prediction in zip(batch, predictions, strict=True):
                if prediction.relation != model.no_relation and prediction.score >= min_score:
                    record = to_record(replace(instance, labels=prediction.relations))
                    for entity in (record["h"], record["t"]):
                        entity["document_pos"] = [offset + place for place in entity["pos"]]
                    yield {**record, "score": round(prediction.score, 4)}
            progress.advance(len(batch))
