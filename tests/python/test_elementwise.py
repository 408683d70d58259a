"""Elementwise operations, reductions and softmax against NumPy and float64 PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes, valid_tuple_axes
from support import (
    BF16,
    arrays,
    assert_close,
    assert_gradients,
    assert_same,
    double,
    floats,
    random,
    shapes,
)

import kilnn

ACTIVATIONS = """relu leaky_relu relu6 hardtanh gelu sigmoid tanh silu hardsigmoid hardswish
elu selu softplus logsigmoid softsign mish"""
RENAMED = {
    "negate": "neg",
    "truncate": "trunc",
    "is_nan": "isnan",
    "is_infinite": "isinf",
    "not": "logical_not",
}
PLAIN = """exp expm1 log log1p sqrt rsqrt reciprocal erf sin cos tan asin acos atan sinh cosh
square abs sign floor ceil round"""


@pytest.mark.parametrize("name", ACTIVATIONS.split())
def test_activations_have_pytorchs_defaults(name):
    x, grad = 4 * random(300), random(300, seed=1)
    source = double(x, grad=True)
    expected = getattr(F, name)(source)
    assert_close(kilnn.unary(x, name), expected)
    if hasattr(kilnn, name):
        assert_close(getattr(kilnn, name)(x), expected)
    assert_gradients([kilnn.unary_backward(grad, x, name)], expected, grad, [source])


@pytest.mark.parametrize("name", [*PLAIN.split(), *RENAMED])
def test_functions_by_name(name):
    x = np.array([-2.5, -0.75, 0, 0.25, 0.5, 1.5, np.nan], np.float32)[: 6 + (name != "sign")]
    expected = getattr(torch, RENAMED.get(name, name))(double(x)).numpy()
    (assert_same if expected.dtype == bool else assert_close)(kilnn.unary(x, name), expected)


def test_functions_with_parameters():
    x = random(50)
    assert_close(kilnn.gelu(x, "tanh"), F.gelu(double(x), approximate="tanh"))
    assert_close(kilnn.leaky_relu(x, 0.5), F.leaky_relu(double(x), 0.5))
    assert_same(kilnn.unary(x, ("clamp", -0.5, 1)), np.clip(x, -0.5, 1))


BINARY = (
    "add subtract multiply minimum maximum equal not_equal less less_equal greater greater_equal"
)
pairs = mutually_broadcastable_shapes(num_shapes=2, min_side=0)


@given(
    st.data(),
    pairs,
    st.sampled_from(BINARY.split()),
    st.sampled_from([np.float32, np.float16, BF16, np.int32, np.int64]),
)
def test_binary(data, broadcast, name, dtype):
    a, b = (data.draw(arrays(shape, dtype)) for shape in broadcast.input_shapes)
    assert_same(kilnn.binary(a, b, name), getattr(np, name)(a, b))
    assert_same(kilnn.where(a > b, a, b), np.where(a > b, a, b))


@pytest.mark.parametrize("name", ["divide", "power", "floor_divide", "remainder", "fmod"])
def test_division_and_powers(name):
    a, b = np.abs(random(40)), random(40, seed=1)
    assert_close(kilnn.binary(a, b, name), getattr(np, name)(a.astype(np.float64), b))


def test_python_numbers_take_the_arrays_dtype():
    x, whole = random(5), np.arange(5, dtype=np.int32)
    assert_same(kilnn.subtract(1, x), 1 - x)
    assert_same(kilnn.multiply(x, 0.1), x * 0.1)
    assert_same(kilnn.add(whole, 2), whole + 2)
    assert_same(kilnn.add(whole, whole.astype(np.int64)), 2 * whole.astype(np.int64))
    with pytest.raises(OverflowError):
        kilnn.add(whole, 2**40)


def test_weighted_sum():
    a, b = random(3, 4), random(4)
    assert_close(kilnn.weighted_sum([a, b, a]), 2 * a + b)
    assert_close(kilnn.weighted_sum((a, b), [2, -0.5]), 2 * a - b / 2)
    with pytest.raises(ValueError, match="scales has 1 values, but must have 2"):
        kilnn.weighted_sum([a, b], [1])


@pytest.mark.parametrize("slopes", [1, 3])
def test_prelu(slopes):
    x, weight, grad = random(2, 3, 4, 5), random(slopes), random(2, 3, 4, 5, seed=1)
    inputs = [double(x, grad=True), double(weight, grad=True)]
    expected = F.prelu(*inputs)
    assert_close(kilnn.prelu(x, weight), expected)
    assert_gradients(kilnn.prelu_backward(grad, x, weight), expected, grad, inputs)


@pytest.mark.parametrize("name", ["sum", "mean", "min", "max", "vector_norm"])
@given(data=st.data(), shape=shapes(), keepdims=st.booleans(), dtype=floats)
def test_reductions(name, data, shape, keepdims, dtype):
    x = data.draw(arrays(shape, dtype))
    axis = data.draw(st.none() | valid_tuple_axes(len(shape)))
    exact, options = x.astype(np.float64), {"axis": axis, "keepdims": keepdims}
    if name == "vector_norm":
        expected = np.sqrt(np.sum(exact**2, **options))
    else:
        expected = getattr(np, name)(exact, **options)
    assert_close(getattr(kilnn, name)(x, **options), expected, dtype)


@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "argmin", "argmax"])
@given(data=st.data(), shape=shapes(1), dtype=st.sampled_from([np.int32, np.int64, bool]))
def test_reductions_of_integers(name, data, shape, dtype):
    x = data.draw(arrays(shape, dtype))
    axis = data.draw(st.none() | st.integers(-len(shape), len(shape) - 1))
    assert_same(getattr(kilnn, name)(x, axis), getattr(np, name)(x, axis))


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@given(data=st.data(), shape=shapes(1, most=20), dtype=floats)
def test_softmax(name, data, shape, dtype):
    x, grad = data.draw(arrays(shape, dtype)), data.draw(arrays(shape))
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    source = double(x, grad=True)
    expected = getattr(F, name)(source, axis)
    assert_close(getattr(kilnn, name)(x, axis), expected, dtype)
    y = expected.detach().float()
    assert_gradients([getattr(kilnn, f"{name}_backward")(grad, y, axis)], expected, grad, [source])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
def test_totals_of_narrow_integers_are_exact(dtype):
    x = np.full(200_001, 127, dtype)
    assert_same(kilnn.sum(x), np.asarray(127 * x.size))
    assert_same(kilnn.prod(x[:8]), np.asarray(127**8))


def test_two_python_integers_keep_every_digit():
    assert_same(kilnn.add(2**40, 1), np.asarray(2**40 + 1))
    assert_same(kilnn.where(np.array([True, False]), 2**40 + 1, 2), np.array([2**40 + 1, 2]))


def test_pow_takes_its_exponent_and_a_zero_parameter_is_meant():
    x = np.array([-2, 3], np.float32)
    assert kilnn.unary(x, ("pow", 2)).tolist() == [4, 9]
    assert kilnn.unary(x, ("elu", 0)).tolist() == [0, 3]
    nan = np.full(1, np.nan, np.float32)
    assert np.isnan(kilnn.unary_backward(x[:1], nan, ("elu", 0)))
