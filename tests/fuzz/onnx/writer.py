"""Writes ONNX models from expressions, with nothing but the standard library."""

import itertools
import math
import struct
from dataclasses import dataclass, replace

FLOAT, UINT8, INT8, INT16, INT32, INT64, BOOL, FLOAT16, BFLOAT16 = 1, 2, 3, 5, 6, 7, 9, 10, 16
UINT4, INT4 = 21, 22
FORMATS = {FLOAT: "f", UINT8: "B", INT8: "b", INT16: "h", INT32: "i", INT64: "q", BOOL: "?"}
NODE, INITIALIZER, INPUT, OUTPUT = 1, 5, 11, 12  # a graph's fields

numbers = itertools.count()


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number, *values):
    encoded = b""
    for value in values:
        if isinstance(value, int):
            encoded += varint(number * 8) + varint(value)
        elif isinstance(value, float):
            encoded += varint(number * 8 + 5) + struct.pack("<f", value)
        else:
            contents = value.encode() if isinstance(value, str) else value
            encoded += varint(number * 8 + 2) + varint(len(contents)) + contents
    return encoded


@dataclass
class Value:
    names: list  # the first is its own, and any others are its node's further outputs
    parts: tuple  # the fields of a graph that computes it

    def __getitem__(self, index):
        return replace(self, names=[self.names[index]])


@dataclass
class Body:
    graph: bytes
    parts: tuple  # of the values that it reads from the graph around it


NONE = Value([""], ())


def new_name():
    return f"v{next(numbers)}"


def x(*shape, kind=FLOAT):
    """An input. A size may be a symbol."""
    name = new_name()
    sizes = (field(2 if isinstance(size, str) else 1, size) for size in shape)
    tensor_type = field(1, kind) + field(2, field(1, *sizes))
    return Value([name], (field(INPUT, field(1, name) + field(2, field(1, tensor_type))),))


def tensor(shape, kind, values=None, listed=False):
    values = values or [1 + i * 7 % 5 for i in range(math.prod(shape))]
    if listed and kind == FLOAT:
        data = field(4, *map(float, values))
    elif listed:
        data = field(7 if kind == INT64 else 5, *values)
    elif kind in (UINT4, INT4):
        data = field(9, bytes(values[::2]))
    elif kind in (FLOAT16, BFLOAT16):
        data = field(9, struct.pack(f"<{len(values)}e", *values))
    else:
        data = field(9, struct.pack(f"<{len(values)}{FORMATS[kind]}", *values))
    return field(1, *shape) + field(2, kind) + data


def initializer(contents):
    name = new_name()
    return Value([name], (field(INITIALIZER, contents + field(8, name)),))


def w(*shape, kind=FLOAT, values=None, listed=False):
    return initializer(tensor(shape, kind, values, listed))


def external(*shape, **entries):
    pairs = (field(1, key) + field(2, value) for key, value in entries.items())
    return initializer(field(1, *shape) + field(2, FLOAT) + field(13, *pairs) + field(14, 1))


def ints(*values):
    return w(len(values), kind=INT64, values=values, listed=True)


def reals(*values):
    return w(len(values), values=values, listed=True)


def scalar(value, kind=None):
    kind = kind or {bool: BOOL, int: INT64, float: FLOAT}[type(value)]
    return w(kind=kind, values=[value], listed=True)


def attribute(name, value):
    """Bytes are a tensor."""
    if isinstance(value, list):
        place, code = {float: (7, 6), int: (8, 7), str: (9, 8)}[type(value[0])]
        return field(1, name) + field(place, *value) + field(20, code)
    place = {float: 2, int: 3, str: 4, bytes: 5, Body: 6}[type(value)]
    contents = value.graph if isinstance(value, Body) else value
    return field(1, name) + field(place, contents) + field(20, place - 1)


def parts_of(sources):
    return tuple(dict.fromkeys(part for source in sources for part in source.parts))


def op(kind, *inputs, outputs=1, **attributes):
    """Numbers among the inputs become scalars, and lists become vectors of integers."""
    inputs = [ints(*v) if isinstance(v, list) else v for v in inputs]
    inputs = [v if isinstance(v, Value) else scalar(v) for v in inputs]
    names = [new_name() for _ in range(outputs)]
    node = field(1, *(value.names[0] for value in inputs)) + field(2, *names) + field(4, kind)
    node += field(5, *(attribute(*pair) for pair in attributes.items()))
    bodies = [value for value in attributes.values() if isinstance(value, Body)]
    return Value(names, (*parts_of(inputs + bodies), field(NODE, node)))


def body(inputs, outputs, reads=()):
    outer = parts_of(reads)
    own = (part for part in parts_of([*inputs, *outputs]) if part not in outer)
    names = (field(1, name) for value in outputs for name in value.names)
    return Body(b"".join(own) + field(OUTPUT, *names), outer)


def model(*outputs, opset=24):
    return field(1, 10) + field(7, body([], outputs).graph) + field(8, field(2, opset))
