#!/usr/bin/env bash
# usage: wheel.sh PYTHON_WITH_TORCH
# Makes the Python packages as docs/building.md says, and uses them in a clean environment.
# build, auditwheel and patchelf are on PATH.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
python_with_torch=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
# Each copy of the sources is built in its own build/wheel, where ccache sees the checkout's paths.
export TMPDIR=$work CCACHE_BASEDIR=$work SKBUILD_BUILD_DIR=build/wheel

quietly() { "$@" >log 2>&1 || { cat log && false; }; }

# The sdist holds the sources of the library and of the package, all of them and nothing else.
check_sdist() {
    local sources=(CMakeLists.txt pyproject.toml README.md CHANGELOG.md include src python cmake)
    diff <(tar -tzf dist/kilnn-*.tar.gz | cut -d / -f 2- | grep -vx PKG-INFO | sort) \
        <(git -C "$root" ls-files --cached --others --exclude-standard -- "${sources[@]}" \
            ':!cmake/*-*.cmake' | sort)
}

# check_installed PIP_ARGUMENT...
check_installed() {
    quietly venv/bin/pip install "$@"
    venv/bin/python "$here/use_wheel.py"
    quietly venv/bin/pip uninstall --yes kilnn
}

# beside_torch FOLDER shared|bundled
beside_torch() {
    local first
    quietly venv/bin/pip install --no-deps --target "$1/site" "$1"/*.whl
    for first in kilnn torch; do
        PYTHONPATH=$1/site "$python_with_torch" "$here/beside_torch.py" "$2" "$first"
    done
}

quietly pyproject-build --outdir dist "$root" # the wheel is built from the sdist
check_sdist
quietly auditwheel repair --exclude libgomp.so.1 dist/*.whl
quietly auditwheel repair --wheel-dir bundled dist/*.whl

python3 -m venv venv
check_installed wheelhouse/kilnn-*-cp311-abi3-manylinux*.whl
check_installed bundled/kilnn-*-cp311-abi3-manylinux*.whl
check_installed "git+file://$root"
beside_torch wheelhouse shared
beside_torch bundled bundled
