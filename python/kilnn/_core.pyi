from typing import Any, Protocol, TypeAlias, TypeVar, final

import numpy as np

from kilnn._runtime import Info
from kilnn._types import Array, Sizes

@final
class Packed:
    """A copy of weights in the form that one operation reads fastest."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def nbytes(self) -> int: ...

_Result_co = TypeVar("_Result_co", covariant=True)

class _Operation(Protocol[_Result_co]):
    def __call__(self, host: object = ..., /, **fields: object) -> _Result_co: ...

def info() -> Info: ...
def set_threads(threads: int, /) -> None: ...
def as_array(tensor: object, /) -> Array: ...
def dtype_of(operand: object, /) -> np.dtype[Any]: ...
def empty(shape: Sizes, like: object, dtype: np.dtype[Any] | None, /) -> Array: ...
def host(exchange: object, parallel_for: int, get_threads: int, /) -> object: ...

_Signatures: TypeAlias = list[tuple[bytes, np.dtype[Any] | None, tuple[int | str, ...] | None]]

def model_load(path: bytes, /) -> object: ...
def model_parse(file: bytes | bytearray | memoryview, /) -> object: ...
def model_signatures(model: object, /) -> tuple[_Signatures, _Signatures]: ...
def session(model: object, threads: int | None, /) -> object: ...
def session_run(session: object, feeds: tuple[tuple[bytes, Array], ...], /) -> list[Array]: ...
def graph() -> object: ...
def graph_terminal(
    graph: object, name: str, dtype: np.dtype[Any], shape: tuple[object, ...], value: int = ..., /
) -> int: ...
def graph_constant(graph: object, array: Array, /) -> int: ...
def graph_convert(
    graph: object, src: int, scale: int, zero_point: int, dtype: np.dtype[Any] = ..., /
) -> int: ...
def graph_view(graph: object, kind: str, src: int, numbers: Sizes, /) -> int: ...
def graph_add(
    graph: object,
    operation: str,
    settings: dict[str, Any],
    inputs: tuple[int, ...],
    rank: int,
    outputs: int,
    /,
) -> tuple[int, int, int]: ...
def graph_shape(graph: object, value: int, /) -> tuple[int, ...] | None: ...
def graph_compile(graph: object, /) -> object: ...
def takes_operand(function: object, /) -> bool: ...
def set_tracer(value_type: type, record: object, dtype_of: object, /) -> None: ...

cumsum: _Operation[Array]
gather_elements: _Operation[Array]
gather_nd: _Operation[Array]
roi_align: _Operation[Array]
scatter_elements: _Operation[Array]
scatter_nd: _Operation[Array]
triangle: _Operation[Array]
non_max_suppression: _Operation[Any]
nonzero: _Operation[Any]
top_k: _Operation[Any]
binary: _Operation[Array]
concat: _Operation[Array]
conv: _Operation[Array]
conv_backward_src: _Operation[Array]
fill: _Operation[Array]
gather: _Operation[Array]
linear: _Operation[Array]
lrn: _Operation[Array]
lrn_backward: _Operation[Array]
matmul: _Operation[Array]
pad: _Operation[Array]
pool_backward: _Operation[Array]
prelu: _Operation[Array]
reduce: _Operation[Array]
reorder: _Operation[Array]
resample: _Operation[Array]
resample_backward: _Operation[Array]
select: _Operation[Array]
sequence_mask: _Operation[Array]
shuffle: _Operation[Array]
shuffle_backward: _Operation[Array]
softmax: _Operation[Array]
softmax_backward: _Operation[Array]
weighted_sum: _Operation[Array]
unary: _Operation[Array]
unary_backward: _Operation[Array]
attention: _Operation[Any]
conv_backward_weights: _Operation[Any]
linear_backward: _Operation[Any]
norm: _Operation[Any]
norm_backward: _Operation[Any]
pool: _Operation[Any]
prelu_backward: _Operation[Any]
rnn: _Operation[Any]
rnn_backward: _Operation[Any]
conv_packed: _Operation[Packed]
conv_backward_src_packed: _Operation[Packed]
linear_packed: _Operation[Packed]
matmul_packed: _Operation[Packed]
rnn_matrix_packed: _Operation[Packed]
