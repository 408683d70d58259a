import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def run():
    """Runs a program from the build's bin folder, which $KILNN_BIN names."""

    def run_program(name, *arguments, **environment):
        return subprocess.run(
            [Path(os.environ["KILNN_BIN"]) / name, *arguments],
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
            check=False,
        )

    return run_program


@pytest.fixture(scope="session")
def fetch_model():
    return Path(__file__).parents[2] / "scripts" / "fetch-model"
