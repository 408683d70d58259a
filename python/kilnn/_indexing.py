"""Operations that pick, place or count elements, and those of object detectors."""

import numpy as np

from kilnn import _core, _dtypes
from kilnn._dtypes import FLOATS, INT64
from kilnn._shapes import shape_of
from kilnn._types import Array, Indices, Sizes, Tensor
from kilnn._value import Value


def top_k(
    x: Tensor,
    k: int,
    axis: int = -1,
    *,
    largest: bool = True,
    out: tuple[Tensor | None, Tensor | None] = (None, None),
) -> tuple[Array, Array]:
    """The k largest or smallest values in order, and their indices, as torch.topk."""
    results: tuple[Array, Array] = _core.top_k(
        src=x,
        k=k,
        axis=axis,
        smallest=not largest,
        dst=out[0],
        indices=INT64 if out[1] is None else out[1],
    )
    return results


def gather(x: Tensor, indices: Indices, axis: int, *, out: Tensor | None = None) -> Array:
    """As torch.gather: for axis 1, result[i, j, k] = x[i, indices[i, j, k], k]."""
    return _core.gather_elements(src=x, indices=_dtypes.indices(indices), axis=axis, dst=out)


def gather_nd(
    x: Tensor, indices: Indices, batch_axes: int = 0, *, out: Tensor | None = None
) -> Array:
    """As ONNX's GatherND: the last axis of indices holds coordinates in x."""
    return _core.gather_nd(src=x, indices=_dtypes.indices(indices), batch_axes=batch_axes, dst=out)


def scatter(
    x: Tensor,
    indices: Indices,
    updates: Tensor,
    axis: int,
    *,
    combine: str | None = None,
    out: Tensor | None = None,
) -> Array:
    """x, with the updates where gather would read.

    They replace what is there, or combine is "add", "multiply", "minimum" or "maximum".
    """
    return _core.scatter_elements(
        src=x,
        indices=_dtypes.indices(indices),
        updates=updates,
        axis=axis,
        combine=combine,
        dst=out,
    )


def scatter_nd(
    x: Tensor,
    indices: Indices,
    updates: Tensor,
    *,
    combine: str | None = None,
    out: Tensor | None = None,
) -> Array:
    """x, with the updates where gather_nd would read. combine is as for scatter."""
    return _core.scatter_nd(
        src=x, indices=_dtypes.indices(indices), updates=updates, combine=combine, dst=out
    )


def nonzero(x: Tensor) -> tuple[Array, ...]:
    """As numpy.nonzero: an array of indices for each axis."""
    if isinstance(x, Value):
        found = _core.nonzero(src=x)
        return tuple(found[axis] for axis in range(x.ndim))
    _, count = _core.nonzero(src=x, count=np.empty((), INT64))
    indices = np.empty((len(shape_of(x)), int(count)), INT64)
    _core.nonzero(src=x, indices=indices, count=count)
    return tuple(indices)


def cumsum(x: Tensor, axis: int | None = None, *, out: Tensor | None = None) -> Array:
    """As numpy.cumsum. Integers and bools give int64."""
    if axis is None:
        x = _core.as_array(x).reshape(-1)
    is_widened = out is None and _core.dtype_of(x) not in FLOATS
    return _core.cumsum(src=x, axis=axis, dst=INT64 if is_widened else out)


def triu(x: Tensor, k: int = 0, *, out: Tensor | None = None) -> Array:
    """As numpy.triu: zeros below diagonal k of each matrix."""
    return _core.triangle(src=x, diagonal=k, dst=out)


def tril(x: Tensor, k: int = 0, *, out: Tensor | None = None) -> Array:
    """As numpy.tril: zeros above diagonal k of each matrix."""
    return _core.triangle(src=x, diagonal=k, lower=True, dst=out)


def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    *,
    score_threshold: float | None = None,
    most_per_class: int = 2**62,
) -> Array:
    """As ONNX's NonMaxSuppression: a row (image, class, box) for each box that is kept.

    boxes is (images, boxes, 4), of two opposite corners, and scores is (images, classes, boxes).
    """
    results: tuple[Array, Array] = _core.non_max_suppression(
        boxes=boxes,
        scores=scores,
        iou_threshold=iou_threshold,
        has_score_threshold=score_threshold is not None,
        score_threshold=score_threshold,
        most_per_class=most_per_class,
        selected=INT64,
        count=np.empty((), INT64),
    )
    return results[0][: results[1]]


def roi_align(
    x: Tensor,
    boxes: Tensor,
    images: Indices,
    output_size: Sizes,
    spatial_scale: float = 1,
    sampling_ratio: int = 0,
    aligned: bool = False,
    *,
    out: Tensor | None = None,
) -> Array:
    """As torchvision.ops.roi_align, with boxes (regions, 4) and the image of each given apart."""
    return _core.roi_align(
        src=x,
        regions=boxes,
        images=_dtypes.indices(images),
        size=output_size,
        scale=spatial_scale,
        samples=max(sampling_ratio, 0),
        half_pixel=aligned,
        dst=out,
    )
