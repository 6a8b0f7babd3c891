"""Pre-training with stock transformers, from the paper's recipe up to one CUDA graph."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from relspace.kernels.cross_entropy import IGNORED_TARGET
from relspace.kernels.products import round_up
from relspace.model.inputs.packing import PackedBatch
from relspace.pretrain.distributed.placement import RankPlacement
from relspace.pretrain.distributed.ranks import Ranks
from relspace.pretrain.engine import GRADIENT_CLIP
from relspace.pretrain.sampling.sampler import RankBatch
from relspace.pretrain.settings import Training

Batch = dict[str, Any]
Step = Callable[[Batch], Tensor]
SENTENCES_FOR_FOUR_BUCKETS = 256


def plain_contrastive(vectors: Tensor, labels: Tensor, temperature: float = 0.05) -> Tensor:
    """The product runs in the vectors' own type, or autocast's."""
    units = functional.normalize(vectors.float()).to(vectors.dtype)
    scores = (units @ units.T).float() / temperature
    same, row = labels[:, None] == labels, torch.arange(len(labels), device=labels.device)
    negatives = scores.masked_fill(same, -1e9).logsumexp(1, keepdim=True)
    positives = same & (row[:, None] != row)
    return (functional.softplus(negatives - scores) * positives).sum() / positives.sum()


def padded(batch: PackedBatch, groups: Sequence[np.ndarray], pad: int, width: int = 0) -> Batch:
    """A matrix of ids for each group of sentences, and the wanted rows' places in all of them, flattened."""
    places, ids, masks, taken = np.empty_like(batch.ids), [], [], 0
    for group in groups:
        steps = np.arange(width or batch.lengths[group].max())
        real = steps < batch.lengths[group, None]
        sources = (batch.bounds[group, None] + steps)[real]
        ids.append(np.full(real.shape, pad))
        ids[-1][real], places[sources] = batch.ids[sources], taken + np.flatnonzero(real)
        masks.append(real)
        taken += real.size
    return {"ids": ids, "masks": masks, "rows": places[batch.rows]}


def on_device(batch: Batch, device: torch.device) -> Batch:
    return torch.utils._pytree.tree_map(lambda array: torch.tensor(array).to(device), batch)


@dataclass(frozen=True)
class Setting:
    folder: Path
    training: Training
    device: torch.device
    dtype: torch.dtype
    scratch: Path


class Tuned(nn.Module):
    """Padded to the batch's longest, SDPA, logits for the masked tokens only, autocast and fused AdamW."""

    attention, fused = "sdpa", True

    def __init__(self, setting: Setting) -> None:
        from transformers import AutoModelForMaskedLM

        super().__init__()
        self.setting = setting
        self.model = AutoModelForMaskedLM.from_pretrained(setting.folder, attn_implementation=self.attention)
        self.to(setting.device)

    def batches(self, shares: Sequence[RankBatch]) -> list[Batch]:
        return [on_device(self.arrays(share), self.setting.device) for share in shares]

    def arrays(self, share: RankBatch) -> Batch:
        (chunk,) = share.chunks
        return self.lay_out(chunk.packed) | {"targets": chunk.targets, "labels": share.labels}

    def lay_out(self, batch: PackedBatch) -> Batch:
        return padded(batch, [np.arange(len(batch.lengths))], self.model.config.pad_token_id)

    def states(self, batch: Batch) -> Tensor:
        parts = [
            self.model.base_model(ids, attention_mask=mask).last_hidden_state.flatten(0, 1)
            for ids, mask in zip(batch["ids"], batch["masks"], strict=True)
        ]
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    def logits(self, states: Tensor) -> Tensor:
        return (self.model.cls if hasattr(self.model, "cls") else self.model.lm_head)(states).float()

    def masked_lm_loss(self, states: Tensor, rows: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(self.logits(states[rows]), targets)

    def pair_loss(self, vectors: Tensor, labels: Tensor) -> Tensor:
        return plain_contrastive(vectors, labels)

    def losses(self, states: Tensor, rows: Tensor, targets: Tensor, labels: Tensor) -> Tensor:
        markers, masked = rows[: 2 * len(labels)], rows[2 * len(labels) :]
        vectors = states[markers].view(len(labels), -1)
        return self.pair_loss(vectors, labels) + self.masked_lm_loss(states, masked, targets)

    def forward(self, batch: Batch) -> Tensor:
        dtype = self.setting.dtype
        with torch.autocast(self.setting.device.type, torch.bfloat16, enabled=self.model.dtype != dtype):
            return self.losses(self.states(batch), batch["rows"], batch["targets"], batch["labels"])

    def loss_and_gradient_norm(self, batch: Batch) -> np.ndarray:
        """Without dropout."""
        loss = self.eval()(batch)
        return figures_of(loss, list(self.parameters()))

    def start(self, first: Batch) -> Step:
        self.train()
        training = self.setting.training
        self.optimizer = torch.optim.AdamW(
            self.parameters(), training.lr, weight_decay=training.weight_decay, fused=self.fused or None
        )
        return self.step

    def step(self, batch: Batch) -> Tensor:
        loss = self(batch)
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters(), GRADIENT_CLIP)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()


def figures_of(loss: Tensor, parameters: list[nn.Parameter]) -> np.ndarray:
    gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
    norms = torch.stack([gradient.double().norm() for gradient in gradients])
    return np.array([loss.item(), norms.norm().item()])


class Bucketed(Tuned):
    """The tuned peer, with each batch encoded as two or four groups of like length."""

    def lay_out(self, batch: PackedBatch) -> Batch:
        count = 4 if len(batch.lengths) >= SENTENCES_FOR_FOUR_BUCKETS else 2
        groups = np.array_split(np.argsort(batch.lengths), count)
        return padded(batch, groups, self.model.config.pad_token_id)


class EveryLogit(Tuned):
    """Computes logits for every token, as `BertForMaskedLM` does."""

    def masked_lm_loss(self, states: Tensor, rows: Tensor, targets: Tensor) -> Tensor:
        every = targets.new_full([len(states)], IGNORED_TARGET).index_copy_(0, rows, targets)
        return functional.cross_entropy(self.logits(states), every)


class Paper(EveryLogit):
    """Padded to the limit, plain attention, pytorch-metric-learning's loss and AdamW's default form."""

    attention, fused = "eager", False

    def lay_out(self, batch: PackedBatch) -> Batch:
        width = self.setting.training.max_length
        return padded(batch, [np.arange(len(batch.lengths))], self.model.config.pad_token_id, width)

    def pair_loss(self, vectors: Tensor, labels: Tensor) -> Tensor:
        from pytorch_metric_learning.losses import NTXentLoss

        return NTXentLoss(temperature=0.05)(vectors.float(), labels)


class UnderZero(EveryLogit):
    """The stock model under DeepSpeed ZeRO-1."""

    def start(self, first: Batch) -> Step:
        os.environ |= {"DS_ACCELERATOR": self.setting.device.type, "LOCAL_RANK": "0"}
        import deepspeed

        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        Ranks.join(RankPlacement(0, 1, 0, self.setting.scratch / "meeting"))
        super().start(first)
        config = {
            "train_batch_size": self.setting.training.sentences,
            "bf16": {"enabled": self.setting.dtype == torch.bfloat16},
            "zero_optimization": {"stage": 1},
            "gradient_clipping": GRADIENT_CLIP,
        }
        engine = deepspeed.initialize(model=self, optimizer=self.optimizer, config=config)[0]

        def step(batch: Batch) -> Tensor:
            engine.backward(loss := engine(batch))
            engine.step()
            return loss.detach()

        return step


def unpadded_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, *,
    dropout: float, bounds: Tensor, longest: int, **_: Any,
) -> tuple[Tensor, None]:  # fmt: skip
    """PyTorch's variable-length flash attention; its public wrapper has no dropout. A CPU masks instead."""
    if query.is_cuda:
        flat = [part[0].transpose(0, 1) for part in (query, key, value)]
        settings = (bounds, bounds, longest, longest, dropout, False, False)
        return torch.ops.aten._flash_attention_forward(*flat, *settings)[0][None], None
    sentence = (torch.arange(query.shape[2])[:, None] >= bounds).sum(1)
    visible = sentence[:, None] == sentence
    return functional.scaled_dot_product_attention(query, key, value, visible, dropout).transpose(1, 2), None


class Pushed(Tuned):
    """No padding, compiled layers, bf16 weights with an fp32 copy, and the whole step in one CUDA graph.

    It is told the largest batch beforehand, and pays nothing for DeepSpeed.
    """

    attention = "unpadded"

    def __init__(self, setting: Setting) -> None:
        from transformers import AttentionInterface

        AttentionInterface.register(self.attention, unpadded_attention)
        super().__init__(setting)
        words = self.model.config.vocab_size
        self.model.resize_token_embeddings(round_up(words, 64), mean_resizing=False)  # for cuBLAS
        self.model.get_output_embeddings().bias.data[words:] = -1e4
        self.masters = [parameter.detach().clone() for parameter in self.parameters()]
        self.to(setting.dtype)

    def batches(self, shares: Sequence[RankBatch]) -> list[Batch]:
        chunks = [share.chunks[0] for share in shares]
        sizes = [len(chunk.packed.ids) for chunk in chunks]
        self.tokens = round_up(max(sizes), 128)
        self.masked = round_up(max(len(chunk.targets) for chunk in chunks), 8)
        self.fillers = (self.tokens - min(sizes)) // self.setting.training.max_length + 1
        return super().batches(shares)

    def arrays(self, share: RankBatch) -> Batch:
        (chunk,), config = share.chunks, self.model.config
        batch, spare_targets = chunk.packed, (0, self.masked - len(chunk.targets))
        spare_tokens = (0, self.tokens - len(batch.ids))
        filler_ends = len(batch.ids) + self.setting.training.max_length * np.arange(1, self.fillers + 1)
        first_position = 0 if config.model_type == "bert" else config.pad_token_id + 1
        return {
            "ids": np.pad(batch.ids, spare_tokens)[None],
            "positions": np.pad(batch.positions, spare_tokens)[None] + first_position,
            "bounds": np.append(batch.bounds, np.minimum(filler_ends, self.tokens)).astype(np.int32),
            "rows": np.pad(batch.rows, spare_targets),
            "targets": np.pad(chunk.targets, spare_targets, constant_values=IGNORED_TARGET),
            "labels": share.labels,
        }

    def states(self, batch: Batch) -> Tensor:
        encoder, ids = self.model.base_model, batch["ids"]
        x = encoder.embeddings(ids, token_type_ids=torch.zeros_like(ids), position_ids=batch["positions"])
        for layer in encoder.encoder.layer:
            x = layer(x, bounds=batch["bounds"], longest=self.setting.training.max_length)
        return x[0]

    def start(self, first: Batch) -> Step:
        self.train()
        training, encoder, on_gpu = self.setting.training, self.model.base_model, first["ids"].is_cuda
        for module in (encoder.embeddings, *encoder.encoder.layer):
            module.compile(dynamic=False)
        self.losses = torch.compile(self.losses, dynamic=False)
        for master in self.masters:
            master.grad = torch.zeros_like(master)
        self.optimizer = torch.optim.AdamW(
            self.masters, training.lr, weight_decay=training.weight_decay, fused=True, capturable=on_gpu
        )
        return self._recorded(first) if on_gpu else self.step

    def step(self, batch: Batch) -> Tensor:
        loss, parameters = self(batch), list(self.parameters())
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        with torch.no_grad():
            torch._foreach_copy_([master.grad for master in self.masters], gradients)
            nn.utils.clip_grad_norm_(self.masters, GRADIENT_CLIP)
            self.optimizer.step()
            torch._foreach_copy_(parameters, self.masters)
        return loss.detach()

    def _recorded(self, first: Batch) -> Step:
        held = {name: tensor.clone() for name, tensor in first.items()}
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):
                self.step(held)
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            loss = self.step(held)

        def replay(batch: Batch) -> Tensor:
            for name, tensor in held.items():
                tensor.copy_(batch[name])
            graph.replay()
            return loss

        return replay


# The graph goes last: a failed capture can leave the process's CUDA state unusable.
PEERS: dict[str, type[Tuned]] = {
    "tuned": Tuned,
    "tuned, in length buckets": Bucketed,
    "the paper's recipe": Paper,
    "stock under ZeRO": UnderZero,
    "pushed": Pushed,
}
