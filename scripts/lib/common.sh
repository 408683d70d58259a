# shellcheck shell=bash
# What the scripts share. Builds go to $KILNN_BUILD_DIR, or to build/ in the checkout.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
builds=${KILNN_BUILD_DIR:-$root/build}
[[ $builds == /* ]] || builds=$PWD/$builds

# Debian's names, which are Ubuntu's too.
# shellcheck disable=SC2034
{
    build_packages=(gcc libc6-dev cmake ninja-build pkg-config libprotobuf-c-dev
        protobuf-c-compiler)
    example_packages=(g++ libstb-dev libcjson-dev libexif-dev libtbb-dev zlib1g-dev)
    download_packages=(curl ca-certificates)
    cross_packages=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
}

say() { printf '== %s\n' "$*" >&2; }

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        printf '%s\n' "$output" >&2
        return 1
    }
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

has_apt() { command -v apt-get >/dev/null; }

is_installed() {
    dpkg-query --show --showformat '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

# A broken third-party source fails the update, yet need not stop an installation.
update_package_lists() {
    [[ ${lists_updated:-} ]] || quietly as_root apt-get update || true
    lists_updated=yes
}

# Installs those of the packages that are missing.
install_packages() {
    if ! has_apt; then
        say "This is not Debian or Ubuntu, so nothing is installed for you."
        say "If the next step fails, install your system's equivalents of: $*"
        return
    fi
    local package missing=()
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || command -v sudo >/dev/null ||
        die "there is no sudo here; as root, run: apt-get install ${missing[*]}"
    say "Installing ${missing[*]}"
    update_package_lists
    quietly as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 \
        install --yes --no-remove --no-install-recommends "${missing[@]}" ||
        die "could not install ${missing[*]}"
}

# install_python_packages FOLDER REQUIREMENT...: makes a virtual environment, once for each list.
install_python_packages() {
    local folder=$1
    shift
    [[ $(cat "$folder/requirements" 2>/dev/null) == "$*" ]] && return
    install_packages python3-venv ca-certificates
    say "Installing $* in $folder"
    python3 -m venv --clear "$folder"
    quietly "$folder/bin/pip" install --no-compile "$@"
    echo "$*" >"$folder/requirements"
}

# Sets `python`, which has PyTorch and all else that the Python tests and the examples' need.
install_python_environment() {
    install_packages python3-dev
    install_python_packages "$builds/pytorch" 'torch>=2.10' torchvision scikit-image scikit-learn \
        ml_dtypes pytest hypothesis expecttest onnx==1.24.0 onnxruntime onnxscript timm transformers
    # shellcheck disable=SC2034
    python=$builds/pytorch/bin/python
}

# The drop-in and the bench's peer need oneDNN 3, which Debian 12 lacks. Adds to `cmake_options`.
install_onednn() {
    [[ " ${cmake_options[*]}" != *" -DKILNN_DNNL_ROOT="* ]] || return 0
    if ! command -v micromamba >/dev/null; then
        say "There is no micromamba here, so the oneDNN drop-in and the bench's peer are not checked."
        return
    fi
    [[ -f $builds/onednn/include/dnnl.h ]] || quietly micromamba create --yes \
        --prefix "$builds/onednn" --override-channels --channel conda-forge 'onednn=3.13.4=omp*'
    cmake_options+=(-DKILNN_DNNL_ROOT="$builds/onednn")
}

# configure NAME CMAKE_OPTION...: a folder that was configured by hand keeps its generator.
configure() {
    CMAKE_GENERATOR=Ninja quietly cmake -S "$root" -B "$builds/$1" "${@:2}"
}

# read_arguments USAGE KNOWN_STAGES ARGUMENT...: sets the arrays `stages` and `cmake_options`.
read_arguments() {
    local usage=$1 known=$2 argument
    stages=() cmake_options=()
    for argument in "${@:3}"; do
        case $argument in
        -h | --help) echo "$usage" && exit ;;
        -D*) cmake_options+=("$argument") ;;
        *)
            [[ $argument != *" "* && " $known " == *" $argument "* ]] ||
                die "'$argument' is not one of: $known"
            stages+=("$argument")
            ;;
        esac
    done
}
