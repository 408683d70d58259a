"""Matrix products, attention and recurrent networks against float64."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from support import (
    arrays,
    assert_close,
    assert_gradients,
    assert_same,
    double,
    floats,
    per_axis,
    random,
    shapes,
)

import kilnn


@given(st.data(), mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0), floats)
def test_matmul(data, broadcast, dtype):
    a, b = (data.draw(arrays(shape, dtype)) for shape in broadcast.input_shapes)
    expected = a.astype(np.float64) @ b.astype(np.float64)
    assert_close(kilnn.matmul(a, b), expected, dtype)
    assert_close(kilnn.matmul(a, kilnn.pack_matmul(b, input_dtype=dtype)), expected, dtype)


@given(st.data(), shapes(0, 2), per_axis(2, 1, 70), floats)
def test_linear(data, batch, size, dtype):
    x, w, bias = (data.draw(arrays(s, dtype)) for s in ((*batch, size[1]), size, size[:1]))
    inputs = [double(a, grad=True) for a in (x, w, bias)]
    expected = F.linear(*inputs)
    assert_close(kilnn.linear(x, w, bias), expected, dtype)
    packed = kilnn.pack_linear(w, input_dtype=dtype)
    assert_close(kilnn.linear(x, packed, bias, activation="gelu"), F.gelu(expected), dtype)
    grad = data.draw(arrays(expected.shape, dtype))
    assert_gradients(kilnn.linear_backward(grad, x, w), expected, grad, inputs, dtype)


@given(st.data(), per_axis(3, 1, 20), st.sampled_from([None, 0.3]), floats)
def test_attention(data, sizes, scale, dtype):
    queries, keys, depth = sizes
    q = data.draw(arrays((2, 4, queries, depth), dtype))
    k, v = (data.draw(arrays((2, 2, keys, depth), dtype)) for _ in range(2))
    mask = data.draw(st.none() | arrays((queries, keys)))
    options = {"scale": scale, "is_causal": mask is None and data.draw(st.booleans())}
    expected = F.scaled_dot_product_attention(
        *map(double, (q, k, v, mask)), enable_gqa=True, **options
    )
    assert_close(kilnn.attention(q, k, v, mask, **options), expected, dtype)


@pytest.mark.parametrize("both", [False, True])
@pytest.mark.parametrize(
    ("cell", "module", "options"),
    [
        ("lstm", torch.nn.LSTM, {}),
        ("lstm", torch.nn.LSTM, {"proj_size": 3}),
        ("gru", torch.nn.GRU, {}),
        ("tanh", torch.nn.RNN, {}),
    ],
)
def test_a_stack_with_other_hidden_and_input_sizes(cell, module, options, both):
    torch.manual_seed(0)
    network = module(5, 7, num_layers=2, bidirectional=both, **options).double()
    weights = [[w.detach().float() for w in layer] for layer in network.all_weights]
    x = random(4, 3, 5)
    source = double(x, grad=True)
    output, states = network(source)
    ours = {"cell": cell, "direction": "both" if both else "forward"}
    result = kilnn.rnn(x, weights, training=True, **ours)
    assert_close(result.output, output)
    assert_close(result.state, states[0] if cell == "lstm" else states)
    if cell == "lstm":
        assert_close(result.cell, states[1])
    assert_close(kilnn.rnn(x, kilnn.pack_rnn(weights, cell=cell), **ours).output, output)

    grad = random(*output.shape)
    grads = kilnn.rnn_backward(grad, x, weights, result, **ours)
    flat = [g for layer in grads.weights for g in layer]
    parameters = [w for layer in network.all_weights for w in layer]
    assert_gradients([grads.x, *flat], output, grad, [source, *parameters])


def test_a_sequence_can_be_continued_from_its_states():
    x, weights = random(6, 2, 3), [(random(16, 3), random(16, 4))]
    first = kilnn.rnn(x, weights, lengths=[2, 2])
    assert_same(first.output[2:], np.zeros((4, 2, 4), np.float32))
    rest = kilnn.rnn(x[2:], weights, first.state, first.cell)
    assert_close(rest.output, kilnn.rnn(x, weights).output[2:])


@pytest.mark.parametrize("weights", [[], [(random(4, 3),)], [(random(16, 3), random(16, 4))]])
def test_too_few_weights_are_refused(weights):
    with pytest.raises(ValueError, match="layer"):
        kilnn.rnn(random(6, 2, 3), weights, direction="both")
