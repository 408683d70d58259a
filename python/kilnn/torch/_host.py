"""What the kernels share: PyTorch's threads, and its rules for types and memory formats."""

import ctypes
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TypeAlias

import torch
from torch import Tensor

from kilnn import _core

if not hasattr(Tensor, "__dlpack_c_exchange_api__"):
    raise ImportError(f"kilnn.torch needs PyTorch 2.10 or later, but this is {torch.__version__}")

# Takes an aten operator's arguments. It returns None for those that are left to PyTorch, which
# include the ones that kilnn would take but PyTorch refuses.
Kernel: TypeAlias = Callable[..., object]
Maker: TypeAlias = Callable[[tuple[int, ...]], Tensor]
Gradients: TypeAlias = tuple[Tensor | None, Tensor | None, Tensor | None]


def _address(function: str) -> int:
    """Of a function of PyTorch's stable C ABI, in the libraries that torch._C has loaded."""
    return ctypes.cast(ctypes.CDLL(torch._C.__file__)[function], ctypes.c_void_p).value or 0


HOST = _core.host(
    Tensor.__dlpack_c_exchange_api__,
    _address("torch_parallel_for"),
    _address("torch_get_num_threads"),
)
FLOATS = frozenset({torch.float32, torch.bfloat16, torch.float16})
CONTIGUOUS = torch.contiguous_format
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}

# What PyTorch's compiler allocates with. It skips the dispatcher, which is most of torch.empty.
_empty_strided: Callable[[tuple[int, ...], tuple[int, ...], torch.dtype], Tensor] = (
    torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined]
)


def _maker(dtype: torch.dtype, form: torch.memory_format) -> Maker:
    @lru_cache(maxsize=1024)
    def arguments(shape: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...], torch.dtype]:
        return tuple(shape), torch.empty(shape, device="meta", memory_format=form).stride(), dtype

    return lambda shape: _empty_strided(*arguments(shape))


# MAKERS[dtype, memory format](shape) is a new tensor.
MAKERS: dict[tuple[torch.dtype, torch.memory_format], Maker] = {
    (dtype, form): _maker(dtype, form)
    for dtype in (*FLOATS, torch.int64)
    for form in (CONTIGUOUS, *CHANNELS_LAST.values())
}


def takes(x: Tensor, *others: Tensor | None) -> bool:
    """Whether x has elements, of a floating-point type that the others share."""
    dtype = x.dtype
    for other in others:
        if other is not None and other.dtype is not dtype:
            return False
    return dtype in FLOATS and x.numel() > 0


@lru_cache(maxsize=1024)
def format_of(shape: Sequence[int], strides: Sequence[int]) -> torch.memory_format:
    """ATen's suggest_memory_format: channels-last if the strides grow in that order."""
    rank, least = len(shape), 0
    if rank not in CHANNELS_LAST or strides[1] == 0:
        return CONTIGUOUS
    for axis in (1, *range(rank - 1, 1, -1), 0):
        if strides[axis] < least or (axis == 0 and least == strides[1]):
            return CONTIGUOUS
        least = strides[axis] * shape[axis]
    return CHANNELS_LAST[rank]


def suggested_format(x: Tensor) -> torch.memory_format:
    return format_of(x.shape, x.stride())


def per_axis(values: Sequence[int] | int) -> Sequence[int] | int:
    """For ATen a list of one value stands for every axis, as an int does for kilnn."""
    return values if isinstance(values, int) or len(values) != 1 else values[0]
