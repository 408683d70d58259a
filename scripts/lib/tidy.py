"""Runs clang-tidy once on each file of a compilation database, on all cores."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

# A third of the default number of paths for each function, to keep CI short.
ANALYZER_BUDGET = ("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=75000")


@dataclass(frozen=True)
class Unit:
    """One source file, with one set of compiler flags."""

    file: str
    directory: str
    flags: tuple[str, ...]

    @property
    def isa(self) -> str | None:
        prefix = "-DKN_ISA="
        return next((f.removeprefix(prefix) for f in self.flags if f.startswith(prefix)), None)


def read_units(database: Path) -> list[Unit]:
    units = []
    for entry in json.loads(database.read_text()):
        if Path(entry["file"]).is_relative_to(database.parent):
            continue  # generated
        words = shlex.split(entry["command"])
        units.append(Unit(entry["file"], entry["directory"], tuple(words[1 : words.index("-o")])))
    return units


def for_neon(portable: Unit) -> Unit:
    flags = (f.replace("portable", "neon") if f.startswith("-DKN_") else f for f in portable.flags)
    return replace(portable, flags=(*flags, "--target=aarch64-linux-gnu"))


def choose(units: list[Unit]) -> list[Unit]:
    """Each file once; and one kernel for every instruction set, for its vector layer."""
    chosen = {unit.file: unit for unit in reversed(units)}
    layers = {unit.isa: unit for unit in units if unit.isa and Path(unit.file).name == "words.c"}
    layers.setdefault("neon", for_neon(layers["portable"]))
    return sorted({*chosen.values(), *layers.values()}, key=size, reverse=True)


def size(unit: Unit) -> int:
    return Path(unit.file).stat().st_size


def is_clean(unit: Unit) -> bool:
    command = ["clang-tidy", "--quiet", unit.file, "--", *unit.flags, *ANALYZER_BUDGET]
    result = subprocess.run(
        command, cwd=unit.directory, capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    units = choose(read_units(Path(sys.argv[1])))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        clean = sum(pool.map(is_clean, units))
    print(f"clang-tidy: {clean} of {len(units)} translation units are clean")
    return 0 if clean == len(units) else 1


if __name__ == "__main__":
    sys.exit(main())
