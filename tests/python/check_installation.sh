#!/usr/bin/env bash
# usage: check_installation.sh BUILDS
# Installs the package into a clean environment, from a wheel and then from git, and uses it there.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

check() {
    venv/bin/python - <<'PYTHON'
import importlib.metadata, importlib.util, pathlib, sys
import numpy as np, kilnn

package = pathlib.Path(kilnn.__file__).parent
assert package.is_relative_to(sys.prefix) and not importlib.util.find_spec("torch")
assert all((package / name).exists() for name in ("py.typed", "_core.pyi", "torch/__init__.py"))
assert importlib.metadata.version("kilnn") == kilnn.__version__
ones = np.ones((1, 2, 3, 3), np.float32)
assert kilnn.conv(ones, ones, activation="relu").tolist() == [[[[18]]]]
assert b"libprotobuf" not in (package / "_core.abi3.so").read_bytes()
relu = "080a3a210a0c0a0178120179220452656c751201675a090a017812040a02080162030a017942040a001012"  # an ONNX file
assert kilnn.Model(bytes.fromhex(relu)).run({"x": -ones})["y"].max() == 0
PYTHON
    venv/bin/pip uninstall --quiet --yes kilnn
}

python3 -m venv venv
venv/bin/pip wheel --quiet --no-deps --config-settings build-dir="$1/wheel" "$root"
venv/bin/pip install --quiet kilnn-*-cp311-abi3-*.whl
check
# pip clones into TMPDIR. There ccache, if it is in use, sees the relative paths of the checkout.
TMPDIR=$work CCACHE_BASEDIR=$work \
    venv/bin/pip install --quiet --config-settings build-dir=build/wheel "git+file://$root"
check
