"""Scales, zero points and integer products against NumPy."""

import ml_dtypes
import numpy as np
import pytest
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from support import BF16, arrays, assert_close, assert_same, double, per_axis, random

import kilnn

integers = st.sampled_from([np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4])


@given(st.data(), integers, st.sampled_from([(), (6,), (8, 1), (2, 6)]))
def test_quantize_and_dequantize(data, dtype, groups):
    x = data.draw(arrays((8, 6)))
    scale = np.asarray(np.abs(random(*groups)) / 4 + 0.01, np.float32)
    spread = np.repeat(scale, 4, axis=0) if groups == (2, 6) else scale
    limits = ml_dtypes.iinfo(dtype)
    expected = np.clip(np.rint(x / spread) + 3, limits.min, limits.max)
    q = kilnn.quantize(x, scale, 3, dtype)
    assert q.tobytes() == expected.astype(np.int16).astype(dtype).tobytes()
    assert_close(kilnn.dequantize(q, scale, 3), (expected - 3) * spread)


@given(st.data(), per_axis(3, 1, 40))
def test_products_of_bytes_are_exact(data, sizes):
    a, b = data.draw(arrays(sizes[:2], np.uint8)), data.draw(arrays(sizes[1:], np.int8))
    expected = a.astype(np.int32) @ b.astype(np.int32)
    assert_same(kilnn.matmul(a, b), expected)
    assert_same(kilnn.matmul(a, kilnn.pack_matmul(b, input_dtype=np.uint8)), expected)
    scales = np.abs(random(sizes[2]))
    scaled = ((a - 7.0) * 0.5) @ (b * scales.astype(np.float64))
    assert_close(kilnn.matmul((a, 0.5, 7), (b, scales)), scaled)
    assert_close(kilnn.linear((a, 0.5, 7), (b.T, scales[:, None])), scaled)


def test_a_quantised_result():
    a, b = (
        np.arange(12, dtype=np.uint8).reshape(3, 4),
        np.arange(-4, 4, dtype=np.int8).reshape(4, 2),
    )
    expected = np.clip(np.rint(a.astype(int) @ b * 4) + 100, 0, 255).astype(np.uint8)
    assert_same(kilnn.matmul(a, b, dtype=(np.uint8, 0.25, 100)), expected)
    assert_same(kilnn.matmul(a, b, out=(np.empty((3, 2), np.uint8), 0.25, 100)), expected)


@pytest.mark.parametrize("dtype", [np.float32, BF16])
@pytest.mark.parametrize("narrow", [np.int8, ml_dtypes.int4, ml_dtypes.uint4])
def test_narrow_weights_with_a_scale_for_each_group(dtype, narrow):
    x, scale = random(3, 64, dtype=dtype), np.abs(random(2, 20)) + 0.1
    q = kilnn.quantize(random(64, 20), scale, 2, narrow)
    expected = x.astype(np.float64) @ kilnn.dequantize(q, scale, 2)
    assert_close(kilnn.matmul(x, (q, scale, 2)), expected, dtype)
    packed = kilnn.pack_matmul((q, scale, 2), input_dtype=dtype)
    scale[...] = 0
    assert_close(kilnn.matmul(x, packed), expected, dtype)
    assert_same(kilnn.unpack(packed), q)


def test_padding_is_a_real_zero_despite_a_zero_point():
    x, w = (
        kilnn.quantize(random(1, 3, 6, 6), 0.02, 128, np.uint8),
        kilnn.quantize(random(4, 3, 3, 3), 0.02),
    )
    padded = F.pad(double((x - 128.0) * 0.02), (0, 1, 2, 0))
    y = kilnn.conv((x, 0.02, 128), (w, 0.02), padding=(2, 0, 0, 1))
    assert_close(y, F.conv2d(padded, double(w * 0.02)))


def test_mixed_floats_give_float32():
    a, b = random(3, 4, dtype=np.float16), random(4, 5, dtype=BF16)
    assert_close(kilnn.matmul(a, b), a.astype(np.float64) @ b.astype(np.float64))
    assert_close(kilnn.add(a[0], b[:, 0]), a[0].astype(np.float64) + b[:, 0].astype(np.float64))
