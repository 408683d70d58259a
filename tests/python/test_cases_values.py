"""Values that are easy to get wrong, through every interface."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from interfaces import through
from interfaces.onnx_models import run
from support import BF16, assert_close, assert_gradients, assert_same, double, lstm_of, random


def tiled(*values):
    """An image whose lines take whole vectors and a remainder."""
    return np.tile(np.array(values, np.float32), (1, 1, 2, 19))


@through()
def test_a_nan_passes_relu_fused_or_not(api):
    x, expected = tiled(1, np.nan, -1, -2), tiled(1, np.nan, 0, 0)
    assert_same(api.relu(x), expected)
    assert_same(api.conv(x, np.ones((1, 1, 1, 1), np.float32), relu=True), expected)


@through()
def test_a_nan_wins_a_max_pooling_window(api):
    x = tiled(1, np.nan, np.nan, 1, -1, -2)
    assert_same(api.pool(x, "max", 2, 2, 0), tiled(np.nan, np.nan, -1)[:, :, :1])


@through()
def test_a_softmax_of_huge_negative_values_is_uniform(api):
    x = np.full((2, 64), -1e30, np.float32)
    assert_same(api.softmax(x), np.full_like(x, 1 / 64))


@through()
def test_gelu_has_its_limits_at_the_extremes(api):
    assert_same(api.gelu(tiled(np.inf, -1e30)), tiled(np.inf, 0))


@through()
def test_a_layer_norm_of_a_constant_row_is_the_shift(api):
    x, shift = np.full((3, 70), 1234, np.float32), random(70)
    assert_same(api.norm(x, "layer", shift), np.tile(shift, (3, 1)))


NORMS = {
    "layer": lambda x: F.layer_norm(x, x.shape[-1:]),
    "group": lambda x: F.group_norm(x, 2),
    "instance": F.instance_norm,
    "batch": lambda x: F.batch_norm(x, None, None, training=True),
}


def check_norm_of_offset_data(api, kind):
    x = random(4, 6, 64) + 1e4
    shift = np.zeros(64 if kind == "layer" else 6, np.float32)
    assert_close(api.norm(x, kind, shift), NORMS[kind](double(x)))


@through()
@pytest.mark.parametrize("kind", ["layer", "group", "instance"])
def test_a_norm_keeps_its_digits_under_a_large_mean(api, kind):
    check_norm_of_offset_data(api, kind)


# In ONNX that is training, which kilnn refuses.
@through(but="onnx")
def test_a_batch_norm_keeps_its_digits_under_a_large_mean(api):
    check_norm_of_offset_data(api, "batch")


def test_onnx_keeps_the_digits_of_given_statistics_under_a_large_mean():
    x, ones = random(4, 6, 64) + 1e4, np.ones(6, np.float32)
    text = "y = BatchNormalization<epsilon = 0.0>(x, ones, zeros, mean, ones)"
    assert_close(run(text, x, ones=ones, zeros=0 * ones, mean=1e4 * ones), double(x) - 1e4)


@through(but="torch")
def test_255_times_the_extremes_sums_exactly(api):
    a, b = np.full((20, 1025), 255, np.uint8), np.tile(np.array([127, -128], np.int8), (1025, 10))
    expected = a.astype(np.int32) @ b.astype(np.int32)
    assert_same(api.matmul(a, b), expected)
    y = api.conv_of_bytes(a.T.reshape(1, -1, 4, 5).copy(), b.T.reshape(20, -1, 1, 1).copy(), 0, 0)
    assert_same(y.reshape(20, 20).T, expected)


@through(but="torch")
def test_padding_is_a_real_zero_despite_a_zero_point(api):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 256, (1, 3, 6, 6), np.uint8)
    w = rng.integers(-128, 128, (4, 3, 3, 3), np.int8)
    expected = F.conv2d(F.pad(double(x) - 100, (0, 1, 2, 0)), double(w))
    assert_same(api.conv_of_bytes(x, w, 100, (2, 0, 0, 1)), expected.numpy().astype(np.int32))


@through()
def test_a_bfloat16_sum_is_kept_in_float32(api):
    ones = np.ones((1, 4096), BF16)
    assert api.matmul(ones, ones.reshape(-1, 1)).item() == 4096
    assert api.conv(ones.reshape(1, -1, 1), ones.reshape(1, -1, 1)).item() == 4096
    assert api.pool(ones.reshape(1, 1, 64, 64), "average", 64, 64, 0).item() == 1
    assert not hasattr(api, "sum") or api.sum(ones, 1).item() == 4096


@through()
def test_only_products_flush_denormals_and_the_callers_mode_stays(api):
    tiny = np.full((1, 1, 400, 400), 2**-140, np.float32)
    assert_same(api.relu(tiny), tiny)
    for kind in ("max", "average"):
        assert_same(api.pool(tiny, kind, 2, 2, 0), tiny[:, :, :200, :200])
    ones = np.ones_like(tiny)
    for x, w in [(tiny, ones), (ones, tiny)]:
        assert abs(api.matmul(x[0, 0], w[0, 0])).max() <= 400 * 2**-140
        assert abs(api.conv(x, w[:, :, :3, :3].repeat(8, 0))).max() <= 9 * 2**-140
    assert (tiny + tiny).view(np.int32).all()
    assert (torch.from_numpy(tiny) * 2).view(torch.int32).all()  # on its own threads too


@through(but="torch")
def test_a_caller_that_flushes_denormals_gets_them_all_the_same(api):
    tiny = np.full((1, 1, 2, 40), 2**-140, np.float32)
    assert torch.set_flush_denormal(True)
    try:
        pooled, still_flushed = api.pool(tiny, "average", 2, 2, 0), tiny + tiny
    finally:
        torch.set_flush_denormal(False)
    assert_same(pooled, tiny[:, :, :1, :20])
    assert not still_flushed.any()


def stacked_lstm():
    layers = [
        [random(*shape, seed=i) / 2 for i, shape in enumerate([(28, inputs), (28, 7), [28], [28]])]
        for inputs in (5, 7)
    ]
    x, network = random(4, 3, 5), lstm_of(layers, torch.float64)
    return x, layers, network, network(double(x))[0]


@through()
def test_a_stacked_lstm_may_have_other_hidden_and_input_sizes(api):
    x, layers, _, expected = stacked_lstm()
    assert_close(api.lstm(x, layers), expected)


@through("numpy torch dnnl")
def test_both_biases_of_a_stacked_lstm_have_pytorchs_gradients(api):
    x, layers, network, output = stacked_lstm()
    grad, biases = random(*output.shape), [b for layer in network.all_weights for b in layer[2:]]
    assert_gradients(api.lstm_bias_gradients(x, layers, grad), output, grad, biases)
