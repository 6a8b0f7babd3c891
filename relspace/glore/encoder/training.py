"""Training a path encoder to give each path's distribution in the graph. Each path counts once."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from relspace.data.word_vectors import read_word_vectors
from relspace.errors import UserError, flag
from relspace.finetune.loop import Task, shuffled_batches, train
from relspace.finetune.recipes import Optimization
from relspace.glore.encoder.model import UNKNOWN, PathEncoder, Tokenised
from relspace.glore.encoder.networks import Shape
from relspace.glore.graph.stored import PathGraph
from relspace.glore.options import PathSettings
from relspace.glore.paths.shortest import tokens
from relspace.model.devices import Precision, choose_device, inference_dtype
from relspace.runtime.arguments import checked
from relspace.runtime.process import seeded

PAPER_WIDTH, PAPER_HEADS, PAPER_LR = 300, 6, 1e-4
PAPER_OPTIMIZATION = Optimization(PAPER_LR, warmup=0, decay=False, betas=(0.9, 0.98), clip=5)
HIGHEST_LR = 3e-3
FEWEST_PATHS_TO_HOLD_OUT = 200
# A token seen once is hidden this often. Otherwise the unknown token would never be trained.
HIDDEN_SHARE = 0.5


def split_paths(count: int, settings: PathSettings) -> tuple[np.ndarray, np.ndarray]:
    """The row numbers that train, and those that are held out."""
    held_out = math.ceil(count * settings.held_out) if count >= FEWEST_PATHS_TO_HOLD_OUT else 0
    order = np.random.default_rng(settings.seed).permutation(count)
    held_out = min(held_out, count - 1)
    return np.sort(order[held_out:]), np.sort(order[:held_out])


def distribution_scores(log_probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each path, the cross-entropy and whether the likeliest relation is among its most frequent."""
    chosen = np.take_along_axis(shares, log_probabilities.argmax(1)[:, None], 1)[:, 0]
    return np.stack([-(shares * log_probabilities).sum(1), chosen == shares.max(1)], 1)


def _read_vectors(path: Path | None, vocabulary: list[str], width: int | None) -> dict[str, np.ndarray]:
    if path is None:
        return {}
    vectors = read_word_vectors(Path(path), set(vocabulary))
    if not vectors:
        raise UserError(f"{path} has a vector for none of the paths' words")
    if width not in (None, found := len(next(iter(vectors.values())))):
        advice = f"{flag('width')} is {width}; leave it out"
        raise UserError(f"the vectors of {path} have {found} numbers, and {advice}")
    return vectors


def _shape(settings: PathSettings, width: int) -> Shape:
    heads = settings.heads or max(count for count in range(1, PAPER_HEADS + 1) if width % count == 0)
    replace(settings, width=width, heads=heads)  # checks them
    layers = settings.layers or (1 if settings.architecture == "gru" else 6)
    sizes = settings.dimension, settings.max_length, settings.dropout
    return Shape(settings.architecture, layers, width, heads, *sizes)


class _Training:
    def __init__(
        self, graph: PathGraph, settings: PathSettings, device: str | None, precision: Precision
    ) -> None:
        self._settings, self._shares, paths = settings, graph.edges.shares, graph.edges.rows
        self.rows, self.held_out = split_paths(len(paths), settings)
        counts = Counter(chain.from_iterable(tokens(paths[row]) for row in self.rows))
        vocabulary = [token for token, _ in counts.most_common(settings.vocabulary_size)]
        self.vectors = vectors = _read_vectors(settings.word_vectors, vocabulary, settings.width)
        width = len(next(iter(vectors.values()))) if vectors else settings.width or PAPER_WIDTH
        shape = _shape(settings, width)
        self.encoder = encoder = PathEncoder(shape, vocabulary, graph.edges.columns, graph.scheme, device)
        if vectors:
            given = torch.from_numpy(np.stack(list(vectors.values()))).to(encoder.device)
            encoder.network.tokens.weight.data[[encoder.ids[word] for word in vectors]] = given
        self._paths = Tokenised(paths, encoder.ids, shape.max_length)
        hidden = [0, *(HIDDEN_SHARE * (counts[token] == 1) for token in vocabulary)]
        self._hidden_shares = torch.tensor(hidden, device=encoder.device)
        self._in_bf16 = inference_dtype(precision, encoder.device, width) == torch.bfloat16
        self.dev_losses: list[float] = []

    def batches(self) -> Iterator[np.ndarray]:
        for batch in shuffled_batches(len(self.rows), self._settings.batch_size, self._settings.seed):
            yield self._paths.longest_first(self.rows[batch])

    def _targets(self, rows: np.ndarray) -> np.ndarray:
        return self._shares[rows].astype(np.float32).toarray()

    def losses(self, rows: np.ndarray) -> dict[str, Tensor]:
        network, device = self.encoder.network, self.encoder.device
        packed = self._paths.pack(rows, device)
        hidden = torch.rand(len(packed.ids), device=device) < self._hidden_shares[packed.ids]
        with torch.autocast(device.type, torch.bfloat16, self._in_bf16):
            logits = network.classifier(network(packed._replace(ids=packed.ids.masked_fill(hidden, UNKNOWN))))
        return {"loss": F.cross_entropy(logits.float(), torch.from_numpy(self._targets(rows)).to(device))}

    @torch.no_grad()
    def held_out_scores(self, prior: np.ndarray | None = None) -> dict[str, float]:
        """Of the encoder, or of a `prior` that ignores the path."""
        scores = []
        for rows, vectors in self.encoder.run(self._paths, self.held_out):
            logs = self.encoder.network.classifier(vectors).log_softmax(1).cpu().numpy()
            scores.append(
                distribution_scores(logs if prior is None else np.log(prior)[None], self._targets(rows))
            )
        loss, top_1 = np.concatenate(scores).mean(0).tolist()
        return {"loss": loss, "top_1": 100 * top_1}

    def validate(self) -> float:
        self.dev_losses.append(self.held_out_scores()["loss"])
        return -self.dev_losses[-1]

    def prior(self) -> np.ndarray:
        """The training paths' mean distribution, as if one more path had every relation."""
        return (self._shares[self.rows].sum(axis=0) + 1 / self._shares.shape[1]) / (len(self.rows) + 1)


def fit_path_encoder(
    graph: PathGraph,
    settings: PathSettings,
    *,
    device: str | None = None,
    precision: Precision = "auto",
) -> PathEncoder:
    """The encoder of the epoch with the lowest held-out loss. Its `report` has the scores."""
    with seeded(settings.seed, choose_device(device)):
        training = _Training(graph, settings, device, checked("precision", precision, Precision))
        encoder, epoch_steps = training.encoder, math.ceil(len(training.rows) / settings.batch_size)
        task = Task(
            encoder.network,
            [{"params": list(encoder.network.parameters()), "weight_decay": 0}],
            training.batches(),
            settings.epochs * epoch_steps,
            training.losses,
            len,
            training.validate if len(training.held_out) else None,
            epoch_steps,
            patience=settings.patience,
            unit="paths",
        )
        lr = settings.lr or min(PAPER_LR * max(1, PAPER_WIDTH / encoder.shape.width) ** 2, HIGHEST_LR)
        best_step = train(task, replace(PAPER_OPTIMIZATION, lr=lr), title="train")
    report: dict[str, Any] = {
        "paths": len(training.rows),
        "held_out_paths": len(training.held_out),
        "words_with_vectors": len(training.vectors),
        "lr": lr,
        "seed": settings.seed,
        "best_epoch": best_step // epoch_steps,
        "held_out_losses": training.dev_losses,
    }
    if len(training.held_out):
        report |= {
            "held_out": training.held_out_scores(),
            "prior": training.held_out_scores(training.prior()),
        }
    encoder.report, encoder.pairs = report, graph.pairs
    return encoder
