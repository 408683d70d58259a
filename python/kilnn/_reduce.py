"""Reductions, with NumPy's axes and defaults, and softmax."""

from kilnn import _core
from kilnn._core import dtype_of
from kilnn._dtypes import FLOATS, INT32, INT64, DType, needs_float64
from kilnn._types import Activation, Array, Operand, Sizes, Tensor


def _reduce(
    kind: str, x: Tensor, axis: Sizes | None, keepdims: bool, out: object, p: float | None = None
) -> Array:
    return _core.reduce(
        kind=kind, src=x, axes=axis, exact_axes=axis is not None, keep_axes=keepdims, p=p, dst=out
    )


def _total(kind: str, x: Tensor, axis: Sizes | None, keepdims: bool, out: Tensor | None) -> Array:
    dtype = dtype_of(x)
    if dtype in FLOATS:
        return _reduce(kind, x, axis, keepdims, dtype if out is None else out)
    if out is None and dtype.kind != "b" and dtype.itemsize < INT32.itemsize:
        x = _core.reorder(src=x, dst=INT32)  # the library would reduce these in float32
    return _reduce(kind, x, axis, keepdims, INT64 if out is None else out)


def _float_dtype(name: str, x: Tensor) -> DType:
    dtype = dtype_of(x)
    if dtype not in FLOATS:
        raise needs_float64(f"the {name} of {dtype}")
    return dtype


def sum(
    x: Tensor, axis: Sizes | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Array:
    """As numpy.sum. Integers and bools give int64."""
    return _total("sum", x, axis, keepdims, out)


def prod(
    x: Tensor, axis: Sizes | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Array:
    """As numpy.prod. Integers and bools give int64."""
    return _total("product", x, axis, keepdims, out)


def mean(
    x: Tensor, axis: Sizes | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Array:
    """As numpy.mean, of floats."""
    return _reduce("mean", x, axis, keepdims, _float_dtype("mean", x) if out is None else out)


def min(
    x: Tensor, axis: Sizes | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Array:
    """As numpy.min: a NaN is passed on, and the minimum of nothing is a ValueError."""
    return _reduce("min", x, axis, keepdims, out)


def max(
    x: Tensor, axis: Sizes | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Array:
    """As numpy.max: a NaN is passed on, and the maximum of nothing is a ValueError."""
    return _reduce("max", x, axis, keepdims, out)


def argmin(
    x: Tensor, axis: int | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Array:
    """As numpy.argmin."""
    return _reduce("argmin", x, axis, keepdims, INT64 if out is None else out)


def argmax(
    x: Tensor, axis: int | None = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Array:
    """As numpy.argmax."""
    return _reduce("argmax", x, axis, keepdims, INT64 if out is None else out)


def vector_norm(
    x: Tensor,
    axis: Sizes | None = None,
    *,
    ord: float = 2,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Array:
    """As numpy.linalg.vector_norm, of floats. ord is above 0, and may be infinite."""
    return _reduce("norm", x, axis, keepdims, _float_dtype("norm", x) if out is None else out, ord)


def softmax(
    x: Operand, axis: int = -1, *, activation: Activation = None, out: Operand | None = None
) -> Array:
    """exp(x) / sum(exp(x)) along the axis, without overflow."""
    return _core.softmax(src=x, axis=axis, post=activation, dst=out)


def log_softmax(
    x: Operand, axis: int = -1, *, activation: Activation = None, out: Operand | None = None
) -> Array:
    """x - log(sum(exp(x))) along the axis, without overflow."""
    return _core.softmax(src=x, axis=axis, log=True, post=activation, dst=out)


def softmax_backward(
    grad: Tensor, y: Tensor, axis: int = -1, *, out: Tensor | None = None
) -> Array:
    """The gradient of x, from softmax's result y and its gradient."""
    return _core.softmax_backward(dst=y, dst_grad=grad, axis=axis, src_grad=out)


def log_softmax_backward(
    grad: Tensor, y: Tensor, axis: int = -1, *, out: Tensor | None = None
) -> Array:
    """The gradient of x, from log_softmax's result y and its gradient."""
    return _core.softmax_backward(dst=y, dst_grad=grad, axis=axis, log=True, src_grad=out)
