"""The peer: zero-shot entailment, with a hypothesis for each directed pair and relation."""

import json
import random
import time
from itertools import groupby
from pathlib import Path

import numpy as np
import torch

from benchmarks.extraction import scoring
from benchmarks.extraction.tasks import LabelledTask
from relspace.data.instance import Instance
from relspace.model.devices import inference_dtype
from relspace.model.relation_model import RelationModel

PEER = "facebook/bart-large-mnli"
HYPOTHESES = {
    "P112": "{} was founded by {}.", "P159": "{} is headquartered in {}.", "P19": "{} was born in {}.",
    "P50": "{} was written by {}.", "P108": "{} works for {}.", "P69": "{} studied at {}.",
    "P175": "{} was performed by {}.", "P569": "{} was born on {}.",
}  # fmt: skip
SENTENCES, MOST_PAIRS, TIMED_ONE_IN = 40, 12, 20


def sample(task: LabelledTask) -> LabelledTask:
    """Whole sentences of up to four entities that hold one of the relations, since the peer is slow."""
    sentences = [list(rows) for _, rows in groupby(task.rows, lambda row: row.text)]
    fitting = [rows for rows in sentences if len(rows) <= MOST_PAIRS and any(row.labels for row in rows)]
    return task._replace(rows=[row for rows in random.Random(0).sample(fitting, SENTENCES) for row in rows])


class Entailment:
    def __init__(self) -> None:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(PEER)
        dtype = inference_dtype("auto", torch.device("cpu"), 1024)
        self._model = AutoModelForSequenceClassification.from_pretrained(PEER, dtype=dtype)

    @torch.no_grad()
    def __call__(self, row: Instance) -> list[float]:
        claims = [each.format(row.name(row.head), row.name(row.tail)) for each in HYPOTHESES.values()]
        inputs = self._tokenizer([row.text] * len(claims), claims, padding=True, return_tensors="pt")
        entailed = self._model.config.label2id["entailment"]
        return self._model(**inputs, use_cache=False).logits.float().softmax(1)[:, entailed].tolist()


def peer_scores(peer: Entailment, task: LabelledTask, kept: Path) -> np.ndarray:
    if not kept.exists():
        kept.write_text(json.dumps([peer(row) for row in task.rows]))
    return np.array(json.loads(kept.read_text()))


def compare(model: RelationModel, task: LabelledTask, kept: Path) -> dict[str, object]:
    """The peer gets the best of its rules and thresholds on this very sample. relspace has its defaults."""
    task, peer = sample(task), Entailment()
    scores, true = peer_scores(peer, task, kept), scoring.gold(task)
    keys = [scoring.key_of(row, label) for row in task.rows for label in HYPOTHESES]
    rules = scores, scores * (scores == scores.max(1, keepdims=True))
    tried = (
        scoring.figures((keys[n] for n in np.flatnonzero(rule >= bar)), true)
        for rule in rules
        for bar in np.unique(scores[scores > 0.1])
    )
    peer(task.rows[0])
    timed, start = task.rows[::TIMED_ONE_IN], time.process_time()
    for row in timed:
        peer(row)
    peer_rate = len(timed) / (time.process_time() - start)
    scoring.found(model, task)
    start = time.process_time()
    triples = scoring.found(model, task)
    rate = len(task.rows) / (time.process_time() - start)
    return {
        "pairs": len(task.rows),
        "true": len(true),
        "relspace": scoring.figures(triples, true) | {"pairs a second": round(rate, 1)},
        PEER: max(tried, key=lambda each: each["F1"]) | {"pairs a second": round(peer_rate, 2)},
        "speed ratio": round(rate / peer_rate),
    }
