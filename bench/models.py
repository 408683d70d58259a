"""Times whole models beside other runtimes, and prints the tables of docs/performance.md.

Each library runs each model in a process of its own. They take turns, and those that wait are
stopped, so their idle threads cannot spin. A ratio is the peer's time over kilnn's. A peer that
cannot run a model, or whose result differs from kilnn's, gets a note instead.
"""

import argparse
import csv
import importlib.util
import math
import multiprocessing
import os
import re
import signal
import statistics
import sys
import time
from dataclasses import asdict, dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import model_zoo
import numpy as np
from model_runners import LIBRARIES
from numpy.typing import NDArray

ROUNDS = 4
# Shares of the result's norm. Some peers approximate activations roughly. A quantised value that
# rounds the other way moves all later ones.
TOLERANCE, QUANTISED_TOLERANCE = 0.01, 0.2


@dataclass
class Measurement:
    model: str
    threads: int
    library: str
    run_ms: float = math.inf
    load_ms: float = math.nan
    mebibytes: float = math.nan
    difference: float = math.nan
    note: str = ""


def peak_mebibytes() -> float:
    """getrusage would count what the parent held before this program replaced it."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def serve(parent: Connection, row: Measurement) -> None:
    """Loads, and then runs for as many seconds as each message says."""
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # some libraries print
    library, inputs = LIBRARIES[row.library], model_zoo.inputs_of(row.model)
    try:
        module, path = library.imported(), library.file_for(model_zoo.path_of(row.model), inputs)
        for file in path.parent.glob(f"{path.stem}.*"):
            if file.is_file():
                with file.open("rb") as stream:
                    while stream.read(1 << 20):  # so that loading does not wait for the disk
                        pass
        start = time.perf_counter()
        run = library.load(module, path, inputs, row.threads)
        run()  # kilnn packs its weights in the first run, so that counts as loading
        loading, outputs = time.perf_counter() - start, run()
        parent.send((loading, peak_mebibytes(), outputs))  # sending takes memory too
    except RuntimeError as error:
        parent.send(str(error).strip().splitlines()[-1])
        return
    while True:
        times: list[float] = []
        seconds = parent.recv()
        while len(times) < 2 or sum(times) < seconds:  # the first finds the caches cold
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        parent.send((min(times),))


def difference(ours: list[NDArray[Any]], theirs: list[NDArray[Any]]) -> float:
    """Libraries order their outputs differently, so each of ours is held to its nearest."""
    return max(
        min(
            (
                float(np.linalg.norm(a.ravel() - b.ravel()) / np.linalg.norm(a))
                for b in theirs
                if a.size == b.size and np.isfinite(b).all()
            ),
            default=math.inf,
        )
        for a in ours
    )


class Contender:
    def __init__(self, row: Measurement) -> None:
        context = multiprocessing.get_context("spawn")
        self.row, self.outputs = row, []
        self.pipe, child = context.Pipe()
        self.process = context.Process(target=serve, args=(child, row))
        self.process.start()
        child.close()
        if answer := self._answer():
            seconds, row.mebibytes, self.outputs = answer
            row.load_ms = 1e3 * seconds

    def _signal(self, number: int) -> None:
        assert self.process.pid
        os.kill(self.process.pid, number)

    def _answer(self) -> tuple[Any, ...] | None:
        try:
            answer: tuple[Any, ...] | str = self.pipe.recv()
        except EOFError:
            answer = "it crashes"
        if isinstance(answer, str):
            self.row.note = answer
            return None
        self._signal(signal.SIGSTOP)
        return answer

    def check(self, ours: list[NDArray[Any]]) -> None:
        if self.row.note:
            return
        self.row.difference = difference(ours, self.outputs)
        is_quantised = "quantized" in self.row.model
        if not self.row.difference <= (QUANTISED_TOLERANCE if is_quantised else TOLERANCE):
            self.row.note = f"its result differs by {self.row.difference:.2g} of the norm"

    def take_turn(self, seconds: float) -> None:
        if self.row.note:
            return
        self._signal(signal.SIGCONT)
        self.pipe.send(seconds)
        if answer := self._answer():
            self.row.run_ms = min(self.row.run_ms, 1e3 * answer[0])


def stop_if_failed(ours: Measurement) -> None:
    if ours.note:
        raise SystemExit(f"kilnn cannot run {ours.model}: {ours.note}")


def compare(name: str, threads: int, peers: list[str], seconds: float) -> list[Measurement]:
    """kilnn's comes first."""
    rows = [Measurement(name, threads, library) for library in ["kilnn", *peers]]
    try:
        contenders = [Contender(row) for row in rows]
        for contender in contenders:
            contender.check(contenders[0].outputs)
            stop_if_failed(rows[0])
        for contender in contenders * ROUNDS:
            contender.take_turn(seconds / ROUNDS)
            stop_if_failed(rows[0])
    finally:
        for process in multiprocessing.active_children():
            process.kill()
            process.join()
    return rows


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_head(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def time_models(
    names: list[str], threads: int, peers: list[str], seconds: float
) -> list[list[Measurement]]:
    print(f"<!-- chart: Whole models, {threads} thread{'s' * (threads != 1)} -->\n")
    print_head(f"model, {threads} thread{'s' * (threads != 1)}", "kilnn, ms", *peers)
    table, ratios = [], {peer: list[float]() for peer in peers}
    for name in names:
        table.append(compare(name, threads, peers, seconds))
        ours, *theirs = table[-1]
        for row in theirs:
            if not row.note:
                ratios[row.library].append(row.run_ms / ours.run_ms)
        cells = ["-" if row.note else f"{ratios[row.library][-1]:.2f}" for row in theirs]
        print_row(name, f"{ours.run_ms:.2f}", *cells)
    means = [f"{statistics.geometric_mean(r):.2f}" if r else "-" for r in ratios.values()]
    print_row("geometric mean", "", *means)
    print()
    return table


def print_costs(table: list[list[Measurement]]) -> None:
    print_head("loading in ms, and peak MiB", *(row.library for row in table[0]))
    for rows in table:
        cells = ["-" if row.note else f"{row.load_ms:.0f}, {row.mebibytes:.0f}" for row in rows]
        print_row(rows[0].model, *cells)
    print()


def write_csv(path: Path, rows: list[Measurement]) -> None:
    """The note starts with the library's name, so a spreadsheet never takes it for a formula."""
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(asdict(rows[0])))
        writer.writeheader()
        for row in rows:
            cells = asdict(row) | {"note": row.note and f"{row.library}: {row.note}"}
            for key, value in cells.items():
                if isinstance(value, float):
                    cells[key] = f"{value:.5g}" if math.isfinite(value) else ""
            writer.writerow(cells)


def main() -> None:
    known = list(LIBRARIES)[1:]
    installed = [peer for peer in known if importlib.util.find_spec(LIBRARIES[peer].module)]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=model_zoo.NAMES, help="default: all")
    add("--peers", nargs="*", choices=known, default=installed, help="default: those installed")
    add("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    add("--time", type=float, default=1, help="seconds for each figure (default: 1)")
    add("--csv", type=Path, metavar="FILE", help="also write every figure there")
    options = parser.parse_args()
    if missing := [peer for peer in options.peers if peer not in installed]:
        parser.error(f"{missing[0]} is not installed: bench/model_runners.py has the command")
    model_zoo.make(options.names)
    tables = [time_models(options.names, n, options.peers, options.time) for n in options.threads]
    print_costs(tables[0])
    rows = [row for table in tables for rows in table for row in rows]
    for note in dict.fromkeys(f"- {r.library} on {r.model}: {r.note}" for r in rows if r.note):
        print(note)
    if options.csv:
        write_csv(options.csv, rows)


if __name__ == "__main__":
    main()
