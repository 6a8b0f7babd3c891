"""The matrix products of both losses, by the fastest library call on each device."""

import torch
from torch import Tensor
from torch.nn import functional

# On x86, torch sends float32 products to MKL, which is half as fast as oneDNN on AMD processors.
PREFER_ONEDNN = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()


def round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def operand_dtype(tensor: Tensor) -> torch.dtype:
    """bfloat16 if the tensor or autocast asks for it. Unscaled gradients would underflow in float16."""
    device = tensor.device.type
    asked = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else tensor.dtype
    return asked if asked == torch.bfloat16 else torch.float32


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`, for use where no gradient is recorded."""
    dense = weight.is_contiguous() or weight.T.is_contiguous()
    if PREFER_ONEDNN and inputs.is_cpu and inputs.dtype == torch.float32 and dense:
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return functional.linear(inputs, weight, bias)


def multiply_into(out: Tensor, left: Tensor, right: Tensor, *, add: bool = False) -> None:
    """Writes or adds `left @ right` to a float32 matrix."""
    if not out.is_cpu:
        if left.dtype == out.dtype:
            out.addmm_(left, right, beta=int(add))
        else:
            torch.addmm(out, left, right, out_dtype=out.dtype, beta=int(add), out=out)
        return
    if out.stride(1) != 1:
        out, left, right = out.T, right.T, left.T
    product = linear(left, right.T)
    if add:
        out.add_(product)
    else:
        out.copy_(product)


def transposed_product_buffer(like: Tensor) -> Tensor:
    """Room for `left.T @ right`, shaped as `like`. By columns on a CPU, where that saves a copy of `left`."""
    strides = (1, len(like)) if like.is_cpu else (like.shape[1], 1)
    return torch.empty_strided(like.shape, strides, dtype=torch.float32, device=like.device)
