"""The CPU and threads."""

from typing import TypedDict

from kilnn import _core


class Info(TypedDict):
    version: str
    cpu: str
    isa: str
    threading: str
    threads: int
    l1_bytes: int
    l2_bytes: int


def info() -> Info:
    """The version, the CPU, the kernels in use and the number of threads."""
    return _core.info()


def set_threads(n: int) -> None:
    """Sets the process's number of threads; 0 restores OpenMP's own. No result depends on it."""
    _core.set_threads(n)
