"""Any other architecture, padded and run through transformers' own forward."""

import copy
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutputWithPoolingAndCrossAttentions

from relspace.errors import UserError
from relspace.model.encoder.base import Encoder
from relspace.model.encoder.flat_weights import canonical_names, checked
from relspace.model.inputs.packing import PackedBatch


class StockEncoder(Encoder):
    def __init__(
        self, config: dict[str, Any], weights: dict[str, Tensor], masked_lm: bool, dropout: float | None
    ) -> None:
        super().__init__()
        model = _build(config, dropout)
        self.prefix, self.masked_lm = model.base_model_prefix, masked_lm
        self.pad_id = model.config.pad_token_id or 0
        self.hidden_size = model.config.hidden_size
        table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
        skipped = getattr(table, "padding_idx", None)  # RoBERTa's kin count positions from there
        self.max_length = getattr(model.config, "max_position_embeddings", 512) - (
            0 if skipped is None else skipped + 1
        )
        # Either way a parameter is named "model." and then its stock name.
        self.model = model if masked_lm else torch.nn.ModuleDict({self.prefix: model.base_model})
        # The encoder goes first, so that a tied weight is known by its name there.
        self.model._modules = {self.prefix: model.base_model, **self.model._modules}
        self.shapes = {name: tuple(p.shape) for name, p in self.model.named_parameters()}
        self._load(weights)
        self.train()

    def _load(self, weights: dict[str, Tensor]) -> None:
        weights = canonical_names(weights, self.prefix)
        weights = {f"{self.prefix}.{name}": tensor for name, tensor in weights.items()} | weights
        head = [name for name in self.shapes if not name.startswith(f"{self.prefix}.")]
        fresh = [] if any(name in weights for name in head) else head
        with torch.no_grad():
            for name, parameter in self.model.named_parameters():
                if name not in fresh:
                    parameter.copy_(checked(weights, name, self.shapes[name]))

    def forward(self, batch: PackedBatch) -> Tensor:
        like = next(self.parameters())
        if not len(batch.ids):
            return like.new_zeros(0, self.hidden_size)
        real = np.arange(batch.lengths.max()) < batch.lengths[:, None]
        ids = np.full(real.shape, self.pad_id, dtype=np.int64)
        ids[real] = batch.ids
        inputs, mask, rows = (
            torch.from_numpy(array).to(like.device, torch.int64)
            for array in (ids, real, np.flatnonzero(real)[batch.rows])
        )
        states = self.model.get_submodule(self.prefix)(input_ids=inputs, attention_mask=mask)[0]
        return states.flatten(0, 1)[rows].to(like.dtype)

    def masked_lm_loss(self, states: Tensor, targets: Tensor) -> Tensor:
        # Each architecture spells its head out in its forward, so run that with the encoder left out.
        output = BaseModelOutputWithPoolingAndCrossAttentions(last_hidden_state=states[None])
        head = copy.copy(self.model)
        head.__dict__[self.prefix] = lambda *_, **__: output
        logits = head.forward(input_ids=None).logits[0]
        return F.cross_entropy(logits.float(), targets.to(states.device, torch.int64), reduction="sum")

    def to_stock(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: tensors[f"model.{name}"].detach().contiguous().clone() for name in self.shapes}

    def from_stock(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return {f"model.{name}": checked(tensors, name, shape) for name, shape in self.shapes.items()}

    def decays(self, name: str) -> bool:
        return len(self.shapes[name.removeprefix("model.")]) > 1


def _build(config: dict[str, Any], dropout: float | None) -> Any:
    kind = config.get("model_type")
    if kind not in transformers.CONFIG_MAPPING:
        raise UserError(f"transformers does not know the model type {kind!r}")
    settings = transformers.AutoConfig.for_model(**config)
    if dropout is not None:
        for name, value in settings.to_dict().items():
            if "dropout" in name and type(value) in (int, float):
                setattr(settings, name, dropout)
    if type(settings) not in transformers.MODEL_FOR_MASKED_LM_MAPPING or settings.is_encoder_decoder:
        raise UserError(f"the model type {kind!r} is not an encoder of the masked-LM kind, such as BERT")
    model = transformers.AutoModelForMaskedLM.from_config(settings, dtype=torch.float32)
    if getattr(model.base_model, "pooler", None) is not None:
        model.base_model.pooler = None
    return model
