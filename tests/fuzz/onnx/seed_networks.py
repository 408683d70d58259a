"""Several operators together: what graphs fuse or fold, bodies, and external data."""

from writer import (
    BOOL,
    INT4,
    INT8,
    INT64,
    NONE,
    UINT8,
    body,
    external,
    model,
    op,
    reals,
    scalar,
    w,
    x,
)


def conv(src, outputs=4, inputs=4, size=1, **attributes):
    pads = [size // 2] * 4
    return op("Conv", src, w(outputs, inputs, size, size), w(outputs), pads=pads, **attributes)


def mean(src):
    return op("ReduceMean", src, [-1])


def spelled_out():
    a = x("n", 3, 4)
    yield op("Mul", op("Mul", a, op("Add", op("Erf", op("Div", a, 2**0.5)), 1.0)), 0.5)
    inner = op("Mul", op("Add", a, op("Mul", op("Pow", a, 3.0), 0.044715)), 0.7978845608)
    yield op("Mul", op("Mul", a, 0.5), op("Add", op("Tanh", inner), 1.0))
    yield op("Mul", a, op("Sigmoid", op("Mul", a, 1.702)))
    yield op("Mul", a, op("HardSigmoid", a, alpha=1 / 6))
    yield op("Div", op("Mul", a, op("Clip", op("Add", a, 3.0), 0.0, 6.0)), 6.0)
    for b in (op("Sub", a, mean(a)), a):
        spread = op("Sqrt", op("Add", mean(op("Pow", b, 2.0)), 1e-5))
        yield op("Add", op("Mul", op("Div", b, spread), w(4)), w(4))
    powers = op("Exp", op("Sub", a, op("ReduceMax", a, [-1])))
    yield op("Div", powers, op("ReduceSum", powers, [-1]))
    image = x(1, 6, 3, 2)
    groups = op("Reshape", image, [0, 2, -1])
    normal = op("InstanceNormalization", groups, reals(1, 1), reals(0, 0))
    yield op("Add", op("Mul", op("Reshape", normal, op("Shape", image)), w(6, 1, 1)), w(6, 1, 1))
    swapped = op("Transpose", op("Reshape", image, [1, 2, 3, 3, 2]), perm=[0, 2, 1, 3, 4])
    yield op("Reshape", swapped, [1, 6, 3, 2])


def encoder():
    a = x(1, "n", 4)

    def heads(*order):
        rows = op("Add", op("MatMul", a, w(4, 4)), w(4))
        return op("Transpose", op("Reshape", rows, [1, -1, 2, 2]), perm=list(order))

    scores = op("Div", op("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1)), 2.0)
    mask = op("Add", scores, x(1, 1, 1, "n"))
    for masked in (mask, op("Where", x("n", "n", kind=BOOL), scores, float("-inf"))):
        mixed = op("MatMul", op("Softmax", masked), heads(0, 2, 1, 3))
        rows = op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), op("Shape", a))
        normal = op("LayerNormalization", op("Add", rows, a), w(4), w(4))
        yield op("Gather", op("Gelu", op("Mul", op("MatMul", normal, w(4, 3)), w(3))), 0, axis=1)


def convolutional():
    for a in (x(1, 4, 6, 6), x("n", 4, 6, 6)):
        normal = op("BatchNormalization", conv(a, size=3), w(4), w(4), w(4), w(4))
        yield op("Relu", op("Add", normal, a))
        yield op("Add", op("Mul", conv(a), w(4, 1, 1)), w(1, 4, 1, 1))
        yield op("Conv", op("Pad", a, [0, 0, 1, 2, 0, 0, 1, 0]), w(2, 4, 2, 2))
        yield op("AveragePool", conv(a, 2), kernel_shape=[2, 2], strides=[2, 2])
        yield conv(op("Resize", a, NONE, reals(1, 1, 2, 2)))
        yield conv(op("Relu", conv(op("Relu", conv(a, 8)), 8, 1, 3, group=8)), 4, 8)
        grown = op("Concat", a, conv(a, 2), axis=1)
        yield op("Concat", grown, op("Relu", conv(grown, 3, 6)), axis=1)
        turned = [op("Transpose", conv(a, n), perm=[0, 2, 3, 1]) for n in (2, 3)]
        yield op("Flatten", op("Concat", *turned, axis=3))
        yield op("Mul", a, op("Sigmoid", conv(op("GlobalAveragePool", a))))
    # Broadcast weights keep a large layer's file small.
    wide = op("Conv", x(1, 32, 8, 8), op("Expand", w(3, 3), [32, 32, 3, 3]))
    yield op("MatMul", op("Reshape", wide, [18, 64]), op("Expand", w(64), [64, 64]))


def quantised():
    def rounded(value):
        zero = scalar(7, UINT8)
        return op("DequantizeLinear", op("QuantizeLinear", value, 0.5, zero), 0.5, zero)

    def weights(*shape):
        return op("DequantizeLinear", w(*shape, kind=INT8), w(shape[0]), axis=0)

    a = rounded(x("n", 4, 5, 5))
    b = rounded(op("Relu", op("Conv", a, weights(4, 4, 3, 3), w(4), pads=[1, 1, 1, 1])))
    yield rounded(op("MaxPool", rounded(op("Add", a, b)), kernel_shape=[2, 2]))
    yield rounded(op("Sigmoid", rounded(op("Concat", a, b, axis=1))))
    yield rounded(op("Gemm", rounded(x(2, 4)), weights(3, 4), w(3), transB=1))
    nibbles = op("DequantizeLinear", w(32, 2, kind=INT4), w(2, 2), axis=0, block_size=16)
    yield op("MatMul", x("n", 32), nibbles)
    coded = op("DynamicQuantizeLinear", x("n", 4), outputs=3)
    sums = op("MatMulInteger", coded[0], w(4, 3, kind=INT8), coded[2], scalar(0, INT8))
    yield op("Add", op("Mul", op("Cast", sums, to=1), op("Mul", coded[1], w(3))), w(3))


def dynamic():
    a, factor = x("n", 3), w(3)

    def choice(condition, value):
        scaled = body([], [op("Mul", value, factor)], reads=[value, factor])
        return op("If", condition, then_branch=scaled, else_branch=body([], [value], reads=[value]))

    yield choice(x(kind=BOOL), a)
    yield choice(True, a)
    trip, goes_on, state = x(kind=INT64), x(kind=BOOL), x("n", 3)
    more = op("Less", trip, 2)
    results = [more, op("Add", state, a), choice(more, state)]
    steps = body([trip, goes_on, state], results, reads=[a, factor])
    yield op("Loop", 5, NONE, a, outputs=2, body=steps)
    yield op("Loop", NONE, x(kind=BOOL), a, outputs=2, body=steps)
    found = op("GatherND", a, op("Transpose", op("NonZero", op("Greater", a, 0.0))))
    yield op("Softmax", op("Reshape", found, [1, -1]))
    sizes = op("Concat", op("Unsqueeze", op("Gather", op("Shape", a), 0), [0]), [1, -1], axis=0)
    yield op("Reshape", a, sizes)


def outside():
    yield op("Add", x(2), external(2, location="weights.txt"))
    yield op("MatMul", x(2), external(2, 3, location="./weights.txt", offset="5", length="24"))


def network_models():
    for group in (spelled_out, encoder, convolutional, quantised, dynamic, outside):
        yield from ((group.__name__, model(value)) for value in group())
