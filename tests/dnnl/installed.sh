#!/usr/bin/env bash
# Installs the drop-in in a temporary folder, and uses it as a user would.
# usage: installed.sh exports|programs|habits|settings BUILD LIBDIR ONEDNN_INCLUDE ONEDNN_LIB
set -euo pipefail
check=$1 build=$2 libdir=$3 headers=$4/oneapi/dnnl real=$5

prefix=$(mktemp -d)
trap 'rm -rf "$prefix"' EXIT
cmake -DCMAKE_INSTALL_PREFIX="$prefix" -P "$build/compat/dnnl/cmake_install.cmake" >/dev/null
ours=$prefix/$libdir/kilnn-dnnl
unset KILNN_MAX_ISA ONEDNN_VERBOSE DNNL_VERBOSE ONEDNN_MAX_CPU_ISA DNNL_MAX_CPU_ISA

fail() {
    echo "$*" >&2
    exit 1
}

# expect PATTERN TEXT
expect() {
    grep -Eq "$1" <<<"$2" || fail "expected /$1/ in: $2"
}

check_exports() {
    local declared exported
    declared=$(cat "$headers"/dnnl{,_common,_debug}.h | grep -v '^ *//' | tr '\n' ' ' |
        grep -oE 'DNNL_API[ *]+dnnl_[a-z0-9_]+' | grep -oE 'dnnl_[a-z0-9_]+' | sort -u)
    exported=$(nm -D --defined-only --format=just-symbols "$ours/libdnnl.so.3" | sort)
    (($(wc -l <<<"$declared") > 150)) || fail "too few declarations were found"
    diff <(echo "$declared") <(echo "$exported")
    expect 'SONAME.*\[libdnnl\.so\.3\]' "$(readelf -d "$ours/libdnnl.so.3")"
    [[ $(readelf -d "$ours/libdnnl.so.3") != *libkilnn* ]] || fail "it needs libkilnn"
    [[ ! -e $prefix/$libdir/libdnnl.so.3 ]] || fail "it would replace a real oneDNN"
}

check_programs() {
    local theirs mine
    theirs=$(LD_LIBRARY_PATH=$real "$build/bin/dnnl_user_c")
    [[ $theirs == right* && $theirs != *kilnn* ]] || fail "on oneDNN: $theirs"
    expect '^right, by kilnn .* with kilnn:' "$(LD_LIBRARY_PATH=$ours "$build/bin/dnnl_user_c")"

    theirs=$(LD_LIBRARY_PATH=$real "$build/bin/dnnl_user_cxx")
    mine=$(LD_LIBRARY_PATH=$ours "$build/bin/dnnl_user_cxx")
    awk 'function near(a, b) { return a - b < 1e-3 && b - a < 1e-3 }
        { exit !($1 != "kilnn" && $4 == "kilnn" && near($2, $5) && near($3, $6)) }' \
        <<<"$theirs $mine" || fail "the losses differ: $theirs, $mine"
}

check_habits() {
    local program=$build/bin/dnnl_user_habits output
    output=$(LD_LIBRARY_PATH=$ours "$program") || fail "on oneDNN: $output"
    [[ $output != *kilnn* ]] || fail "the program has no RPATH"
    output=$(LD_PRELOAD=$ours/libdnnl.so.3 "$program") || fail "on kilnn: $output"
    expect '^right on kilnn$' "$output"
}

check_settings() {
    local program=$build/bin/dnnl_user_c log
    export LD_LIBRARY_PATH=$ours
    [[ $("$program") != *onednn_verbose* ]] || fail "it logs unasked"
    log=$(ONEDNN_VERBOSE=1 "$program")
    expect '^onednn_verbose,v1,primitive,exec,cpu,convolution,kilnn:.*dst:f32::blocked:acdb.*eltwise_relu.*,1x20x12x12:.*,[0-9.e-]+$' "$log"
    [[ $log != *create:* ]] || fail "level 1 logs creations"
    log=$(DNNL_VERBOSE=error,profile_create "$program")
    expect ',create:cache_miss,cpu,reorder,' "$log"
    [[ $log != *,exec,* ]] || fail "profile_create logs executions"
    if [[ $(uname -m) == x86_64 ]] && grep -qw avx2 /proc/cpuinfo; then
        expect ' on cpu_isa_avx2 ' "$(ONEDNN_MAX_CPU_ISA=AVX2 "$program")"
        expect 'isa:portable' "$(ONEDNN_VERBOSE=1 DNNL_MAX_CPU_ISA=sse41 "$program")"
    fi
}

"check_$check"
