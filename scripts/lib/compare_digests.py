"""Checks that builds gave the same bits for the random problems that they share."""

import sys
from collections import defaultdict
from pathlib import Path

MOST_SHOWN = 20


def read_results(folders: list[Path]) -> dict[str, dict[str, set[str]]]:
    """For each result, the builds that gave each digest."""
    results: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for file in (file for folder in folders for file in folder.iterdir()):
        for line in file.read_text().splitlines():
            name, digest = line.split()
            results[name][digest].add(file.parents[1].name)
    return results


def main() -> int:
    results = read_results([Path(name) for name in sys.argv[1:]])
    shared = sum(len(set().union(*digests.values())) > 1 for digests in results.values())
    unequal = [name for name, digests in results.items() if len(digests) > 1]
    for name in unequal[:MOST_SHOWN]:
        print(name, " != ".join(",".join(sorted(builds)) for builds in results[name].values()))
    print(f"{len(unequal)} of {shared} results that builds share differ in their bits")
    return 1 if unequal else 0


if __name__ == "__main__":
    sys.exit(main())
