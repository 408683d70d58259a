"""kilnn's functions, call by call and in a graph."""

import numpy as np

import kilnn


def text_network(api, x, lengths, layers):
    """On (batch, features, steps), perhaps with a height of 1; a layer is (w, bias, padding)."""
    y = api.mask(x, lengths, x.ndim - 1, 0)
    for w, bias, padding in layers:
        y = api.conv(y, w, bias, padding=padding, relu=True)
    y = y.reshape(2, len(bias), -1).swapaxes(1, 2)
    return api.max(api.mask(y, lengths + 1, 1, -1e7), 1)


class Arrays:
    concat, copy, gelu, relu = map(staticmethod, (kilnn.concat, kilnn.copy, kilnn.gelu, kilnn.relu))
    matmul, softmax, max, sum = map(
        staticmethod, (kilnn.matmul, kilnn.softmax, kilnn.max, kilnn.sum)
    )
    set_threads = staticmethod(kilnn.set_threads)
    text_network = text_network

    def mask(self, x, lengths, axis, value):
        return kilnn.sequence_mask(x, lengths, axis=axis, value=value)

    def conv(self, x, w, bias=None, *, transposed=False, relu=False, **options):
        function = kilnn.conv_transpose if transposed else kilnn.conv
        return function(x, w, bias, activation="relu" if relu else None, **options)

    def conv_gradients(self, x, w, grad, **options):
        x_grad = kilnn.conv_backward_input(grad, w, x.shape, **options)
        return x_grad, *kilnn.conv_backward_weights(grad, x, w.shape, **options)

    def conv_of_bytes(self, x, w, zero_point, padding):
        return kilnn.conv((x, None, np.uint8(zero_point)), w, padding=padding)

    def layer(self, x, w):
        """A convolution whose weights are made ready once, for inputs like x."""
        packed = kilnn.pack_conv(x, w)
        return lambda image: kilnn.conv(image, packed)

    def pool(self, x, kind, kernel, stride, padding):
        """Rounds its size up. The kind is "max", "average" or "average_padded"."""
        if kind == "max":
            return kilnn.max_pool(x, kernel, stride, padding, ceil_mode=True)
        return kilnn.avg_pool(x, kernel, stride, padding, True, kind == "average_padded")

    def norm(self, x, kind, shift):
        """With x's own statistics: over its last axis, its batch, 2 groups, or each channel."""
        if kind == "layer":
            return kilnn.layer_norm(x, len(shift), bias=shift)
        if kind == "batch":
            return kilnn.batch_norm(x, None, None, bias=shift, training=True)
        return kilnn.group_norm(x, 2 if kind == "group" else len(shift), bias=shift)

    def lstm(self, x, layers):
        return kilnn.rnn(x, layers).output

    def lstm_bias_gradients(self, x, layers, grad):
        grads = kilnn.rnn_backward(grad, x, layers, kilnn.rnn(x, layers, training=True))
        return [g for layer in grads.weights for g in layer[2:4]]


def compiled(function, *arrays):
    """The function as a model, whose inputs' sizes are free."""
    graph = kilnn.Graph()
    names = [f"x{i}" for i in range(len(arrays))]
    values = [graph.input(n, "?" * a.ndim, a.dtype) for n, a in zip(names, arrays, strict=True)]
    model = graph.compile({"y": function(*values)})
    return lambda *inputs: model.run(dict(zip(names, inputs, strict=True)))["y"]


class Graphs:
    """The first argument is the graph's input, and other arrays are its constants."""

    set_threads = staticmethod(kilnn.set_threads)

    def __getattr__(self, name):
        method = getattr(Arrays(), name)
        return lambda x, *more, **named: compiled(lambda x: method(x, *more, **named), x)(x)

    def concat(self, parts, axis):
        return compiled(lambda *values: kilnn.concat(values, axis), *parts)(*parts)

    def copy(self, x):
        return compiled(lambda x: x, x)(x)

    def layer(self, x, w):
        return compiled(lambda x: kilnn.conv(x, w), x)

    def text_network(self, x, lengths, layers):
        return compiled(lambda *inputs: Arrays().text_network(*inputs, layers), x, lengths)(
            x, lengths
        )
