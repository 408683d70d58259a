# shellcheck shell=bash disable=SC2154
# The stages of scripts/test that build for another system, and the libraries that those need.

# fetch_sources FOLDER PACKAGE...: unpacks each of the distribution's sources into FOLDER/PACKAGE.
# apt works on lists of its own there, and needs no root.
fetch_sources() {
    local folder=$1 file package
    local apt=(apt-get -o "Dir::Etc::SourceList=$folder/sources/sources.list"
        -o "Dir::Etc::SourceParts=$folder/sources" -o "Dir::State::Lists=$folder/lists"
        -o "Dir::Cache=$folder/cache")
    mkdir -p "$folder"/{sources,lists/partial,cache}
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/{debian,ubuntu}.sources; do
        [[ -f $file ]] || continue
        sed -E 's/^deb\s/deb-src /; s/^Types:.*/Types: deb-src/' "$file" >"$folder/sources/${file##*/}"
    done
    quietly "${apt[@]}" update
    (cd "$folder" && quietly "${apt[@]}" source --download-only "${@:2}")
    for package in "${@:2}"; do
        mkdir "$folder/$package"
        tar -xf "$folder/$package"_*.orig.tar.?z -C "$folder/$package" --strip-components 1
    done
}

# install_cross_libraries PREFIX TOOLCHAIN_FILE: a multiarch package would tie the host's C library
# to the foreign one's version, Ubuntu keeps such packages on another server, and Windows has none.
install_cross_libraries() {
    local prefix=$1 work=$1.work package
    [[ -f $prefix/lib/libprotobuf-c.a ]] && return
    has_apt || die "install cmocka and protobuf-c's static library, built with $2, in $prefix"
    say "Building cmocka and protobuf-c with ${2##*/}"
    install_packages xz-utils
    rm -rf "$work"
    fetch_sources "$work" cmocka protobuf-c
    # protobuf-c's own build would want all of protobuf, for its compiler.
    cat >"$work/protobuf-c/CMakeLists.txt" <<'END'
cmake_minimum_required(VERSION 3.21)
project(protobuf-c C)
add_library(protobuf-c STATIC protobuf-c/protobuf-c.c)
install(FILES protobuf-c/protobuf-c.h DESTINATION include/protobuf-c)
install(TARGETS protobuf-c)
END
    for package in cmocka protobuf-c; do
        quietly cmake -S "$work/$package" -B "$work/$package.build" -G Ninja --toolchain "$2" \
            -DCMAKE_BUILD_TYPE=Release -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DWITH_EXAMPLES=OFF \
            -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib
        quietly cmake --build "$work/$package.build" --target install
    done
    rm -rf "$work"
}

# cross_build_and_test NAME TOOLCHAIN_FILE CMAKE_OPTION...
cross_build_and_test() {
    local toolchain=$root/cmake/$2 prefix=$builds/$1.libraries
    install_cross_libraries "$prefix" "$toolchain"
    KILNN_TEST_SCALE=${KILNN_TEST_SCALE:-0.1} build_and_test "$1" --toolchain "$toolchain" \
        -DCMAKE_FIND_ROOT_PATH="$prefix" -DKILNN_ONNX=ON "${@:3}"
}

is_x86_64_host() {
    [[ $(uname -m) != x86_64 ]] || return 0
    say "Skipped: this stage is for x86-64 hosts."
    return 1
}

stage_neon() {
    is_x86_64_host || return 0
    install_packages "${cross_packages[@]}" qemu-user
    skipped='[.]portable$' cross_build_and_test neon aarch64-qemu.cmake -DKILNN_OPENMP=OFF \
        -DKILNN_PROGRAMS=OFF
}

folder_of_dll() { dirname "$(x86_64-w64-mingw32-gcc -print-file-name="$1")"; }

# Wine keeps its files in the build folder. It fetches neither Mono nor Gecko, makes no menus, starts
# no debugger, and looks for no printers or disks.
stage_windows() {
    is_x86_64_host || return 0
    install_packages gcc-mingw-w64-x86-64 wine wine64
    local -x WINEPREFIX=$builds/windows.wine WINEDEBUG=-all LC_ALL=C.UTF-8 DISPLAY='' WINEPATH
    local -x WINEDLLOVERRIDES="mscoree,mshtml,winemenubuilder.exe,winedbg.exe,winspool.drv="
    local -x DBUS_SYSTEM_BUS_ADDRESS=disabled:
    WINEPATH="$(folder_of_dll libgomp-1.dll);$(folder_of_dll libwinpthread-1.dll)"
    WINEPATH+=";$builds/windows.libraries/bin"
    # One server for all the tests: each would otherwise start its own, and wait for it to end.
    mkdir -p "$WINEPREFIX"
    wineserver --persistent
    trap 'WINEPREFIX=$builds/windows.wine wineserver --kill' EXIT
    wine wineboot &>"$builds/windows.log" || die "Wine did not start: see $builds/windows.log"
    cross_build_and_test windows windows-wine.cmake
}
