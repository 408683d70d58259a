"""Operations that arrange and convert elements."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from kilnn import _core, _dtypes
from kilnn._core import Packed
from kilnn._shapes import shape_of
from kilnn._types import Array, Indices, Parameter, Tensor
from kilnn._value import Value


def concat(arrays: Sequence[Tensor], axis: int | None = 0, *, out: Tensor | None = None) -> Array:
    """As numpy.concatenate."""
    if axis is None:
        arrays = [_core.as_array(array).reshape(-1) for array in arrays]
    return _core.concat(src=arrays, axis=axis, dst=_dtypes.common(arrays) if out is None else out)


def pad(
    x: Tensor,
    pad_width: int | Sequence[int] | Sequence[Sequence[int]],
    mode: str = "constant",
    *,
    constant_values: float = 0,
    out: Tensor | None = None,
) -> Array:
    """As numpy.pad, with the modes "constant", "edge", "reflect" and "wrap".

    pad_width is an int, a pair (before, after), or a pair for each axis. A negative width crops.
    """
    rank = len(shape_of(x))
    before, after = _ends(pad_width, rank)
    return _core.pad(src=x, before=before, after=after, mode=mode, value=constant_values, dst=out)


def _ends(pad_width: object, rank: int) -> tuple[Sequence[object], Sequence[object]]:
    if isinstance(pad_width, int):
        return (pad_width,) * rank, (pad_width,) * rank
    widths = np.empty((rank, 2), object)
    try:
        widths[...] = np.asarray(pad_width)
    except ValueError:
        raise ValueError(f"pad: pad_width is {pad_width}, but x has {rank} axes") from None
    before, after = widths.T.tolist()
    return before, after


def take(
    x: Tensor, indices: Indices, axis: int | None = None, *, out: Tensor | None = None
) -> Array:
    """As numpy.take. An index out of range is a ValueError."""
    if axis is None:
        x = _core.as_array(x).reshape(-1)
    return _core.gather(src=x, indices=_dtypes.indices(indices), axis=axis, dst=out)


def sequence_mask(
    x: Tensor,
    lengths: Indices,
    *,
    axis: int = 1,
    value: float = 0,
    batch_axis: int = 0,
    out: Tensor | None = None,
) -> Array:
    """x, with value in the steps of sequence b from lengths[b] on. The steps are along axis."""
    return _core.sequence_mask(
        src=x,
        lengths=_dtypes.indices(lengths),
        axis=axis,
        batch_axis=batch_axis,
        value=value,
        dst=out,
    )


def channel_shuffle(x: Tensor, groups: int, *, axis: int = 1, out: Tensor | None = None) -> Array:
    """As torch.nn.functional.channel_shuffle."""
    return _core.shuffle(src=x, groups=groups, axis=axis, dst=out)


def channel_shuffle_backward(
    grad: Tensor, groups: int, *, axis: int = 1, out: Tensor | None = None
) -> Array:
    """Undoes the channel_shuffle that has the same groups and axis."""
    return _core.shuffle_backward(dst_grad=grad, groups=groups, axis=axis, src_grad=out)


def fill(out: Tensor, value: float) -> Array:
    """Sets every element of out."""
    return _core.fill(dst=_core.as_array(out), value=value)


def copy(x: Tensor, dtype: DTypeLike | None = None, *, out: Tensor | None = None) -> Array:
    """x in another dtype, or in the dtype and layout of out.

    Unlike astype, this rounds to the nearest integer, and saturates.
    """
    return _core.reorder(src=x, dst=_dtypes.target(dtype, out))


def channels_last(x: Tensor) -> Array:
    """A copy with the same shape, but axis 1 last in memory: the fastest order for images."""
    array = _core.as_array(x)
    if isinstance(x, Value):  # a graph chooses its own layouts
        return array
    if array.ndim < 2:
        raise ValueError(f"channels_last: x has shape {array.shape}, but needs 2 or more axes")
    dense = _core.empty((array.shape[0], *array.shape[2:], array.shape[1]), array[:0].ravel(), None)
    return _core.reorder(src=array, dst=dense.transpose(0, -1, *range(1, array.ndim - 1)))


def quantize(
    x: Tensor,
    scale: Parameter,
    zero_point: Parameter = None,
    dtype: DTypeLike = np.int8,
    *,
    out: Tensor | None = None,
) -> Array:
    """round(x / scale) + zero_point, saturated to the dtype, or to that of out.

    The last axes of scale and zero_point line up with those of x, and each size divides the one
    that it meets: a matrix (4096, 512) has a scale per 32 rows of each column with (128, 512).
    """
    return _core.reorder(src=x, dst=(np.dtype(dtype) if out is None else out, scale, zero_point))


def dequantize(
    q: Tensor,
    scale: Parameter,
    zero_point: Parameter = None,
    dtype: DTypeLike = np.float32,
    *,
    out: Tensor | None = None,
) -> Array:
    """(q - zero_point) * scale, with the shapes that quantize takes."""
    return _core.reorder(src=(q, scale, zero_point), dst=np.dtype(dtype) if out is None else out)


def unpack(weights: Packed, *, out: Tensor | None = None) -> Array:
    """The very elements that were packed, without their scale and zero point."""
    return _core.reorder(elements=weights, dst=out)
