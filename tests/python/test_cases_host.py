"""The threads, forks and memory of the program that calls kilnn, through every interface."""

import ctypes
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from interfaces import through
from support import assert_close, assert_same, double, random
from torch_support import enabled

import kilnn

X, W = random(3, 32, 24, 24), random(32, 32, 3, 3)
LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="it needs fork, prctl or glibc")


@pytest.fixture(autouse=True)
def switch_on_and_threads_restored(api):
    threads = torch.get_num_threads()
    with enabled():
        yield
    api.set_threads(threads)
    kilnn.set_threads(0)


def in_child(function):
    """What it returns in a forked child, which must not hang."""
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(function()), daemon=True)
    child.start()
    try:
        return results.get(timeout=60)
    finally:
        child.kill()
        child.join()


@LINUX_ONLY
@through()
def test_a_forked_child_finishes_after_the_parent_has_used_threads(api):
    api.set_threads(2)
    layer = api.layer(X, W)
    expected = layer(X)
    assert_same(in_child(lambda: layer(X)), expected)
    assert_same(layer(X), expected)


DROP_IN_ALONE = """
import os, signal, numpy as np, dnnl_abi
x = np.ones(1 << 22, np.float32)
relu = dnnl_abi.Primitive("eltwise_forward", 96, 0x20, x, x, 0.0, 0.0)
relu.run({1: x, 17: x})
assert len(os.listdir("/proc/self/task")) > 1
if os.fork() == 0:
    signal.alarm(30)
    relu.run({1: x, 17: x})
    os._exit(0)
assert os.wait()[1] == 0
"""


@LINUX_ONLY
@through("dnnl")
def test_the_drop_in_survives_a_fork_without_the_packages_help(api):
    settings = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    folder = Path(__file__).parent / "interfaces"
    subprocess.run([sys.executable, "-Bc", DROP_IN_ALONE], cwd=folder, env=settings, check=True)


@through()
def test_several_threads_run_one_layer(api):
    layer, inputs = api.layer(X, W), [X * i for i in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(layer, inputs))
    for x, result in zip(inputs, results, strict=True):
        assert_same(result, layer(x))


@LINUX_ONLY
@through()
def test_a_process_that_may_not_make_memory_executable_computes(api):
    def convolve():
        set_mdwe, refuse_exec_gain = 65, 1
        is_set = ctypes.CDLL(None).prctl(set_mdwe, refuse_exec_gain, 0, 0, 0) == 0
        api.set_threads(1)
        return api.layer(x, w)(x) if is_set else None

    x, w = random(1, 19, 11, 13), random(21, 19, 3, 3)
    result = in_child(convolve)
    if result is None:
        pytest.skip("this kernel lacks PR_SET_MDWE")
    assert_close(result, F.conv2d(double(x), double(w)))


class HeapFacts(ctypes.Structure):
    _fields_ = (("before", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t),
                ("between", ctypes.c_size_t * 2), ("used", ctypes.c_size_t),
                ("after", ctypes.c_size_t * 2))  # fmt: skip


def heap_bytes():
    """In use. The resident size would hide a leak into memory that earlier tests have freed."""
    mallinfo2 = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("it needs glibc 2.33")
    mallinfo2.restype = HeapFacts
    facts = mallinfo2()
    return facts.used + facts.mapped


@LINUX_ONLY
@through()
def test_memory_stays_flat_over_thousands_of_shapes(api):
    x, w = random(1, 2, 70, 70), random(4, 2, 3, 3)
    layer = api.layer(x, w)

    def heap_after(heights):
        for height in heights:
            for width in range(70, 20, -1):
                layer(x[..., :height, :width])
        return heap_bytes()

    warm = heap_after(range(70, 45, -1))
    assert heap_after(range(45, 4, -1)) - warm < 1 << 17  # 64 bytes for each shape


@through()
@pytest.mark.parametrize("size", [1, 1e-39], ids=["normal", "denormal"])
def test_every_thread_count_gives_the_same_bits(api, size):
    x, results = X * np.float32(size), set()
    layer = api.layer(x, W)
    for threads in (1, 2, 3):
        api.set_threads(threads)
        results.add(layer(x).tobytes())
    assert len(results) == 1


# The switch keeps no packed weights.
@through(but="torch")
def test_an_image_has_the_same_bits_alone_as_in_a_batch(api):
    layer = api.layer(X, W)
    together = layer(X)
    assert_same(layer(X[1:2]), together[1:2])
