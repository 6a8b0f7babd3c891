"""Matrix products that record no gradient, by the fastest library call on each device."""

import functools

import torch
from torch import Tensor
from torch.nn import functional

# On x86, torch sends float32 products to MKL, which is half as fast as oneDNN on AMD processors.
PREFER_ONEDNN = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
TYPICAL_ROWS = 1024


def round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def operand_dtype(tensor: Tensor) -> torch.dtype:
    """bfloat16 if the tensor or autocast asks for it. Unscaled gradients would underflow in float16."""
    device = tensor.device.type
    asked = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else tensor.dtype
    return asked if asked == torch.bfloat16 else torch.float32


def takes_onednn(x: Tensor) -> bool:
    return PREFER_ONEDNN and x.is_cpu and not torch.compiler.is_compiling() and _onednn_supports(x.dtype)


@functools.cache
def _onednn_supports(dtype: torch.dtype) -> bool:
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def prepack(weight: Tensor) -> Tensor:
    """A copy in the order in which oneDNN reads it, for `linear`."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROWS)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, *, gelu: bool = False) -> Tensor:
    """`functional.linear` of a matrix, then GELU if asked."""
    if not len(inputs):
        return inputs.new_empty(0, len(weight))
    # torch's own bfloat16 products are oneDNN's already.
    gains = gelu or inputs.dtype == torch.float32
    if weight.is_mkldnn or (gains and takes_onednn(inputs) and _is_dense(weight)):
        return torch.ops.mkldnn._linear_pointwise(
            inputs, weight, bias, "gelu" if gelu else "none", [], "none"
        )
    out = functional.linear(inputs, weight, bias)
    return functional.gelu(out) if gelu else out


def _is_dense(matrix: Tensor) -> bool:
    return matrix.is_contiguous() or matrix.T.is_contiguous()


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
    """Room for `left.T @ right`, shaped as `like`. By columns where that saves oneDNN a copy of `left`."""
    strides = (1, len(like)) if like.is_cpu and like.dtype == torch.float32 else (like.shape[1], 1)
    return torch.empty_strided(like.shape, strides, dtype=torch.float32, device=like.device)
