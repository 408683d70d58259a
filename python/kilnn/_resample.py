"""Interpolation and its gradient."""

from collections.abc import Sequence

from kilnn import _core
from kilnn._dtypes import FLOAT32
from kilnn._shapes import shape_of, shaped
from kilnn._types import Activation, Array, Operand, Sizes, Tensor

# PyTorch's modes, as the library's kind, coordinates and rounding.
_LINEAR = ("linear", "half_pixel", None)
_GRIDS = {
    "nearest": ("nearest", "asymmetric", "floor"),
    "nearest-exact": ("nearest", "half_pixel", None),
    "linear": _LINEAR,
    "bilinear": _LINEAR,
    "trilinear": _LINEAR,
}


def grid_of(mode: str, align_corners: bool) -> tuple[str, str, str | None]:
    if mode not in _GRIDS:
        raise ValueError(f"interpolate: mode is {mode!r}, but must be one of {list(_GRIDS)}")
    if align_corners and _GRIDS[mode] is not _LINEAR:
        raise ValueError(f"interpolate: align_corners is for linear modes, and not for {mode!r}")
    return ("linear", "align_corners", None) if align_corners else _GRIDS[mode]


def _scaled_size(x: Operand, scale_factor: object) -> tuple[int, ...]:
    """The library's size for the factors, found by resampling an empty batch."""
    empty = _core.empty((0, *shape_of(x)[1:]), FLOAT32.type(0), None)
    return _core.resample(src=empty, mode="linear", scale_factor=scale_factor).shape[2:]


def interpolate(
    x: Operand,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    *,
    activation: Activation = None,
    out: Operand | None = None,
) -> Array:
    """Resamples 1, 2 or 3 spatial axes, as torch.nn.functional.interpolate.

    The modes are "nearest", "nearest-exact" and "linear", also called "bilinear" and "trilinear".
    """
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give either size or scale_factor")
    kind, coordinates, rounding = grid_of(mode, align_corners)
    if align_corners and size is None:
        size, scale_factor = _scaled_size(x, scale_factor), None
    return _core.resample(
        src=x,
        size=size,
        scale_factor=scale_factor,
        mode=kind,
        coordinates=coordinates,
        rounding=rounding,
        single_precision=True,
        post=activation,
        dst=out,
    )


def interpolate_backward(
    grad: Tensor,
    input_shape: Sizes,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    *,
    out: Tensor | None = None,
) -> Array:
    """The gradient of x, from that of interpolate's result and its options."""
    kind, coordinates, rounding = grid_of(mode, align_corners)
    return _core.resample_backward(
        dst_grad=grad,
        scale_factor=None if align_corners else scale_factor,
        mode=kind,
        coordinates=coordinates,
        rounding=rounding,
        single_precision=True,
        src_grad=shaped(input_shape, grad, out),
    )
