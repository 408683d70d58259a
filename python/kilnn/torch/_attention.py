"""The CPU's flash attention, which scaled_dot_product_attention calls."""

import itertools
import math
from typing import cast

import torch
from torch import Tensor

from kilnn import _core
from kilnn.torch._host import CONTIGUOUS, HOST, MAKERS, Kernel, takes

# The backward pass works on blocks of scores that stay in cache, whatever the problem's size.
_SCORES_PER_THREAD = 1 << 17
_BLOCK_QUERIES, _BLOCK_KEYS = 128, 512
# PyTorch's backward pass is the faster on few scores, and on a narrow strip of them.
_LEAST_SCORES, _MOST_ASPECT = 1 << 15, 64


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


def _cuts(size: int, step: int) -> list[slice]:
    """Into the fewest even parts of at most `step`."""
    parts = -(-size // max(step, 1))
    return [slice(size * i // parts, size * (i + 1) // parts) for i in range(parts)]


def _blocks(batch: int, heads: int, queries: int, keys: int, is_causal: bool) -> list[list[slice]]:
    """The cuts of each axis of the scores. Short blocks can skip most of a causal mask's zeros."""
    room = _SCORES_PER_THREAD * torch.get_num_threads()
    columns = min(keys, max(_BLOCK_KEYS, room // (batch * heads * _BLOCK_QUERIES)))
    rows = min(queries, _BLOCK_QUERIES if is_causal else 2 * _BLOCK_QUERIES)
    if not is_causal:
        rows = min(queries, max(rows, room // (batch * heads * columns)))
    matrices = room // (rows * columns)
    steps = (matrices // heads, matrices, rows, columns)
    return list(map(_cuts, (batch, heads, queries, keys), steps))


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
    """Five matrix products with fused tails for each block of scores."""
    shape = (*query.shape[:3], key.shape[-2])
    if query.dtype is not torch.float32 or not _takes(query, key, value, attn_mask, dropout_p):
        return None
    is_strip = max(shape[2:]) > _MOST_ASPECT * min(shape[2:])
    if key.shape[1] != shape[1] or math.prod(shape) < _LEAST_SCORES or is_strip:
        return None
    scaling = ("affine", query.shape[3] ** -0.5 if scale is None else scale)
    blocks = _blocks(shape[0], shape[1], shape[2], shape[3], is_causal)
    # Whether the queries' gradient is a sum over several blocks, and whether the others are.
    adds = (len(blocks[3]) > 1, *[len(blocks[2]) > 1 or is_causal] * 2)
    grads = [_heads_inside(x.shape, x.dtype) for x in (query, key, value)]
    for total in itertools.compress(grads, adds):
        total.zero_()
    offsets = _product(grad.unsqueeze(3), result.unsqueeze(4))
    for n, h, rows, columns in itertools.product(*blocks):
        if is_causal and columns.start >= rows.stop:
            continue
        seen = slice(columns.start, min(columns.stop, rows.stop)) if is_causal else columns
        q, g, k, v = query[n, h, rows], grad[n, h, rows], key[n, h, seen], value[n, h, seen]
        steps: list[object] = [scaling]
        if attn_mask is not None:
            steps.append(("add", attn_mask.expand(shape)[n, h, rows, seen]))
        if is_causal and seen.stop > rows.start + 1:
            future = q.new_full((q.shape[2], k.shape[2]), -math.inf)
            steps.append(("add", future.triu_(rows.start - seen.start + 1)))
        weights = _product(q, k.mT, [*steps, ("subtract", log_sum_exp[n, h, rows, None]), "exp"])
        steps = [("subtract", offsets[n, h, rows, 0]), ("multiply", weights), scaling]
        scores_grad = _product(g, v.mT, steps)
        terms = ((rows, scores_grad, k), (seen, scores_grad.mT, q), (seen, weights.mT, g))
        for whole, is_sum, (part, a, b) in zip(grads, adds, terms, strict=True):
            total = whole[n, h, part]
            _product(a, b, ("add", total) if is_sum else None, total)
    return tuple(grads)


KERNELS: dict[str, Kernel] = {
    "_scaled_dot_product_flash_attention_for_cpu": attention,
    "_scaled_dot_product_flash_attention_for_cpu_backward": attention_backward,
}
