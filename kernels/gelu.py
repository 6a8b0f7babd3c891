"""A linear layer with its bias and GELU fused, and its PyTorch twin."""

from torch import Tensor
from torch.nn import functional

from relspace.kernels import dispatch
from relspace.kernels.linear import linear


def linear_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`gelu(x @ weight.T + bias)`, in its exact form."""
    if dispatch.takes_kernel(x):
        from relspace.kernels.gelu_triton import BiasGelu

        return BiasGelu.apply(functional.linear(x, weight), bias)
    return linear(x, weight, bias, gelu=True)
