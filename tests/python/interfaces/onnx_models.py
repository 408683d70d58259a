"""ONNX models, whose input's sizes are free and whose weights are initializers."""

import numpy as np
import onnx
from onnx_support import bytes_of

import kilnn


def model_of(nodes, x, **constants):
    """A function from x to y."""
    element = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    name, sizes = onnx.TensorProto.DataType.Name(element).lower(), ",".join("?" * x.ndim)
    model = kilnn.Model(bytes_of(f"({name}[{sizes}] x) => (y) {{ {nodes} }}", 21, **constants))
    return lambda x: model.run({"x": x})["y"]


def run(nodes, x, **constants):
    return model_of(nodes, x, **constants)(x)


def window(x, stride=1, padding=0, dilation=1):
    def listed(value, count):
        return np.resize(value, count).tolist()

    axes = x.ndim - 2
    return (
        f"strides = {listed(stride, axes)}, pads = {listed(padding, 2 * axes)}, "
        f"dilations = {listed(dilation, axes)}"
    )


def reordered_gates(array):
    """From PyTorch's i f g o to ONNX's i o f g."""
    i, f, g, o = np.split(array, 4)
    return np.concatenate([i, o, f, g])


class Onnx:
    set_threads = staticmethod(kilnn.set_threads)

    def copy(self, x):
        return run("y = Identity(x)", x)

    def relu(self, x):
        return run("y = Relu(x)", x)

    def gelu(self, x):
        return run("y = Gelu(x)", x)

    def softmax(self, x):
        return run("y = Softmax(x)", x)

    def sum(self, x, axis):
        return run("y = ReduceSum<keepdims = 0>(x, axes)", x, axes=[axis])

    def max(self, x, axis):
        return run("y = ReduceMax<keepdims = 0>(x, axes)", x, axes=[axis])

    def concat(self, parts, axis):
        others = {f"part{i}": part for i, part in enumerate(parts[1:])}
        return run(f"y = Concat<axis = {axis}>(x, {', '.join(others)})", parts[0], **others)

    def matmul(self, a, b, bias=None):
        if bias is not None:
            return run("y = Gemm(x, b, bias)", a, b=b, bias=bias)
        return run(f"y = MatMul{'Integer' if a.dtype == np.uint8 else ''}(x, b)", a, b=b)

    def conv(self, x, w, *, transposed=False, relu=False, groups=1, **options):
        call = f"Conv{'Transpose' * transposed}<group = {groups}, {window(x, **options)}>(x, w)"
        return run(f"sums = {call} y = {'Relu' if relu else 'Identity'}(sums)", x, w=w)

    def conv_of_bytes(self, x, w, zero_point, padding):
        call = f"ConvInteger<{window(x, padding=padding)}>(x, w, zero)"
        return run(f"y = {call}", x, w=w, zero=np.uint8(zero_point))

    def layer(self, x, w):
        return model_of("y = Conv(x, w)", x, w=w)

    def pool(self, x, kind, kernel, stride, padding):
        options = f"kernel_shape = {[kernel] * 2}, ceil_mode = 1, {window(x, stride, padding)}"
        if kind == "max":
            return run(f"y = MaxPool<{options}>(x)", x)
        counts = int(kind == "average_padded")
        return run(f"y = AveragePool<{options}, count_include_pad = {counts}>(x)", x)

    def norm(self, x, kind, shift):
        calls = {
            "layer": "LayerNormalization",
            "group": "GroupNormalization<num_groups = 2>",
            "instance": "InstanceNormalization",
        }
        return run(f"y = {calls[kind]}(x, ones, shift)", x, ones=np.ones_like(shift), shift=shift)

    def lstm(self, x, layers):
        nodes, constants = "h0 = Identity(x)", {"direction": [1]}
        for i, layer in enumerate(layers):
            w, r, *biases = map(reordered_gates, layer)
            constants |= {f"w{i}": w[None], f"r{i}": r[None], f"b{i}": np.concatenate(biases)[None]}
            nodes += f"""
                all{i} = LSTM<hidden_size = {r.shape[1]}>(h{i}, w{i}, r{i}, b{i})
                h{i + 1} = Squeeze(all{i}, direction)"""
        return run(f"{nodes} y = Identity(h{len(layers)})", x, **constants)

    def text_network(self, x, lengths, layers):
        (w1, b1, p1), (w2, b2, p2) = layers
        text = f"""(float[{",".join("?" * x.ndim)}] x, int64[2] lengths) => (y) {{
            by_text = Reshape(lengths, column)
            is_inside = Less(steps, by_text)
            masked = Where(is_inside, x, zero)
            sums1 = Conv<{window(x, padding=p1)}>(masked, w1, b1)
            hidden = Relu(sums1)
            sums2 = Conv<{window(x, padding=p2)}>(hidden, w2, b2)
            features = Relu(sums2)
            flat = Reshape(features, three_axes)
            by_step = Transpose<perm = [0, 2, 1]>(flat)
            last = Reshape(lengths, last_shape)
            is_past = Greater(longer_steps, last)
            lowered = Where(is_past, far_below, by_step)
            y = ReduceMax<keepdims = 0>(lowered, step_axis)
        }}"""
        constants = {
            "column": [-1] + [1] * (x.ndim - 1),
            "steps": np.arange(x.shape[-1]),
            "zero": np.float32(0),
            "three_axes": [0, 0, -1],
            "last_shape": [-1, 1, 1],
            "longer_steps": np.arange(x.shape[-1] + 2)[:, None],
            "far_below": np.float32(-1e7),
            "step_axis": [1],
        }
        model = kilnn.Model(bytes_of(text, w1=w1, b1=b1, w2=w2, b2=b2, **constants))
        return model.run({"x": x, "lengths": lengths})["y"]
