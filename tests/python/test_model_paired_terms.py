"""A model's large products keep the promises of plain ones, on the CPUs that pair terms too."""

import numpy as np
import pytest
from onnx_support import bytes_of

import kilnn

COLUMNS = 203


@pytest.fixture(params=[500, 1301])
def case(request):
    rng = np.random.default_rng(7)
    x = rng.standard_normal((3, 43, request.param), np.float32)
    return x, rng.standard_normal((request.param, COLUMNS), np.float32) / 50


def layer(w, bias=0.0, threads=None, axes="b, s"):
    text = f"(float[{axes}, k] x) => (float[{axes}, n] y) {{ p = MatMul(x, w) y = Add(p, c) }}"
    source = bytes_of(text, w=w, c=np.full(COLUMNS, bias, np.float32))
    model = kilnn.Model(source, threads=threads)
    return lambda x: model.run({"x": x})["y"]


def assert_as_plain_terms(x, w):
    with np.errstate(invalid="ignore"):
        exact = np.einsum("bsk,kn->bsn", x.astype(float), w.astype(float))
        bound = 1e-5 * np.einsum("bsk,kn->bsn", np.abs(x).astype(float), np.abs(w).astype(float))
    y, finite = layer(w)(x), np.isfinite(exact)
    np.testing.assert_array_equal(y[~finite], exact[~finite])
    assert np.all(np.abs(y[finite] - exact[finite]) <= bound[finite])


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan, 1e7, 3e38])
def test_an_extreme_input_spoils_nothing(case, value):
    x, w = case
    w[3, ::2] = w[-1, ::3] = w[10:30, 1] = 0
    x[0, 5, 3] = x[1, :, -1] = x[2, 7, 10:30:4] = value
    assert_as_plain_terms(x, w)
    assert_as_plain_terms(x[:, 5:8], w)


@pytest.mark.parametrize("value", [np.inf, np.nan, 1e5, 1e30])
def test_an_extreme_weight_spoils_nothing(case, value):
    x, w = case
    w[3, 9], x[:, ::2, 3] = value, 0
    assert_as_plain_terms(x, w)


@pytest.mark.parametrize(
    ("row", "column"), [(1e37, 1e-3), (1e25, 1e-28), (1e-30, 1e25), (1e-25, 1)]
)
def test_rows_and_columns_have_any_size(case, row, column):
    x, w = case
    assert_as_plain_terms(x * np.float32(row), w * np.float32(column))


def test_zeros_give_exactly_the_bias(case):
    x, w = case
    w[:, 70], x[1, 4] = 0, 0
    y = layer(w)(x * 1e6)
    assert not y[..., 70].any()
    assert not y[1, 4].any()
    assert np.all(layer(w, 0.3)(x)[..., 70] == np.float32(0.3))


@pytest.mark.parametrize("rows", [5, 20, 43])
def test_neither_batch_nor_threads_change_bits(case, rows):
    x, w = case
    x = np.tile(x[:, :rows], (3, 1, 1))
    x[::2, 1:4, 8] = 1e7
    alone = np.concatenate([*map(layer(w, threads=1), x[:, None])])
    for threads in (1, 2, 3):
        np.testing.assert_array_equal(layer(w, threads=threads)(x), alone)
    flat, matrix = layer(w, axes="b"), x.reshape(-1, len(w))
    np.testing.assert_array_equal(flat(matrix)[:1], flat(matrix[:1]))


def test_a_batch_that_is_transposed_inwards_changes_no_bits(case):
    x, w = case
    body = "t = Transpose<perm = [1, 0, 2]>(x) y = MatMul(t, w)"
    model = kilnn.Model(bytes_of(f"(float[b, s, k] x) => (float[s, b, n] y) {{ {body} }}", w=w))
    batch = x.transpose(1, 0, 2)
    alone = model.run({"x": batch[:1]})["y"]
    np.testing.assert_array_equal(model.run({"x": batch})["y"][:, :1], alone)
