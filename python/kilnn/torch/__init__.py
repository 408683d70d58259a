"""Runs an unchanged PyTorch model's CPU operators on kilnn.

    import kilnn.torch
    kilnn.torch.enable()

Results have PyTorch's strides, no weights are cached, and the threads are PyTorch's own.
"""

import warnings
from collections.abc import Callable

import torch

from kilnn.torch import (
    _activations,
    _attention,
    _conv,
    _norms,
    _pool,
    _products,
    _resample,
    _softmax,
)
from kilnn.torch._host import Kernel

__all__ = ["disable", "enable", "is_enabled", "stats"]

_KERNELS: dict[str, Kernel] = {
    name: kernel
    for module in (_conv, _products, _attention, _pool, _resample, _norms, _softmax, _activations)
    for name, kernel in module.KERNELS.items()
}
_CPU = torch.DispatchKeySet(torch.DispatchKey.CPU)
_counts = {name: {"kilnn": 0, "torch": 0} for name in _KERNELS}
_library: torch.library.Library | None = None


def _with_way_back(name: str) -> Callable[..., object]:
    ours, counts = _KERNELS[name], _counts[name]
    theirs = torch.library.get_kernel(f"aten::{name}", "CPU").call_boxed

    def kernel(*args: object, **kwargs: object) -> object:
        # A refused call has written nothing, and PyTorch then runs it or raises its own error.
        try:
            result = ours(*args, **kwargs)
        except (ValueError, TypeError):
            result = None
        if result is None:
            counts["torch"] += 1
            return theirs(_CPU, *args, **kwargs)
        counts["kilnn"] += 1
        return result

    return kernel


def enable() -> None:
    """Routes operators through kilnn, in every thread, and starts stats() from zero.

    If they already are, it does nothing.
    """
    global _library
    if _library is not None:
        return
    library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, counts in _counts.items():
            counts.update(kilnn=0, torch=0)
            library.impl(name, _with_way_back(name), "CPU")  # type: ignore[no-untyped-call]
    _library = library


def disable() -> None:
    """Gives every operator back to PyTorch. No other thread may be running one."""
    global _library
    if _library is not None:
        _library._destroy()  # type: ignore[no-untyped-call]
        _library = None


def is_enabled() -> bool:
    """Whether enable() is in effect."""
    return _library is not None


def stats() -> dict[str, dict[str, int]]:
    """{operator: {"kilnn": calls, "torch": calls}} for each routed operator, since enable()."""
    return {name: dict(counts) for name, counts in _counts.items()}
