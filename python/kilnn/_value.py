"""The tensors that flow through a graph."""

import operator
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, NoReturn, SupportsIndex, TypeAlias, final

from kilnn import _core
from kilnn._dtypes import DType
from kilnn._elementwise import binary, unary
from kilnn._products import matmul

Shape: TypeAlias = tuple[int | str, ...]
Index: TypeAlias = SupportsIndex | slice | EllipsisType | None
_SAME_SIZE, _FAR = -2, 2**62


def _operator(function: str, swaps: bool = False) -> Callable[[Any, Any], Any]:
    return lambda a, b: binary(b, a, function) if swaps else binary(a, b, function)


def _listed(arguments: tuple[Any, ...]) -> Sequence[Any]:
    """As in NumPy, the numbers come one by one or as a sequence."""
    is_sequence = len(arguments) == 1 and isinstance(arguments[0], Sequence)
    return arguments[0] if is_sequence and not isinstance(arguments[0], str) else arguments


@final
class Value:
    """A tensor in a Graph. Given one, an array function adds to that graph and returns another.

    It has NumPy's operators, slices and the methods below, but no data. In its shape, a size that
    is known only in a run is a string.
    """

    __slots__ = ("_graph", "_id", "dtype", "shape")
    __array_ufunc__ = None  # so that array + value comes here

    def __init__(self, graph: object, number: int, dtype: DType, rank: int) -> None:
        self._graph, self._id, self.dtype = graph, number, dtype
        known = _core.graph_shape(graph, number)
        self.shape: Shape = ("?",) * rank if known is None else known

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _view(self, kind: str, numbers: Sequence[int], rank: int) -> "Value":
        number = _core.graph_view(self._graph, kind, self._id, numbers)
        return Value(self._graph, number, self.dtype, rank)

    def reshape(self, *shape: int | Sequence[int | None] | None) -> "Value":
        """As in NumPy, and None keeps the size that the same axis has."""
        sizes = _listed(shape)
        if any(isinstance(size, str) or (size is not None and size < -1) for size in sizes):
            raise ValueError(
                f"reshape: the shape is {sizes}, but must have sizes, -1, or None to keep a size"
            )
        return self._view("reshape", [_SAME_SIZE if s is None else s for s in sizes], len(sizes))

    def transpose(self, *axes: int | Sequence[int]) -> "Value":
        """As in NumPy: by default the axes are reversed."""
        return self._view("transpose", _listed(axes), self.ndim)

    def swapaxes(self, first: int, second: int) -> "Value":
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.transpose(axes)

    def __getitem__(self, key: Index | tuple[Index, ...]) -> "Value":
        """Integers, slices, None and an ellipsis. For arrays of indices there is take."""
        items = key if isinstance(key, tuple) else (key,)
        spare = self.ndim - sum(item is not None and item is not ... for item in items)
        if spare < 0 or sum(item is ... for item in items) > 1:
            raise IndexError(f"{key} does not fit {self.ndim} axes")
        result, axis = self, 0
        for item in items:
            if item is ...:
                axis += spare
            elif item is None:
                result = result._with_last(axis, adds=True)
                axis += 1
            elif isinstance(item, slice):
                result = result._slice(axis, item)
                axis += 1
            else:
                result = result._pick(axis, operator.index(item))
        return result

    def _slice(self, axis: int, part: slice) -> "Value":
        if part == slice(None):
            return self
        step = 1 if part.step is None else part.step
        first, last = (0, _FAR) if step > 0 else (_FAR, -_FAR)
        start = first if part.start is None else part.start
        stop = last if part.stop is None else part.stop
        return self._view("slice", (axis, start, stop, step), self.ndim)

    def _pick(self, axis: int, index: int) -> "Value":
        size = self.shape[axis]
        if isinstance(size, int) and not -size <= index < size:
            raise IndexError(f"index {index} is out of bounds for a size of {size}")
        return self._slice(axis, slice(index, index + 1 or None))._with_last(axis, adds=False)

    def _with_last(self, axis: int, adds: bool) -> "Value":
        """Adds or drops an axis of size 1, as the last, where a reshape needs no other size."""
        if adds:
            longer = self.reshape(*[None] * self.ndim, 1)
            return longer.transpose(*range(axis), self.ndim, *range(axis, self.ndim))
        moved = self.transpose(*range(axis), *range(axis + 1, self.ndim), axis)
        return moved.reshape([None] * (self.ndim - 1))

    __add__, __radd__ = _operator("add"), _operator("add", swaps=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swaps=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swaps=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swaps=True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", swaps=True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", swaps=True)
    __pow__, __rpow__ = _operator("power"), _operator("power", swaps=True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")

    def __neg__(self) -> Any:  # noqa: ANN401
        return unary(self, "negate")

    def __abs__(self) -> Any:  # noqa: ANN401
        return unary(self, "abs")

    def __matmul__(self, other: Any) -> Any:  # noqa: ANN401
        return matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:  # noqa: ANN401
        return matmul(other, self)

    def __dlpack__(self, *_: object, **__: object) -> NoReturn:
        raise RuntimeError("a graph's value has no data, which this needs: run the compiled model")

    __array__ = __bool__ = __iter__ = __dlpack__

    def __repr__(self) -> str:
        return f"<kilnn.Value {self.dtype} {self.shape}>"
