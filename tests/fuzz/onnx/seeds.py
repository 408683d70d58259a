"""Writes the seeds to the folder that is named, and fails if an operator has none."""

import re
import sys
from pathlib import Path

from seed_networks import network_models
from seed_operators import operator_models
from writer import field

models = [*operator_models(), *network_models()]
table = (Path(__file__).parents[3] / "src/onnx/operators.c").read_text()
names = re.findall(r'^    \{"(\w+)"', table, re.MULTILINE)
missing = [name for name in names if all(field(4, name) not in model for _, model in models)]
if missing or not names:
    sys.exit(f"no seed has these operators: {missing}")
for number, (group, model) in enumerate(models):
    Path(sys.argv[1], f"{group}_{number}.onnx").write_bytes(model)
