"""Pooling over 2 and 3 axes, and its gradients. Pooling over one axis comes down to the first."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor

from kilnn import _core
from kilnn.torch._host import CONTIGUOUS, HOST, MAKERS, Kernel, per_axis, suggested_format, takes

Ints: TypeAlias = Sequence[int]
# The library's fields, or None for a call that is left to PyTorch.
Window: TypeAlias = dict[str, object] | None


def _sliding(
    kind: str, x: Tensor, kernel: Ints, stride: Ints, padding: Ints, ceil_mode: bool, **more: object
) -> Window:
    axes = x.ndim - 2
    if len(padding) not in (1, axes) or len(kernel) not in (1, axes):
        return None
    if 2 * max(padding) > min(kernel) and any(
        2 * padding[i % len(padding)] > kernel[i % len(kernel)] for i in range(axes)
    ):
        return None
    return {
        "kind": kind,
        "kernel": per_axis(kernel),
        "stride": per_axis(stride or kernel),
        "padding": per_axis(padding),
        "round_up": ceil_mode,
        **more,
    }


def _max(
    x: Tensor,
    kernel: Ints,
    stride: Ints = (),
    padding: Ints = (0,),
    dilation: Ints = (1,),
    ceil_mode: bool = False,
) -> Window:
    if max(dilation) > min(x.shape[2:]):  # a window may then hold nothing but padding
        return None
    return _sliding("max", x, kernel, stride, padding, ceil_mode, dilation=per_axis(dilation))


def _average(
    x: Tensor,
    kernel: Ints,
    stride: Ints = (),
    padding: Ints = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Window:
    if x.ndim == 5 and (x.dtype is not torch.float32 or max(kernel) > min(x.shape[2:])):
        return None
    kind = "average_padded" if count_include_pad else "average"
    return _sliding(kind, x, kernel, stride, padding, ceil_mode, divisor=divisor)


def _forward(x: Tensor, window: Window, form: torch.memory_format) -> object:
    if window is None:
        return None
    indices = MAKERS[torch.int64, form] if window["kind"] == "max" else None
    results = _core.pool(HOST, src=x, dst=MAKERS[x.dtype, form], indices=indices, **window)
    return results if indices else results[0]


def _backward(
    grad: Tensor, x: Tensor, indices: Tensor | None, window: Window, form: torch.memory_format
) -> object:
    if window is None or grad.dtype is not x.dtype:
        return None
    x_grad = MAKERS[x.dtype, form](x.shape)
    return _core.pool_backward(HOST, dst_grad=grad, indices=indices, src_grad=x_grad, **window)


def _adaptive(kind: str, _x: Tensor, size: Ints) -> Window:
    return {"kind": kind, "output_size": size}


def _kernels(
    forward_name: str, rank: int, window: Callable[..., Window], keeps_format: bool = True
) -> dict[str, Kernel]:
    def format_for(x: Tensor) -> torch.memory_format:
        return suggested_format(x) if keeps_format else CONTIGUOUS

    def forward(x: Tensor, *options: object) -> object:
        return (
            _forward(x, window(x, *options), format_for(x)) if x.ndim == rank and takes(x) else None
        )

    def backward(grad: Tensor, x: Tensor, *options: object) -> object:
        if x.ndim != rank or not takes(x):
            return None
        indices = options[-1] if options and isinstance(options[-1], Tensor) else None
        options = options if indices is None else options[:-1]
        return _backward(grad, x, indices, window(x, *(options or [grad.shape[2:]])), format_for(x))

    return {forward_name: forward, f"{forward_name}_backward": backward}


KERNELS = {
    **_kernels("max_pool2d_with_indices", 4, _max),
    **_kernels("max_pool3d_with_indices", 5, _max),
    **_kernels("avg_pool2d", 4, _average),
    **_kernels("avg_pool3d", 5, _average, keeps_format=False),
    **_kernels("adaptive_max_pool2d", 4, partial(_adaptive, "max")),
    **_kernels("adaptive_max_pool3d", 5, partial(_adaptive, "max"), keeps_format=False),
    **_kernels("_adaptive_avg_pool2d", 4, partial(_adaptive, "average")),
    **_kernels("_adaptive_avg_pool3d", 5, partial(_adaptive, "average"), keeps_format=False),
}
