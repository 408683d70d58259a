"""Each operator by itself, with every attribute and optional input somewhere."""

from writer import (
    BFLOAT16,
    BOOL,
    FLOAT,
    FLOAT16,
    INT4,
    INT8,
    INT16,
    INT32,
    INT64,
    NONE,
    UINT4,
    UINT8,
    model,
    op,
    reals,
    scalar,
    tensor,
    w,
    x,
)

UNARY = """Abs Acos Asin Atan Ceil Cos Cosh Erf Exp Expm1 Floor HardSwish Identity IsNaN Log Log1p
Mish Neg NonZero Reciprocal Relu Round Sigmoid Sign Sin Sinh Size Softplus Softsign Sqrt Tan Tanh"""
BINARY = """Add CastLike Div Equal GeGLU Greater GreaterOrEqual Less LessOrEqual Mul PRelu Pow Sub
SwiGLU"""
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"


def image():
    return x("n", 4, 6, 5)


def each(names, *inputs, **attributes):
    return (op(name, *inputs, **attributes) for name in names.split())


def elementwise():
    yield from each(UNARY, x(2, 3))
    yield from each(BINARY, x("n", 3), w(3))
    yield from each("Add Div Mod Pow", x(2, 3, kind=INT8), w(3, kind=INT8, listed=True))
    yield from each("And Or Xor", x(2, 3, kind=BOOL), w(3, kind=BOOL))
    yield from each("Max Mean Min Sum", x(2, 3), w(3), x(2, 1))
    yield from each("Celu Elu LeakyRelu Swish ThresholdedRelu", x(2, 3), alpha=0.5)
    for kind in (UINT8, INT16, INT32, BOOL, FLOAT16, BFLOAT16, INT4):
        yield op("Cast", op("Cast", x(2, 3), to=kind), to=INT64)
    yield op("Clip", x(2, 3), -0.5, x())
    yield op("Gelu", x(2, 3, kind=FLOAT16), approximate="tanh")
    yield op("HardSigmoid", x(2, 3), alpha=0.5, beta=0.25)
    yield op("IsInf", x(2, 3), detect_positive=1, detect_negative=0)
    yield op("Mod", x(2, 3), 2.0, fmod=1)
    yield op("Not", x(3, kind=BOOL))
    yield op("Selu", x(2, 3), alpha=1.5, gamma=2.0)
    yield op("Shrink", x(2, 3), bias=1.0, lambd=0.5)
    yield op("Where", x(2, 1, kind=BOOL), x(3), 1.0)


def layers():
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1], "dilations": [1, 2]}
    yield op("Conv", image(), w(6, 2, 3, 2), w(6), group=2, **window)
    yield op("Conv", x(1, 2, 9), x(3, 2, 4), auto_pad="SAME_LOWER")
    yield op("Conv", x(1, 2, 3, 4, 3, kind=BFLOAT16), w(2, 2, 2, 1, 2, kind=BFLOAT16))
    yield op("ConvTranspose", image(), w(4, 1, 3, 2), group=2, output_padding=[1, 0], **window)
    yield op("ConvTranspose", image(), w(4, 2, 2, 2), strides=[2, 2], output_shape=[11, 10])
    yield op("MatMul", x("n", 3, 4), w(4, 5))
    yield op("MatMul", x(4), x(2, 4, 5))
    yield op("Gemm", x(4, 3), w(5, 4), w(5), transA=1, transB=1, alpha=0.5, beta=2.0)
    yield op("MaxPool", image(), outputs=2, ceil_mode=1, storage_order=0, **window)
    yield op("AveragePool", image(), count_include_pad=1, **window)
    yield op("LpPool", image(), p=3, kernel_shape=[2, 2], auto_pad="SAME_UPPER")
    yield from each("GlobalAveragePool GlobalLpPool GlobalMaxPool", image())
    mode = {"coordinate_transformation_mode": "align_corners", "nearest_mode": "ceil"}
    yield op("Resize", image(), NONE, reals(1, 1, 1.5, 0.5), mode="linear", antialias=0, **mode)
    policy = {"axes": [1, 3], "keep_aspect_ratio_policy": "not_larger"}
    yield op("Resize", image(), NONE, NONE, [6, 9], **policy)
    for name, rows, outputs in (("RNN", 3, 2), ("GRU", 9, 2), ("LSTM", 12, 3)):
        weights = (w(2, rows, 2), w(2, rows, 3), w(2, 2 * rows), w(2, kind=INT32), x(2, 2, 3))
        yield op(name, x(5, 2, 2), *weights, outputs=outputs, direction="bidirectional")
    yield op("RNN", x(2, 4, 2), w(1, 3, 2), w(1, 3, 3), layout=1, activations=["Relu"])
    yield op("GRU", x(4, "n", 2), w(1, 3, 2), w(1, 3, 1), linear_before_reset=1)
    cell = (NONE, NONE, x(1, 2, 1), x(1, 2, 1), w(1, 3))
    yield op("LSTM", x(4, 2, 2), w(1, 4, 2), w(1, 4, 1), *cell, direction="reverse")


def attention():
    heads = (x(1, 4, 3, 2), x(1, 2, 5, 2), x(1, 2, 5, 6))
    yield op("Attention", *heads, x(3, 4, kind=BOOL), is_causal=1, scale=0.5)
    yield op("Attention", *heads, x(3, 7), x(1, 2, 2, 2), x(1, 2, 2, 6), outputs=3)
    yield op("Attention", *heads, outputs=4, softcap=2.0, qk_matmul_output_mode=2)
    yield op("Attention", *heads, NONE, NONE, NONE, [4], left_window_size=1, right_window_size=2)
    yield op("Attention", x(2, 3, 8), x(2, 5, 4), x(2, 5, 4), q_num_heads=4, kv_num_heads=2)
    yield op("RotaryEmbedding", x(1, 2, 3, 4), w(6, 2), w(6, 2), w(1, 3, kind=INT64))
    part = {"num_heads": 2, "rotary_embedding_dim": 2, "interleaved": 1}
    yield op("RotaryEmbedding", x(1, 3, 8), w(1, 3, 1), w(1, 3, 1), **part)


def statistics():
    for name in REDUCTIONS.split():
        yield op("Reduce" + name, image(), [1, -1], keepdims=0, noop_with_empty_axes=1)
    yield from each("ReduceMean ReduceL1", x(2, 3, kind=INT32))
    yield from each("ArgMax ArgMin", image(), axis=1, keepdims=1, select_last_index=1)
    yield from each("Softmax LogSoftmax Hardmax", image(), axis=2)
    yield op("BatchNormalization", image(), w(4), w(4), w(4), w(4), epsilon=0.1, training_mode=0)
    yield op("GroupNormalization", image(), w(4), w(4), num_groups=2)
    yield op("InstanceNormalization", image(), w(4), w(4))
    yield op("LayerNormalization", image(), w(6, 5), w(5), axis=2, outputs=3)
    yield op("RMSNormalization", image(), w(5))
    yield op("LpNormalization", image(), axis=1, p=1)
    yield op("LRN", image(), size=3, alpha=0.1, beta=0.5, bias=2.0)


def rearranging():
    yield op("Concat", x(2, 3), w(2, 1), x(2, 0), axis=1)
    yield op("DepthToSpace", image(), blocksize=2, mode="CRD")
    yield op("SpaceToDepth", x(1, 2, 4, 6), blocksize=2)
    yield op("Expand", x(3, 1), [2, 1, 4])
    yield op("Flatten", image(), axis=2)
    yield op("Pad", image(), [1, -1, 2, 3], NONE, [2, 3], mode="reflect")
    yield op("Pad", x(2, 3), [1, 0, 0, 2], 1.5)
    yield op("Reshape", image(), [0, -1, 3], allowzero=0)
    yield op("Slice", image(), [1, -1], [3, -9], [1, 3], [1, -2])
    yield op("Split", image(), [1, 2, 3], axis=2, outputs=3)
    yield op("Split", x(5), outputs=2)
    yield op("Squeeze", x(1, 3, 1), [2])
    yield op("Tile", x(2, 3), [2, 3])
    yield op("Transpose", image(), perm=[0, 2, 3, 1])
    yield op("Unsqueeze", x(2, 3), [0, -1])


def sources():
    values = {"value": tensor([2], FLOAT), "value_float": 1.0, "value_floats": [1.0, 2.0]}
    for name, value in {**values, "value_int": 3, "value_ints": [1, 2]}.items():
        yield op("Constant", **{name: value})
    yield op("ConstantOfShape", x(2, kind=INT64), value=tensor([1], INT32))
    yield op("Dropout", x(2, 3), 0.5, False, outputs=2)
    yield op("EyeLike", x(3, 4), k=1, dtype=INT32)
    yield op("OneHot", x(2, 3, kind=INT64), 4, reals(0, 1), axis=1)
    yield op("Range", 9, 1, -2)
    yield op("Range", x(), 3.0, 0.5)
    yield op("Shape", image(), start=1, end=-1)


def indexing():
    places = x(2, 2, kind=INT64)
    yield op("Compress", x(2, 3), x(3, kind=BOOL), axis=1)
    yield op("CumSum", x(2, 3), 1, exclusive=1, reverse=1)
    yield op("Gather", w(5, 3), places, axis=0)
    yield op("Gather", image(), -1, axis=2)
    yield op("GatherElements", x(3, 4), places, axis=1)
    yield op("GatherND", x(2, 3, 4, 2), places, batch_dims=1)
    yield from each("Scatter ScatterElements", x(3, 4), places, x(2, 2), axis=1, reduction="add")
    rows = op("Expand", w(2, 1, kind=INT64), [2, 4])
    yield op("ScatterElements", x(6, 4), rows, x(2, 4))
    yield op("ScatterND", x(3, 4, 2), places, x(2, 2), reduction="max")
    yield op("TopK", x(2, 6), [3], outputs=2, axis=1, largest=0)
    yield op("Trilu", x(2, 3, 4), 1, upper=0)
    yield op("NonMaxSuppression", x(1, 6, 4), x(1, 2, 6), 3, 0.5, 0.0, center_point_box=1)
    size = {"output_height": 2, "output_width": 3, "sampling_ratio": 2, "spatial_scale": 0.5}
    mode = {"mode": "max", "coordinate_transformation_mode": "output_half_pixel"}
    yield op("RoiAlign", image(), w(2, 4), [0, 0], **size, **mode)
    yield op("RoiAlign", image(), x(2, 4), [0, 0])


def quantised():
    zero, signed_zero = scalar(3, UINT8), scalar(0, INT8)
    pixels, filters = x(1, 4, 5, 5, kind=UINT8), w(3, 4, 2, 2, kind=INT8)
    rows, matrix = x("n", 4, kind=UINT8), w(4, 3, kind=INT8)
    yield op("QuantizeLinear", image(), w(4), w(4, kind=INT8), axis=1)
    yield op("QuantizeLinear", x(2, 5), w(2, 3), block_size=2, output_dtype=UINT4)
    yield op("DequantizeLinear", rows, 0.5, zero)
    yield op("DequantizeLinear", w(4, 2, kind=INT4), w(2, 2), axis=0, block_size=2)
    yield op("DynamicQuantizeLinear", x(2, 3), outputs=3)
    yield op("ConvInteger", pixels, filters, zero, w(3, kind=INT8), pads=[1, 0, 0, 1])
    yield op("MatMulInteger", rows, matrix, zero, signed_zero)
    bias = w(3, kind=INT32)
    yield op("QLinearConv", pixels, 0.5, zero, filters, w(3), signed_zero, 2.0, zero, bias)
    yield op("QLinearMatMul", rows, 0.5, zero, matrix, 0.25, signed_zero, 2.0, zero)


def older_forms():
    yield op("Clip", x(3), min=-0.5, max=0.5)
    yield op("Dropout", x(3), outputs=2)
    yield op("GroupNormalization", image(), w(2), w(2), num_groups=2)
    yield op("Pad", x(2, 3), pads=[1, 0, 0, 2], value=1.0)
    yield op("ReduceSum", image(), axes=[2])
    yield op("Slice", image(), starts=[1], ends=[3], axes=[1])
    yield op("Softmax", image(), axis=1)
    yield op("Split", image(), split=[1, 3], axis=1, outputs=2)
    yield op("TopK", x(2, 6), k=2, outputs=2)
    yield op("Upsample", image(), scales=[1.0, 1.0, 2.0, 0.5], mode="nearest")


def operator_models():
    groups = (elementwise, layers, attention, statistics, rearranging, sources, indexing, quantised)
    for group in groups:
        yield from ((group.__name__, model(value)) for value in group())
    yield from (("older", model(value, opset=9)) for value in older_forms())
