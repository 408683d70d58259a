#!/usr/bin/env bash
# usage: subproject.sh [CMAKE_OPTION...]
# Builds parent/, outside the checkout, with the FetchContent sample of docs/building.md.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$root/tests/package/parent" "$root/tests/package/consumer" .
unset CFLAGS CXXFLAGS CMAKE_BUILD_TYPE
options=(-S parent -G Ninja -DFETCH="$work/fetch.cmake" --no-warn-unused-cli "$@")

fail() { echo "$*" >&2 && exit 1; }
quietly() { "$@" >log 2>&1 || { cat log && false; }; }

# compile_command BUILD_FOLDER OBJECT_PATTERN
compile_command() { ninja -C "$1" -t commands program | grep -e "-o [^ ]*$2"; }

sed -n '/^include(FetchContent)/,/^target_link_libraries/p' "$root/docs/building.md" |
    sed "s|/path/to/kilnn|$root|; s|GIT_TAG main|GIT_TAG $(git -C "$root" rev-parse HEAD)|" >fetch.cmake

quietly cmake "${options[@]}" -B fetched
grep -q 'kilnn alone is compiled as for Release' log || fail "kilnn does not say how it is built"
[[ $(compile_command fetched kilnn_portable) == *" -O3 "* ]] || fail "kilnn is not optimised"
[[ $(compile_command fetched fused.cpp) != *\ -[OWDfm]* ]] || fail "kilnn's flags reach the parent"
[[ ! -e fetched/compile_commands.json ]] || fail "kilnn wrote the parent's compilation database"

quietly cmake -B fetched -S parent -DCMAKE_BUILD_TYPE=Debug
[[ $(compile_command fetched kilnn_portable) != *" -O"* ]] || fail "kilnn ignores the build type"

# The clone is compiled from a folder inside it, where ccache sees the checkout's relative paths.
clone=$work/fetched/_deps/kilnn-src
build=$clone/build/parent
export CCACHE_BASEDIR=$work
quietly cmake "${options[@]}" -B "$build" -DFETCHCONTENT_SOURCE_DIR_KILNN="$clone"
quietly cmake --build "$build"
"$build/program"
"$build/static_program"
[[ -e $build/libraries/libkilnn.so ]] || fail "kilnn ignores the parent's output folder"

quietly cmake --install "$build" --prefix prefix
installed=$(find prefix ! -type d)
[[ $installed == prefix/bin/static_program ]] || fail "the parent installs: $installed"
