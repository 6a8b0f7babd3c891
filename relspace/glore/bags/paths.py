"""What dependency paths say of a bag's relations, and its merge with the attention's scores."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relspace.data.cooccurrence import Cooccurrence
from relspace.errors import UserError
from relspace.finetune.loop import Task, shuffled_batches, train
from relspace.finetune.network import decay_groups
from relspace.finetune.recipes import Optimization
from relspace.glore.bags.data import Bags
from relspace.glore.bags.scores import BagLabels
from relspace.glore.encoder.model import PathEncoder
from relspace.glore.encoder.training import fit_path_encoder
from relspace.glore.graph.counted import CountedPairs
from relspace.glore.graph.stored import NONE, PathGraph
from relspace.glore.options import PathSettings
from relspace.metrics.ranking import Ranking

PATHS_AT_ONCE = 16_384
SMALL_ENCODER = PathSettings("gru", width=128, dimension=128, epochs=30, patience=2, batch_size=256, lr=5e-3)
CLASSIFIER, CLASSIFIER_EPOCHS, CLASSIFIER_BATCH = Optimization(1e-2, clip=None), 20, 256
MERGE, MERGE_BATCH = Optimization(0.1, warmup=0, clip=None), 1024
FEWEST_STEPS, CHECKS = 300, 20


class Merge(nn.Module):
    """w1 E(r) + w2 min(cap, the sum of G(r | t) over the bag's paths), as in Su et al. (2018)."""

    def __init__(self) -> None:
        super().__init__()
        self.logarithms = nn.Parameter(torch.zeros(3))  # keeps the three positive, and lets them grow quickly

    def forward(self, attended: Tensor, path_sums: Tensor) -> Tensor:
        first, second, cap = self.logarithms.exp()
        return first * attended + second * torch.minimum(path_sums, cap)

    @torch.no_grad()
    def scores(self, attended: np.ndarray, path_sums: np.ndarray) -> np.ndarray:
        """Scaled to lie between 0 and 1."""
        first, second, cap = self.logarithms.exp().tolist()
        return (first * attended + second * np.minimum(path_sums, cap)) / (first + second * cap)

    def facts(self) -> dict[str, float]:
        return dict(zip(("w1", "w2", "cap"), self.logarithms.exp().tolist(), strict=True))


class PathEvidence(nn.Module):
    """G(r | t), a linear softmax over a frozen path encoder, and the merge."""

    def __init__(self, encoder: PathEncoder, labels: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.classifier, self.merge = nn.Linear(encoder.dimension, labels), Merge()

    def embed(self, paths: Sequence[str]) -> Tensor:
        return torch.as_tensor(self.encoder.embed(paths)).to(self.classifier.weight.device)

    @torch.no_grad()
    def sums(self, bags: Bags) -> np.ndarray:
        """A row a bag. It is 0 for a bag without a path."""
        found = Counter(pair for pair in zip(bags.owners.tolist(), _paths_of(bags), strict=True) if pair[1])
        if not found:
            return np.zeros((len(bags), self.classifier.out_features), np.float32)
        paths = [*dict.fromkeys(path for _, path in found)]
        table = Cooccurrence.of(found, range(len(bags)), paths)  # type: ignore[arg-type]
        parts = np.array_split(np.array(paths, object), math.ceil(len(paths) / PATHS_AT_ONCE))
        shares = torch.cat([self.classifier(self.embed(part.tolist())).softmax(1).cpu() for part in parts])
        return table.counts.astype(np.float32) @ shares.numpy()

    def fit_classifier(self, labels: BagLabels, bags: Bags, dev_bags: Bags, seed: int) -> None:
        """To each distinct training path's distribution over the labels. The dev bags choose the step."""
        training, dev = path_counts(bags, labels), path_counts(dev_bags, labels, needed=False)
        vectors, classifier = self.embed(training.rows), self.classifier
        device = vectors.device

        def loss(vectors: Tensor, shares: np.ndarray) -> Tensor:
            return F.cross_entropy(classifier(vectors), torch.from_numpy(shares).float().to(device))

        def losses(batch: np.ndarray) -> dict[str, Tensor]:
            return {"loss": loss(vectors[batch], training.shares[batch].toarray())}

        @torch.no_grad()
        def validate() -> float:
            return -float(loss(dev_vectors, dev_shares))

        if dev.rows:
            dev_vectors, dev_shares = self.embed(dev.rows), dev.shares.toarray()
        steps = max(FEWEST_STEPS, CLASSIFIER_EPOCHS * math.ceil(len(vectors) / CLASSIFIER_BATCH))
        batches = shuffled_batches(len(vectors), CLASSIFIER_BATCH, seed)
        task = Task(
            classifier,
            decay_groups(classifier, 0),
            batches,
            steps,
            losses,
            len,
            validate if dev.rows else None,
            steps // CHECKS,
            unit="paths",
        )
        train(task, CLASSIFIER, title="path classifier")


def learn_path_encoder(
    bags: Bags,
    labels: BagLabels,
    corpus: PathGraph | None = None,
    seed: int = 42,
    device: str | None = None,
) -> PathEncoder:
    """A small path encoder, from the counts of the training `bags` and of a `corpus`."""
    total = Counter[tuple[str, str]]()
    for table in [path_counts(bags, labels), *([corpus.edges] if corpus else [])]:
        cells = table.counts.tocoo()
        for row, column, count in zip(cells.row.tolist(), cells.col.tolist(), cells.data, strict=True):
            total[table.rows[row], table.columns[column]] += count
    pairs = CountedPairs.of(list(compress(bags.sentences, _paths_of(bags))))
    if corpus and corpus.pairs:
        pairs.add(corpus.pairs)
    graph = PathGraph(Cooccurrence.of(total), pairs=None if corpus and not corpus.pairs else pairs)
    return fit_path_encoder(graph, replace(SMALL_ENCODER, seed=seed), device=device)


def path_counts(bags: Bags, labels: BagLabels, needed: bool = True) -> Cooccurrence:
    """Paths against their bags' labels. The columns are the model's outputs, with NONE for no relation."""
    rows, targets = zip(bags.owners.tolist(), _paths_of(bags), strict=True), labels.targets_of(bags)
    pairs = ((path, label) for bag, path in rows if path for label in targets[bag])
    counted = Cooccurrence.of(pairs, columns=labels.outputs)
    if needed and not counted.rows:
        raise UserError("no training sentence has a dependency path between its two entities")
    return replace(counted, columns=[NONE if each == labels.no_relation else each for each in labels.outputs])


def _paths_of(bags: Bags) -> list[str | None]:
    if bags.paths is None:
        raise UserError("dependency paths are needed; make the bags with paths=True")
    return bags.paths


def fit_merge(attended: np.ndarray, path_sums: np.ndarray, true: np.ndarray, seed: int) -> Merge:
    """Minimises the hinge loss of random true and false candidates, and keeps the step with the best AUC."""
    merge, random = Merge(), np.random.default_rng(seed)
    inputs = torch.from_numpy(np.stack([attended.ravel(), path_sums.ravel()]))
    sides = np.flatnonzero(true), np.flatnonzero(~true)
    if not all(map(len, sides)):
        return merge

    def losses(pairs: np.ndarray) -> dict[str, Tensor]:
        right, wrong = (merge(*inputs[:, side]) for side in pairs.T)
        return {"loss": (1 - right + wrong).relu().mean()}

    def validate() -> float:
        return Ranking.of(merge.scores(attended, path_sums), true, len(sides[0])).auc

    steps, groups = FEWEST_STEPS, decay_groups(merge, 0)
    batches = (np.column_stack([random.choice(side, MERGE_BATCH) for side in sides]) for _ in range(steps))
    task = Task(merge, groups, batches, steps, losses, len, validate, steps // CHECKS, unit="pairs")
    train(task, MERGE, title="merge")
    return merge
