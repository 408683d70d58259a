"""Graphs give what the same functions give call by call."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import basic_indices
from support import BF16, TOLERANCES, assert_close, assert_same, random

import kilnn as k


def check(function, *arrays):
    """With fixed sizes, and with sizes that the graph learns only in the run."""
    expected = function(*arrays)
    expected = [e for e in expected if e is not None] if isinstance(expected, tuple) else [expected]
    for is_fixed in (True, False):
        graph, feeds = k.Graph(), {f"x{i}": array for i, array in enumerate(arrays)}
        values = function(
            *(
                graph.input(n, a.shape if is_fixed else "?" * a.ndim, a.dtype)
                for n, a in feeds.items()
            )
        )
        values = [v for v in values if v is not None] if isinstance(values, tuple) else [values]
        results = graph.compile({f"y{i}": value for i, value in enumerate(values)}).run(feeds)
        for value, actual, wanted in zip(values, results.values(), expected, strict=True):
            assert (value.dtype, value.ndim) == (wanted.dtype, wanted.ndim)
            if wanted.dtype in TOLERANCES:
                assert_close(actual, wanted.astype(np.float64), wanted.dtype)
            else:
                assert_same(actual, np.asarray(wanted))


W, C, M = random(4, 4, 3, 3), np.abs(random(4)) + 1, random(5, 6)
Q = (M * 30).astype(np.int8)
PLACES = [[[[6, 0]]]]
ON_IMAGES = [
    lambda x: k.conv(x, W, C, padding="same", activation=[("add", x), ("clamp", 0, 6)]),
    lambda x: k.conv(x, W[:, :2], stride=2, dilation=(1, 2), groups=2, activation=("multiply", 2)),
    lambda x: k.conv_transpose(x, W, stride=2, output_padding=1, activation=("leaky_relu", 0.1)),
    lambda x: k.batch_norm(k.conv(k.channels_last(x), W), C, C, C, C, activation="gelu"),
    lambda x: k.batch_norm(x, None, None, training=True),
    lambda x: (k.group_norm(x, 2, C, C), k.instance_norm(x), k.local_response_norm(x, 2, 0.5)),
    lambda x: (k.layer_norm(x, 6, M[0], M[1]), k.rms_norm(x, (7, 6))),
    lambda x: k.max_pool(x, 3, 2, ceil_mode=True, return_indices=True),
    lambda x: (k.avg_pool(x, 2, padding=1), k.adaptive_avg_pool(x, 2), k.adaptive_max_pool(x, 3)),
    lambda x: (k.interpolate(x, scale_factor=1.5), k.interpolate(x, (3, 9), None, "linear", True)),
    lambda x: (k.linear(x, M, M[:, 0], activation="silu"), k.linear(x, random(3, 7, 6))),
    lambda x: (x @ M.T, random(7) @ x, k.matmul(x, M[0]), x[0, 0, 0] @ M[0]),
    lambda x: k.attention(x, x * 2, -x, is_causal=True, scale=0.3),
    lambda x: k.attention(x, x, x, random(7, 7) > -1),
    lambda x: (k.softmax(x, 1), k.log_softmax(x), k.prelu(x, C), k.gelu(x, "tanh")),
    lambda x: (
        2 - x,
        M[0] / (x**2 + 1),
        x > 0,
        x == x,
        k.where(x < 0, 0.5, x),
        k.unary(x, "is_nan"),
    ),
    lambda x: k.weighted_sum([x, k.tanh(x), random(2, 4, 7, 6)], [2, -1, 0.5]),
    lambda x: (k.sum(x), k.mean(x, (0, -1)), k.min(x, 1, keepdims=True), k.vector_norm(x, 2)),
    lambda x: (k.argmax(x, 1), k.argmin(x), k.sum(x > 0, 1), k.sum(x, ())),
    lambda x: (k.concat([x, random(2, 1, 7, 6), x], 1), k.channel_shuffle(x, 2)),
    lambda x: (k.pad(x, 1, "reflect"), k.pad(x, (1, -1), constant_values=3)),
    lambda x: (k.take(x, [[3, 0]], 1), k.take(x, 5), k.take(M, k.argmax(x, 1), 0)),
    lambda x: (x.transpose(), x.transpose((0, 2, 3, 1)).reshape((-1, 4)), k.copy(x, BF16)),
    lambda x: (*k.top_k(x, 3, 2), k.cumsum(x, 1), k.cumsum(x > 0), k.triu(x, 1), k.tril(x)),
    lambda x: (k.gather(x, PLACES, 2), k.scatter(x, PLACES, x[:1, :1, :1, :2], 2, combine="add")),
    lambda x: (k.gather_nd(x, [[1, 2]]), k.scatter_nd(x, [[1]], -x[:1])),
    lambda x: k.nonzero(x > 1),
    lambda x: k.non_max_suppression(x[:, 0, :, :4], x[:, 1:, :, 0], 0.1, score_threshold=0),
    lambda x: k.roi_align(x, np.float32([[0, 1, 4, 5]]), [1], (2, 3), aligned=True),
    lambda x: k.dequantize(k.quantize(x, 0.125, 3), 0.125, 3),
    lambda x: k.linear((k.quantize(x, 0.125, 128, np.uint8), 0.125, 128), (Q, M[:, :1] / 30)),
    lambda x: k.matmul(k.quantize(x, 0.125), Q.T, activation="relu"),
    lambda x: k.matmul(k.quantize(x, 0.125), Q.T, activation=("multiply", 0.5)),
    lambda x: k.matmul(k.quantize(x, 0.125), Q.T, dtype=(np.uint8, 16, 100)),
    lambda x: k.linear(x, (Q, 0.03)),
    lambda x: k.matmul(k.copy(x, BF16), M.T.astype(BF16), dtype=np.float32),
    lambda x: (k.quantize(x, 0.03) + Q[0].astype(np.int32), k.copy(x, np.float16) + x),
]


@pytest.mark.parametrize("function", ON_IMAGES, ids=lambda f: f"line{f.__code__.co_firstlineno}")
def test_a_function_gives_the_same_in_a_graph(function):
    check(function, random(2, 4, 7, 6))


@pytest.mark.parametrize(("cell", "gates"), [("lstm", 4), ("gru", 3)])
@pytest.mark.parametrize(("direction", "sides"), [("forward", 1), ("both", 2)])
def test_a_stack_of_recurrent_layers(cell, gates, direction, sides):
    weights = [
        (random(gates * 5, inputs, seed=side), random(gates * 5, 5, seed=side), random(gates * 5))
        for inputs in (3, 5 * sides)
        for side in range(sides)
    ]
    check(
        lambda x, h: k.rnn(x, weights, h, cell=cell, direction=direction, lengths=[4, 2]),
        random(4, 2, 3),
        random(2 * sides, 2, 5),
    )


@given(basic_indices((3, 4, 5), allow_newaxis=True))
def test_indexing_is_numpys(key):
    check(lambda x: x[key], random(3, 4, 5))


def test_four_bit_tensors_go_in_and_out():
    check(
        lambda q: k.copy(k.copy(q, np.int8) + 1, q.dtype), np.arange(-8, 7).astype(ml_dtypes.int4)
    )


def test_sizes_change_and_constants_are_copied():
    graph, w = k.Graph(), M.copy()
    x = graph.input("x", ("batch", "steps", 6))
    model = graph.compile({"y": k.linear(x, w).reshape(None, -1), "w": w}, threads=1)
    w[:] = 0
    assert model.inputs["x"] == ("x", np.float32, ("batch", "steps", 6))
    assert model.outputs["y"] == ("y", np.float32, ("?", "?"))
    for batch, steps in [(1, 2), (40, 3), (1, 2)]:
        x = random(batch, steps, 6)
        results = model.run({"x": x})
        assert_close(results["y"], (x @ M.T).reshape(batch, -1))
        assert_same(results["w"], M)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: k.conv(x, W, stride=(1,)), ValueError, "stride has 1 value"),
        (lambda x: k.conv(x, W[:, :3]), ValueError, "channels"),
        (lambda x: k.conv(x, W.astype(np.float64)), TypeError, "float64"),
        (lambda x: k.relu(x, out=np.empty(x.shape, np.float32)), TypeError, "out is for arrays"),
        (lambda x: k.conv(x, k.pack_conv(W, W)), TypeError, "pass the plain ones"),
        (lambda x: k.add(x, (x,)), TypeError, "a tuple is not"),
        (lambda x: k.softmax_backward(x, x), TypeError, "not for a graph"),
        (lambda x: k.batch_norm(x, C.copy(), C.copy(), training=True), TypeError, "does not train"),
        (lambda x: x + k.Graph().input("other", ()), ValueError, "two graphs"),
        (lambda x: x.reshape("?", -1), ValueError, "None to keep a size"),
        (lambda x: x[2], IndexError, "out of bounds"),
        (np.asarray, RuntimeError, "has no data"),
        (bool, RuntimeError, "has no data"),
    ],
)
def test_a_mistake_is_reported_at_once_and_building_goes_on(mistake, error, message):
    graph, image = k.Graph(), random(2, 4, 7, 6)
    x = graph.input("x", image.shape)
    with pytest.raises(error, match=message):
        mistake(x)
    assert_same(graph.compile({"y": k.relu(x)}).run({"x": image})["y"], np.maximum(image, 0))


def test_a_graph_ends_when_it_is_compiled():
    graph = k.Graph()
    x = graph.input("x", (2,))
    with pytest.raises(ValueError, match='"x"'):
        graph.input("x", (3,))
    graph.compile({"y": x})
    with pytest.raises(ValueError, match="has been compiled"):
        k.relu(x)


def test_values_have_the_operators_of_whole_division():
    graph, data = k.Graph(), np.array([-7, 7], np.float32)
    x = graph.input("x", (2,))
    results = graph.compile({"q": x // 2, "r": x % 2, "a": abs(x)}).run({"x": data})
    assert [y.tolist() for y in results.values()] == [[-4, 3], [1, 1], [7, 7]]


def test_a_free_size_must_be_a_name():
    with pytest.raises(ValueError, match="a free size is a name"):
        k.Graph().input("x", (None, 3))


def test_a_wrong_input_is_named_in_plain_text():
    graph, name = k.Graph(), "\x1b[31m\n"
    model = graph.compile({"y": k.relu(graph.input(name, (2,)))})
    with pytest.raises(TypeError) as raised:
        model.run({name: np.ones(2)})
    assert str(raised.value).isprintable()


def test_parameters_of_zero_are_meant_in_a_graph():
    graph = k.Graph()
    x = graph.input("x", (2,))
    model = graph.compile({"elu": k.unary(x, ("elu", 0)), "swish": x * k.sigmoid(x * 0)})
    results = model.run({"x": np.array([-2, 3], np.float32)})
    assert [y.tolist() for y in results.values()] == [[0, 3], [-1, 1.5]]
