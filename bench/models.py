"""Times whole models beside ONNX Runtime, and compares their loading time and peak memory.

Each library runs each model in a process of its own. The two take turns, and the one that waits is
stopped, so its idle threads cannot spin. Ratios are ONNX Runtime's figure over kilnn's.
"""

import argparse
import multiprocessing
import os
import re
import signal
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import model_zoo

ROUNDS = 4


def load(library: str, path: Path, threads: int) -> tuple[Callable[[Any], object], float]:
    """The function that runs the model, and when loading began, after the import."""
    if library == "kilnn":
        import kilnn

        start = time.perf_counter()
        return kilnn.Model(path, threads).run, start
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs), start


def peak_megabytes() -> float:
    """getrusage would count what the parent held before this program replaced it."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def serve(parent: Connection, library: str, name: str, threads: int) -> None:
    """Loads, and then runs for as many seconds as each message says."""
    inputs = model_zoo.inputs_of(name)
    run, start = load(library, model_zoo.path_of(name), threads)
    run(inputs)  # kilnn packs its weights in the first run, so that counts as loading
    parent.send(time.perf_counter() - start)
    while True:
        times: list[float] = []
        seconds = parent.recv()
        while not times or sum(times) < seconds:
            start = time.perf_counter()
            run(inputs)
            times.append(time.perf_counter() - start)
        parent.send((min(times), peak_megabytes()))


class Contender:
    def __init__(self, library: str, name: str, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, child = context.Pipe()
        self.process = context.Process(target=serve, args=(child, library, name, threads))
        self.process.start()
        child.close()
        self.loading: float = self.pipe.recv()
        self.best, self.megabytes = float("inf"), 0.0
        self._signal(signal.SIGSTOP)

    def _signal(self, number: int) -> None:
        assert self.process.pid
        os.kill(self.process.pid, number)

    def take_turn(self, seconds: float) -> None:
        self._signal(signal.SIGCONT)
        self.pipe.send(seconds)
        best, self.megabytes = self.pipe.recv()
        self.best = min(self.best, best)
        self._signal(signal.SIGSTOP)


def compare(name: str, threads: int, seconds: float) -> list[tuple[float, float]]:
    """kilnn's and ONNX Runtime's milliseconds per run, milliseconds to load, and megabytes."""
    with model_zoo.path_of(name).open("rb") as file:
        while file.read(1 << 24):  # so that neither waits for the disk
            pass
    try:
        ours, theirs = Contender("kilnn", name, threads), Contender("onnxruntime", name, threads)
        for contender in [ours, theirs] * ROUNDS:
            contender.take_turn(seconds / (2 * ROUNDS))
    except EOFError:
        raise SystemExit(f"{name} failed") from None
    finally:
        for process in multiprocessing.active_children():
            process.kill()
            process.join()
    return [
        (1e3 * ours.best, 1e3 * theirs.best),
        (1e3 * ours.loading, 1e3 * theirs.loading),
        (ours.megabytes, theirs.megabytes),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=model_zoo.NAMES, help="default: all")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    parser.add_argument("--time", type=float, default=2, help="seconds per row (default: 2)")
    options = parser.parse_args()
    model_zoo.make(options.names)
    groups = "".join(f"{title:>9}{'ORT':>8}{'ratio':>7}" for title in ("run ms", "load ms", "MiB"))
    print(f"{'model':29}threads{groups}")
    for threads in options.threads:
        ratios = {}
        for name in options.names:
            pairs = compare(name, threads, options.time)
            ratios[name] = pairs[0][1] / pairs[0][0]
            columns = "".join(
                f"{ours:9.{digits}f}{theirs:8.{digits}f}{theirs / ours:7.2f}"
                for (ours, theirs), digits in zip(pairs, (2, 0, 0), strict=True)
            )
            print(f"{name:29}{threads:7}{columns}", flush=True)
        worst = min(ratios, key=ratios.__getitem__)
        mean = statistics.geometric_mean(ratios.values())
        print(f"geometric mean {mean:.2f}, worst {ratios[worst]:.2f} ({worst})")


if __name__ == "__main__":
    main()
