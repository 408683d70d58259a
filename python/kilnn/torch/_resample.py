"""Nearest and linear interpolation over 1 to 3 axes, and its gradients."""

from collections.abc import Sequence
from typing import TypeAlias

from torch import Tensor

from kilnn import _core
from kilnn._resample import grid_of
from kilnn.torch._host import CONTIGUOUS, HOST, MAKERS, Kernel, suggested_format, takes

Ints: TypeAlias = Sequence[int]


def _fields(
    mode: str, inputs: Ints, outputs: Ints, options: Sequence[float | None]
) -> dict[str, object] | None:
    """None for a scale that the sizes do not bear out: PyTorch's kernels differ on those."""
    aligns = mode == "linear" and bool(options[0])
    scales = options[1:] if mode == "linear" else options
    if min(outputs) < 1 or any(
        s and s * i != o for s, i, o in zip(scales, inputs, outputs, strict=False)
    ):
        return None
    kind, coordinates, rounding = grid_of(mode, aligns)
    given = [scale or 0 for scale in scales] + [0] * (len(inputs) - len(scales))
    return {
        "scale_factor": None if aligns else given,
        "mode": kind,
        "coordinates": coordinates,
        "rounding": rounding,
        "single_precision": True,
    }


def _kernels(name: str, mode: str, axes: int) -> dict[str, Kernel]:
    def forward(x: Tensor, size: Ints, *options: float | None) -> object:
        if x.ndim != axes + 2 or len(size) != axes or not takes(x):
            return None
        fields = _fields(mode, x.shape[2:], size, options)
        new = MAKERS[x.dtype, suggested_format(x)]
        return fields and _core.resample(HOST, src=x, size=size, dst=new, **fields)

    def backward(grad: Tensor, size: Ints, shape: Ints, *options: float | None) -> object:
        if len(shape) != axes + 2 or grad.shape != (*shape[:2], *size) or not takes(grad):
            return None
        fields = _fields(mode, shape[2:], size, options)
        if fields is None or grad.ndim != len(shape) or min(shape) < 1:
            return None
        form = suggested_format(grad) if axes == 2 or mode == "linear" else CONTIGUOUS
        x_grad = MAKERS[grad.dtype, form](tuple(shape))
        return _core.resample_backward(HOST, dst_grad=grad, src_grad=x_grad, **fields)

    return {name: forward, f"{name}_backward": backward}


KERNELS: dict[str, Kernel] = {}
for _axes, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    KERNELS |= _kernels(f"upsample_nearest{_axes}d", "nearest", _axes)
    KERNELS |= _kernels(f"_upsample_nearest_exact{_axes}d", "nearest-exact", _axes)
    KERNELS |= _kernels(f"upsample_{_linear}{_axes}d", "linear", _axes)
