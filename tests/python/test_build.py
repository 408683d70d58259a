"""How the extension is built."""

import json
import shlex
from pathlib import Path

import numpy as np

from kilnn import _core


def test_numpys_own_headers_come_before_pythons():
    """On Debian, Python's folder may hold NumPy 1's, and a module built on those fails with 2."""
    database = Path(_core.__file__).parents[2] / "compile_commands.json"
    entries = json.loads(database.read_text())
    command = next(e["command"] for e in entries if e["file"].endswith("/binding/module.c"))
    folders = [Path(word).resolve() for word in shlex.split(command)]
    pythons = next(i for i, folder in enumerate(folders) if (folder / "Python.h").is_file())
    assert Path(np.get_include()).resolve() in folders[:pythons]
