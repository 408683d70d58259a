"""Functions of each element."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from kilnn import _core
from kilnn._core import dtype_of
from kilnn._dtypes import BOOL, FLOAT32, FLOATS, INT64, DType, common, needs_float64, promote
from kilnn._shapes import shape_of, shaped
from kilnn._types import Activation, Array, Function, Operand, Tensor

_PREDICATES = frozenset(
    {
        "not",
        "is_nan",
        "is_infinite",
        "and",
        "or",
        "xor",
        "equal",
        "not_equal",
        "less",
        "less_equal",
        "greater",
        "greater_equal",
    }
)


def unary(x: Operand, function: Function, *, out: Operand | None = None) -> Array:
    """Applies a function by name, such as "gelu", "erf" or ("leaky_relu", 0.1)."""
    is_predicate = out is None and isinstance(function, str) and function in _PREDICATES
    return _core.unary(src=x, function=function, dst=BOOL if is_predicate else out)


def unary_backward(
    grad: Tensor, x: Tensor, function: Function, *, out: Tensor | None = None
) -> Array:
    """The gradient of x, from that of unary(x, function), or of a fused activation of x."""
    is_clamp = (function[0] if isinstance(function, tuple) and function else function) == "clamp"
    return _core.unary_backward(
        src=x,
        dst_grad=grad,
        function=function,
        passes_at_alpha=is_clamp,
        passes_at_beta=is_clamp,
        src_grad=out,
    )


def _number(value: float, other: DType) -> Array:
    """A Python number takes the dtype of the array that it meets, as in NumPy."""
    dtype = other if other in FLOATS else np.result_type(other, value)
    if dtype == np.float64:
        raise needs_float64(f"{other} with {value}")
    array = np.asarray(value, dtype)
    if dtype not in FLOATS and array != value:
        raise OverflowError(f"{value} is out of bounds for {dtype}")
    return array


def _operands(a: Operand | float, b: Operand | float) -> tuple[Operand, Operand, DType]:
    if isinstance(a, int) and isinstance(b, int):
        a = _number(a, INT64)
    elif isinstance(a, int | float):
        a = _number(a, FLOAT32 if isinstance(b, int | float) else dtype_of(b))
    if isinstance(b, int | float):
        b = _number(b, dtype_of(a))
    return a, b, promote(dtype_of(a), dtype_of(b))


def binary(
    a: Operand | float,
    b: Operand | float,
    function: str,
    *,
    activation: Activation = None,
    out: Operand | None = None,
) -> Array:
    """Applies a function by name, such as "remainder" or "less", with NumPy's broadcasting."""
    a, b, dtype = _operands(a, b)
    if function == "divide" and dtype not in FLOATS:
        raise needs_float64(f"the quotient of {dtype}")
    if out is not None:
        return _core.binary(a=a, b=b, function=function, post=activation, dst=out)
    return _core.binary(
        a=a, b=b, function=function, post=activation, dst=BOOL if function in _PREDICATES else dtype
    )


class _Unary(Protocol):
    def __call__(self, x: Operand, *, out: Operand | None = None) -> Array: ...


class _Binary(Protocol):
    def __call__(
        self,
        a: Operand | float,
        b: Operand | float,
        *,
        activation: Activation = None,
        out: Operand | None = None,
    ) -> Array: ...


def _unary(name: str, formula: str) -> _Unary:
    def function(x: Operand, *, out: Operand | None = None) -> Array:
        return _core.unary(src=x, function=name, dst=out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{formula}, for each element."
    return function


def _binary(name: str) -> _Binary:
    def function(
        a: Operand | float,
        b: Operand | float,
        *,
        activation: Activation = None,
        out: Operand | None = None,
    ) -> Array:
        return binary(a, b, name, activation=activation, out=out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"As numpy.{name}, followed by the activation."
    return function


relu = _unary("relu", "max(x, 0)")
relu6 = _unary("relu6", "min(max(x, 0), 6)")
sigmoid = _unary("sigmoid", "1 / (1 + exp(-x))")
silu = _unary("silu", "x * sigmoid(x)")
hardswish = _unary("hardswish", "x * relu6(x + 3) / 6")
tanh = _unary("tanh", "tanh(x)")
exp = _unary("exp", "exp(x)")
log = _unary("log", "The natural logarithm")
sqrt = _unary("sqrt", "The square root")

add = _binary("add")
subtract = _binary("subtract")
multiply = _binary("multiply")
divide = _binary("divide")
minimum = _binary("minimum")
maximum = _binary("maximum")
power = _binary("power")


def gelu(x: Operand, approximate: str = "none", *, out: Operand | None = None) -> Array:
    """As torch.nn.functional.gelu; approximate is "none" or "tanh"."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate is {approximate!r}, but must be 'none' or 'tanh'")
    return _core.unary(src=x, function="gelu" if approximate == "none" else "gelu_tanh", dst=out)


def leaky_relu(x: Operand, negative_slope: float = 0.01, *, out: Operand | None = None) -> Array:
    """x where that is positive, and negative_slope * x elsewhere."""
    return _core.unary(src=x, function=("leaky_relu", negative_slope), dst=out)


def where(
    condition: Tensor, a: Operand | float, b: Operand | float, *, out: Operand | None = None
) -> Array:
    """As numpy.where: a where the condition holds, and b elsewhere."""
    a, b, dtype = _operands(a, b)
    return _core.select(condition=condition, a=a, b=b, dst=dtype if out is None else out)


def weighted_sum(
    arrays: Sequence[Operand], scales: Sequence[float] | None = None, *, out: Operand | None = None
) -> Array:
    """scales[0] * arrays[0] + scales[1] * arrays[1] + ..., in one pass. Scales default to 1."""
    return _core.weighted_sum(src=arrays, scales=scales, dst=common(arrays) if out is None else out)


def _slopes(weight: Tensor, x: Tensor) -> Array:
    slopes, rank = _core.as_array(weight), len(shape_of(x))
    return slopes.reshape(-1, *(1,) * (rank - 2)) if slopes.ndim == 1 and rank else slopes


def prelu(x: Tensor, weight: Tensor, *, out: Tensor | None = None) -> Array:
    """As torch.nn.functional.prelu: one slope, or one for each channel along axis 1."""
    return _core.prelu(src=x, weights=_slopes(weight, x), dst=out)


def prelu_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    *,
    out: tuple[Tensor | None, Tensor | None] = (None, None),
) -> tuple[Array, Array]:
    """The gradients of x and the weight, from that of prelu's result."""
    weight_grad = _core.as_array(shaped(shape_of(weight), weight, out[1]))
    x_grad, _ = _core.prelu_backward(
        src=x,
        weights=_slopes(weight, x),
        dst_grad=grad,
        src_grad=shaped(shape_of(x), x, out[0]),
        weights_grad=_slopes(weight_grad, x),
    )
    return x_grad, weight_grad
