#!/usr/bin/env bash
# check.sh CHECK BUILD_FOLDER LIBDIR VERSION, with the compilers in $CC and $CXX.
set -euo pipefail

consumer=$(dirname "$0")/consumer
version=$4
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The tree is moved after it is installed, so a path that was written into it fails.
cmake --install "$2" --prefix "$work/first" >/dev/null
prefix=$work/moved
mv "$work/first" "$prefix"
libraries=$prefix/$3

# with_cmake LANGUAGE SOURCE STANDARDS
with_cmake() {
    cmake -S "$consumer" -B "$work/build" -DCMAKE_PREFIX_PATH="$prefix" -DVERSION="$version" \
        -DLANGUAGE="$1" -DSOURCE="$2" -DSTANDARDS="$3"
    cmake --build "$work/build"
    ctest --test-dir "$work/build" --output-on-failure --no-tests=error
}

# with_pkg_config PKG_CONFIG_OPTION...
with_pkg_config() {
    local flags strict=(-pedantic-errors -Wall -Wextra -Werror)
    export PKG_CONFIG_LIBDIR=$libraries/pkgconfig PKG_CONFIG_PATH=
    pkg-config --exact-version "$version" kilnn
    read -ra flags < <(pkg-config --cflags --libs "$@" kilnn)
    "$CC" -std=c11 "${strict[@]}" "$consumer/fused.c" "${flags[@]}" -o "$work/c"
    "$CXX" -std=c++17 "${strict[@]}" "$consumer/fused.cpp" "${flags[@]}" -o "$work/cxx"
    LD_LIBRARY_PATH=$libraries "$work/c"
    LD_LIBRARY_PATH=$libraries "$work/cxx"
}

check_cmake_c() { with_cmake C fused.c 11; }

check_cmake_cxx() { with_cmake CXX fused.cpp "17;20"; }

check_pkg_config_shared() {
    rm "$libraries/libkilnn.a"
    with_pkg_config
}

check_pkg_config_static() {
    rm "$libraries"/libkilnn.so*
    with_pkg_config --static
}

# The exports are exactly the functions that the headers declare.
check_exports() {
    cat "$prefix"/include/kilnn/*.h | grep -zoP '\nKILNN_API [^(;]*\b\Kkilnn_\w+(?=\()' | tr '\0' '\n' |
        sort >"$work/declared"
    nm --dynamic --defined-only --format=posix "$libraries/libkilnn.so" | cut -d ' ' -f 1 |
        sort >"$work/exported"
    grep -qx kilnn_conv "$work/exported"
    diff "$work/declared" "$work/exported"
}

# The dynamic loader and libpthread are parts of the C library.
check_dependencies() {
    objdump -p "$libraries/libkilnn.so" | awk '$1 == "NEEDED" { print $2 }' >"$work/needed"
    grep -q '^libc\.so' "$work/needed"
    ! grep -vE '^(libc|libm|libpthread|libgomp|libomp|ld-linux[-a-z0-9]*)\.so' "$work/needed"
}

"check_$1"
