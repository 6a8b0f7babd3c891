"""A linear layer and its cross-entropy in one operation, and its PyTorch twin."""

from torch import Tensor
from torch.nn import functional


def linear_cross_entropy(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """The float32 sum of the cross-entropies of `hidden @ weight.T + bias` against `targets`."""
    return functional.cross_entropy(functional.linear(hidden, weight, bias).float(), targets, reduction="sum")
