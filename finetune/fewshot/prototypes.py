"""A vector for each label, from its examples and its description, with nothing trained."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array

from relspace.data.instance import Instance
from relspace.errors import UserError
from relspace.finetune.decision import Decision
from relspace.finetune.fewshot.calibration import (
    Evidence,
    fit_open_set,
    held_out_cosines,
    left_out_cosines,
    mean_cosines,
    simulated_cosines,
    with_shared_part,
)
from relspace.finetune.fewshot.reference import Space, blend, centred
from relspace.finetune.heads import ClassMeansHead
from relspace.finetune.network import Network
from relspace.model.folder.stored import StoredModel
from relspace.model.relation_model import RelationModel
from relspace.model.vectors import unit

NO_RELATION = "no_relation"
# How many of the user's own examples the reference sentences count for.
REFERENCE_WEIGHT = 10


def _targets(rows: Sequence[Instance], labels: Sequence[str]) -> csr_array:
    """Sparse, as a dense table of rows by labels would grow with the square of the labels."""
    columns = {label: column for column, label in enumerate(labels)}
    cells = [(row, columns[x]) for row, each in enumerate(rows) for x in columns.keys() & each.labels]
    places = tuple(np.array(cells, np.int64).reshape(-1, 2).T)
    return csr_array((np.ones(len(cells), np.float32), places), (len(rows), len(labels)))


def start_at_class_means(
    network: Network,
    head: ClassMeansHead,
    rows: Sequence[Instance],
    descriptions: dict[str, Instance],
    decision: Decision,
) -> None:
    def encode(instances: Sequence[Instance], hide_names: bool = False) -> np.ndarray:
        return network.in_batches(network.features, network.tokenize(instances), hide_names).numpy()

    vectors, targets = encode(rows), _targets(rows, decision.outputs)
    centre = unit(vectors).mean(0)
    vectors = centred(vectors, centre)
    described = np.zeros((targets.shape[1], len(centre)), np.float32)
    if columns := [column for column, label in enumerate(decision.outputs) if label in descriptions]:
        words = encode(list(descriptions.values()), hide_names=True)
        by_label = dict(zip(descriptions, centred(words, unit(words).mean(0)), strict=True))
        described[columns] = [by_label[label] for label in decision.outputs if label in descriptions]
    means = blend(targets.T @ vectors, described)
    # A label can lie on the centre itself, and a zero vector has no direction to train.
    head.place(means + 1e-4 * torch.randn(means.shape).numpy(), centre)
    if decision.loss == "multi-label":  # put each sigmoid's midpoint between its own rows and the others
        own, others = mean_cosines(vectors, targets, means)
        odds = np.log((targets.sum(0) + 1) / (len(rows) - targets.sum(0) + 1))
        head.output.bias.data.copy_(torch.from_numpy(odds - float(head.scale) * (own + others) / 2))


def fit_prototypes(
    model: StoredModel,
    rows: Sequence[Instance],
    dev: Sequence[Instance],
    descriptions: dict[str, Instance],
    decision: Decision,
    none_share: float,
    device: str | None,
) -> tuple[ClassMeansHead, Decision]:
    """ "None of these" is one more output, with a constant score that a label's cosine has to beat."""
    relations = Decision([label for label in decision.labels if label != decision.no_relation])
    if not relations.labels:
        raise UserError(f"the data has no relation besides {decision.no_relation!r}")
    encoder = RelationModel(model, device, "fp32")
    space = Space(encoder, model.centres)
    vectors, targets = space.sentences(encoder.encode(rows)), _targets(rows, relations.labels)
    described = space.descriptions([descriptions.get(label) for label in relations.labels])
    sums = targets.T @ vectors
    prototypes = blend(sums, described)

    own = [
        left_out_cosines(vectors, targets, sums, described),
        held_out_cosines(space.sentences(encoder.encode(dev)), _targets(dev, relations.labels), prototypes),
    ]
    simulated = simulated_cosines(space, targets.sum(0), np.count_nonzero(described, axis=1) > 0)
    related = np.flatnonzero(targets.sum(1))
    reference = with_shared_part(
        Evidence(*simulated, REFERENCE_WEIGHT), vectors[related], targets[related], prototypes
    )
    scale, bar = fit_open_set([*own, reference], none_share)

    labels, no_relation = relations.labels, decision.no_relation or NO_RELATION
    if none_share:
        labels, prototypes = [*labels, no_relation], np.vstack([prototypes, np.zeros_like(prototypes[0])])
    head = ClassMeansHead(encoder.dimension // 2, len(labels))
    head.place(prototypes, space.sentence_centre)
    head.scale.fill_(scale)
    if none_share:
        head.output.bias.data[-1] = bar
    return head, replace(decision, labels=labels, no_relation=no_relation if none_share else None)
