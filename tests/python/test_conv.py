"""Convolution and its gradients against float64 PyTorch."""

import numpy as np
import pytest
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


@st.composite
def problems(draw, transposed, dtype):
    rank, groups = draw(st.integers(1, 3)), draw(st.integers(1, 3))
    inputs, outputs = draw(per_axis(2, 1, 9))
    kernel = draw(per_axis(rank, 1, 3))
    options = {
        "stride": draw(per_axis(rank, 1, 3)),
        "padding": draw(per_axis(rank, 0, 2)),
        "dilation": draw(per_axis(rank, 1, 2)),
        "groups": groups,
    }
    if transposed:
        options["output_padding"] = tuple(draw(st.integers(0, s - 1)) for s in options["stride"])
    x = draw(arrays((draw(st.integers(1, 2)), groups * inputs, *draw(per_axis(rank, 5, 8))), dtype))
    channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    w = draw(arrays((*channels, *kernel), dtype))
    return x, w, draw(arrays((groups * outputs,), dtype)), options


@pytest.mark.parametrize("transposed", [False, True])
@given(data=st.data(), dtype=floats)
def test_forward_and_backward(transposed, data, dtype):
    x, w, bias, options = data.draw(problems(transposed, dtype))
    name = "conv_transpose" if transposed else "conv"
    inputs = [double(a, grad=True) for a in (x, w, bias)]
    expected = getattr(F, f"{name}{x.ndim - 2}d")(*inputs, **options)
    forward = getattr(kilnn, name)
    assert_close(forward(x, w, bias, **options), expected, dtype)
    shared = options | {"transposed": transposed}
    packed = kilnn.pack_conv(x, w, **shared)
    assert_close(forward(x, packed, bias, activation="relu", **options), expected.relu(), dtype)
    assert_same(kilnn.unpack(packed), w)

    grad = data.draw(arrays(expected.shape, dtype))
    if data.draw(st.booleans()):
        w = kilnn.pack_conv_backward_input(grad, w, x.shape, **shared)
    x_grad = kilnn.conv_backward_input(grad, w, x.shape, **shared)
    others = kilnn.conv_backward_weights(grad, x, w.shape, **shared)
    assert_gradients((x_grad, *others), expected, grad, inputs, dtype)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@given(per_axis(2, 1, 9), per_axis(2, 1, 4), per_axis(2, 1, 3))
def test_same_padding_is_pytorchs(size, kernel, dilation):
    x, w = random(2, 3, *size), random(4, 3, *kernel)
    expected = F.conv2d(double(x), double(w), padding="same", dilation=dilation)
    assert_close(kilnn.conv(x, w, padding="same", dilation=dilation), expected)


@given(
    st.integers(1, 9), st.integers(1, 5), st.integers(1, 4), st.sampled_from(["same", "same_lower"])
)
def test_same_padding_with_a_stride_has_a_gradient(size, kernel, stride, padding):
    x, w = random(1, 2, size), random(3, 2, kernel)
    options = {"stride": stride, "padding": padding}
    for transposed, length in ((False, -(-size // stride)), (True, size * stride)):
        weights = w.swapaxes(0, 1) if transposed else w
        y = (kilnn.conv_transpose if transposed else kilnn.conv)(x, weights, **options)
        assert y.shape == (1, 3, length)
        # The map is linear in each of x and w, so <y, y> = <x, x_grad> = <w, w_grad>.
        x_grad = kilnn.conv_backward_input(y, weights, x.shape, transposed=transposed, **options)
        w_grad, _ = kilnn.conv_backward_weights(
            y, x, weights.shape, transposed=transposed, **options
        )
        sums = [np.sum(x * x_grad), np.sum(weights * w_grad)]
        np.testing.assert_allclose(sums, np.sum(y * y), rtol=1e-4)


def test_a_list_of_steps_is_applied_in_order():
    x, w, skip = random(1, 3, 5, 5), random(4, 3, 3, 3), random(1, 4, 5, 5)
    steps = [("add", skip), ("leaky_relu", 0.25), ("multiply", 2), "tanh"]
    plain = F.conv2d(double(x), double(w), padding=1)
    expected = (2 * F.leaky_relu(plain + double(skip), 0.25)).tanh()
    assert_close(kilnn.conv(x, w, padding=1, activation=steps), expected)


def test_the_result_has_the_order_of_x():
    x, w = random(2, 3, 40, 40), random(4, 3, 3, 3)
    assert kilnn.conv(x, w).flags.c_contiguous
    assert kilnn.conv(kilnn.channels_last(x), w).transpose(0, 2, 3, 1).flags.c_contiguous


def test_packed_weights_are_a_copy():
    x, w = random(1, 3, 5), random(4, 3, 3)
    expected, packed = kilnn.conv(x, w), kilnn.pack_conv(x, w)
    w[...] = 0
    assert_close(kilnn.conv(x, packed), expected)
    assert (packed.shape, packed.dtype) == (w.shape, w.dtype)
    assert packed.nbytes >= w.nbytes
    assert repr(packed) == "<kilnn.Packed (4, 3, 3) float32>"
    with pytest.raises(ValueError, match="packed"):
        kilnn.matmul(random(4, 2, 3), packed)
