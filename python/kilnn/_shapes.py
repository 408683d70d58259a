"""Outputs whose shapes the caller states."""

from kilnn import _core
from kilnn._core import Packed
from kilnn._dtypes import DType
from kilnn._types import Operand, Sizes, Weights


def shape_of(operand: Weights) -> tuple[int, ...]:
    if isinstance(operand, Packed):
        return operand.shape
    return _core.as_array(operand[0] if isinstance(operand, tuple) and operand else operand).shape


def shaped(shape: Sizes, like: Weights, out: Operand | None, dtype: DType | None = None) -> Operand:
    """out, which must have the shape, or else a new array in like's order and by default dtype."""
    if out is None:
        return _core.empty(shape, like, dtype)
    if shape_of(out) != ((shape,) if isinstance(shape, int) else tuple(shape)):
        raise ValueError(f"out has shape {shape_of(out)}, but must have shape {shape}")
    return out
