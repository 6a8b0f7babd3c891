"""Embedding facts and textual triples together."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from relspace.errors import UserError, flag
from relspace.finetune.loop import Task, shuffled_batches, train
from relspace.finetune.recipes import Optimization
from relspace.glore.completion.data import Knowledge, Multimap, pair_keys, unordered_pairs
from relspace.glore.completion.encoder import check_encoder, own_encoder
from relspace.glore.completion.model import CompletionModel
from relspace.glore.completion.network import (
    Convolved,
    Pretrained,
    SparseTable,
    query_vectors,
    starting_relation,
)
from relspace.glore.completion.ranking import filtered_ranks, known_objects
from relspace.glore.completion.settings import CompletionSettings
from relspace.glore.encoder.model import PathEncoder
from relspace.glore.paths.shortest import tokens
from relspace.kernels.linear import linear
from relspace.model.devices import choose_device
from relspace.runtime.process import seeded

# Adam's rate for the projection and the filters, as a share of Adagrad's for the tables.
DENSE_LR_SHARES = {"conv": 0.03, "pretrained": 0.005}
MOST_DEV_FACTS_CHECKED = 5_000
FEWEST_STEPS_BETWEEN_CHECKS = 10
# A training triple costs about as much as this many scores of a dev check.
SCORES_PER_TRIPLE = 2_000


class Batch(NamedTuple):
    facts: np.ndarray
    text: np.ndarray
    negatives: np.ndarray
    """Wrong answers that all the batch's queries share."""
    known: np.ndarray
    """For the object queries and then the subject queries, which negatives are answers after all."""


def batches(
    facts: np.ndarray, text: np.ndarray, entities: int, settings: CompletionSettings
) -> Iterator[Batch]:
    heads, relations, tails = np.concatenate([facts, text]).T
    relations = 2 * relations + (np.arange(len(heads)) >= len(facts))  # a path is no relation
    keys = np.concatenate([pair_keys(heads, 2 * relations), pair_keys(tails, 2 * relations + 1)])
    queries = np.unique(keys, return_inverse=True)[1]
    # Looked up from the negatives, which answer few queries each: a query may have very many answers.
    answered = Multimap(np.concatenate([tails, heads]), queries)
    slots = np.zeros(len(queries), np.int64)
    random = np.random.default_rng([settings.seed, 1])
    for rows in shuffled_batches(len(heads), settings.batch_size, settings.seed):
        rows.sort()
        negatives = random.integers(entities, size=settings.negatives)
        asked = queries[np.concatenate([rows, rows + len(heads)])]
        columns, found = answered.find(negatives)
        known = np.zeros((1 + len(asked), len(negatives)), bool)
        slots[asked] = np.arange(1, 1 + len(asked))  # slot 0 takes the queries that are not asked
        known[slots[found], columns] = True
        known = known[slots[asked]]
        slots[asked] = 0
        first_text = np.searchsorted(rows, len(facts))
        yield Batch(facts[rows[:first_text]], text[rows[first_text:] - len(facts)], negatives, known)


def batch_loss(
    entities: SparseTable,
    relations: SparseTable,
    paths: nn.Module | None,
    batch: Batch,
    settings: CompletionSettings,
) -> Tensor:
    triples = np.concatenate([batch.facts, batch.text])
    ends, negatives = entities(np.concatenate([triples[:, 0], triples[:, 2], batch.negatives])).split(
        [2 * len(triples), len(batch.negatives)]
    )
    vectors = relations(batch.facts[:, 1])
    if paths and len(batch.text):
        vectors = torch.cat([vectors, paths(batch.text[:, 1])])
    ends = ends.view(2, len(triples), -1)
    queries = query_vectors(settings.scorer, ends, vectors, ("object", "subject"))
    right = (queries * ends.flip(0)).sum(dim=2).flatten()
    wrong = linear(queries.flatten(0, 1), negatives, negatives.new_zeros(len(negatives)))
    # Hidden from autograd, which saves two copies: the softmax gives these entries no gradient anyway.
    wrong.detach().view(-1)[np.flatnonzero(batch.known)] = -torch.inf
    losses = -torch.cat([right[:, None], wrong], dim=1).log_softmax(dim=1)[:, 0].view(2, -1).sum(dim=0)
    losses = losses + settings.l2 * (ends * ends).sum(dim=(0, 2))
    of_facts, of_text = losses.split([len(batch.facts), len(batch.text)])
    return (of_facts.sum() + settings.text_weight * of_text.sum()) / len(triples)


def _path_vectors(
    knowledge: Knowledge, settings: CompletionSettings, start: Tensor, encoder: PathEncoder | None
) -> nn.Module | None:
    if settings.paths == "free":
        return SparseTable(len(knowledge.paths), start)
    if settings.paths == "conv":
        return Convolved([tokens(path) for path in knowledge.paths.to_pylist()], start)
    if settings.paths == "pretrained":
        assert encoder is not None
        blocks = encoder.embed_blocks(knowledge.paths.to_pylist())
        return Pretrained(np.concatenate([vectors.astype(np.float16) for _, vectors in blocks]), start)
    return None


def train_completion(
    knowledge: Knowledge,
    settings: CompletionSettings,
    encoder: PathEncoder | None = None,
    device: str | None = None,
) -> CompletionModel:
    """Pre-trained paths take `encoder`, or else one that is trained here on the training facts."""
    settings = replace(settings, paths=settings.paths or ("pretrained" if len(knowledge.text) else "none"))
    if settings.paths != "none" and not len(knowledge.text):
        raise UserError(f"{flag('paths', settings.paths)} needs text, and no sentence has a dependency path")
    if encoder:
        check_encoder(encoder, knowledge)
    own = (
        own_encoder(knowledge, settings.seed, device)
        if settings.paths == "pretrained" and not encoder
        else None
    )
    with seeded(settings.seed, where := choose_device(device)):
        return replace(_embed(knowledge, settings, encoder or own, where), encoder=own)


def _embed(
    knowledge: Knowledge, settings: CompletionSettings, encoder: PathEncoder | None, where: torch.device
) -> CompletionModel:
    facts, count = knowledge.facts, len(knowledge.entities)
    start = starting_relation(settings.scorer, settings.dimension)
    entities = SparseTable(count, torch.zeros(settings.dimension))
    relations = SparseTable(len(knowledge.relations), start)
    paths = _path_vectors(knowledge, settings, start, encoder)
    text = knowledge.text if paths else knowledge.text[:0]
    modules = nn.ModuleList([entities, relations, *([paths] if paths else [])]).to(where)
    tables = [each.weight for each in modules.modules() if isinstance(each, SparseTable)]
    dense = [each for each in modules.parameters() if not any(each is table for table in tables)]
    model = CompletionModel(
        settings.scorer,
        knowledge.entities,
        knowledge.relations,
        entities.weight.detach(),
        relations.weight.detach(),
        facts,
        np.unique(unordered_pairs(knowledge.text)),
        {"settings": asdict(settings), "training_facts": len(facts["train"]), "textual_triples": len(text)},
    )

    # Test facts do not even filter the dev ranks.
    known = known_objects(np.concatenate([facts["train"], facts["dev"]]))
    dev = np.random.default_rng(0).permutation(facts["dev"])[:MOST_DEV_FACTS_CHECKED]
    triples = len(facts["train"]) + len(text)
    epoch = math.ceil(triples / settings.batch_size)
    worth_a_check = 4 * len(dev) * count // (SCORES_PER_TRIPLE * settings.batch_size)  # a fifth of the time
    task = Task(
        nn.ModuleList([entities, relations]),  # queries need no paths, so their best weights are not kept
        [
            {"params": tables, "weight_decay": 0, "sparse": True},
            {"params": dense, "weight_decay": 0, "lr_scale": DENSE_LR_SHARES.get(str(settings.paths))},
        ],
        batches(facts["train"], text, count, settings),
        settings.epochs * epoch,
        lambda batch: {"loss": batch_loss(entities, relations, paths, batch, settings)},
        lambda batch: len(batch.facts) + len(batch.text),
        (lambda: 100 * float(np.mean(1 / filtered_ranks(model.scores, dev, known)))) if len(dev) else None,
        max(epoch, worth_a_check, FEWEST_STEPS_BETWEEN_CHECKS),
        settings.patience,
        "triples",
    )
    step = train(task, Optimization(settings.lr, warmup=0, decay=False, clip=None), title="complete")
    model.details["epochs_trained"] = round(step / epoch, 1)
    return model
