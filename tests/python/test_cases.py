"""Shapes and values that are easy to get wrong."""

import mmap

import numpy as np
import pytest
import torch.nn.functional as F
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from support import BF16, assert_close, assert_gradients, assert_same, double, random

import kilnn


def text_network_in_numpy(x, lengths, layers):
    x = np.where(np.arange(20) < lengths[:, None, None], x[:, :, 0], 0).astype(np.float64)
    for w, bias, padding in layers:
        windows = sliding_window_view(np.pad(x, ((0, 0), (0, 0), (padding,) * 2)), w.shape[-1], 2)
        x = np.maximum(np.einsum("nctk,ock->not", windows, w[:, :, 0]) + bias[:, None], 0)
    x = x.swapaxes(1, 2)
    return np.where(np.arange(22)[:, None] < lengths[:, None, None] + 1, x, -1e7).max(axis=1)


@pytest.mark.parametrize("rank", [2, 1])
def test_the_masked_text_network(rank):
    x, lengths = random(2, 10, 1, 20), np.array([20, 0])
    layers = [(random(16, 10, 1, 2), random(16), 1), (random(32, 16, 1, 4), random(32), 2)]
    y = kilnn.sequence_mask(x if rank == 2 else x[:, :, 0], lengths, axis=-1)
    for w, bias, padding in layers:
        w, padding = (w, (0, padding)) if rank == 2 else (w[:, :, 0], padding)
        y = kilnn.conv(y, w, bias, padding=padding, activation="relu")
    y = kilnn.sequence_mask(y.reshape(2, 32, -1).swapaxes(1, 2), lengths + 1, value=-1e7)
    assert_close(kilnn.max(y, axis=1), text_network_in_numpy(x, lengths, layers))


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("name", ["stride", "padding", "dilation"])
@pytest.mark.parametrize("function", [kilnn.conv, kilnn.conv_transpose, kilnn.max_pool])
def test_a_list_of_the_wrong_length(function, name, count):
    second = 3 if function is kilnn.max_pool else random(10, 10, 3, 3)
    with pytest.raises(ValueError, match=rf"{name} has {count} values?, .*\(3x3\) has 2 axes"):
        function(random(10, 10, 32, 32), second, **{name: (1,) * count})


def test_padding_in_onnxs_order():
    x, w = random(1, 3, 20, 18), random(8, 3, 7, 7)
    expected = F.conv2d(F.pad(double(x), (2, 3, 2, 3)), double(w), stride=2)
    assert_close(kilnn.conv(x, w, stride=2, padding=(2, 2, 3, 3)), expected)


def test_concat_with_an_empty_part_and_with_one_channel():
    parts = [random(4, n, 16) for n in (6, 3, 0, 9)]
    assert_same(kilnn.concat(parts, axis=1), np.concatenate(parts, axis=1))
    parts = [kilnn.channels_last(random(2, n, 5, 5)) for n in (32, 1)]
    assert_same(kilnn.concat(parts, axis=1), np.concatenate(parts, axis=1))


def test_empty_arrays():
    x, w, rows = random(0, 3, 224, 224), random(8, 3, 3, 3), random(0, 4)
    y = kilnn.conv(x, w)
    assert y.shape == (0, 8, 222, 222)
    assert kilnn.max_pool(x, 2).shape == (0, 3, 112, 112)
    assert kilnn.layer_norm(rows, 4).shape == kilnn.gelu(rows).shape == (0, 4)
    assert kilnn.softmax(random(2, 1, 0)).shape == (2, 1, 0)
    w_grad, bias_grad = kilnn.conv_backward_weights(y, x, w.shape)
    assert_same(w_grad, np.zeros_like(w))
    assert_same(bias_grad, np.zeros(8, np.float32))
    assert_same(kilnn.sum(rows, 0), np.zeros(4, np.float32))
    assert_same(kilnn.matmul(rows.T, rows), np.zeros((4, 4), np.float32))
    assert_same(kilnn.matmul(rows.T, rows, random(4)), np.tile(random(4), (4, 1)))
    with pytest.raises(ValueError, match="max"):
        kilnn.max(rows, 0)


def test_a_slice_past_2_to_the_32_elements():
    # Only the pages that are touched take memory.
    whole = np.frombuffer(mmap.mmap(-1, 2**32 + 4096, mmap.MAP_PRIVATE), np.uint8)
    rows = as_strided(whole, (2, 100), (2**32 + 1000, 1))
    rows[1] = np.arange(100)
    assert_same(kilnn.copy(rows), np.array([[0] * 100, range(100)], np.uint8))


def test_arbitrary_negative_and_zero_strides():
    line, w = random(3, 9), random(4, 3, 1, 3)
    x = as_strided(line, (2, 3, 1, 9), (0, 36, 123456789, 4))[..., ::-1]
    assert_close(kilnn.conv(x, w), F.conv2d(double(x), double(w)))


@pytest.mark.parametrize(
    ("name", "x", "w", "options"),
    [
        ("conv2d", (2, 4, 9, 9), (16, 2, 1, 1), {"groups": 2}),
        ("conv2d", (2, 24, 9, 9), (24, 1, 3, 3), {"groups": 24, "stride": 2}),
        ("conv2d", (1, 2, 32, 32), (3, 2, 5, 5), {"stride": 3, "padding": 1}),
        (
            "conv_transpose2d",
            (2, 5, 7, 7),
            (5, 6, 3, 3),
            {"stride": 2, "padding": 2, "dilation": 2},
        ),
        ("conv_transpose1d", (1, 8, 6), (8, 1, 1024), {"stride": 256}),
    ],
)
def test_awkward_convolutions(name, x, w, options):
    x, w, transposed = random(*x), random(*w), "transpose" in name
    inputs = [double(x, grad=True), double(w, grad=True)]
    expected = getattr(F, name)(*inputs, **options)
    y = getattr(kilnn, name[:-2])(x, w, **options)
    assert_close(y, expected)
    x_grad = kilnn.conv_backward_input(y, w, x.shape, transposed=transposed, **options)
    w_grad, _ = kilnn.conv_backward_weights(y, x, w.shape, transposed=transposed, **options)
    assert_gradients([x_grad, w_grad], expected, y, inputs)


def test_no_window_starts_in_the_padding():
    x = random(1, 2, 5, 5)
    expected = F.avg_pool2d(double(x), 2, 2, 1, ceil_mode=True)
    assert expected.shape[2:] == (3, 3)
    assert_close(kilnn.avg_pool(x, 2, 2, 1, ceil_mode=True), expected)


def test_nan_passes_through_relu_and_max_pool():
    x, one = np.array([[[1, np.nan, -1, -2]]], np.float32), np.ones((1, 1, 1), np.float32)
    expected = np.array([[[1, np.nan, 0, 0]]], np.float32)
    assert_same(kilnn.relu(x), expected)
    assert_same(kilnn.conv(x, one, activation="relu"), expected)
    assert_same(kilnn.max_pool(x, 2), np.array([[[np.nan, -1]]], np.float32))


def test_huge_values():
    assert kilnn.softmax(np.full(4, -1e30, np.float32)).tolist() == [0.25] * 4
    assert kilnn.gelu(np.array([np.inf, -1e30], np.float32)).tolist() == [np.inf, 0]


def test_norms_of_constant_and_offset_data():
    shift = random(64)
    assert_same(kilnn.layer_norm(np.full(64, 1234, np.float32), 64, bias=shift), shift)
    x = random(4, 4, 64) + 1e4
    assert_close(kilnn.layer_norm(x, 64), F.layer_norm(double(x), (64,)))
    assert_close(kilnn.group_norm(x, 2), F.group_norm(double(x), 2))
    expected = F.batch_norm(double(x), None, None, training=True)
    assert_close(kilnn.batch_norm(x, None, None, training=True), expected)


def test_a_bfloat16_sum_is_kept_in_float32():
    ones = np.ones(4096, BF16)
    assert kilnn.sum(ones) == kilnn.matmul(ones, ones) == 4096


def test_denormals_are_kept_but_in_products_and_the_callers_mode_stays():
    tiny = np.full((64, 64), 1e-40, np.float32)
    assert_same(kilnn.relu(tiny), tiny)
    kilnn.matmul(tiny, tiny)
    assert (tiny + tiny).view(np.int32).all()
