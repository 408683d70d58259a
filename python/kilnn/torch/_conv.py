"""Convolution and its gradients."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kilnn import _core
from kilnn.torch._host import (
    CONTIGUOUS,
    HOST,
    MAKERS,
    Gradients,
    Kernel,
    format_of,
    per_axis,
    suggested_format,
    takes,
)

Ints = Sequence[int]
_HAS_ONEDNN = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]


def _is_plain_row(x: Tensor) -> bool:
    (n, c, width), (by_n, by_c, step) = x.shape, x.stride()
    return format_of((n, c, 1, width), (by_n, by_c, width * step, step)) is CONTIGUOUS


def _result_format(x: Tensor, w: Tensor, *options: object) -> torch.memory_format | None:
    """That of the backend which PyTorch would choose; None if it is not a plain one."""
    if x.ndim == 3:  # seen as 2-D, with x made contiguous
        seen = (x, w) if x.is_contiguous() else (w,)
        return CONTIGUOUS if all(map(_is_plain_row, seen)) else None
    if suggested_format(x) is CONTIGUOUS and suggested_format(w) is CONTIGUOUS:
        return CONTIGUOUS
    if x.ndim == 4 and _HAS_ONEDNN and torch._C._get_mkldnn_enabled():
        return torch.channels_last
    backend = torch._C._select_conv_backend(x, w, None, *options)
    return torch._C._conv_determine_backend_memory_format(x, w, backend)


def convolution(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> object:
    if not takes(x, w, bias) or not w.numel() or len(padding) > x.ndim - 2:
        return None
    form = _result_format(x, w, stride, padding, dilation, transposed, output_padding, groups)
    return form and _core.conv(
        HOST,
        src=x,
        weights=w,
        bias=bias,
        stride=per_axis(stride),
        padding=per_axis(padding),
        dilation=per_axis(dilation),
        transposed=transposed,
        output_padding=per_axis(output_padding) if transposed else None,
        groups=groups,
        dst=MAKERS[x.dtype, form],
    )


def convolution_backward(
    grad: Tensor,
    x: Tensor,
    w: Tensor,
    _bias_sizes: Ints | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
    wanted: Sequence[bool],
) -> Gradients | None:
    if not takes(x, w, grad) or not w.numel() or len(padding) > x.ndim - 2:
        return None
    form = _result_format(x, w, stride, padding, dilation, transposed, output_padding, groups)
    if form is None:
        return None
    options = {
        "dst_grad": grad,
        "stride": per_axis(stride),
        "padding": per_axis(padding),
        "dilation": per_axis(dilation),
        "transposed": transposed,
        "output_padding": per_axis(output_padding) if transposed else None,
        "groups": groups,
    }
    new = MAKERS[x.dtype, form]
    x_grad = new(x.shape) if wanted[0] else None
    w_grad = new(w.shape) if wanted[1] else None
    bias_grad = MAKERS[x.dtype, CONTIGUOUS](grad.shape[1:2]) if wanted[2] else None
    if x_grad is not None:
        _core.conv_backward_src(HOST, weights=w, src_grad=x_grad, **options)
    if w_grad is not None:
        _core.conv_backward_weights(
            HOST, src=x, weights_grad=w_grad, bias_grad=bias_grad, **options
        )
    elif bias_grad is not None:
        _core.reduce(HOST, kind="sum", src=grad, axes=(0, *range(2, grad.ndim)), dst=bias_grad)
    return x_grad, w_grad, bias_grad


KERNELS: dict[str, Kernel] = {
    "convolution": convolution,
    "convolution_backward": convolution_backward,
}
