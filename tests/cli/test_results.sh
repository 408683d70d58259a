. "$(dirname "$0")/common.sh"

every_problem
every_problem layout=nchw weights=plain
every_problem layout=nhwc alg=direct
has out '"reorder dims=2x5x7x3 layout=nhwc alg=direct"'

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
