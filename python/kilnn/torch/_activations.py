"""Activation functions, in place too, and their gradients."""

from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

from kilnn import _core
from kilnn._types import Function
from kilnn.torch._host import CONTIGUOUS, HOST, MAKERS, Kernel, takes

# From an operator's arguments after its tensors to kilnn's function, or None if it has none.
Translation: TypeAlias = Callable[..., Function | None]


def _new_like(x: Tensor) -> Tensor:
    """With the strides that a TensorIterator gives, which tidies those of axes of size 1."""
    if x.is_contiguous():
        return MAKERS[x.dtype, CONTIGUOUS](x.shape)
    if x.is_contiguous(memory_format=torch.channels_last):
        return MAKERS[x.dtype, torch.channels_last](x.shape)
    return torch.empty_like(x)


def _forward(translate: Translation, in_place: bool) -> Kernel:
    def kernel(x: Tensor, *options: object, **named: object) -> object:
        function = translate(*options, **named)
        if function is None or not takes(x):
            return None
        return _core.unary(HOST, src=x, function=function, dst=x if in_place else _new_like(x))

    return kernel


def _gradient(grad: Tensor, saved: Tensor, function: Function | None, is_result: bool) -> object:
    """Where the layouts differ, which one the result has is left to PyTorch."""
    if function is None or not takes(saved, grad):
        return None
    if grad.stride() != saved.stride() and not (grad.is_contiguous() and saved.is_contiguous()):
        return None
    src, dst = (None, saved) if is_result else (saved, None)
    return _core.unary_backward(
        HOST, dst_grad=grad, src=src, dst=dst, function=function, src_grad=_new_like(saved)
    )


def _backward(translate: Translation, is_result: bool = False) -> Kernel:
    def kernel(grad: Tensor, saved: Tensor, *options: object, **named: object) -> object:
        return _gradient(grad, saved, translate(*options, **named), is_result)

    return kernel


def _plain(name: str) -> Translation:
    return lambda: name


def _hardtanh(low: float = -1, high: float = 1) -> Function:
    return ("hardtanh", low, high)


def _leaky_relu(slope: float = 0.01) -> Function:
    return ("leaky_relu", slope)


def _gelu(*, approximate: str = "none") -> Function | None:
    return {"none": "gelu", "tanh": "gelu_tanh"}.get(approximate)


def _elu(alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Function | None:
    if input_scale != 1:
        return None
    return ("elu", alpha) if scale == 1 else ("selu", alpha, scale)


def _softplus(beta: float = 1, threshold: float = 20) -> Function | None:
    """From 20 on, PyTorch's change to a straight line makes no difference in float32."""
    return ("softplus", beta) if threshold >= 20 else None


def _leaky_relu_backward(grad: Tensor, saved: Tensor, slope: float, is_result: bool) -> object:
    return _gradient(grad, saved, _leaky_relu(slope), is_result)


def _elu_backward(
    grad: Tensor, alpha: float, scale: float, input_scale: float, is_result: bool, saved: Tensor
) -> object:
    return _gradient(grad, saved, _elu(alpha, scale, input_scale), is_result)


_FROM_INPUT: dict[str, Translation] = {"hardtanh": _hardtanh, "gelu": _gelu}
_FROM_INPUT |= {name: _plain(name) for name in ("silu", "mish", "hardswish", "hardsigmoid")}
_FROM_RESULT: dict[str, Translation] = {name: _plain(name) for name in ("sigmoid", "tanh")}
_FORWARD = _FROM_INPUT | _FROM_RESULT
_FORWARD.update(relu=_plain("relu"), leaky_relu=_leaky_relu, elu=_elu)

KERNELS: dict[str, Kernel] = {
    **{name: _forward(translate, False) for name, translate in _FORWARD.items()},
    **{f"{name}_": _forward(translate, True) for name, translate in _FORWARD.items()},
    **{f"{name}_backward": _backward(translate) for name, translate in _FROM_INPUT.items()},
    **{f"{name}_backward": _backward(translate, True) for name, translate in _FROM_RESULT.items()},
    "softplus": _forward(_softplus, False),
    "softplus_backward": _backward(_softplus),
    "threshold_backward": _backward(lambda threshold: "relu" if threshold == 0 else None),
    "leaky_relu_backward": _leaky_relu_backward,
    "elu_backward": _elu_backward,
}
