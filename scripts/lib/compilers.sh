# shellcheck shell=bash disable=SC2154
# The stages of scripts/test that vary the compiler, its flags, the threads and the CPU.

# with_newest NAME C_COMPILER CXX_COMPILER PACKAGE...: conda-forge has newer compilers than Debian.
with_newest() {
    local prefix=$builds/$1.toolchain
    [[ -x $prefix/bin/$2 ]] || quietly micromamba create --yes --prefix "$prefix" \
        --override-channels --channel conda-forge "${@:4}" cmocka protobuf-c
    "$prefix/bin/$2" --version | head -n 1
    # conda-forge's protobuf-c has no archive, so there it is one more dependency.
    skipped='^package[.]dependencies$' build_and_test "$1" -DCMAKE_PREFIX_PATH="$prefix" \
        -DCMAKE_C_COMPILER="$prefix/bin/$2" -DCMAKE_CXX_COMPILER="$prefix/bin/$3"
}

stage_newest_gcc() { with_newest newest_gcc gcc g++ gcc gxx; }

stage_newest_clang() { with_newest newest_clang clang clang++ clang clangxx llvm-openmp; }

stage_clang() {
    install_packages clang libomp-dev
    build_and_test clang -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++
}

# with_flags NAME CFLAGS LDFLAGS CMAKE_OPTION...: given as a distribution gives them.
with_flags() {
    CC=gcc CXX=g++ CFLAGS=$2 LDFLAGS=$3 build_and_test "$1" -DCMAKE_BUILD_TYPE=None "${@:4}"
}

stage_unoptimised() {
    KILNN_TEST_SCALE=${KILNN_TEST_SCALE:-0.05} skipped='^(cli|large)[.]' \
        with_flags unoptimised -O0 "" -DKILNN_OPENMP=OFF
}

debian_flags() { DEB_BUILD_MAINT_OPTIONS=hardening=+all dpkg-buildflags --get "$1"; }

stage_hardened() {
    install_packages dpkg-dev libtbb-dev
    with_flags hardened "$(debian_flags CPPFLAGS) $(debian_flags CFLAGS)" "$(debian_flags LDFLAGS)" \
        -DKILNN_OPENMP=OFF -DKILNN_TEST_POOL=tbb
}

stage_aggressive() {
    install_python_environment
    skipped='^(docs|python[.](torch|models))$' \
        with_flags aggressive "-O3 -march=native -flto=auto -ffast-math" -ffast-math \
        -DKILNN_PYTHON=ON -DPython3_EXECUTABLE="$python"
}

# qemu64 has nothing newer than SSE3. The tests of other instruction sets would only skip.
stage_no_avx() {
    install_packages qemu-user
    KILNN_TEST_SCALE=${KILNN_TEST_SCALE:-0.05} skipped='[.]avx|^(cli|dnnl|large|package)[.]' \
        with_ccache build_and_test no_avx -DCMAKE_C_COMPILER=gcc -DCMAKE_SYSTEM_NAME=Linux \
        -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-x86_64;-cpu;qemu64" -DKILNN_ONNX=ON
}
