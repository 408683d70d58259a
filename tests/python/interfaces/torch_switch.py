"""PyTorch's own functions under the switch. Each method asserts where its operators ran."""

import contextlib

import numpy as np
import torch
import torch.nn.functional as F
from support import BF16, lstm_of
from torch_support import calls, enabled

import kilnn.torch


def tensor(array):
    """On the same memory, with the same strides."""
    if array.dtype == BF16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def array_of(result):
    if result.dtype == torch.bfloat16:
        return result.view(torch.int16).numpy().view(BF16)
    return result.detach().numpy()


@contextlib.contextmanager
def routed(x, *operators):
    """They run on kilnn alone; but if x is empty, the switch gives them back to PyTorch."""
    with enabled():
        yield
    assert set(calls("kilnn" if x.size else "torch")) >= set(operators)
    assert not set(calls("torch" if x.size else "kilnn")) & set(operators)


def run(operator, function, *arrays, **options):
    with routed(arrays[0], operator):
        return array_of(function(*map(tensor, arrays), **options))


def convolution(x, transposed=False, **options):
    function = getattr(F, f"conv{'_transpose' * transposed}{x.ndim - 2}d")
    return lambda *tensors: function(*tensors, **options)


def without_onednn():
    """With it, PyTorch runs a whole recurrent layer in an operator that is not routed."""
    return torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)


class Switch:
    set_threads = staticmethod(torch.set_num_threads)

    def relu(self, x):
        return run("relu", F.relu, x)

    def gelu(self, x):
        return run("gelu", F.gelu, x)

    def softmax(self, x):
        return run("_softmax", F.softmax, x, dim=-1)

    def matmul(self, a, b, bias=None):
        if bias is None:
            return run("mm", torch.mm, a, b)
        return run("addmm", lambda a, b, bias: torch.addmm(bias, a, b), a, b, bias)

    def conv(self, x, w, *, relu=False, **options):
        y = run("convolution", convolution(x, **options), x, w)
        return self.relu(y) if relu else y

    def conv_gradients(self, x, w, grad, **options):
        inputs = [tensor(a).requires_grad_() for a in (x, w, np.zeros(grad.shape[1], np.float32))]
        with routed(x, "convolution_backward"):
            y = convolution(x, **options)(*inputs)
            return [array_of(g) for g in torch.autograd.grad(y, inputs, tensor(grad))]

    def layer(self, _, w):
        """For any thread, so the caller turns the switch on."""

        def convolve(image):
            y = array_of(F.conv2d(tensor(image), tensor(w)))
            assert kilnn.torch.is_enabled() and calls("kilnn") and not calls("torch")
            return y

        return convolve

    def pool(self, x, kind, kernel, stride, padding):
        options = {"kernel_size": kernel, "stride": stride, "padding": padding, "ceil_mode": True}
        if kind == "max":
            return run("max_pool2d_with_indices", F.max_pool2d, x, **options)
        counts = kind == "average_padded"
        return run("avg_pool2d", F.avg_pool2d, x, count_include_pad=counts, **options)

    def norm(self, x, kind, shift):
        named = {"weight": torch.ones(len(shift)), "bias": tensor(shift)}
        if kind == "layer":
            return run("native_layer_norm", F.layer_norm, x, normalized_shape=shift.shape, **named)
        if kind == "group":
            return run("native_group_norm", F.group_norm, x, num_groups=2, **named)
        if kind == "instance":
            return run("native_batch_norm", F.instance_norm, x, **named)
        named |= {"running_mean": None, "running_var": None, "training": True}
        return run("native_batch_norm", F.batch_norm, x, **named)

    def lstm(self, x, layers):
        with without_onednn(), routed(x, "addmm", "sigmoid_", "tanh"):
            return array_of(lstm_of(layers, torch.float32)(tensor(x))[0])

    def lstm_bias_gradients(self, x, layers, grad):
        network = lstm_of(layers, torch.float32)
        with without_onednn(), routed(x, "addmm", "mm"):
            network(tensor(x))[0].backward(tensor(grad))
        return [array_of(b.grad) for layer in network.all_weights for b in layer[2:]]

    def text_network(self, x, lengths, layers):
        ends = tensor(lengths).view(-1, 1, 1)
        with routed(x, "convolution", "relu"):
            y = tensor(x).flatten(2).masked_fill(torch.arange(20) >= ends, 0).view(x.shape)
            for w, bias, padding in layers:
                y = convolution(x, padding=padding)(y, tensor(w), tensor(bias)).relu()
            y = y.flatten(2).transpose(1, 2)
            return array_of(y.masked_fill(torch.arange(22)[:, None] > ends, -1e7).amax(1))
