"""Random arrays in every layout, and float64 PyTorch as the reference."""

import itertools
import os
import subprocess
import sys
import textwrap

import ml_dtypes
import numpy as np
import torch
from hypothesis import strategies as st

SCALE = float(os.environ.get("KILNN_TEST_SCALE", "1"))
BF16 = ml_dtypes.bfloat16
# Of the largest value: a few roundings in each type.
TOLERANCES = {np.dtype(np.float32): 3e-5, np.dtype(np.float16): 2e-3, np.dtype(BF16): 1e-2}

floats = st.sampled_from([np.float32, np.float32, np.float16, BF16])


def random(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def shapes(least_rank=0, most_rank=4, least=1, most=6):
    return st.lists(st.integers(least, most), min_size=least_rank, max_size=most_rank).map(tuple)


def per_axis(rank, least, most):
    return st.tuples(*[st.integers(least, most)] * rank)


@st.composite
def arrays(draw, shape, dtype=np.float32):
    """Read-only, with the axes in any order, and with gaps and negative strides."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, -1, 2, -2])) for _ in shape]
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    values = rng.standard_normal([shape[axis] * abs(steps[axis]) for axis in order])
    if np.dtype(dtype).kind in "iub":
        values = np.abs(values * 20) if np.dtype(dtype).kind == "u" else np.rint(values * 20)
    whole = np.asarray(values).astype(dtype).transpose(np.argsort(order))
    whole.flags.writeable = False
    return whole[(*(slice(None, None, step) for step in steps), ...)]


def double(array, grad=False):
    if array is None:
        return None
    return torch.from_numpy(np.array(array, np.float64, order="C")).requires_grad_(grad)


def assert_close(actual, expected, dtype=np.float32):
    if isinstance(expected, torch.Tensor):
        expected = expected.detach().numpy()
    assert type(actual) is np.ndarray
    assert (actual.dtype, actual.shape) == (dtype, np.shape(expected))
    largest = np.max(np.abs(expected), initial=1, where=np.isfinite(expected))
    bound = TOLERANCES[np.dtype(dtype)] * largest
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=0, atol=bound)


def assert_same(actual, expected):
    assert type(actual) is np.ndarray
    np.testing.assert_array_equal(actual, expected, strict=True)


def assert_gradients(actual, result, grad, inputs, dtype=np.float32):
    for ours, theirs in zip(actual, torch.autograd.grad(result, inputs, double(grad)), strict=True):
        assert_close(ours, theirs, dtype)


def lstm_of(layers, dtype):
    """PyTorch's, with each layer's (w_ih, w_hh, b_ih, b_hh)."""
    network = torch.nn.LSTM(layers[0][0].shape[1], layers[0][1].shape[1], len(layers), dtype=dtype)
    for parameter, values in zip(network.parameters(), itertools.chain(*layers), strict=True):
        parameter.data.copy_(torch.from_numpy(values))
    return network


def run_python(source, **environment):
    """Runs a program in an interpreter of its own, and returns what it prints."""
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
