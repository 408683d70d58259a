"""libdnnl.so.3, as a program for oneDNN uses it. Outputs start as NaN, or as -1."""

import ctypes

import numpy as np

from interfaces import dnnl_abi as abi
from interfaces.arrays import text_network
from interfaces.dnnl_abi import Handle, Primitive, call, engine

# From dnnl_types.h. A gradient's number is DIFF more than its tensor's.
SRC, DST, WEIGHTS, BIAS, SHIFT, WORKSPACE = 1, 17, 33, 41, 52, 64
DIFF, MULTIPLE_SRC, ZERO_POINTS = 128, 1024, 8192
TRAINING, INFERENCE, BACKWARD, LEFT_TO_RIGHT, USE_SHIFT = 64, 96, 128, 1, 4
CONVOLUTION, DECONVOLUTION, RELU, GELU, SELECT, SOFTMAX = 3, 0xA, 0x20, 0x31, 0x1FFFC, 0x30000
POOLS, REDUCE_MAX, REDUCE_SUM = {"max": 0x1FF, "average": 0x3FF}, 0x2FFF2, 0x2FFF4


def unwritten(shape, dtype=np.float32):
    return np.full(shape, -1 if dtype == np.int32 else np.nan, dtype)


def result_type(x):
    return np.int32 if x.dtype == np.uint8 else x.dtype


def mapped(x, name, *before, after=(), shape=None):
    y = unwritten(x.shape if shape is None else shape, x.dtype)
    Primitive(name, *before, x, y, *after).run({SRC: x, DST: y})
    return y


def reduced(x, algorithm, axis):
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return mapped(x, "reduction", algorithm, after=(0.0, 0.0), shape=shape).squeeze(axis)


class Convolution:
    def __init__(self, x, w, transposed=False, groups=1, stride=1, padding=0, dilation=1):
        axes = x.ndim - 2
        stride, gaps = np.resize(stride, axes), np.resize(dilation, axes) - 1
        before, after = np.resize(padding, (2, axes))
        spare = before + after - (np.array(w.shape[2:]) - 1) * (gaps + 1) - 1
        size = np.array(x.shape[2:])
        size = (size - 1) * stride - spare if transposed else (size + spare) // stride + 1
        self.shape = (len(x), groups * w.shape[1] if transposed else len(w), *size)
        self.name = "deconvolution" if transposed else "convolution"
        self.algorithm = DECONVOLUTION if transposed else CONVOLUTION
        self.lists = [tuple(values) for values in (stride, gaps, before, after)]
        self.groups, self.transposed = groups, transposed

    def view(self, w):
        """(groups, out, in, kernel...)"""
        w = w.reshape(self.groups, -1, *w.shape[1:])
        return w.swapaxes(1, 2) if self.transposed else w

    def forward(self, *tensors, attr=None):
        name = f"{self.name}_forward"
        return Primitive(name, INFERENCE, self.algorithm, *tensors, *self.lists, attr=attr)

    def backward(self, target, *tensors):
        name = f"{self.name}_backward_{target}"
        return Primitive(name, self.algorithm, *tensors, *self.lists, None)


class LstmLayer:
    """oneDNN stacks only layers of one size, and has one bias for PyTorch's two."""

    def __init__(self, x, w_ih, w_hh, b_ih, b_hh):
        units = w_hh.shape[1]
        w, r = (np.ascontiguousarray(m.T).reshape(1, 1, -1, 4, units) for m in (w_ih, w_hh))
        self.y, bias = unwritten((*x.shape[:2], units)), (b_ih + b_hh).reshape(1, 1, 4, units)
        self.tensors = {SRC: x, WEIGHTS: w, WEIGHTS + 1: r, BIAS: bias, DST: self.y}
        listed = self.listed(*self.tensors.values())
        self.forward = Primitive("lstm_forward", TRAINING, LEFT_TO_RIGHT, *listed, 0)
        _, self.workspace = self.forward.chosen(abi.QUERY_WORKSPACE)
        self.forward.run({**self.tensors, WORKSPACE: self.workspace})

    @staticmethod
    def listed(x, w, r, bias, y):
        return x, None, None, w, r, None, None, bias, y, None, None

    def gradients(self, grad):
        """Of x and of the bias."""
        grads = {DIFF + i: np.zeros_like(a) for i, a in self.tensors.items()} | {DIFF + DST: grad}
        listed = *self.listed(*self.tensors.values()), *self.listed(*grads.values())
        backward = Primitive(
            "lstm_backward", BACKWARD, LEFT_TO_RIGHT, *listed, 0, self.forward.desc
        )
        backward.run({**self.tensors, **grads, WORKSPACE: self.workspace})
        return grads[DIFF + SRC], grads[DIFF + BIAS].ravel()


def lstm_stack(x, layers):
    stack = []
    for weights in layers:
        stack.append(LstmLayer(stack[-1].y if stack else x, *weights))
    return stack


class DropIn:
    text_network = text_network

    def set_threads(self, count):
        """The drop-in runs on the program's OpenMP threads, if it was built with any."""
        if hasattr(abi.library(), "omp_set_num_threads"):
            abi.library().omp_set_num_threads(count)

    def copy(self, x):
        y = unwritten(x.shape, x.dtype)
        Primitive("reorder", x, engine(), y, engine()).run({SRC: x, DST: y})
        return y

    def relu(self, x):
        return mapped(x, "eltwise_forward", INFERENCE, RELU, after=(0.0, 0.0))

    def gelu(self, x):
        return mapped(x, "eltwise_forward", INFERENCE, GELU, after=(0.0, 0.0))

    def softmax(self, x):
        return mapped(x, "softmax_forward", INFERENCE, SOFTMAX, after=(x.ndim - 1,))

    def sum(self, x, axis):
        return reduced(x, REDUCE_SUM, axis)

    def max(self, x, axis):
        return reduced(x, REDUCE_MAX, axis)

    def mask(self, x, lengths, axis, value):
        places = np.indices(x.shape)
        is_inside = (places[axis] < lengths[places[0]]).astype(np.int8)
        other, y = np.full((1,) * x.ndim, value, x.dtype), unwritten(x.shape)
        select = Primitive("binary", SELECT, x, other, is_inside, y, version="_v2")
        select.run({SRC: x, SRC + 1: other, SRC + 2: is_inside, DST: y})
        return y

    def concat(self, parts, axis):
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        y = np.full_like(parts[0], np.nan, shape=shape)
        descs = [abi.descriptor(part) for part in parts]
        table = (ctypes.c_void_p * len(parts))(*(desc._as_parameter_ for desc in descs))
        sources = dict(enumerate(parts, MULTIPLE_SRC))
        Primitive("concat", y, len(parts), axis, table).run({**sources, DST: y})
        return y

    def matmul(self, a, b, bias=None):
        y = unwritten((len(a), b.shape[1]), result_type(a))
        biases = {} if bias is None else {BIAS: bias[None]}
        Primitive("matmul", a, b, biases.get(BIAS), y).run({SRC: a, WEIGHTS: b, DST: y, **biases})
        return y

    def conv(self, x, w, bias=None, *, relu=False, zero_point=None, **options):
        layer, attr = Convolution(x, w, **options), abi.attributes()
        y = unwritten(layer.shape, result_type(x))
        operands = {SRC: x, WEIGHTS: layer.view(w), DST: y} | ({} if bias is None else {BIAS: bias})
        if relu:
            steps = Handle("post_ops", "post_ops_create")
            call("post_ops_append_eltwise", steps, RELU, 0.0, 0.0)
            call("primitive_attr_set_post_ops", attr, steps)
        if zero_point is not None:
            call("primitive_attr_set_zero_points_mask", attr, SRC, 0)
            operands[ZERO_POINTS | SRC] = np.array([zero_point], np.int32)
        layer.forward(x, layer.view(w), bias, y, attr=attr).run(operands)
        return y

    def conv_of_bytes(self, x, w, zero_point, padding):
        return self.conv(x, w, zero_point=zero_point, padding=padding)

    def conv_gradients(self, x, w, grad, **options):
        layer = Convolution(x, w, **options)
        x_grad, w_grad, bias_grad = map(unwritten, (x.shape, w.shape, grad.shape[1]))
        data = {DIFF + SRC: x_grad, WEIGHTS: layer.view(w), DIFF + DST: grad}
        layer.backward("data", *data.values()).run(data)
        weights = {SRC: x, DIFF + WEIGHTS: layer.view(w_grad), DIFF + BIAS: bias_grad}
        layer.backward("weights", *weights.values(), grad).run({**weights, DIFF + DST: grad})
        return x_grad, w_grad, bias_grad

    def layer(self, x, w):
        """Inputs like x share one primitive, and all share its weights."""
        plain = Convolution(x, w).view(w)
        free = abi.descriptor(plain, is_free=True)
        usual = Convolution(x, w).forward(x, free, None, unwritten(Convolution(x, w).shape))
        desc, packed = usual.chosen(abi.QUERY_WEIGHTS)
        Primitive("reorder", plain, engine(), desc, engine()).run({SRC: plain, DST: packed})

        def convolve(image):
            layer = Convolution(image, w)
            y = unwritten(layer.shape)
            is_usual = (image.shape, image.strides) == (x.shape, x.strides)
            primitive = usual if is_usual else layer.forward(image, desc, None, y)
            primitive.run({SRC: image, WEIGHTS: packed, DST: y})
            return y

        return convolve

    def pool(self, x, kind, kernel, stride, padding):
        """To round the size up, a program pads the end further."""
        size = np.array(x.shape[2:])
        out = -(-(size + 2 * padding - kernel) // stride) + 1
        out -= (out - 1) * stride >= size + padding
        after = np.maximum((out - 1) * stride + kernel - size - padding, 0)
        lists = (stride,) * 2, (kernel,) * 2, (0, 0), (padding,) * 2, tuple(after)
        shape = (*x.shape[:2], *out)
        return mapped(x, "pooling_forward", INFERENCE, POOLS[kind], after=lists, shape=shape)

    def norm(self, x, kind, shift):
        y = unwritten(x.shape)
        own = {"layer": [None], "batch": [], "group": [ctypes.c_int64(2)]}
        own["instance"] = [ctypes.c_int64(len(shift))]
        name = f"{'group' if kind == 'instance' else kind}_normalization_forward"
        norm = Primitive(name, INFERENCE, x, y, *own[kind], 1e-5, USE_SHIFT)
        norm.run({SRC: x, SHIFT: shift, DST: y})
        return y

    def lstm(self, x, layers):
        return lstm_stack(x, layers)[-1].y

    def lstm_bias_gradients(self, x, layers, grad):
        grads = []
        for layer in reversed(lstm_stack(x, layers)):
            grad, bias_grad = layer.gradients(grad)
            grads = [bias_grad, bias_grad, *grads]
        return grads
