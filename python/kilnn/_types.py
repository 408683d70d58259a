"""What the functions take."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kilnn._core import Packed


class SupportsDLPack(Protocol):
    """A tensor of PyTorch, JAX or another library, in the CPU's memory."""

    def __dlpack__(self) -> Any: ...  # noqa: ANN401


Array: TypeAlias = NDArray[Any]
Tensor: TypeAlias = Array | np.generic | SupportsDLPack
Parameter: TypeAlias = Tensor | float | None
# A tuple (q, scale) or (q, scale, zero_point) stands for (q - zero_point) * scale.
Operand: TypeAlias = Tensor | tuple[Tensor, Parameter] | tuple[Tensor, Parameter, Parameter]
Weights: TypeAlias = Operand | Packed
ResultType: TypeAlias = (
    DTypeLike | tuple[DTypeLike, Parameter] | tuple[DTypeLike, Parameter, Parameter]
)
Sizes: TypeAlias = int | Sequence[int]
Padding: TypeAlias = Sizes | str
Indices: TypeAlias = Tensor | int | Sequence[Any]
# "relu", ("leaky_relu", 0.1), ("clamp", 0, 6) or ("add", skip).
Function: TypeAlias = str | tuple[str] | tuple[str, Operand | float] | tuple[str, float, float]
Activation: TypeAlias = Function | list[Function] | None
