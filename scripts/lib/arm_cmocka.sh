# shellcheck shell=bash
# Cross-compiles the distribution's cmocka. A multiarch package would tie the host's C library to
# the foreign one's version, and Ubuntu keeps such packages on another server.

# Unpacks the source into FOLDER/source. apt works on lists of its own there, and needs no root.
fetch_cmocka_source() {
    local folder=$1 file
    local apt=(apt-get -o "Dir::Etc::SourceList=$folder/sources/sources.list"
        -o "Dir::Etc::SourceParts=$folder/sources" -o "Dir::State::Lists=$folder/lists"
        -o "Dir::Cache=$folder/cache")
    mkdir -p "$folder"/{sources,lists/partial,cache,source}
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/{debian,ubuntu}.sources; do
        [[ -f $file ]] || continue
        sed -E 's/^deb\s/deb-src /; s/^Types:.*/Types: deb-src/' "$file" >"$folder/sources/${file##*/}"
    done
    quietly "${apt[@]}" update
    (cd "$folder" && quietly "${apt[@]}" source --download-only cmocka)
    tar -xf "$folder"/cmocka_*.orig.tar.?z -C "$folder/source" --strip-components 1
}

# install_arm_cmocka PREFIX TOOLCHAIN_FILE
install_arm_cmocka() {
    local prefix=$1 work=$1.work
    [[ -f $prefix/complete ]] && return
    has_apt || die "install cmocka for aarch64 in $prefix, and create the file $prefix/complete"
    say "Building cmocka for Arm"
    rm -rf "$work"
    fetch_cmocka_source "$work"
    quietly cmake -S "$work/source" -B "$work/build" -G Ninja --toolchain "$2" \
        -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib -DWITH_EXAMPLES=OFF
    quietly cmake --build "$work/build" --target install
    rm -rf "$work"
    touch "$prefix/complete"
}
