"""Normalisation and its gradients."""

from typing import TypeAlias

from kilnn import _core
from kilnn._dtypes import FLOAT32
from kilnn._shapes import shape_of
from kilnn._types import Activation, Array, Operand, Sizes, Tensor

Gradients: TypeAlias = tuple[Array, Array | None, Array | None]
GradientsOut: TypeAlias = tuple[Tensor | None, Tensor | None, Tensor | None]


def _inner_axes(x: Operand, normalized_shape: Sizes) -> int:
    inner = (normalized_shape,) if isinstance(normalized_shape, int) else tuple(normalized_shape)
    last = shape_of(x)[-len(inner) :]
    is_open = len(last) == len(inner) and not all(isinstance(size, int) for size in last)
    if not inner or (last != inner and not is_open):  # a graph may not know its sizes yet
        raise ValueError(f"normalized_shape is {inner}, but x has shape {shape_of(x)}")
    return len(inner)


def batch_norm(
    x: Operand,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    activation: Activation = None,
    out: Operand | None = None,
) -> Array:
    """As torch.nn.functional.batch_norm. Training updates the running statistics in place."""
    updates = training and momentum != 0
    result: Array = _core.norm(
        kind="batch",
        src=x,
        scale=weight,
        shift=bias,
        epsilon=eps,
        uses_given_statistics=not training,
        given_mean=None if training else running_mean,
        given_variance=None if training else running_var,
        running_mean=running_mean if updates else None,
        running_variance=running_var if updates else None,
        momentum=momentum if updates and running_mean is not None else None,
        post=activation,
        dst=out,
    )[0]
    return result


def instance_norm(
    x: Operand,
    *,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    activation: Activation = None,
    out: Operand | None = None,
) -> Array:
    """As torch.nn.functional.instance_norm, without running statistics."""
    result: Array = _core.norm(
        kind="instance", src=x, scale=weight, shift=bias, epsilon=eps, post=activation, dst=out
    )[0]
    return result


def group_norm(
    x: Operand,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    activation: Activation = None,
    out: Operand | None = None,
) -> Array:
    """As torch.nn.functional.group_norm."""
    result: Array = _core.norm(
        kind="group",
        groups=num_groups,
        src=x,
        scale=weight,
        shift=bias,
        epsilon=eps,
        post=activation,
        dst=out,
    )[0]
    return result


def layer_norm(
    x: Operand,
    normalized_shape: Sizes,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    activation: Activation = None,
    out: Operand | None = None,
) -> Array:
    """As torch.nn.functional.layer_norm."""
    result: Array = _core.norm(
        kind="layer",
        inner_axes=_inner_axes(x, normalized_shape),
        src=x,
        scale=weight,
        shift=bias,
        epsilon=eps,
        post=activation,
        dst=out,
    )[0]
    return result


def rms_norm(
    x: Operand,
    normalized_shape: Sizes,
    weight: Tensor | None = None,
    eps: float = 2.0**-23,
    *,
    activation: Activation = None,
    out: Operand | None = None,
) -> Array:
    """As torch.nn.functional.rms_norm. The default eps is float32's."""
    result: Array = _core.norm(
        kind="rms",
        inner_axes=_inner_axes(x, normalized_shape),
        src=x,
        scale=weight,
        epsilon=eps,
        post=activation,
        dst=out,
    )[0]
    return result


def _backward(
    grad: Tensor, x: Tensor, weight: Tensor | None, out: GradientsOut, **options: object
) -> Gradients:
    """Finds the statistics again, so that the caller need keep nothing but x."""
    is_centered = options["kind"] != "rms"
    _, mean, inverse_deviation, _, _ = _core.norm(
        src=x, mean=FLOAT32 if is_centered else None, inverse_deviation=FLOAT32, **options
    )
    wanted = (True, weight is not None, weight is not None and is_centered)
    x_grad, weight_grad, bias_grad = (
        default if given is None else given for given, default in zip(out, wanted, strict=True)
    )
    gradients: Gradients = _core.norm_backward(
        src=x,
        dst_grad=grad,
        scale=weight,
        mean=mean,
        inverse_deviation=inverse_deviation,
        src_grad=x_grad,
        scale_grad=weight_grad,
        shift_grad=bias_grad,
        **options,
    )
    return gradients


def batch_norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None = None,
    eps: float = 1e-5,
    *,
    out: GradientsOut = (None, None, None),
) -> Gradients:
    """The gradients of x, the weight and the bias, for batch_norm in training.

    Here and for the other norms, the last two are None if there is no weight.
    """
    return _backward(grad, x, weight, out, kind="batch", epsilon=eps)


def instance_norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None = None,
    eps: float = 1e-5,
    *,
    out: GradientsOut = (None, None, None),
) -> Gradients:
    """The gradients of x, the weight and the bias, from that of instance_norm's result."""
    return _backward(grad, x, weight, out, kind="instance", epsilon=eps)


def group_norm_backward(
    grad: Tensor,
    x: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    eps: float = 1e-5,
    *,
    out: GradientsOut = (None, None, None),
) -> Gradients:
    """The gradients of x, the weight and the bias, from that of group_norm's result."""
    return _backward(grad, x, weight, out, kind="group", groups=num_groups, epsilon=eps)


def layer_norm_backward(
    grad: Tensor,
    x: Tensor,
    normalized_shape: Sizes,
    weight: Tensor | None = None,
    eps: float = 1e-5,
    *,
    out: GradientsOut = (None, None, None),
) -> Gradients:
    """The gradients of x, the weight and the bias, from that of layer_norm's result."""
    axes = _inner_axes(x, normalized_shape)
    return _backward(grad, x, weight, out, kind="layer", inner_axes=axes, epsilon=eps)


def rms_norm_backward(
    grad: Tensor,
    x: Tensor,
    normalized_shape: Sizes,
    weight: Tensor | None = None,
    eps: float = 2.0**-23,
    *,
    out: tuple[Tensor | None, Tensor | None] = (None, None),
) -> tuple[Array, Array | None]:
    """The gradients of x and the weight, from that of rms_norm's result."""
    axes = _inner_axes(x, normalized_shape)
    return _backward(grad, x, weight, (*out, None), kind="rms", inner_axes=axes, epsilon=eps)[:2]


def local_response_norm(
    x: Tensor,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    out: Tensor | None = None,
) -> Array:
    """As torch.nn.functional.local_response_norm."""
    return _core.lrn(src=x, size=size, alpha=alpha, beta=beta, k=k, extra="before", dst=out)


def local_response_norm_backward(
    grad: Tensor,
    x: Tensor,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    out: Tensor | None = None,
) -> Array:
    """The gradient of x, from that of local_response_norm's result."""
    return _core.lrn_backward(
        src=x, dst_grad=grad, size=size, alpha=alpha, beta=beta, k=k, extra="before", src_grad=out
    )
