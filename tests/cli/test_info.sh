# shellcheck shell=sh source-path=SCRIPTDIR
. "$(dirname "$0")/common.sh"

run 0 info --threads 1
has out '^kernels +(portable|avx2|avx512|neon)(_vnni|_bf16|_dot)?$'
has out '^threads +1 '
has out '^peak +[0-9.]+ GFLOP/s$'
run 0 --version
has out '^kilnn [0-9]+[.][0-9]+[.][0-9]+$'
run 0 --help
has out '^usage: kilnn info'
refuses '^usage'
refuses "unknown command 'benhc'" benhc
refuses 'info takes only --threads' info extra
