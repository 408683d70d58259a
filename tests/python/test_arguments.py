"""What may be passed as an array, and what is said of the rest."""

import ctypes
import gc
import inspect
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
import torch
from support import BF16, assert_same, random

import kilnn

X, W = random(2, 3, 8, 8), random(4, 3, 3, 3)


class Exporter:
    """A tensor that offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldExporter(Exporter):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("wrap", [torch.from_numpy, Exporter, OldExporter])
def test_dlpack_tensors_give_plain_arrays(wrap):
    assert_same(kilnn.conv(wrap(X[:, :, ::2]), wrap(W)), kilnn.conv(X[:, :, ::2], W))
    assert_same(kilnn.relu(wrap(X[:0])), X[:0])


def test_dlpack_carries_bfloat16_negative_strides_and_read_only_memory():
    x = torch.from_numpy(X).bfloat16().mT
    assert_same(kilnn.copy(x), X.astype(BF16).swapaxes(2, 3))
    frozen = np.broadcast_to(X[::-1], (2, *X.shape))
    assert_same(kilnn.copy(Exporter(frozen)), frozen)
    with pytest.raises(ValueError, match="read-only"):
        kilnn.copy(frozen, out=Exporter(frozen))


class OffsetExporter(Exporter):
    """Gives its address in two parts, as DLPack allows."""

    def __dlpack__(self, stream=None):
        capsule = self.array.__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        words = (ctypes.c_uint64 * 6).from_address(address)
        words[0] -= 32  # data
        words[5] += 32  # byte_offset
        return capsule


def test_dlpack_data_starts_at_its_byte_offset():
    assert_same(kilnn.copy(OffsetExporter(X[1])), X[1])


def test_a_dlpack_tensor_is_filled_and_then_let_go():
    array = np.zeros_like(X)
    kilnn.relu(X, out=Exporter(array))
    assert_same(array, np.maximum(X, 0))
    alive = weakref.ref(array)
    del array
    assert alive() is None


@pytest.mark.parametrize("wrap", [np.asarray, Exporter])
def test_inputs_are_not_copied(wrap):
    x = np.ones((1000, 1000), np.float32)[::-1, ::2].T
    x.flags.writeable = False
    tracemalloc.start()
    total = kilnn.sum(wrap(x))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert total == x.size
    assert peak < x.nbytes / 100


def test_out_is_filled_and_returned():
    whole = np.zeros((2, 4, 6, 12), np.float32)
    out = whole[..., ::-2]
    assert kilnn.conv(X, W, out=out) is out
    np.testing.assert_allclose(out, kilnn.conv(X, W), atol=1e-5)
    assert not whole[..., ::2].any()
    x = X.copy()
    assert_same(kilnn.relu(x, out=x), np.maximum(X, 0))


def test_byte_swapped_and_unaligned_inputs_are_right():
    record = np.zeros(X.shape, [("tag", "u1"), ("value", "f4")])
    record["value"] = X
    for x in (X.astype(X.dtype.newbyteorder()), record["value"]):
        assert_same(kilnn.relu(x), np.maximum(X, 0))
        with pytest.raises(TypeError, match="byte-swapped or unaligned"):
            kilnn.relu(X, out=x)


def test_an_int_stands_for_every_axis():
    expected = kilnn.conv(X, W, stride=(2, 2), padding=[1, 1, 1, 1], dilation=np.array([2, 2]))
    assert_same(kilnn.conv(X, W, stride=2, padding=np.int64(1), dilation=2), expected)


WHOLE = np.arange(4, dtype=np.int32)


@pytest.mark.parametrize(
    "call",
    [
        lambda: kilnn.relu([1.0, 2.0]),
        lambda: kilnn.relu((1.0, 2.0)),
        lambda: kilnn.relu(1.5),
        lambda: kilnn.conv(X.astype(np.float64), W),
        lambda: kilnn.conv(X, W, np.zeros(4)),
        lambda: kilnn.conv(X, W, dtype=np.float64),
        lambda: kilnn.softmax(torch.zeros(3, dtype=torch.float64)),
        lambda: kilnn.relu(X.astype(np.complex64)),
        lambda: kilnn.concat([[1.0], [2.0]]),
        lambda: kilnn.add(WHOLE, 0.5),
        lambda: kilnn.add(WHOLE, WHOLE.astype(np.float32)),
        lambda: kilnn.divide(WHOLE, WHOLE),
        lambda: kilnn.mean(WHOLE),
    ],
)
def test_precision_is_never_dropped_silently(call):
    with pytest.raises(TypeError, match=r"pass .*float32"):
        call()


@pytest.mark.parametrize(
    ("error", "message", "options"),
    [
        (ValueError, "stride has 0 values", {"stride": ()}),
        (ValueError, "stride has 13 values", {"stride": (1,) * 13}),
        (ValueError, r"stride is \(0,0\)", {"stride": 0}),
        (ValueError, "stride has 1180591620717411303424", {"stride": 2**70}),
        (TypeError, "stride has 1.5", {"stride": 1.5}),
        (TypeError, "padding has", {"padding": ((1, 1), (1, 1))}),
        (ValueError, "padding has", {"padding": (-(2**63),)}),
        (ValueError, '"full"', {"padding": "full"}),
        (ValueError, "groups has 0", {"groups": 0}),
        (ValueError, "'auto' 'direct'", {"algorithm": "fft"}),
        (ValueError, '"ReLU"', {"activation": "ReLU"}),
        (TypeError, "must be a name", {"activation": np.tanh}),
        (ValueError, "takes 0", {"activation": ("gelu", 1, 2, 3)}),
        (ValueError, "one operand", {"activation": "add"}),
        (ValueError, "at most 32", {"activation": ["relu"] * 33}),
        (ValueError, r"must have shape \(2,4,6,6\)", {"out": np.empty(3, np.float32)}),
        (ValueError, "read-only", {"out": np.broadcast_to(np.float32(0), (2, 4, 6, 6))}),
        (TypeError, "scalar", {"out": np.float32(0)}),
        (TypeError, "both given", {"out": X, "dtype": np.float32}),
        (ValueError, "too large", {"padding": 2**31 - 1}),
    ],
)
def test_bad_options_name_the_cause(error, message, options):
    with pytest.raises(error, match=message):
        kilnn.conv(X, W, **options)


def test_other_mistakes_name_the_cause():
    with pytest.raises(ValueError, match="overlaps"):
        kilnn.relu(WHOLE[1:], out=WHOLE[:-1])
    with pytest.raises(ValueError, match="13 axes"):
        kilnn.relu(np.zeros((1,) * 13, np.float32))
    with pytest.raises(ValueError, match="src is missing"):
        kilnn.relu(None)
    with pytest.raises(ValueError, match="src_count"):
        kilnn.concat([])
    with pytest.raises(ValueError, match="normalized_shape"):
        kilnn.layer_norm(X, 7)
    with pytest.raises(ValueError, match="out has shape"):
        kilnn.conv_backward_input(random(2, 4, 3, 3), W, X.shape, stride=2, out=X[:, :, 1:])
    with pytest.raises(TypeError, match="resolve_neg"):
        kilnn.copy(torch.tensor([1 + 2j]).conj().imag)
    with pytest.raises(MemoryError):
        kilnn.copy(np.broadcast_to(np.float32(0), (2**27, 2**27)))


def test_calls_keep_no_references_and_no_memory():
    skip, steps = random(2, 4, 6, 6), (2, 2)

    def calls():
        packed = kilnn.pack_conv(X, Exporter(W))
        kilnn.conv(Exporter(X), packed, stride=[1, 1], activation=[("add", skip)])
        kilnn.max_pool(X, steps, return_indices=True)
        with pytest.raises(ValueError, match="shape"):
            kilnn.concat([X, W], out=skip)

    def counts():
        return [sys.getrefcount(a) for a in (X, W, skip, steps, X.dtype, kilnn.Packed)]

    calls()
    gc.collect()
    before, blocks = counts(), sys.getallocatedblocks()
    for _ in range(1000):
        calls()
    gc.collect()
    assert counts() == before
    assert sys.getallocatedblocks() - blocks < 500


def test_everything_public_has_a_docstring_and_types():
    for name in kilnn.__all__:
        member = getattr(kilnn, name)
        assert inspect.isclass(member) or member.__doc__, name
        if inspect.isfunction(member):
            assert set(member.__annotations__) == {*inspect.signature(member).parameters, "return"}
