"""Threads, forks and memory of the program that calls kilnn."""

import sys
import threading

import pytest
from support import random, run_python

import kilnn

X, W = random(3, 32, 24, 24), random(32, 32, 3, 3)


@pytest.fixture(autouse=True)
def default_threads():
    yield
    kilnn.set_threads(0)


def test_info_follows_set_threads():
    kilnn.set_threads(3)
    info = kilnn.info()
    assert info["threads"] == 3
    assert info["version"] == kilnn.__version__
    assert info.keys() == kilnn.Info.__annotations__.keys()
    with pytest.raises(ValueError, match="from 0 to 1024"):
        kilnn.set_threads(-1)


def test_the_gil_is_released():
    # With no switches by the clock, the other thread runs only if a call lets go of the GIL.
    gate, has_run = threading.Lock(), []
    gate.acquire()
    thread = threading.Thread(target=lambda: has_run.append(gate.acquire()))
    out, interval = kilnn.conv(X, W), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        gate.release()
        assert any(kilnn.conv(X, W, out=out) is out and has_run for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_forked_workers_after_the_parent_has_used_threads():
    program = """
        import multiprocessing, sys
        import numpy as np, kilnn

        kilnn.set_threads(2)
        a = np.ones((256, 256), np.float32)
        b = kilnn.pack_matmul(a)

        def work(factor):
            return float(kilnn.matmul(a * factor, b)[-1, -1])

        first = work(1)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(first, *pool.map(work, [2, 3]), work(4), "torch" in sys.modules)
    """
    assert run_python(program) == "256.0 512.0 768.0 1024.0 False"


def test_memory_stays_flat_over_thousands_of_shapes():
    program = """
        import resource
        import numpy as np, kilnn

        x, w = np.ones((1, 8, 70, 70), np.float32), np.ones((8, 8, 3, 3), np.float32)

        def peak_after(heights):
            for height in heights:
                for width in range(3, 70):
                    kilnn.conv(x[..., :height, :width], kilnn.pack_conv(x, w))
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        first = peak_after(range(65, 70))
        print(peak_after(range(3, 65)) - first)
    """
    assert int(run_python(program, OMP_NUM_THREADS="1")) < 2048
