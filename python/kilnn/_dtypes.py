"""The dtypes of results."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from kilnn._core import dtype_of
from kilnn._types import Activation, Indices, Operand, ResultType, Weights

DType: TypeAlias = np.dtype[Any]

BOOL, INT32, INT64, FLOAT32 = map(np.dtype, (np.bool_, np.int32, np.int64, np.float32))
FLOATS = frozenset({FLOAT32, np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)})


def target(dtype: ResultType | None, out: Operand | None) -> object:
    """What the extension is told of an output: the array, the dtype of a new one, or None."""
    if dtype is None:
        return out
    if out is not None:
        raise TypeError("dtype and out are both given: pass one of them")
    if isinstance(dtype, tuple):
        return (np.dtype(dtype[0]), *dtype[1:])
    return np.dtype(dtype)


def product_dtype(x: Operand, w: Weights, bias: Operand | None, activation: Activation) -> DType:
    """Sums of integers stay exact unless a scale, the bias or the activation makes fractions."""
    first, second = dtype_of(x), dtype_of(w)
    if first in FLOATS:
        is_quantized = isinstance(w, tuple) or getattr(w, "dtype", second) != second
        return first if second is first or is_quantized else FLOAT32
    is_whole = second not in FLOATS and (bias is None or dtype_of(bias) not in FLOATS)
    return INT32 if is_whole and (activation is None or activation == "relu") else FLOAT32


def promote(first: DType, second: DType) -> DType:
    """NumPy's common dtype, which must not be float64."""
    if first is second:
        return first
    if first in FLOATS and second in FLOATS:
        return FLOAT32
    if {first, second} & FLOATS and {first, second} & {INT32, INT64}:
        raise needs_float64(f"{first} with {second}")
    return np.promote_types(first, second)


def common(arrays: Sequence[Operand]) -> DType | None:
    """None for no arrays, which the library reports."""
    return reduce(promote, map(dtype_of, arrays)) if len(arrays) else None


def needs_float64(what: str) -> TypeError:
    return TypeError(
        f"{what} needs float64, which kilnn does not compute in: "
        "pass float32, as from .astype(numpy.float32)"
    )


def indices(values: Indices) -> object:
    """Python's integers have no precision to lose, so these may be lists."""
    if not isinstance(values, int | list | tuple | range):
        return values
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(
            f"indices and lengths have dtype {array.dtype}: pass integers that fit int64"
        )
    return array if array.size else array.astype(INT64)
