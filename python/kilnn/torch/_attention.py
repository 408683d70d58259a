"""The CPU's flash attention, which scaled_dot_product_attention calls."""

import math
from typing import cast

import torch
from torch import Tensor

from kilnn import _core
from kilnn.torch._host import CONTIGUOUS, HOST, MAKERS, Kernel, takes

# Queries at a time in the backward pass, so that its memory grows only with the number of keys.
_BLOCK = 128


def _takes(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, dropout: float) -> bool:
    return (
        takes(query, key, value)
        and dropout == 0
        and query.ndim == 4
        and key.shape == value.shape
        and key.shape[0] == query.shape[0]
        and key.numel() > 0
        and (mask is None or (mask.dtype in (query.dtype, torch.float32) and mask.ndim in (2, 4)))
    )


def _heads_inside(shape: torch.Size, dtype: torch.dtype) -> Tensor:
    """A new (batch, heads, steps, ...), whose heads lie within its steps."""
    return MAKERS[dtype, CONTIGUOUS]((shape[0], shape[2], shape[1], *shape[3:])).transpose(1, 2)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> object:
    if not _takes(query, key, value, attn_mask, dropout_p):
        return None
    return _core.attention(
        HOST,
        query=query,
        key=key,
        value=value,
        mask=attn_mask,
        causal="top_left" if is_causal else None,
        has_scale=scale is not None,
        scale=scale,
        dst=torch.empty_like(query),
        log_sum_exp=_heads_inside(query.shape[:3], torch.float32),
    )


def _product(a: Tensor, b: Tensor, steps: object = None, out: Tensor | None = None) -> Tensor:
    dst = MAKERS[a.dtype, CONTIGUOUS] if out is None else out
    return cast(Tensor, _core.matmul(HOST, src=a, weights=b, post=steps, dst=dst))


def _weights(
    query: Tensor, key: Tensor, masks: list[Tensor], log_sum_exp: Tensor, scale: float
) -> Tensor:
    steps = [
        ("linear", scale),
        *(("add", mask) for mask in masks),
        ("subtract", log_sum_exp),
        "exp",
    ]
    return _product(query, key.mT, steps)


def attention_backward(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    result: Tensor,
    log_sum_exp: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> object:
    """Five matrix products with fused tails for each block of queries."""
    if not _takes(query, key, value, attn_mask, dropout_p) or key.shape[1] != query.shape[1]:
        return None
    if query.dtype is not torch.float32:
        return None
    scale = query.shape[3] ** -0.5 if scale is None else scale
    queries, keys = query.shape[2], key.shape[2]
    grads = [_heads_inside(x.shape, x.dtype).zero_() for x in (query, key, value)]
    offsets = _product(grad.unsqueeze(3), result.unsqueeze(4))
    for start in range(0, queries, _BLOCK):
        rows = slice(start, min(start + _BLOCK, queries))
        seen = slice(0, min(rows.stop, keys) if is_causal else keys)
        q, g, k, v = query[:, :, rows], grad[:, :, rows], key[:, :, seen], value[:, :, seen]
        masks = (
            []
            if attn_mask is None
            else [attn_mask.expand(*query.shape[:3], keys)[:, :, rows, seen]]
        )
        if is_causal:
            masks.append(q.new_full((q.shape[2], seen.stop), -math.inf).triu_(start + 1))
        weights = _weights(q, k, masks, log_sum_exp[:, :, rows, None], scale)
        steps = [("subtract", offsets[:, :, rows, 0]), ("multiply", weights), ("linear", scale)]
        scores_grad = _product(g, v.mT, steps)
        _product(scores_grad, k, None, grads[0][:, :, rows])
        for total, a, b in (
            (grads[1][:, :, seen], scores_grad, q),
            (grads[2][:, :, seen], weights, g),
        ):
            _product(a.mT, b, ("add", total), total)
    return tuple(grads)


KERNELS: dict[str, Kernel] = {
    "_scaled_dot_product_flash_attention_for_cpu": attention,
    "_scaled_dot_product_flash_attention_for_cpu_backward": attention_backward,
}
