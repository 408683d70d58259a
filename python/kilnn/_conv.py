"""Convolution and its gradients."""

from kilnn import _core
from kilnn._core import Packed
from kilnn._dtypes import product_dtype, target
from kilnn._shapes import shape_of, shaped
from kilnn._types import Activation, Array, Operand, Padding, ResultType, Sizes, Weights


def conv(
    x: Operand,
    w: Weights,
    bias: Operand | None = None,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    algorithm: str = "auto",
    activation: Activation = None,
    dtype: ResultType | None = None,
    out: Operand | None = None,
) -> Array:
    """Convolution over 1, 2 or 3 axes, as torch.nn.functional.conv2d and its kin.

    x is (batch, channels, spatial...) and w is (out channels, channels / groups, kernel...).
    An int stands for every axis. padding also takes two values per axis (all the beginnings, then
    all the ends), "same", "same_lower" and "valid". algorithm="direct" rules out Winograd's method.
    The result has x's order in memory; channels-last is the fastest.
    """
    if dtype is None and out is None:
        dtype = product_dtype(x, w, bias, activation)
    return _core.conv(
        src=x,
        weights=w,
        bias=bias,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        algorithm=algorithm,
        post=activation,
        dst=target(dtype, out),
    )


def conv_transpose(
    x: Operand,
    w: Weights,
    bias: Operand | None = None,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    algorithm: str = "auto",
    activation: Activation = None,
    dtype: ResultType | None = None,
    out: Operand | None = None,
) -> Array:
    """Transposed convolution, as torch.nn.functional.conv_transpose2d and its kin.

    w is (channels, out channels / groups, kernel...). With padding="same" each axis grows by a
    factor of its stride. The rest is as for conv.
    """
    if dtype is None and out is None:
        dtype = product_dtype(x, w, bias, activation)
    return _core.conv(
        src=x,
        weights=w,
        bias=bias,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        algorithm=algorithm,
        transposed=True,
        output_padding=output_padding,
        post=activation,
        dst=target(dtype, out),
    )


def pack_conv(
    x: Operand,
    w: Operand,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    algorithm: str = "auto",
    transposed: bool = False,
    output_padding: Sizes | None = None,
) -> Packed:
    """Packs w for conv, or if transposed for conv_transpose, with the same groups.

    x is a typical input, whose values are not read. Its dtype is fixed; other sizes stay right.
    """
    return _core.conv_packed(
        src=x,
        weights=w,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        algorithm=algorithm,
        transposed=transposed,
        output_padding=output_padding,
    )


def conv_backward_input(
    grad: Operand,
    w: Weights,
    input_shape: Sizes,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    algorithm: str = "auto",
    transposed: bool = False,
    output_padding: Sizes | None = None,
    out: Operand | None = None,
) -> Array:
    """The gradient of x, from that of the result. The options are the forward call's."""
    return _core.conv_backward_src(
        dst_grad=grad,
        weights=w,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        algorithm=algorithm,
        transposed=transposed,
        output_padding=output_padding,
        src_grad=shaped(input_shape, grad, out),
    )


def pack_conv_backward_input(
    grad: Operand,
    w: Operand,
    input_shape: Sizes,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    algorithm: str = "auto",
    transposed: bool = False,
    output_padding: Sizes | None = None,
) -> Packed:
    """Packs w for conv_backward_input. grad is a typical one, whose values are not read."""
    return _core.conv_backward_src_packed(
        dst_grad=grad,
        weights=w,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        algorithm=algorithm,
        transposed=transposed,
        output_padding=output_padding,
        src_grad=_core.empty(input_shape, grad, None),
    )


def conv_backward_weights(
    grad: Operand,
    x: Operand,
    weight_shape: Sizes,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    algorithm: str = "auto",
    transposed: bool = False,
    output_padding: Sizes | None = None,
    out: tuple[Operand | None, Operand | None] = (None, None),
) -> tuple[Array, Array]:
    """The gradients of w and of the bias. The options are the forward call's."""
    w_grad, bias_grad = out
    dtype = product_dtype(x, grad, None, None)
    gradients: tuple[Array, Array] = _core.conv_backward_weights(
        src=x,
        dst_grad=grad,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        algorithm=algorithm,
        transposed=transposed,
        output_padding=output_padding,
        weights_grad=shaped(weight_shape, x, w_grad, dtype),
        bias_grad=shaped(shape_of(grad)[1:2], x, bias_grad, dtype),
    )
    return gradients
