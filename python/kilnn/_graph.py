"""Building a network from the array functions."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike

from kilnn import _core, _recording
from kilnn._model import Model
from kilnn._types import Tensor
from kilnn._value import Value

_core.set_tracer(Value, _recording.record, _recording.dtype_of)


class Graph:
    """A network being built: declare its inputs, call the array functions on them, and compile.

    Arrays that meet its values are copied in as constants. One thread at a time may use a graph.
    """

    def __init__(self) -> None:
        self._handle = _core.graph()

    def input(self, name: str, shape: Sequence[int | str], dtype: DTypeLike = np.float32) -> Value:
        """A size that may change from run to run is a string, such as "batch"."""
        dtype, shape = np.dtype(dtype), tuple(shape)
        if any(size is None or size == -1 for size in shape):
            raise ValueError(f'input: the shape is {shape}, but a free size is a name, such as "n"')
        value = Value(
            self._handle, _core.graph_terminal(self._handle, name, dtype, shape), dtype, 0
        )
        value.shape = shape
        return value

    def compile(self, outputs: Mapping[str, Tensor], threads: int | None = None) -> Model:
        """The model that computes these values, under these names. The graph ends here."""
        values = {name: _recording.value_in(self._handle, v) for name, v in outputs.items()}
        for name, value in values.items():
            _core.graph_terminal(self._handle, name, value.dtype, value.shape, value._id)
        return Model._of(_core.graph_compile(self._handle), threads)
