"""What every encoder offers."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from relspace.model.inputs.packing import PackedBatch


class Encoder(nn.Module, ABC):
    """Turns packed sentences into last-layer states. All dropout follows `torch.manual_seed`."""

    hidden_size: int
    max_length: int
    """The tokens a sentence may have."""
    masked_lm: bool
    """Whether it has the head."""
    verified = False
    """Whether the caller has seen to the check of the kernels. If not, the encoder does on its first pass."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def forward(self, batch: PackedBatch) -> Tensor:
        """The states at `batch.rows`, on the parameters' device and in their dtype."""

    @abstractmethod
    def masked_lm_loss(self, states: Tensor, targets: Tensor) -> Tensor:
        """The fp32 sum of the rows' cross-entropies.

        The head is called as a module, so ZeRO-3 gathers its parameters with nothing to register.
        """

    @abstractmethod
    def to_stock(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Tensors laid out like `named_parameters()`, as `AutoModelForMaskedLM` names and shapes them."""

    @abstractmethod
    def from_stock(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """The inverse of `to_stock`."""

    @abstractmethod
    def decays(self, name: str) -> bool:
        """Whether weight decay applies to the named parameter."""

    def parameter_groups(self, weight_decay: float) -> list[dict[str, Any]]:
        """Groups for AdamW, with no decay on biases and norms."""
        return [
            {
                "params": [p for name, p in self.named_parameters() if self.decays(name) == decayed],
                "weight_decay": weight_decay if decayed else 0.0,
            }
            for decayed in (True, False)
        ]

    def accelerate(self, *, graphs: bool = True, steps: int | None = None) -> None:
        """Turns on the fast training path on CUDA. Call it once the parameters are in their final place.

        ZeRO-3 moves its parameters, so it needs `graphs=False`. `steps` is the length of the job.
        """
