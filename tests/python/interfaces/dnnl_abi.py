"""oneDNN's C functions in the file that $KILNN_DNNL names, through ctypes."""

import ctypes
import functools
import os
from ctypes import byref, c_float, c_int64, c_void_p

import numpy as np

# From dnnl_types.h and dnnl_common_types.h.
TYPES = {"float16": 1, "bfloat16": 2, "float32": 3, "int32": 4, "int8": 5, "uint8": 6}
CPU = ANY_LAYOUT = IN_ORDER = 1
QUERY_WEIGHTS, QUERY_WORKSPACE = 0x83, 0x87
ALLOCATE = c_void_p(-1)


class Refusal(ValueError):
    """Its text is the status, such as "invalid_arguments"."""


@functools.cache
def library():
    loaded = ctypes.CDLL(os.environ["KILNN_DNNL"])
    loaded.dnnl_status2str.restype = ctypes.c_char_p
    loaded.dnnl_primitive_desc_query_md.restype = c_void_p
    return loaded


def converted(value):
    """An array stands for its descriptor, and a tuple for dims."""
    if isinstance(value, np.ndarray):
        return descriptor(value)
    if isinstance(value, tuple):
        return (c_int64 * 12)(*value)
    return c_float(value) if isinstance(value, float) else value


def call(name, *arguments):
    if status := getattr(library(), f"dnnl_{name}")(*map(converted, arguments)):
        raise Refusal(library().dnnl_status2str(status).decode())


class Handle:
    """Handle("memory", "memory_create", ...) is what that function makes of the arguments."""

    def __init__(self, kind, creator, *arguments):
        self._as_parameter_ = c_void_p()
        self.destroy = getattr(library(), f"dnnl_{kind}_destroy")
        call(creator, byref(self._as_parameter_), *arguments)

    def __del__(self):
        self.destroy(self._as_parameter_)


@functools.cache
def engine():
    return Handle("engine", "engine_create", CPU, ctypes.c_size_t(0))


def descriptor(array, is_free=False):
    layout = tuple(step // array.itemsize for step in array.strides) if array.size else None
    creator = "memory_desc_create_with_" + ("tag" if is_free else "strides")
    shape = array.ndim, array.shape, TYPES[array.dtype.name]
    return Handle("memory_desc", creator, *shape, ANY_LAYOUT if is_free else layout)


def memory(array):
    """An empty array's pointer is null."""
    data = c_void_p(array.ctypes.data if array.size else None)
    return Handle("memory", "memory_create", array, engine(), data)


def attributes():
    return Handle("primitive_attr", "primitive_attr_create")


class Argument(ctypes.Structure):
    _fields_ = (("id", ctypes.c_int), ("memory", c_void_p))


class Primitive:
    """Takes what its descriptor's creator takes after the engine."""

    def __init__(self, name, *arguments, attr=None, version=""):
        engines = () if name == "reorder" else (engine(),)
        creator = f"{name}_primitive_desc_create{version}"
        self.desc = Handle("primitive_desc", creator, *engines, *arguments, attr)
        self.handle = Handle("primitive", "primitive_create", self.desc)

    def chosen(self, query):
        """A descriptor that lasts as long as this, and new memory for it."""
        desc = c_void_p(library().dnnl_primitive_desc_query_md(self.desc, query, 0))
        return desc, Handle("memory", "memory_create", desc, engine(), ALLOCATE)

    def run(self, operands):
        """From arguments' numbers to arrays or memories."""
        memories = {i: m if isinstance(m, Handle) else memory(m) for i, m in operands.items()}
        table = (Argument * len(memories))(*((i, m._as_parameter_) for i, m in memories.items()))
        stream = Handle("stream", "stream_create", engine(), IN_ORDER)
        call("primitive_execute", self.handle, stream, len(table), table)
        call("stream_wait", stream)
