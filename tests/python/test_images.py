"""Pooling, interpolation and norms against float64 PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import (
    arrays,
    assert_close,
    assert_gradients,
    assert_same,
    double,
    floats,
    per_axis,
    random,
)

import kilnn

ranks = st.integers(1, 3)


def images(rank, dtype, channels=3):
    return per_axis(rank, 5, 8).flatmap(lambda size: arrays((2, channels, *size), dtype))


@st.composite
def windows(draw, rank):
    kernel = draw(per_axis(rank, 1, 3))
    return kernel, {
        "stride": draw(st.none() | per_axis(rank, 1, 3)),
        "padding": tuple(draw(st.integers(0, k // 2)) for k in kernel),
        "ceil_mode": draw(st.booleans()),
    }


@given(st.data(), ranks, st.integers(1, 2), floats)
def test_max_pool(data, rank, dilation, dtype):
    x, (kernel, options) = data.draw(images(rank, dtype)), data.draw(windows(rank))
    options["dilation"] = dilation
    source = double(x, grad=True)
    expected, places = getattr(F, f"max_pool{rank}d")(
        source, kernel, return_indices=True, **options
    )
    assert_close(kilnn.max_pool(x, kernel, **options), expected, dtype)
    y, indices = kilnn.max_pool(x, kernel, return_indices=True, **options)
    assert_same(indices, places.numpy())
    x_grad = kilnn.max_pool_backward(y, indices, x.shape, kernel, **options)
    assert_gradients([x_grad], expected, y, [source], dtype)


@given(st.data(), ranks, st.booleans(), floats)
def test_avg_pool(data, rank, counts_padding, dtype):
    x, (kernel, options) = data.draw(images(rank, dtype)), data.draw(windows(rank))
    options |= {"count_include_pad": counts_padding, "stride": options["stride"] or kernel}
    if rank > 1:
        options["divisor_override"] = data.draw(st.none() | st.just(5))
    source = double(x, grad=True)
    expected = getattr(F, f"avg_pool{rank}d")(source, kernel, **options)
    y = kilnn.avg_pool(x, kernel, **options)
    assert_close(y, expected, dtype)
    x_grad = kilnn.avg_pool_backward(y, x.shape, kernel, **options)
    assert_gradients([x_grad], expected, y, [source], dtype)


@given(st.data(), ranks, st.integers(1, 7))
def test_adaptive_pools(data, rank, size):
    x = data.draw(images(rank, np.float32))
    source = double(x, grad=True)
    expected = getattr(F, f"adaptive_avg_pool{rank}d")(source, size)
    y = kilnn.adaptive_avg_pool(x, size)
    assert_close(y, expected)
    assert_gradients([kilnn.adaptive_avg_pool_backward(y, x.shape)], expected, y, [source])
    expected = getattr(F, f"adaptive_max_pool{rank}d")(source, size)
    y, indices = kilnn.adaptive_max_pool(x, size, return_indices=True)
    assert_close(y, expected)
    assert_gradients([kilnn.adaptive_max_pool_backward(y, indices, x.shape)], expected, y, [source])


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "linear", "corners"])
@given(data=st.data(), rank=ranks)
def test_interpolate(mode, data, rank):
    x = data.draw(images(rank, np.float32))
    options = {"mode": mode}
    if "nearest" not in mode:
        name = ["linear", "bilinear", "trilinear"][rank - 1]
        options = {"mode": name, "align_corners": mode == "corners"}
    size = data.draw(st.none() | per_axis(rank, 1, 12))
    if size is None:
        options["scale_factor"] = data.draw(st.sampled_from([0.5, 1.5, 2]))
    # Which element is the nearest depends on the precision, so the reference is in float32.
    source = torch.tensor(x.copy(), requires_grad=True)
    expected = F.interpolate(source, size, **options)
    y = kilnn.interpolate(x, size, **options)
    assert_close(y, expected)
    assert_gradients([kilnn.interpolate_backward(y, x.shape, **options)], expected, y, [source])


@pytest.mark.parametrize("kind", ["batch", "instance", "group", "layer", "rms"])
@given(data=st.data(), rank=ranks, dtype=floats)
def test_norms(kind, data, rank, dtype):
    x = data.draw(images(rank, dtype, channels=4))
    inner = x.shape[-data.draw(st.integers(1, 2)) :] if kind in ("layer", "rms") else (4,)
    names = ["weight"] if kind == "rms" else ["weight", "bias"]
    affine = {name: data.draw(arrays(inner, dtype)) for name in names}
    leading = {"instance": (), "group": (2,), "batch": ()}.get(kind, (inner,))
    extra = {"running_mean": None, "running_var": None, "training": True} if kind == "batch" else {}
    source, doubles = double(x, grad=True), {k: double(v, grad=True) for k, v in affine.items()}
    expected = getattr(F, f"{kind}_norm")(source, *leading, **doubles, **extra, eps=1e-3)
    y = getattr(kilnn, f"{kind}_norm")(x, *leading, **affine, **extra, eps=1e-3)
    assert_close(y, expected, dtype)
    grad = data.draw(arrays(x.shape, dtype))
    grads = getattr(kilnn, f"{kind}_norm_backward")(grad, x, *leading, affine["weight"], 1e-3)
    assert_gradients(grads, expected, grad, [source, *doubles.values()], dtype)


@pytest.mark.parametrize("momentum", [0, 0.25])
def test_batch_norm_updates_and_then_uses_the_running_statistics(momentum):
    x, mean, variance = random(4, 3, 5), random(3), np.ones(3, np.float32)
    theirs = double(mean), double(variance)
    F.batch_norm(double(x), *theirs, training=True, momentum=momentum)
    kilnn.batch_norm(x, mean, variance, training=True, momentum=momentum)
    assert_close(mean, theirs[0])
    assert_close(variance, theirs[1])
    assert_close(kilnn.batch_norm(x, mean, variance), F.batch_norm(double(x), *theirs))


@given(st.data(), ranks, st.integers(1, 5))
def test_local_response_norm(data, rank, size):
    x = data.draw(images(rank, np.float32, channels=6))
    source = double(x, grad=True)
    expected = F.local_response_norm(source, size, alpha=0.5)
    assert_close(kilnn.local_response_norm(x, size, alpha=0.5), expected)
    x_grad = kilnn.local_response_norm_backward(x, x, size, alpha=0.5)
    assert_gradients([x_grad], expected, x, [source])
