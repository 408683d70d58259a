# shellcheck shell=sh source-path=SCRIPTDIR
. "$(dirname "$0")/common.sh"

every_problem
every_problem layout=nchw weights=plain
every_problem layout=nhwc alg=direct
has out '"reorder dims=2x5x7x3 layout=nhwc alg=direct"'

# Not in small.txt, since oneDNN lacks them.
run 0 bench --time 0 'pad dims=2x3x4x5 p=6 mode=reflect' 'pad dims=1x2x3 mode=edge' \
    'gather dims=3x4x5 axis=2 n=7' 'seqmask dims=6x4x3 axis=0' 'fill dims=3x5'

printf 'matmul m=40 k=30 n=50\nreorder dims=1x2x3\n' >suite.txt
KILNN=$KILNN_FAULTY
run 0 bench --time 0 suite.txt
export FAULT=scaled
run 1 bench --time 0 suite.txt
has err 'suite.txt:1: matmul m=40 k=30 n=50: wrong result: dst\['
has out '2 reorder dims=1x2x3'
has out '^FAILED.*: 1$'
FAULT=unwritten
run 1 bench --time 0 suite.txt
has err 'dst\[39\]\[0\] is -?nan'
