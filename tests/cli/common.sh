# shellcheck shell=sh
# Shared by the tests, each of which runs in a folder of its own.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

die() {
    printf '%s\n' "$1" >&2
    cat out err >&2
    exit 1
}

# run STATUS ARGUMENT...: runs the command into the files `out` and `err`.
run() {
    expected=$1
    shift
    status=0
    ${EMULATOR:-} "$KILNN" "$@" >out 2>err || status=$?
    [ "$status" = "$expected" ] || die "kilnn $*: status $status, expected $expected"
}

# has FILE PATTERN
has() {
    grep -Eq -- "$2" "$1" || die "$1 lacks: $2"
}

# rows COUNT: the CSV has this many rows after its header.
rows() {
    [ "$(wc -l <out)" -eq $(($1 + 1)) ] || die "expected $1 rows"
}

# refuses PATTERN ARGUMENT...
refuses() {
    pattern=$1
    shift
    run 2 "$@"
    has err "$pattern"
    [ ! -s out ] || die "kilnn $*: ran before refusing"
}

# every_problem ARGUMENT...: all of small.txt gives the right result.
every_problem() {
    run 0 bench --csv --time 0 "$here/small.txt" "$@"
    rows "$(grep -c '^[a-z]' "$here/small.txt")"
}

# every_typed_problem ARGUMENT...: so does all of typed.txt.
every_typed_problem() {
    run 0 bench --csv --time 0 "$here/typed.txt" "$@"
    rows "$(grep -c '^[a-z]' "$here/typed.txt")"
}
