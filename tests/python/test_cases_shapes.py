"""Shapes, views and windows that are easy to get wrong, through every interface."""

import mmap
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from interfaces import onnx_models, through
from interfaces.torch_switch import convolution
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from support import assert_close, assert_gradients, assert_same, double, random
from torch_support import check, enabled

import kilnn


def text_network_in_numpy(x, lengths, layers):
    x = np.where(np.arange(20) < lengths[:, None, None], x, 0).astype(np.float64)
    for w, bias, padding in layers:
        windows = sliding_window_view(np.pad(x, ((0, 0), (0, 0), (padding,) * 2)), w.shape[-1], 2)
        x = np.maximum(np.einsum("nctk,ock->not", windows, w) + bias[:, None], 0)
    x = x.swapaxes(1, 2)
    return np.where(np.arange(22)[:, None] < lengths[:, None, None] + 1, x, -1e7).max(axis=1)


@through()
@pytest.mark.parametrize("rank", [2, 1])
def test_steps_past_a_length_do_not_reach_a_text_networks_result(api, rank):
    x, lengths = random(2, 10, 20), np.array([20, 0])
    x[1, 0, 0] = np.nan
    layers = [(random(16, 10, 2), random(16), 1), (random(32, 16, 4), random(32), 2)]
    expected = text_network_in_numpy(x, lengths, layers)
    if rank == 2:
        x, layers = x[:, :, None], [(w[:, :, None], bias, (0, p)) for w, bias, p in layers]
    assert_close(api.text_network(x, lengths, layers), expected)


IMAGES, FILTERS = random(10, 10, 32, 32), random(10, 10, 3, 3)
WRONG_LISTS = pytest.mark.parametrize(
    ("name", "count"), [(name, n) for name in ("stride", "padding", "dilation") for n in (1, 3)]
)


@WRONG_LISTS
@pytest.mark.parametrize("in_graph", [False, True], ids=["numpy", "graph"])
@pytest.mark.parametrize("function", [kilnn.conv, kilnn.conv_transpose, kilnn.max_pool])
def test_a_list_of_the_wrong_length_is_named(function, in_graph, name, count):
    x = kilnn.Graph().input("x", IMAGES.shape) if in_graph else IMAGES
    with pytest.raises(ValueError, match=rf"{name} has {count} values?, .*\(3x3\) has 2 axes"):
        function(x, 3 if function is kilnn.max_pool else FILTERS, **{name: (1,) * count})


@WRONG_LISTS
@pytest.mark.parametrize("call", ["Conv<{}>(x, w)", "ConvTranspose<{}>(x, w)", "MaxPool<{}>(x)"])
def test_an_onnx_list_of_the_wrong_length_is_named(call, name, count):
    attribute = {"stride": "strides", "padding": "pads", "dilation": "dilations"}[name]
    node = call.format(f"kernel_shape = [3, 3], {attribute} = {[1] * count}")
    with pytest.raises(ValueError, match=rf"{name[:3]}\w* has {count} values?, .* 2 axes"):
        onnx_models.run(f"y = {node}", IMAGES, w=FILTERS)


@WRONG_LISTS
@pytest.mark.parametrize("function", [F.conv2d, F.conv_transpose2d, F.max_pool2d])
def test_the_switch_expands_one_value_and_refuses_three(function, name, count):
    def call():
        second = 5 if function is F.max_pool2d else torch.from_numpy(FILTERS)
        return function(torch.from_numpy(IMAGES), second, **{name: (2,) * count})

    if count == 1:
        assert check(call) & {"convolution", "max_pool2d_with_indices"}
    else:
        with enabled(), pytest.raises(RuntimeError, match=name):
            call()


@through(but="torch")
def test_padding_is_all_the_beginnings_and_then_all_the_ends(api):
    x, w = random(1, 3, 20, 18), random(8, 3, 7, 7)
    expected = F.conv2d(F.pad(double(x), (2, 3, 2, 3)), double(w), stride=2)
    assert_close(api.conv(x, w, stride=2, padding=(2, 2, 3, 3)), expected)


@through(but="torch")
def test_concat_takes_an_empty_part(api):
    parts = [random(4, n, 16) for n in (6, 3, 0, 9)]
    assert_same(api.concat(parts, 1), np.concatenate(parts, 1))


@through(but="torch")
def test_concat_joins_32_channels_and_one_channels_last(api):
    parts = [kilnn.channels_last(random(2, n, 5, 5)) for n in (32, 1)]
    assert_same(api.concat(parts, 1), np.concatenate(parts, 1))


NO_IMAGES, NO_ROWS = random(0, 3, 224, 224), random(0, 4)


@through()
def test_an_empty_batch_gives_an_empty_result(api):
    assert api.conv(NO_IMAGES, random(8, 3, 3, 3)).shape == (0, 8, 222, 222)
    assert api.conv(NO_IMAGES, random(3, 8, 3, 3), transposed=True).shape == (0, 8, 226, 226)
    for kind in ("max", "average"):
        assert api.pool(NO_IMAGES, kind, 2, 2, 0).shape == (0, 3, 112, 112)
    assert api.relu(NO_ROWS).shape == api.gelu(NO_ROWS).shape == (0, 4)
    assert api.softmax(NO_ROWS).shape == api.norm(NO_ROWS, "layer", random(4)).shape == (0, 4)
    assert api.matmul(NO_ROWS, random(4, 5)).shape == (0, 5)


@through("numpy torch dnnl")
def test_the_weight_gradients_of_an_empty_batch_are_zero(api):
    w = random(8, 3, 3, 3)
    x_grad, w_grad, bias_grad = api.conv_gradients(NO_IMAGES, w, random(0, 8, 222, 222))
    assert x_grad.shape == NO_IMAGES.shape
    assert_same(w_grad, np.zeros_like(w))
    assert_same(bias_grad, np.zeros(8, np.float32))


@through(but="torch")
def test_a_sum_over_nothing_is_zero(api):
    assert_same(api.sum(NO_ROWS, 0), np.zeros(4, np.float32))


@through("numpy graph")
def test_a_maximum_over_nothing_is_an_error(api):
    with pytest.raises(ValueError, match="max"):
        api.max(NO_ROWS, 0)


@through("onnx dnnl")
def test_in_onnx_and_onednn_a_maximum_over_nothing_is_minus_infinity(api):
    assert_same(api.max(NO_ROWS, 0), np.full(4, -np.inf, np.float32))


@through()
def test_a_product_without_terms_is_the_bias_or_zero(api):
    a, b, bias = random(3, 0), random(0, 4), random(4)
    assert_same(api.matmul(a, b), np.zeros((3, 4), np.float32))
    assert_same(api.matmul(a, b, bias), np.tile(bias, (3, 1)))


@through()
def test_a_softmax_along_an_empty_axis_is_empty(api):
    assert api.softmax(random(2, 1, 0)).shape == (2, 1, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="MAP_NORESERVE's value is Linux's")
@through()
def test_a_slice_past_2_to_the_32_elements_is_read_where_it_lies(api):
    # Only the pages that are touched take memory.
    pages = mmap.mmap(-1, 2 * (2**32 + 4096), mmap.MAP_PRIVATE | 0x4000)
    rows = as_strided(np.frombuffer(pages, np.float16), (2, 100), (2 * (2**32 + 1000), 2))
    rows[1] = np.arange(100)
    expected = np.array([[0] * 100, range(100)], np.float16)
    # The switch routes no copy.
    assert_same(api.copy(rows) if hasattr(api, "copy") else api.relu(rows), expected)


def assert_as_for_a_dense_copy(api, x):
    w = random(4, 3, 1, 3)
    assert_close(api.conv(x, w), F.conv2d(double(x), double(w)))
    assert_close(api.softmax(x), double(x).softmax(-1))
    assert_close(api.pool(x, "max", 1, 2, 0), x[:, :, ::2, ::2])
    assert_same(api.relu(x), np.maximum(x, 0))


@through()
def test_an_axis_of_size_one_may_have_any_stride(api):
    assert_as_for_a_dense_copy(api, as_strided(random(6, 9), (2, 3, 1, 9), (108, 36, 12345676, 4)))


@through()
def test_a_zero_stride_repeats_its_elements(api):
    assert_as_for_a_dense_copy(api, as_strided(random(3, 9), (2, 3, 1, 9), (0, 36, 36, 4)))


# Neither PyTorch nor oneDNN has them.
@through(but="torch dnnl")
def test_negative_strides_run_backwards(api):
    assert_as_for_a_dense_copy(api, random(2, 3, 1, 9)[::-1, :, :, ::-1])


CONVOLUTIONS = {
    "pointwise in two groups": ((2, 4, 9, 9), (16, 2, 1, 1), {"groups": 2}),
    "depthwise with a stride": ((2, 24, 9, 9), (24, 1, 3, 3), {"groups": 24, "stride": 2}),
    "transposed with twos": (
        (2, 5, 7, 7),
        (5, 6, 3, 3),
        {"transposed": True, "stride": 2, "padding": 2, "dilation": 2},
    ),
    "transposed with a long kernel": ((1, 8, 6), (8, 1, 1024), {"transposed": True, "stride": 256}),
}


@through()
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_an_awkward_convolution_matches_the_reference(api, name):
    x, w, options = CONVOLUTIONS[name]
    x, w = random(*x), random(*w)
    assert_close(api.conv(x, w, **options), convolution(x, **options)(double(x), double(w)))


def check_gradients(api, x, w, options):
    inputs = [double(x, grad=True), double(w, grad=True)]
    y = convolution(x, **options)(*inputs)
    grad = random(*y.shape)
    x_grad, w_grad, _ = api.conv_gradients(x, w, grad, **options)
    assert_gradients([x_grad, w_grad], y, grad, inputs)
    return x_grad


@through("numpy torch dnnl")
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_an_awkward_convolutions_gradients_match_the_reference(api, name):
    x, w, options = CONVOLUTIONS[name]
    check_gradients(api, random(*x), random(*w), options)


@through("numpy torch dnnl")
def test_positions_that_no_window_reaches_have_a_gradient_of_zero(api):
    options = {"stride": 3, "padding": 1}
    x_grad = check_gradients(api, random(1, 2, 32, 32), random(3, 2, 5, 5), options)
    assert x_grad[..., :31, :31].all()
    assert not x_grad[..., 31, :].any() and not x_grad[..., 31].any()


# The first would start a window in the padding, and the second's last one reaches past it.
ROUNDED_UP = pytest.mark.parametrize(("size", "window"), [(5, (2, 2, 1)), (6, (3, 2, 1))])


@through()
@ROUNDED_UP
def test_rounding_up_starts_no_window_in_the_padding(api, size, window):
    x = -np.abs(random(1, 2, size, size))
    expected = F.max_pool2d(double(x), *window, ceil_mode=True)
    assert expected.shape[-1] == size - 2
    assert_close(api.pool(x, "max", *window), expected)
    assert_close(api.pool(x, "average", *window), F.avg_pool2d(double(x), *window, True, False))


# oneDNN cannot tell the padding that counts from that which rounding up adds.
@through(but="dnnl")
@ROUNDED_UP
def test_an_average_counts_padding_but_nothing_beyond_it(api, size, window):
    x = random(1, 2, size, size)
    assert_close(api.pool(x, "average_padded", *window), F.avg_pool2d(double(x), *window, True))
