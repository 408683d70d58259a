"""Matrix products, linear layers and attention."""

import numpy as np
from numpy.typing import DTypeLike

from kilnn import _core
from kilnn._core import Packed
from kilnn._dtypes import product_dtype, target
from kilnn._shapes import shape_of, shaped
from kilnn._types import Activation, Array, Operand, ResultType, Tensor, Weights


def matmul(
    a: Operand,
    b: Weights,
    bias: Operand | None = None,
    *,
    activation: Activation = None,
    dtype: ResultType | None = None,
    out: Operand | None = None,
) -> Array:
    """activation(a @ b + bias), with the shapes of numpy.matmul."""
    if dtype is None and out is None:
        dtype = product_dtype(a, b, bias, activation)
    return _core.matmul(src=a, weights=b, bias=bias, post=activation, dst=target(dtype, out))


def pack_matmul(b: Operand, *, input_dtype: DTypeLike = np.float32) -> Packed:
    """Packs the right-hand side of matmul, for a left-hand side of the given dtype."""
    return _core.matmul_packed(src=np.empty((0, 0), input_dtype), weights=b)


def linear(
    x: Operand,
    w: Weights,
    bias: Operand | None = None,
    *,
    activation: Activation = None,
    dtype: ResultType | None = None,
    out: Operand | None = None,
) -> Array:
    """activation(x @ w.T + bias), as torch.nn.functional.linear.

    w may also be (out, in...), with several axes that meet the last ones of x.
    """
    if dtype is None and out is None:
        dtype = product_dtype(x, w, bias, activation)
    return _core.linear(src=x, weights=w, bias=bias, post=activation, dst=target(dtype, out))


def pack_linear(w: Operand, *, input_dtype: DTypeLike = np.float32) -> Packed:
    """Packs the weights of linear, for an x of the given dtype."""
    return _core.linear_packed(src=np.empty((0, 0), input_dtype), weights=w)


def linear_backward(
    grad: Tensor,
    x: Tensor,
    w: Weights,
    *,
    out: tuple[Tensor | None, Tensor | None, Tensor | None] = (None, None, None),
) -> tuple[Array, Array, Array]:
    """The gradients of x, w and the bias, from that of linear's result."""
    x_grad, w_grad, bias_grad = out
    gradients: tuple[Array, Array, Array] = _core.linear_backward(
        src=x,
        weights=w,
        dst_grad=grad,
        src_grad=shaped(shape_of(x), x, x_grad),
        weights_grad=shaped(shape_of(w), w, w_grad),
        bias_grad=shaped(shape_of(w)[:1], w, bias_grad),
    )
    return gradients


def attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Tensor | None = None,
    *,
    is_causal: bool | str = False,
    scale: float | None = None,
    out: Operand | None = None,
) -> Array:
    """As torch.nn.functional.scaled_dot_product_attention, without dropout.

    Several heads of query may share one of key and value. is_causal="bottom_right" takes the
    queries to be the newest, after a cache of keys.
    """
    causal = is_causal if isinstance(is_causal, str) else "top_left" if is_causal else None
    result: Array = _core.attention(
        query=query,
        key=key,
        value=value,
        mask=attn_mask,
        causal=causal,
        has_scale=scale is not None,
        scale=scale,
        dst=out,
    )[0]
    return result
