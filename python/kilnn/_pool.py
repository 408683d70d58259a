"""Pooling and its gradients."""

from typing import Literal, overload

from kilnn import _core
from kilnn._dtypes import INT64
from kilnn._shapes import shape_of, shaped
from kilnn._types import Activation, Array, Operand, Padding, Sizes, Tensor


@overload
def max_pool(
    x: Operand,
    kernel: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[False] = False,
    activation: Activation = None,
    out: Operand | None = None,
) -> Array: ...
@overload
def max_pool(
    x: Operand,
    kernel: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
    activation: Activation = None,
    out: Operand | None = None,
) -> tuple[Array, Array]: ...
def max_pool(
    x: Operand,
    kernel: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    return_indices: bool = False,
    activation: Activation = None,
    out: Operand | None = None,
) -> Array | tuple[Array, Array]:
    """Max pooling over 1, 2 or 3 axes, as torch.nn.functional.max_pool2d and its kin.

    x is (batch, channels, spatial...). The stride is by default the kernel; padding is as for conv.
    """
    results: tuple[Array, Array] = _core.pool(
        kind="max",
        src=x,
        kernel=kernel,
        stride=stride,
        padding=padding,
        round_up=ceil_mode,
        dilation=dilation,
        post=activation,
        dst=out,
        indices=INT64 if return_indices else None,
    )
    return results if return_indices else results[0]


def avg_pool(
    x: Operand,
    kernel: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    activation: Activation = None,
    out: Operand | None = None,
) -> Array:
    """Average pooling over 1, 2 or 3 axes, as torch.nn.functional.avg_pool2d and its kin."""
    result: Array = _core.pool(
        src=x,
        kind="average_padded" if count_include_pad else "average",
        kernel=kernel,
        stride=stride,
        padding=padding,
        round_up=ceil_mode,
        divisor=divisor_override,
        post=activation,
        dst=out,
    )[0]
    return result


@overload
def adaptive_max_pool(
    x: Operand,
    output_size: Sizes,
    *,
    return_indices: Literal[False] = False,
    activation: Activation = None,
    out: Operand | None = None,
) -> Array: ...
@overload
def adaptive_max_pool(
    x: Operand,
    output_size: Sizes,
    *,
    return_indices: Literal[True],
    activation: Activation = None,
    out: Operand | None = None,
) -> tuple[Array, Array]: ...
def adaptive_max_pool(
    x: Operand,
    output_size: Sizes,
    *,
    return_indices: bool = False,
    activation: Activation = None,
    out: Operand | None = None,
) -> Array | tuple[Array, Array]:
    """As torch.nn.functional.adaptive_max_pool2d and its kin."""
    results: tuple[Array, Array] = _core.pool(
        kind="max",
        src=x,
        output_size=output_size,
        post=activation,
        dst=out,
        indices=INT64 if return_indices else None,
    )
    return results if return_indices else results[0]


def adaptive_avg_pool(
    x: Operand, output_size: Sizes, *, activation: Activation = None, out: Operand | None = None
) -> Array:
    """As torch.nn.functional.adaptive_avg_pool2d and its kin; a size of 1 is global pooling."""
    result: Array = _core.pool(
        kind="average", src=x, output_size=output_size, post=activation, dst=out
    )[0]
    return result


def max_pool_backward(
    grad: Tensor,
    indices: Tensor,
    input_shape: Sizes,
    kernel: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    out: Tensor | None = None,
) -> Array:
    """The gradient of x, from that of max_pool's result, its indices and its options."""
    return _core.pool_backward(
        kind="max",
        dst_grad=grad,
        indices=indices,
        kernel=kernel,
        stride=stride,
        padding=padding,
        round_up=ceil_mode,
        dilation=dilation,
        src_grad=shaped(input_shape, grad, out),
    )


def avg_pool_backward(
    grad: Tensor,
    input_shape: Sizes,
    kernel: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: Tensor | None = None,
) -> Array:
    """The gradient of x, from that of avg_pool's result and its options."""
    return _core.pool_backward(
        dst_grad=grad,
        kind="average_padded" if count_include_pad else "average",
        kernel=kernel,
        stride=stride,
        padding=padding,
        round_up=ceil_mode,
        divisor=divisor_override,
        src_grad=shaped(input_shape, grad, out),
    )


def adaptive_max_pool_backward(
    grad: Tensor, indices: Tensor, input_shape: Sizes, *, out: Tensor | None = None
) -> Array:
    """The gradient of x, from that of adaptive_max_pool's result and its indices."""
    return _core.pool_backward(
        kind="max",
        dst_grad=grad,
        indices=indices,
        output_size=shape_of(grad)[2:],
        src_grad=shaped(input_shape, grad, out),
    )


def adaptive_avg_pool_backward(
    grad: Tensor, input_shape: Sizes, *, out: Tensor | None = None
) -> Array:
    """The gradient of x, from that of adaptive_avg_pool's result."""
    return _core.pool_backward(
        kind="average",
        dst_grad=grad,
        output_size=shape_of(grad)[2:],
        src_grad=shaped(input_shape, grad, out),
    )
