"""One step's losses and their gradients, equal for any split of the batch into ranks and chunks."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from relspace.kernels.contrastive import contrastive_sum, positive_pairs
from relspace.model.devices import upload
from relspace.pretrain.distributed.ranks import Ranks
from relspace.pretrain.engine import Engine
from relspace.pretrain.phrase_loss import phrase_loss
from relspace.pretrain.sampling.sampler import RankBatch
from relspace.pretrain.settings import Training


class Objective:
    def __init__(self, engine: Engine, training: Training, ranks: Ranks) -> None:
        self._engine, self._training, self._ranks = engine, training, ranks

    def accumulate(
        self, batch: RankBatch, masked_tokens: int, meanwhile: Callable[[], None] = lambda: None
    ) -> Tensor:
        """Runs forward and backward. Returns this rank's terms of the pair loss and the masked-LM loss.

        The pair loss is differentiated as far as the vectors, and the encoder then follows that gradient.
        Where a loss spans several chunks, a first pass finds their vectors and a second one, with the
        same dropout, takes each chunk's gradient.

        `meanwhile` runs while the GPU has work: a backward pass that reduces its gradients ends in a wait.
        """
        labels = upload(batch.labels, self._ranks.device)
        totals = torch.zeros(2, device=self._ranks.device)
        cached = None
        if len(batch.chunks) > 1 and not self._training.method.group_size:
            with torch.no_grad():
                parts = [self._engine.forward(chunk)[0] for chunk in batch.chunks]
            totals[0], gradient = self._global_loss(torch.cat(parts), labels, batch)
            cached = iter(gradient.split([len(part) for part in parts]))
        for chunk in batch.chunks:
            vectors, masked_lm_sum = self._engine.forward(chunk)
            if cached:
                gradient = next(cached)
            else:
                if self._training.method.group_size:
                    loss, gradient = self._grouped_loss(vectors, labels[chunk.rows])
                else:
                    loss, gradient = self._global_loss(vectors, labels, batch)
                totals[0] += loss
            masked_lm_loss = masked_lm_sum * (self._training.method.masked_lm_weight / max(masked_tokens, 1))
            totals[1] += masked_lm_loss.detach()
            if chunk is batch.chunks[-1]:
                meanwhile()
            self._engine.backward((vectors * gradient).sum() + masked_lm_loss)
        return totals

    def _global_loss(self, vectors: Tensor, labels: Tensor, batch: RankBatch) -> tuple[Tensor, Tensor]:
        """This rank's rows against the whole batch. Other ranks' rows add to the gradient of its own."""
        bounds = batch.rank_bounds
        columns = self._ranks.gather_rows(vectors.detach(), bounds).requires_grad_()
        if batch.truth is None:
            loss = self._contrastive(columns, labels, slice(*bounds[self._ranks.rank :][:2]))
        else:
            truth = upload(batch.truth, columns.device)
            loss = phrase_loss(columns, labels, truth, self._training) / self._ranks.count
        (gradient,) = torch.autograd.grad(loss, columns)
        return loss.detach(), self._ranks.sum_own_rows(gradient.float(), bounds)

    def _grouped_loss(self, vectors: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The mean over the batch's groups, each of which lies within one chunk."""
        size = self._training.method.group_size or len(vectors)
        vectors = vectors.detach().requires_grad_()
        if self._training.method.by_entity_pair:
            logits = (vectors[::2].float() * vectors[1::2]).sum(1) * self._training.scale
            total = functional.binary_cross_entropy_with_logits(logits, labels[::2].float(), reduction="sum")
        else:
            groups = zip(vectors.split(size), labels.split(size), strict=True)
            total = torch.stack([self._contrastive(*group, slice(None)) for group in groups]).sum()
        loss = total / (self._training.sentences // size)
        return loss.detach(), torch.autograd.grad(loss, vectors)[0].float()

    def _contrastive(self, columns: Tensor, labels: Tensor, rows: slice) -> Tensor:
        method, temperature = self._training.method, 1 / self._training.scale
        total = contrastive_sum(
            columns, labels, rows, temperature, normalize=method.cosine, partner_only=method.partner_only
        )
        return total / (len(labels) if method.partner_only else positive_pairs(labels))
