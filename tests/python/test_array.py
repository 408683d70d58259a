"""Array operations against NumPy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import BF16, arrays, assert_same, per_axis, random, shapes

import kilnn

dtypes = st.sampled_from(
    [np.float32, np.float16, BF16, np.int8, np.uint8, np.int16, np.int32, np.int64, bool]
)


def axes(shape):
    return st.integers(-len(shape), len(shape) - 1)


@given(st.data(), shapes(1, least=0), shapes(1, least=0), dtypes)
def test_concat(data, shape, lengths, dtype):
    axis = data.draw(axes(shape)) % len(shape)
    parts = [data.draw(arrays((*shape[:axis], n, *shape[axis + 1 :]), dtype)) for n in lengths]
    assert_same(kilnn.concat(parts, axis), np.concatenate(parts, axis))


@given(st.data(), shapes(1), st.sampled_from(["constant", "edge", "reflect", "wrap"]), dtypes)
def test_pad(data, shape, mode, dtype):
    x, pair = data.draw(arrays(shape, dtype)), per_axis(2, 0, 4)
    widths = data.draw(st.integers(0, 4) | pair | st.tuples(*[pair] * len(shape)))
    options = {"constant_values": 3} if mode == "constant" else {}
    assert_same(kilnn.pad(x, widths, mode, **options), np.pad(x, widths, mode, **options))


@given(st.data(), shapes(1), dtypes)
def test_take(data, shape, dtype):
    x, axis = data.draw(arrays(shape, dtype)), data.draw(st.none() | axes(shape))
    size = x.size if axis is None else shape[axis]
    index = st.integers(-size, size - 1)
    indices = data.draw(index | st.lists(index, max_size=5))
    assert_same(kilnn.take(x, indices, axis), np.take(x, indices, axis))


@given(st.data(), shapes(2), dtypes)
def test_sequence_mask(data, shape, dtype):
    x, lengths = data.draw(arrays(shape, dtype)), data.draw(per_axis(shape[0], 0, shape[1]))
    expected = x.copy()
    for row, length in zip(expected, lengths, strict=True):
        row[length:] = 1
    assert_same(kilnn.sequence_mask(x, lengths, value=1), expected)


@given(st.data(), shapes(2, least=0), dtypes)
def test_copy_and_channels_last(data, shape, dtype):
    x = data.draw(arrays(shape, dtype))
    assert_same(kilnn.copy(x), x)
    assert_same(kilnn.copy(x, np.float32), x.astype(np.float32))
    moved = kilnn.channels_last(x)
    assert_same(moved, x)
    assert np.moveaxis(moved, 1, -1).flags.c_contiguous


def test_channel_shuffle():
    x = random(2, 6, 3)
    y = kilnn.channel_shuffle(x, 2)
    assert_same(y, torch.channel_shuffle(torch.from_numpy(x), 2).numpy())
    assert_same(kilnn.channel_shuffle_backward(y, 2), x)


def test_fill_keeps_every_digit_of_an_integer():
    x = np.zeros(4, np.int64)
    kilnn.fill(x[::2], 2**62 + 1)
    assert x.tolist() == [2**62 + 1, 0, 2**62 + 1, 0]


def test_concat_promotes_and_flattens_as_numpy_does():
    x, small = random(2, 3), np.ones((2, 3), np.int8)
    for parts in ([small, x], [x.astype(np.float16), x], [small, np.full((2, 3), 1000)]):
        for axis in (0, None):
            assert_same(kilnn.concat(parts, axis), np.concatenate(parts, axis))
    with pytest.raises(TypeError, match="int64 with float32 needs float64"):
        kilnn.concat([np.ones((2, 3), np.int64), x])


@pytest.mark.parametrize("indices", [[0.5], [2**70], [True]])
def test_listed_indices_must_be_integers(indices):
    with pytest.raises(TypeError, match="pass integers"):
        kilnn.take(random(3), indices)
