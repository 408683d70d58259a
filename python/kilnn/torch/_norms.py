"""Batch, layer and group norms, and their gradients. Instance norm is a batch norm."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kilnn import _core
from kilnn.torch._host import (
    CHANNELS_LAST,
    CONTIGUOUS,
    HOST,
    MAKERS,
    Kernel,
    Maker,
    suggested_format,
    takes,
)

Wanted = Sequence[bool]


def _parameter_maker(x: Tensor, *parameters: Tensor | None) -> Maker | None:
    """Parameters and statistics have x's type, or all have float32. None if they do not."""
    dtype = None
    for parameter in parameters:
        if parameter is not None:
            if dtype is not None and parameter.dtype is not dtype:
                return None
            dtype = parameter.dtype
    if not takes(x) or dtype not in (None, torch.float32, x.dtype):
        return None
    return MAKERS[dtype or x.dtype, CONTIGUOUS]


def _dense_format(x: Tensor) -> torch.memory_format | None:
    if x.is_contiguous():
        return CONTIGUOUS
    form = CHANNELS_LAST.get(x.ndim)
    return form if form and x.is_contiguous(memory_format=form) else None


def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> object:
    new = _parameter_maker(x, weight, bias, mean, variance)
    if new is None:
        return None
    dst = MAKERS[x.dtype, _dense_format(x) or suggested_format(x)]
    if not training:
        if mean is None:
            return None
        y = _core.norm(
            HOST,
            kind="batch",
            src=x,
            scale=weight,
            shift=bias,
            epsilon=eps,
            uses_given_statistics=True,
            given_mean=mean,
            given_variance=variance,
            dst=dst,
        )[0]
        return y, new((0,)), new((0,))
    updates = mean is not None or variance is not None
    return _core.norm(
        HOST,
        kind="batch",
        src=x,
        scale=weight,
        shift=bias,
        epsilon=eps,
        running_mean=mean,
        running_variance=variance,
        momentum=momentum if updates else None,
        dst=dst,
        mean=new,
        inverse_deviation=new,
    )[:3]


def _backward(
    grad: Tensor,
    x: Tensor,
    form: torch.memory_format,
    new: Maker | None,
    parameter_shape: tuple[int, ...],
    wanted: Wanted,
    **fields: object,
) -> object:
    if new is None or grad.dtype is not x.dtype:
        return None
    return _core.norm_backward(
        HOST,
        src=x,
        dst_grad=grad,
        src_grad=MAKERS[x.dtype, form] if wanted[0] else None,
        scale_grad=new(parameter_shape) if wanted[1] else None,
        shift_grad=new(parameter_shape) if wanted[2] else None,
        **fields,
    )


def batch_norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    mean: Tensor | None,
    inverse_deviation: Tensor | None,
    training: bool,
    eps: float,
    wanted: Wanted,
) -> object:
    new = _parameter_maker(x, weight, mean if training else running_mean)
    statistics: dict[str, object] = (
        {"mean": mean, "inverse_deviation": inverse_deviation}
        if training
        else {"mean": running_mean, "variance": running_variance, "uses_given_statistics": True}
    )
    form = suggested_format(x)
    if _dense_format(grad) and suggested_format(grad) is form:
        form = _dense_format(x) or form
    return _backward(
        grad,
        x,
        form,
        new,
        x.shape[1:2],
        wanted,
        kind="batch",
        scale=weight,
        epsilon=eps,
        **statistics,
    )


def layer_norm(
    x: Tensor, inner: list[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> object:
    new = _parameter_maker(x, weight, bias)
    if new is None or not inner or list(x.shape[-len(inner) :]) != inner:
        return None
    y, mean, inverse_deviation, _, _ = _core.norm(
        HOST,
        kind="layer",
        inner_axes=len(inner),
        src=x,
        scale=weight,
        shift=bias,
        epsilon=eps,
        dst=MAKERS[x.dtype, CONTIGUOUS],
        mean=new,
        inverse_deviation=new,
    )
    for _ in inner:
        mean.unsqueeze_(-1)
        inverse_deviation.unsqueeze_(-1)
    return y, mean, inverse_deviation


def layer_norm_backward(
    grad: Tensor,
    x: Tensor,
    inner: list[int],
    mean: Tensor,
    inverse_deviation: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    wanted: Wanted,
) -> object:
    new, outer = _parameter_maker(x, weight, bias, mean), x.shape[: x.ndim - len(inner)]
    if not inner or not outer.numel() == mean.numel() == inverse_deviation.numel():
        return None
    return _backward(
        grad,
        x,
        CONTIGUOUS,
        new,
        tuple(inner),
        wanted,
        kind="layer",
        inner_axes=len(inner),
        scale=weight,
        mean=mean.reshape(outer),
        inverse_deviation=inverse_deviation.reshape(outer),
    )


def _is_image(x: Tensor, batch: int, channels: int, pixels: int) -> bool:
    is_dense = x.is_contiguous(memory_format=suggested_format(x))
    return is_dense and x.shape[:2] == (batch, channels) and x.shape[2:].numel() == pixels


def group_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    batch: int,
    channels: int,
    pixels: int,
    groups: int,
    eps: float,
) -> object:
    new = _parameter_maker(x, weight, bias)
    if new is None or not _is_image(x, batch, channels, pixels):
        return None
    return _core.norm(
        HOST,
        kind="group",
        groups=groups,
        src=x,
        scale=weight,
        shift=bias,
        epsilon=eps,
        dst=MAKERS[x.dtype, suggested_format(x)],
        mean=new,
        inverse_deviation=new,
    )[:3]


def group_norm_backward(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse_deviation: Tensor,
    weight: Tensor | None,
    batch: int,
    channels: int,
    pixels: int,
    groups: int,
    wanted: Wanted,
) -> object:
    new = _parameter_maker(x, weight, mean) if _is_image(x, batch, channels, pixels) else None
    return _backward(
        grad,
        x,
        suggested_format(x),
        new,
        (channels,),
        wanted,
        kind="group",
        groups=groups,
        scale=weight,
        mean=mean,
        inverse_deviation=inverse_deviation,
    )


KERNELS: dict[str, Kernel] = {
    "native_batch_norm": batch_norm,
    "native_batch_norm_backward": batch_norm_backward,
    "native_layer_norm": layer_norm,
    "native_layer_norm_backward": layer_norm_backward,
    "native_group_norm": group_norm,
    "native_group_norm_backward": group_norm_backward,
}
